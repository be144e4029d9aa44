"""What `spanwatch check` says of each member: its resistances, and how much more it takes."""

import msgspec
import numpy as np

from edge_runtime.checks.members import rated_resistance
from edge_runtime.mechanics.steel import codes, eurocode
from edge_runtime.mechanics.steel.steel_member import Resistance
from edge_runtime.site.member import Member
from edge_runtime.site.site import Site
from spanwatch.design.member_probe import MemberProbe


class MemberDescription(msgspec.Struct, kw_only=True, omit_defaults=True):
    design_axial_kn: float | None = None
    """In tension for a tension member, otherwise in compression."""
    design_moment_knm: float | None = None
    """About the member's axis; the major one for a combined member."""
    design_tension_kn: float | None = None
    design_compression_kn: float | None = None
    design_minor_moment_knm: float | None = None
    section_class: int | None = None
    capacity_mpa: float
    governs: str
    dcr_at_rest: float
    beta_at_rest: float
    unsafe_live_mpa: float
    """The live stress at which it turns unsafe, signed, in the weaker direction. 0 if it already is."""
    fatigue_strength_mpa: float | None = None
    """The range that its detail lasts two million times, before partial factors."""
    fatigue_cut_off_mpa: float | None = None
    inferred_cov: float | None = None
    """Of a member with no gauge: the error of its inferred stress, which the limits allow for."""
    partial_factors: dict[str, float]
    """Each one that enters its design resistance or its fatigue damage."""
    not_checked: list[str]


def describe_members(site: Site) -> dict[str, MemberDescription]:
    return {member.name: _describe(member, site.target_beta) for member in site.members}


def _describe(member: Member, target_beta: float) -> MemberDescription:
    probe = MemberProbe(member, target_beta)
    unsafe_live_mpa = probe.unsafe_live_mpa()
    probe.apply(np.zeros(3))
    assessor = probe.assessor
    description = MemberDescription(
        capacity_mpa=float(assessor.capacity_mpa[0]),
        governs=str(assessor.governs[0]),
        dcr_at_rest=float(assessor.dcr[0]),
        beta_at_rest=float(assessor.beta[0]),
        unsafe_live_mpa=unsafe_live_mpa,
        inferred_cov=member.stand_in.peak_cov if member.stand_in else None,
        partial_factors=_partial_factors(member),
        not_checked=codes.not_checked(member),
    )
    if curve := member.curve:
        description.fatigue_strength_mpa = curve.range_mpa(2e6)
        description.fatigue_cut_off_mpa = curve.cut_off_mpa
    unseen = np.array(["major", "minor"])[~probe.measured[1:]]
    description.not_checked += [f"live {axis}-axis bending" for axis in unseen]
    if member.stand_in and not member.stand_in.sees_standing_loads:
        description.not_checked.append("loads that crawl or stand still, which its sensors may miss")
    if member.code != "rated":
        _add_design_resistances(description, member)
    return description


def _partial_factors(member: Member) -> dict[str, float]:
    factors = (rated_resistance.partial_factors if member.code == "rated" else codes.partial_factors)(member)
    if member.detail is not None:
        factors |= {"gamma_mf": member.gamma_mf, "gamma_ff": member.gamma_ff}
    return factors


def _add_design_resistances(description: MemberDescription, member: Member) -> None:
    steel, code = codes.steel_member(member), codes.CODES[member.code]
    section = steel.section

    def times(resistance: Resistance, size: float) -> float:
        return float(resistance.design_mpa * size)

    if member.action != "bending":
        description.design_tension_kn = times(code.tension(steel), section.area_mm2 / 1e3)
        description.design_compression_kn = times(code.compression(steel), section.area_mm2 / 1e3)
        is_tie = member.action == "tension"
        description.design_axial_kn = (
            description.design_tension_kn if is_tie else description.design_compression_kn
        )
    if member.action in ("bending", "combined"):
        major_knm = times(code.bending_major(steel), section.elastic_major_mm3 / 1e6)
        minor_knm = times(code.bending_minor(steel), section.elastic_minor_mm3 / 1e6)
        description.design_moment_knm = minor_knm if member.axis == "minor" else major_knm
        description.design_minor_moment_knm = minor_knm if member.action == "combined" else None
    if code is eurocode:
        description.section_class = int(eurocode.section_class(steel))
