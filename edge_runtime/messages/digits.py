"""How many significant digits each published figure has, and which way it is rounded.

Every decision is made before rounding. A figure that is not listed here, such as `miner`, keeps every digit.
"""

NEAREST, UP, DOWN, OFF_ROUND = range(4)
"""`OFF_ROUND` is for a figure that a limit may bound on either side. It ends in a zero only if it is exact,
so it stays on its own side of any level that has fewer digits."""

DIGITS: dict[str, tuple[int, int]] = {
    # A member
    "pf": (4, UP),
    "beta": (5, DOWN),
    "dcr": (5, UP),
    "peak_stress_mpa": (5, NEAREST),
    "capacity_mpa": (5, NEAREST),
    "max_range_mpa": (5, NEAREST),
    "fatigue_beta": (5, DOWN),
    "offset_mpa": (4, OFF_ROUND),
    "deflection_mm": (5, UP),
    # A channel
    "rms": (5, OFF_ROUND),
    "crest": (4, NEAREST),
    "dominant_hz": (5, NEAREST),
    "entropy": (4, NEAREST),
    "band_powers": (4, NEAREST),
    "mean": (5, OFF_ROUND),
    "min": (5, DOWN),
    "max": (5, UP),
    # An event
    "speed_m_s": (4, NEAREST),
    "peak": (5, NEAREST),
    "range": (5, NEAREST),
    "dynamic_factor": (4, NEAREST),
    "damage": (5, NEAREST),
    # The summaries. Only in a spectrum does `channels` hold plain numbers.
    "channels": (4, NEAREST),
    "residue_mpa": (6, NEAREST),
    "estimate": (5, DOWN),
    "low": (5, DOWN),
    "high": (5, UP),
}
"""By the name of a field, in any message. A list or a table of numbers goes by the field that holds it."""

READINGS = ("mean", "min", "max")
SPREAD_DIGITS = 4
"""Readings have as many more digits as it takes to show this many of `max` less `min`."""
