"""A load that crawls or stands hardly shakes the structure, so the sensors may not tell where it is."""

import msgspec
import numpy as np

from firmware_bridge.arrays import Floats

SMOOTHING_S = 0.3


class SlowLoads(msgspec.Struct, frozen=True):
    per_usual_range: list[float]
    """For each input. It is 0 for a sensor that cannot see a standing load."""
    error: float
    """The most microstrain by which the static weights miss, for a load of one usual range."""
    longest_rise_s: float
    """Of the recorded traffic. A load that builds up more slowly is a crawling one."""

    def levels(self, inputs: Floats) -> Floats:
        return np.median(inputs, axis=1) * self.per_usual_range

    def crawling(self, inputs: Floats, rate_hz: float) -> float:
        """The size of the window's load in usual ranges, or 0 if it moves as traffic does."""
        size, rise_s = size_and_rise_s(inputs * np.array(self.per_usual_range)[:, None], rate_hz)
        return size if rise_s > self.longest_rise_s else 0.0


def size_and_rise_s(rows: Floats, rate_hz: float) -> tuple[float, float]:
    """The rows' joint range, and how long that would take at their fastest change."""
    length = max(round(SMOOTHING_S * rate_hz), 1)
    count = rows.shape[1] // length
    if count < 2:
        return 0.0, 0.0
    means = rows[:, -count * length :].reshape(len(rows), count, length).mean(axis=2)
    size, step = (
        np.linalg.norm(each) for each in (np.ptp(means, axis=1), np.abs(np.diff(means)).max(axis=1))
    )
    return float(size), float(size / (step or np.inf) * length / rate_hz)
