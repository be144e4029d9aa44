"""Concrete-filled steel tubes under axial load, bare or wrapped in FRP: code formulas and a load curve.

No partial factors are applied. A wrap's strength is seldom tabulated, so its rupture strain is assumed
from its modulus unless `frp_fu_mpa` is above 0.
"""

from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise

import numpy as np

from firmware_bridge.arrays import Floats

STEEL_E_MPA = 210_000.0
CONCRETE_PEAK_STRAIN = 0.0022
STRAINS = np.geomspace(1e-4, 0.05, 50)
# Assumed: the share of its coupon strain that a wrap reaches, the share of the length that strips
# cover, and what repeated loading leaves of the peak.
HOOP_EFFICIENCY, STRIP_COVERAGE, CYCLIC_STRENGTH = 0.7, 0.5, 0.95


class Tubes:
    """Many columns at once. `values` has the inputs of the `cfst` family, with `shape` 0 for circular.

    It may also have `load_curve_kn`, which is then not worked out again.
    """

    def __init__(self, values: Mapping[str, Floats]) -> None:
        self.values = values
        self.circular = values["shape"] == 0
        depth, width = values["depth_mm"], np.where(self.circular, values["depth_mm"], values["width_mm"])
        self.long_mm, self.short_mm = np.maximum(depth, width), np.minimum(depth, width)
        self.wall_mm, self.length_mm = values["wall_mm"], values["length_mm"]
        self.fy_mpa, self.fc_mpa = values["fy_mpa"], values["fc_mpa"]
        self.concrete_e_mpa = 22_000 * (self.fc_mpa / 10) ** 0.3  # EN 1992-1-1, Table 3.1
        self.core_mm2, core_mm4 = self._solid(self.wall_mm)
        gross_mm2, gross_mm4 = self._solid(0.0)
        self.steel_mm2 = gross_mm2 - self.core_mm2
        self.steel_n, self.core_n = self.steel_mm2 * self.fy_mpa, self.core_mm2 * self.fc_mpa
        self.stiffness_n = STEEL_E_MPA * self.steel_mm2 + self.concrete_e_mpa * self.core_mm2
        bending = STEEL_E_MPA * (gross_mm4 - core_mm4) + 0.6 * self.concrete_e_mpa * core_mm4
        self.euler_n = np.pi**2 * bending / self.length_mm**2
        self.slenderness = np.sqrt((self.steel_n + self.core_n) / self.euler_n)

    def _solid(self, inset_mm: Floats | float) -> tuple[Floats, Floats]:
        """Area and weak-axis second moment of the outline, moved inwards."""
        long, short = self.long_mm - 2 * inset_mm, self.short_mm - 2 * inset_mm
        area = np.where(self.circular, np.pi / 4, 1) * long * short
        return area, area * short**2 / np.where(self.circular, 16, 12)

    @property
    def wall_slenderness(self) -> Floats:
        """Near 1 where the wall starts to buckle before it yields."""
        ratio, yield_strain = self.long_mm / self.wall_mm, self.fy_mpa / STEEL_E_MPA
        return np.where(self.circular, ratio * yield_strain / 0.09, ratio * np.sqrt(yield_strain) / 1.9)

    @property
    def wrap_stiffness_n_per_mm(self) -> Floats:
        return self.values["frp_e_mpa"] * self.values["frp_thickness_mm"]

    @cached_property
    def wrap_rupture_strain(self) -> Floats:
        modulus = np.maximum(self.values["frp_e_mpa"], 1.0)
        assumed = np.minimum(0.016 * (230_000 / modulus) ** 0.3, 0.05)
        return np.where(self.values["frp_fu_mpa"] > 0, self.values["frp_fu_mpa"] / modulus, assumed)

    @cached_property
    def shape_efficiency(self) -> Floats:
        """The confined share of the section: ACI 440.2R's kappa_a, with corners of radius two walls."""
        long, short = self.long_mm, self.short_mm
        flats = [np.maximum(side - 4 * self.wall_mm, 0) for side in (long, short)]
        arches = (short / long * flats[0] ** 2 + long / short * flats[1] ** 2) / (3 * long * short)
        return np.where(self.circular, 1.0, (1 - arches) * (short / long) ** 2)

    def wrap_pressure_mpa(self, efficiency: float = HOOP_EFFICIENCY) -> Floats:
        """The confining pressure when the wrap ruptures. Fibres at 0 degrees run round the tube."""
        diameter = np.where(self.circular, self.long_mm, np.hypot(self.long_mm, self.short_mm))
        hoop_share = np.cos(np.radians(self.values["fibre_angle_deg"])) ** 2
        coverage = np.where(self.values["frp_in_strips"] > 0, STRIP_COVERAGE, 1.0)
        tension = self.wrap_stiffness_n_per_mm * efficiency * self.wrap_rupture_strain
        return 2 * tension * hoop_share * coverage * self.shape_efficiency / diameter

    @property
    def confinement_ratio(self) -> Floats:
        """Pressure from the wrap and the yielding tube, over the concrete's strength."""
        tube_mpa = 2 * self.wall_mm * self.fy_mpa / (self.long_mm - 2 * self.wall_mm)
        return (self.shape_efficiency * tube_mpa + self.wrap_pressure_mpa()) / self.fc_mpa

    @cached_property
    def wrap_n(self) -> Floats:
        """What the wrap adds to the squash load: 3.3 times its pressure, as in ACI 440.2R."""
        return 3.3 * self.wrap_pressure_mpa() * self.core_mm2

    @cached_property
    def plastic_n(self) -> Floats:
        """EN 1994-1-1, 6.7.3.2: the squash load, with the tube's confinement of a short circular column."""
        slender = np.minimum(self.slenderness, 0.5)
        steel_share = 0.25 * (3 + 2 * slender)
        gain = np.maximum(4.9 - 18.5 * slender + 17 * slender**2, 0)
        gain *= self.wall_mm / self.long_mm * self.fy_mpa / self.fc_mpa
        confined = steel_share * self.steel_n + (1 + gain) * self.core_n
        return np.where(self.circular, confined, self.steel_n + self.core_n)

    def eurocode_4_kn(self) -> Floats:
        """It has no term for a wrap."""
        return self.plastic_n * _buckling_reduction(self.slenderness) / 1e3

    def aci_440_kn(self) -> Floats:
        """The squash load with ACI 440.2R's confined strength. It has no term for length."""
        confined_mpa = self.fc_mpa + 0.95 * 3.3 * self.wrap_pressure_mpa(efficiency=0.55)
        return (0.85 * confined_mpa * self.core_mm2 + self.steel_n) / 1e3

    def peak_load_kn(self) -> Floats:
        """Eurocode 4, with the wrap's share and the flat walls' buckling or hardening in the squash load."""
        slenderness = np.sqrt((self.steel_n + self.core_n + self.wrap_n) / self.euler_n)
        cyclic = np.where(self.values["loading"] > 0, CYCLIC_STRENGTH, 1.0)
        return (
            cyclic
            * (self.plastic_n + self.wrap_n + self._flat_walls_n())
            * _buckling_reduction(slenderness)
            / 1e3
        )

    def _flat_walls_n(self) -> Floats:
        """Thin ones lose by Winter's effective width, as clamped plates. Stocky ones harden (assumed)."""
        plate = self.long_mm / self.wall_mm / (28.4 * np.sqrt(235 / self.fy_mpa * 10.3))
        lost = np.where(plate > 0.673, 1 - (1 - 0.22 / plate) / plate, 0)
        gained = 0.25 * np.maximum(1 - plate / 0.673, 0) * np.maximum(1 - self.slenderness / 0.5, 0)
        return np.where(self.circular, 0, gained - lost) * self.steel_n

    @cached_property
    def load_curve_kn(self) -> Floats:
        """Load at each of STRAINS, one row a column, scaled to peak at `peak_load_kn`."""
        if "load_curve_kn" in self.values:
            return self.values["load_curve_kn"]
        strain = STRAINS[:, None]
        steel_n = np.minimum(STEEL_E_MPA * self.steel_mm2 * strain, self.steel_n)
        core_n, peak_strain = self._core_curve_n(strain)
        stretch = (HOOP_EFFICIENCY * self.wrap_rupture_strain / CONCRETE_PEAK_STRAIN) ** 0.45
        rupture = CONCRETE_PEAK_STRAIN * (1.5 + 12 * self.wrap_pressure_mpa() / self.fc_mpa * stretch)
        rupture = np.minimum(rupture, 0.8 * STRAINS[-1])
        wrap_n = self.wrap_n * np.minimum(strain / rupture, np.maximum(11 - 10 * strain / rupture, 0))
        bowing = 1 + self.slenderness**2 * np.maximum(strain / peak_strain - 1, 0)
        load_n = (steel_n + core_n + wrap_n) / bowing
        return (load_n * (self.peak_load_kn() / load_n.max(axis=0))).T

    def _core_curve_n(self, strain: Floats) -> tuple[Floats, Floats]:
        """Popovics's curve to Mander's peak strain, falling to a floor that more steel raises (assumed)."""
        peak_n = np.maximum(self.plastic_n - self.steel_n, self.core_n)
        peak_strain = CONCRETE_PEAK_STRAIN * (1 + 5 * (peak_n / self.core_n - 1))
        secant = np.minimum(peak_n / (self.core_mm2 * peak_strain * self.concrete_e_mpa), 0.9)
        power, ratio = 1 / (1 - secant), strain / peak_strain
        curve = ratio * power / (power - 1 + ratio**power)
        floor = np.tanh(self.steel_n / self.core_n * np.where(self.circular, 1.0, 0.3))
        return peak_n * np.where(ratio > 1, floor + (1 - floor) * curve, curve), peak_strain

    def shortening_mm(self) -> Floats:
        """Along `load_curve_kn`. Inelastic strain gathers in a length of three depths (assumed)."""
        elastic = np.minimum(self.load_curve_kn * 1e3 / self.stiffness_n[:, None], STRAINS)
        hinge_mm = np.minimum(self.length_mm, 3 * self.long_mm)
        total = elastic * self.length_mm[:, None] + (STRAINS - elastic) * hinge_mm[:, None]
        for before, point in pairwise(total.T):  # ten times as fast as `accumulate` along these short rows
            np.maximum(before, point, out=point)
        return total


def _buckling_reduction(slenderness: Floats) -> Floats:
    """EN 1993-1-1, curve a."""
    phi = 0.5 * (1 + 0.21 * (slenderness - 0.2) + slenderness**2)
    return np.minimum(1, 1 / (phi + np.sqrt(phi**2 - slenderness**2)))
