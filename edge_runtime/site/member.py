"""A `[[member]]` table of the site file: what is checked, by which code, from which gauges."""

import math
from pathlib import Path
from typing import Any, ClassVar

import msgspec

from edge_runtime.site.inferred import Inferred, read_inferred
from edge_runtime.site.sn_curves import SnCurve, named_curve
from edge_runtime.site.stated_curve import StatedCurve
from firmware_bridge.errors import SpanwatchError
from firmware_bridge.spelling import spelling_hint

CODES = ("aisc360", "en1993", "rated")
ACTIONS = ("bending", "compression", "tension", "combined")
AXES = ("major", "minor")
STEEL_E_MPA = {"aisc360": 200_000.0, "en1993": 210_000.0}

_LENGTHS = ("length_m", "length_major_m", "length_minor_m", "length_lateral_m", "length_torsion_m")
_MOMENT_FACTORS = ("cm_major", "cm_minor", "cm_lateral")
_STRENGTH_BIASES = ("fy_bias", "e_bias", "geometry_bias", "model_bias")
_RATED_KEYS = (
    "resistance_mpa",
    "design_resistance_mpa",
    "resistance_cov",
    "resistance_bundle",
    "resistance_inputs",
)
_EUROCODE_KEYS = ("gamma_m0", "gamma_m1", "gamma_m2", *_MOMENT_FACTORS)
_TENSION_KEYS = ("fu_mpa", "net_area_mm2")
_COMBINED_KEYS = (
    "gauge_heights_mm",
    "gauge_offsets_mm",
    "permanent_major_stress_mpa",
    "permanent_minor_stress_mpa",
)
_STEEL_KEYS = (
    *("section", "axis", "cb", "fy_mpa", "fy_cov", "e_cov", "geometry_cov", "model_cov"),
    *(_LENGTHS + _STRENGTH_BIASES + _EUROCODE_KEYS + _TENSION_KEYS + _COMBINED_KEYS),
)
_STRESS_RANGE_MPA = (-10_000, 10_000)
# Wide enough for any real member, and narrow enough to catch GPa, ksi, millimetres and per cent.
_RANGES = {
    **dict.fromkeys(_LENGTHS, (0, 200)),
    **dict.fromkeys(_MOMENT_FACTORS, (0.4, 1)),
    **dict.fromkeys((*_STRENGTH_BIASES, "permanent_bias", "live_bias"), (0.5, 2)),
    **dict.fromkeys(("gamma_m0", "gamma_m1", "gamma_m2", "gamma_mf", "gamma_ff"), (0.5, 3)),
    **dict.fromkeys(("permanent_cov", "live_cov", "miner_cov", "fatigue_stress_cov"), (0, 1)),
    **dict.fromkeys(("stress_factor", "detail_factor"), (0.01, 100)),
    **dict.fromkeys(_COMBINED_KEYS[2:], _STRESS_RANGE_MPA),
    "fy_cov": (0.001, 0.15),
    "e_cov": (0.001, 0.10),
    "geometry_cov": (0, 0.25),
    "model_cov": (0.03, 0.4),
    "resistance_cov": (0.005, 1),
    "fatigue_life_cov": (0.05, 2),
    **dict.fromkeys(("resistance_mpa", "design_resistance_mpa"), (0.01, 10_000)),
    "e_mpa": (1_000, 1_000_000),
    "fy_mpa": (150, 700),
    "fu_mpa": (250, 1_000),
    "net_area_mm2": (1, 1_000_000),
    "cb": (0.3, 5),
    "reference_years": (1 / 365, 200),
    "prior_miner": (0, 1_000),
    "deflection_limit_mm": (0.001, 100_000),
}


def _check_range(key: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise SpanwatchError(f"{key} is {value:g}, but must be from {low:g} to {high:g}. Check its unit.")


def _check_choice(key: str, value: str, choices: tuple[str, ...], advice: str = "") -> None:
    if value not in choices:
        listed = ", ".join(f'"{choice}"' for choice in choices)
        raise SpanwatchError(
            f'{key} "{value}" is not one of {listed}.{spelling_hint(value, choices)}{advice}'
        )


class Plates(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """A welded I-section with equal flanges."""

    flange_width_mm: float
    flange_thickness_mm: float
    web_height_mm: float
    """Clear between the flanges."""
    web_thickness_mm: float

    unknown_key_advice: ClassVar[str] = (
        " A welded section has flange_width_mm, flange_thickness_mm, web_height_mm and web_thickness_mm."
        " Unequal flanges and other shapes are not covered."
        ' Use code = "rated" with a resistance that you work out.'
    )

    def __post_init__(self) -> None:
        _check_range("flange_thickness_mm", self.flange_thickness_mm, 2, 250)
        _check_range("web_thickness_mm", self.web_thickness_mm, 2, 250)
        _check_range("flange_width_mm", self.flange_width_mm, 2 * self.web_thickness_mm, 5_000)
        _check_range("web_height_mm", self.web_height_mm, 2 * self.flange_thickness_mm, 10_000)


class Member(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """One member. docs/reference/steel-checks.md explains each key."""

    name: str
    code: str
    strain: str | list[str] = []
    inferred: Path | None = None
    stand_in: Inferred | None = msgspec.field(default=None, name="_stand_in")
    """The channel that the `inferred` bundle gives."""
    e_mpa: float = math.nan
    """Left out, it becomes the code's value for steel."""
    stress_factor: float = 1.0
    permanent_stress_mpa: float = math.nan
    """Required. The default only lets its absence be explained."""

    section: str | Plates | None = None
    action: str | None = None
    axis: str = "major"
    fy_mpa: float | None = None
    length_m: float | None = None
    length_major_m: float | None = None
    length_minor_m: float | None = None
    length_lateral_m: float | None = None
    length_torsion_m: float | None = None
    cb: float = 1.0
    fu_mpa: float | None = None
    net_area_mm2: float | None = None
    gamma_m0: float = 1.0
    gamma_m1: float = 1.0
    gamma_m2: float = 1.25

    gauge_heights_mm: list[float] | None = None
    gauge_offsets_mm: list[float] | None = None
    permanent_major_stress_mpa: float = 0.0
    permanent_minor_stress_mpa: float = 0.0
    cm_major: float = 1.0
    cm_minor: float = 1.0
    cm_lateral: float = 1.0

    resistance_mpa: float | None = None
    design_resistance_mpa: float | None = None
    resistance_cov: float | None = None
    resistance_bundle: Path | None = None
    resistance_inputs: dict[str, Any] | None = None
    properties: dict[str, float | str] = {}
    """More inputs for a model trained on the user's own table of members."""

    permanent_bias: float = 1.0
    permanent_cov: float = 0.10
    live_bias: float = 1.0
    live_cov: float = 0.15
    fy_bias: float = 1.10
    fy_cov: float = 0.07
    e_bias: float = 1.0
    e_cov: float = 0.06
    geometry_bias: float = 1.0
    geometry_cov: float = 0.05
    model_bias: float = 1.0
    model_cov: float = 0.07
    reference_years: float = 1.0

    detail: str | StatedCurve | None = None
    detail_factor: float = 1.0
    prior_miner: float | None = None
    gamma_mf: float = 1.0
    gamma_ff: float = 1.0
    fatigue_life_cov: float = 0.49
    miner_cov: float = 0.30
    fatigue_stress_cov: float = 0.10

    deflection: str | None = None
    deflection_limit_mm: float | None = None

    def __post_init__(self) -> None:
        if not self.name.strip():
            raise SpanwatchError("name is empty.")
        _check_choice("code", self.code, CODES)
        if math.isnan(self.e_mpa):
            if self.code == "rated":
                raise SpanwatchError(
                    'e_mpa is missing: a "rated" member needs it to turn strain into stress.'
                )
            self.e_mpa = STEEL_E_MPA[self.code]
        for key, (low, high) in _RANGES.items():
            if (value := getattr(self, key)) is not None:
                _check_range(key, value, low, high)
        if self.action is not None:
            advice = ' For shear, torsion or any other action, use code = "rated".'
            _check_choice("action", self.action, ACTIONS, advice)
        if self.code == "rated":
            self._check_rated()
        else:
            self._check_steel()
        self._check_gauges()
        self._check_together("deflection", "deflection_limit_mm")
        if isinstance(self.detail, str):
            named_curve(self.detail)
        if self.prior_miner is not None:
            self._require("detail", "prior_miner")
        self._check_permanent_stress()

    @property
    def gauges(self) -> tuple[str, ...]:
        """The names of its strain channels."""
        if self.stand_in:
            return (self.stand_in.name,)
        return (self.strain,) if isinstance(self.strain, str) else tuple(self.strain)

    @property
    def load_cov(self) -> float:
        """`live_cov`, widened by the error of an inferred strain."""
        return math.hypot(self.live_cov, self.stand_in.peak_cov) if self.stand_in else self.live_cov

    @property
    def mpa_per_microstrain(self) -> float:
        """From a gauge's live strain to the stress at the critical fibre."""
        return self.e_mpa * 1e-6 * self.stress_factor

    @property
    def curve(self) -> SnCurve | None:
        """Its detail's S-N curve, before partial factors."""
        if self.detail is None:
            return None
        return named_curve(self.detail) if isinstance(self.detail, str) else self.detail.curve()

    @property
    def detail_name(self) -> str | None:
        return self.detail.name if isinstance(self.detail, StatedCurve) else self.detail

    @property
    def detail_key(self) -> str | None:
        """Changes when the curve does, and only then. Damage is stored under it."""
        if isinstance(self.detail, StatedCurve):
            return " ".join(f"{figure:.9g}" for figure in self.detail.curve())
        return self.detail

    def _check_rated(self) -> None:
        self._refuse(_STEEL_KEYS, 'code = "aisc360" or "en1993"')
        if (self.resistance_mpa is None) == (self.resistance_bundle is None):
            raise SpanwatchError('a "rated" member needs either resistance_mpa or resistance_bundle.')
        self._check_together("resistance_bundle", "resistance_inputs")
        if self.action == "combined":
            raise SpanwatchError(
                'action "combined" needs a steel section. Rate each gauge as its own member.'
            )

    def _check_steel(self) -> None:
        self._refuse(_RATED_KEYS, 'code = "rated" (a section has fy_cov, geometry_cov and model_cov)')
        for key in ("section", "action", "fy_mpa"):
            self._require(key, f'code "{self.code}"')
        _check_range("e_mpa", self.e_mpa, 150_000, 250_000)
        _check_choice("axis", self.axis, AXES)
        lateral_only = self.action == "bending" and (
            self.length_lateral_m is not None or self.axis == "minor"
        )
        if not lateral_only and None in (self.length_major_m, self.length_minor_m):
            self._require("length_m", "the buckling check, a tie's too (0 means fully braced),")
        if self.code != "en1993":
            self._refuse(_EUROCODE_KEYS, 'code = "en1993"')
        if self.action != "bending":
            self._refuse(("axis",), 'action = "bending"')
        if self.action != "combined":
            self._refuse(_COMBINED_KEYS + _MOMENT_FACTORS, 'action = "combined"')
        if self.action == "bending":
            self._refuse((*_TENSION_KEYS, "length_torsion_m"), "members with an axial force")
        elif self.action != "combined":
            self._refuse(("length_lateral_m",), "members with a moment")
        # Past this, the kinks in a code's formulas show through the law that is fitted to the resistance.
        if max(self.fy_cov, self.e_cov) > 3 * math.hypot(self.model_cov, self.geometry_cov):
            raise SpanwatchError(
                "fy_cov and e_cov may be at most 3 times the root sum square of model_cov and geometry_cov."
            )
        if self.net_area_mm2 is not None:
            self._require("fu_mpa", "net_area_mm2")

    def _check_gauges(self) -> None:
        if bool(self.strain) == bool(self.inferred):
            raise SpanwatchError(
                "give strain or inferred, not both: an inferred member has no gauge."
                if self.strain
                else "strain is missing. A member with no gauge names a bundle as inferred instead."
            )
        if self.inferred and self.action == "combined":
            raise SpanwatchError(
                'action "combined" needs gauges: inferred gives the strain of only one point.'
            )
        if self.inferred and not self.stand_in:
            self.stand_in = read_inferred(self.name, self.inferred)
        count = len(self.gauges)
        if len(set(self.gauges)) < count:
            raise SpanwatchError("strain names a channel twice.")
        if self.action != "combined" and count != 1:
            raise SpanwatchError('strain must name one channel, unless action is "combined".')
        if self.action == "combined" and count < 2:
            raise SpanwatchError('strain must list two or more channels for "combined": ["top", "bottom"].')
        if count > 2 or self.gauge_offsets_mm is not None:
            self._require("gauge_heights_mm", "any layout but one gauge on each flange")
        for key in ("gauge_heights_mm", "gauge_offsets_mm"):
            if (positions := getattr(self, key)) is not None and len(positions) != count:
                raise SpanwatchError(f"{key} has {len(positions)} values, but strain lists {count} channels.")

    def _check_permanent_stress(self) -> None:
        stress = self.permanent_stress_mpa
        if math.isnan(stress):
            parts = (
                " It is only the axial part: give the bending as permanent_major_stress_mpa and "
                "permanent_minor_stress_mpa."
            )
            raise SpanwatchError(
                "permanent_stress_mpa is missing: a gauge cannot see the stress that was there when it was "
                "zeroed. Give that stress, with tension positive, or 0 if the member carried nothing."
                + (parts if self.action == "combined" else "")
            )
        _check_range("permanent_stress_mpa", stress, *_STRESS_RANGE_MPA)
        if (self.action == "compression" and stress > 0) or (self.action == "tension" and stress < 0):
            raise SpanwatchError(
                f"permanent_stress_mpa is {stress:g} on a {self.action} member, and tension is positive. "
                f"Check the action, and the sign: {self.action} of that size is {-stress:g}."
            )

    def _require(self, key: str, needed_by: str) -> None:
        if getattr(self, key) is None:
            raise SpanwatchError(f"{key} is missing: {needed_by} needs it.")

    def _check_together(self, first: str, second: str) -> None:
        for given, other in ((first, second), (second, first)):
            if getattr(self, given) is not None:
                self._require(other, given)

    def _refuse(self, keys: tuple[str, ...], applies_to: str) -> None:
        """A key that would be ignored is an error: its writer believes that it counts."""
        for key in keys:
            if getattr(self, key) != _DEFAULTS[key]:
                raise SpanwatchError(f"{key} applies only to {applies_to}.")


_DEFAULTS = {field.name: field.default for field in msgspec.structs.fields(Member)}
