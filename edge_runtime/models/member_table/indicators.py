"""Ratios that mechanics says should matter. One that needs a column the table lacks is NaN."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from firmware_bridge.arrays import Floats

DEFAULT_E_MPA = 200_000.0
# pi^2 k / (12 (1 - 0.3^2)) for an outstand, whose k is 0.425.
OUTSTAND_BUCKLING = 0.384


def indicators(columns: Mapping[str, Floats]) -> dict[str, Floats]:
    """Features for a network to choose from. They check nothing: the code checks are in `mechanics`."""
    if "fy_mpa" not in columns:  # the rows are windows of other sensors, not members
        return {}
    fy, stress = columns["fy_mpa"], columns["stress_mpa"]
    given: dict[str, Floats] = defaultdict(lambda: np.full(len(fy), np.nan), columns)
    e = given.get("e_mpa", DEFAULT_E_MPA)
    slenderness = given.get("slenderness", 1e3 * given["length_m"] / given["gyration_mm"])
    squash_over_euler = fy * slenderness**2 / (np.pi**2 * e)
    # Rankine's column formula; the yield strength alone where no length is known.
    resistance = fy / (1 + np.nan_to_num(squash_over_euler))
    return {
        "yield_strain": fy / e,
        "stress_ratio": stress / fy,
        "live_stress_ratio": (stress - given["permanent_stress_mpa"]) / fy,
        "hardening_ratio": given["fu_mpa"] / fy,
        "ductility": given.get("peak_strain", stress / e) * e / fy,
        "strain_energy_mpa": given.get("strain_energy_mpa", stress**2 / (2 * e)),
        "demand_over_capacity": stress / resistance,
        "slenderness": slenderness,
        "global_buckling_ratio": stress / fy * squash_over_euler,
        "local_buckling_ratio": stress * given["width_thickness"] ** 2 / (OUTSTAND_BUCKLING * e),
        "deflection_ratio": given["deflection_mm"] / given["deflection_limit_mm"],
    }
