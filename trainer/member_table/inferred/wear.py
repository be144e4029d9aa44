"""Miner's sum of a member's strain, by which an inferred strain is calibrated and tested."""

from collections.abc import Sequence

import numpy as np

from edge_runtime.checks.members.fatigue import design_curve
from edge_runtime.mechanics.fatigue.miner import MinerCurve
from edge_runtime.mechanics.fatigue.rainflow import Rainflow
from edge_runtime.models.inferred.features import DAMAGE_SLOPE
from edge_runtime.site.member import Member
from edge_runtime.site.sn_curves import SnCurve
from firmware_bridge.arrays import Floats

_REFINEMENTS = 6


class Wear:
    """It takes the member's S-N curve without its cut-off, above which an hour may hold too few cycles."""

    def __init__(self, member: Member) -> None:
        curve = design_curve(member) or SnCurve(1.0, slope=DAMAGE_SLOPE)
        self._curve = MinerCurve(*curve._replace(cut_off_mpa=0.0))
        self._mpa_per_microstrain = abs(member.mpa_per_microstrain) * member.detail_factor

    def of(self, traces: Sequence[Floats], gain: float = 1.0) -> float:
        counter = Rainflow()
        full = counter.process(np.hstack(traces) * gain * self._mpa_per_microstrain).ranges
        return self._curve.damage(full) + self._curve.damage(counter.half_cycles().ranges) / 2

    def matching_gain(self, traces: Sequence[Floats], true: Sequence[Floats]) -> float:
        """Damage goes as a high power of the range, so errors that cancel in the range do not in the sum."""
        gain, wanted = 1.0, self.of(true)
        for _ in range(_REFINEMENTS):
            gain *= (wanted / self.of(traces, gain)) ** (1 / DAMAGE_SLOPE)
        return gain
