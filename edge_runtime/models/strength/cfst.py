"""Concrete-filled steel tubes: columns, checks, physics features and the predicted curve."""

from collections.abc import Iterator

import numpy as np

from edge_runtime.mechanics.concrete.cfst import STRAINS, Tubes
from edge_runtime.mechanics.concrete.response import envelope_response
from edge_runtime.models import families
from edge_runtime.models.strength.family import YES_NO, Column, Family, Gauge, RowProblem, Values
from firmware_bridge.arrays import Floats

# Assumed: the thickness of one carbon ply, and the energy of a cyclic test over that under its envelope.
PLY_MM, CYCLIC_ENERGY = 0.167, 1.2
CURVE_POINTS = slice(14, None, 4)
_SHAPES = ("circular|circle|round|chs|c", "rectangular|square|rectangle|box|shs|rhs|r|s")
_CYLINDERS = ("cylinder|cyl|cyl 150|cyl 100", "cube|cube 100|cube 150|cube 200|prism")

INPUTS = (
    Column("shape", aliases=("section",), choices=_SHAPES, optional=True),
    Column("depth_mm", "mm", ("diameter", "D", "h"), (20, 5000)),
    Column("width_mm", "mm", ("b",), (20, 5000), optional=True),
    Column("wall_mm", "mm", ("t", "t_s"), (0.2, 150)),
    Column("length_mm", "mm", ("L",), (30, 50_000)),
    Column("fy_mpa", "MPa", (), (80, 2000)),
    Column("fc_mpa", "MPa", ("fc'", "f'c"), (3, 300)),
    Column("frp_layers", "", ("layers",), (0, 50), "not negative", optional=True),
    Column("frp_thickness_mm", "mm", ("t_f",), (0, 50), "not negative", optional=True),
    Column("frp_e_mpa", "MPa", ("E_f",), (0, 1e6), "not negative", default=0, optional=True),
    Column("frp_fu_mpa", "MPa", ("f_fu",), (0, 8000), "not negative", default=0, optional=True),
    Column("fibre_angle_deg", "deg", ("fiber_angle",), (-90, 90), "any", default=0, optional=True),
    Column("frp_in_strips", choices=YES_NO, default=0, optional=True),
    Column("loading", choices=("monotonic|static|0", "cyclic|1"), default=0, optional=True),
)
TARGETS = (
    Column("peak_load_kn", "kN", ("N test", "P_u", "N_u")),
    Column("ultimate_displacement_mm", "mm"),
    Column("ductility"),
    Column("energy_knm", "kNm", ("dissipated_energy", "energy_dissipation")),
)
CHECKED = (
    Column(
        "eccentricity_mm", "mm", ("e_t",), sign="any", default=0, optional=True, symbols=("e", "e0", "e_0")
    ),
    Column("fc_specimen", aliases=("fc type",), choices=_CYLINDERS, default=0, optional=True),
)


def complete(values: Values) -> Values:
    no_width = np.nan_to_num(values["width_mm"]) == 0
    shape = np.where(np.isnan(values["shape"]) & no_width, 0, values["shape"])
    layers, thickness = values["frp_layers"], values["frp_thickness_mm"]
    unstated = np.where(np.isnan(layers) & (values["frp_e_mpa"] > 0), np.nan, np.nan_to_num(layers) * PLY_MM)
    thickness = np.where(np.isnan(thickness), unstated, thickness)
    return values | {
        "shape": shape,
        "width_mm": np.where(no_width & (shape == 0), values["depth_mm"], values["width_mm"]),
        "frp_thickness_mm": thickness,
        "frp_layers": np.where(np.isnan(layers), np.ceil(np.nan_to_num(thickness) / PLY_MM - 0.5), layers),
    }


def problems(values: Values) -> Iterator[RowProblem]:
    tubes = Tubes(values)
    wrapped, modulus = values["frp_thickness_mm"] > 0, values["frp_e_mpa"]
    yield RowProblem("invalid", 2 * tubes.wall_mm >= tubes.short_mm, "the walls leave no room for a core")
    yield RowProblem("invalid", wrapped & (modulus == 0), "the wrap has no frp_e_mpa")
    yield RowProblem(
        "invalid", values["eccentricity_mm"] != 0, "the load is eccentric, which is not modelled"
    )
    yield RowProblem("impossible", wrapped & (modulus > 0) & (modulus < 1000), "frp_e_mpa looks like GPa")
    oval = tubes.circular & (np.abs(values["width_mm"] / values["depth_mm"] - 1) > 0.05)
    yield RowProblem("doubtful", oval, "a circular tube's width differs from its depth, which is used")
    yield RowProblem(
        "doubtful", values["fc_specimen"] > 0, "fc_mpa is taken as a cylinder strength, but is not"
    )
    # Three times the squash load leaves room for any hardening and confinement.
    most_kn = 3 * (tubes.plastic_n + tubes.wrap_n) / 1e3
    load_kn, formula_kn = values["peak_load_kn"], tubes.peak_load_kn()
    yield RowProblem("impossible", load_kn > most_kn, "the peak load is over three times the squash load")
    yield RowProblem(
        "impossible", load_kn < 0.2 * formula_kn, "the peak load is under a fifth of the formula's"
    )
    yield RowProblem("impossible", values["ductility"] < 0.75, "the ductility is under 0.75")


def given_features(values: Values) -> dict[str, Floats]:
    """The features that come straight from the inputs, with no mechanics."""
    tubes = Tubes(values)
    wrapped = values["frp_thickness_mm"] > 0
    return {
        "rectangular": values["shape"],
        "log depth": np.log(tubes.long_mm),
        "log wall": np.log(tubes.wall_mm),
        "log depth / wall": np.log(tubes.long_mm / tubes.wall_mm),
        "log length / width": np.log(tubes.length_mm / tubes.short_mm),
        "log depth / width": np.log(tubes.long_mm / tubes.short_mm),
        "log fy": np.log(tubes.fy_mpa),
        "log fc": np.log(tubes.fc_mpa),
        "wrap thickness": np.log1p(values["frp_thickness_mm"] / PLY_MM),
        "fibre angle": wrapped * np.sin(np.radians(values["fibre_angle_deg"])) ** 2,
        "strips": wrapped * values["frp_in_strips"],
        "cyclic": values["loading"],
    }


def features(values: Values) -> dict[str, Floats]:
    tubes = Tubes(values)
    steel_index = tubes.steel_n / tubes.core_n
    # Read at a fixed strain of about 0.5 %: the strain at the peak jumps when two peaks trade places.
    secant_n = tubes.load_curve_kn[:, 31] * 1e3 / STRAINS[31]
    return given_features(values) | {
        "log confinement ratio": np.log(tubes.confinement_ratio),
        "stiffness degradation": 1 - secant_n / tubes.stiffness_n,
        "log steel-concrete index": np.log(steel_index),
        "wrap stiffness": np.log1p(tubes.wrap_stiffness_n_per_mm / 20_000),
        "log confinement x index": np.log(tubes.confinement_ratio * steel_index),
        "wrap share": tubes.wrap_n / (tubes.plastic_n + tubes.wrap_n),
        "slenderness": tubes.slenderness,
        "log wall slenderness": np.log(tubes.wall_slenderness),
    }


def curve(values: Values) -> Floats:
    """Gives two ratios at each of nine strains: load to peak load, and secant to initial stiffness."""
    tubes = Tubes(values)
    load_kn = tubes.load_curve_kn
    secant = load_kn * 1e3 / STRAINS / tubes.stiffness_n[:, None]
    return np.stack([load_kn / load_kn.max(axis=1, keepdims=True), secant], axis=2)[:, CURVE_POINTS]


def formula(values: Values) -> Floats:
    tubes = Tubes(values)
    response = np.column_stack(envelope_response(tubes.shortening_mm(), tubes.load_curve_kn))
    response[:, 3] *= np.where(values["loading"] > 0, CYCLIC_ENERGY, 1.0)
    return response


CFST = Family(
    name=families.CFST,
    inputs=INPUTS,
    targets=TARGETS,
    checked=CHECKED,
    complete=complete,
    problems=problems,
    features=features,
    formula=formula,
    curve=curve,
    shared=lambda values: {"load_curve_kn": Tubes(values).load_curve_kn},
    other_formulas={
        "Eurocode 4": lambda values: Tubes(values).eurocode_4_kn(),
        "ACI 440.2R": lambda values: Tubes(values).aci_440_kn(),
    },
    gauge=Gauge("compression", lambda values: 1e3 / Tubes(values).stiffness_n),
)
