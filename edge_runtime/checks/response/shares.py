"""Notices when the gauges no longer share a vehicle's load as they did.

A vehicle whose pattern is no mix of past ones is a *stranger*. New traffic brings strangers while the lanes
beside them still carry their usual patterns. After damage the usual pattern of a lane never comes again.
"""

import math
from itertools import combinations
from statistics import median

import msgspec
import numpy as np

from edge_runtime.checks.response.passages import Passage
from edge_runtime.checks.response.patterns import TOLERANCE, Patterns, misfit
from firmware_bridge.arrays import Floats

WARM_UP_VEHICLES = 12
EVIDENCE, MOST_EVIDENCE_EACH = 5.0, 2.0
"""A stranger counts for its misfit over its tolerance, so a change takes three to five of them."""
CLEARING_VEHICLES = 5
"""A change goes when its lane has carried this many more familiar vehicles than there were strangers."""
_FAMILIAR = 0.6
"""With under this share of a stranger's misfit, a vehicle shows that their lane is as it was."""
_KNOWN_LANE_VEHICLES = 25
"""Until a lane has carried this many, its next vehicles may well be further to one side than any so far."""
_RARE_LANE = 0.22
"""Under this share of them, it is only learned."""
_NOISE_OUTSIDE = 0.6
"""The rest of a pattern's noise only makes it another mix."""
_MOST_STRANGERS, _SCATTERS = 24, 32
_LONGEST_OVER_USUAL = 5.0
"""A passage that takes this many times the usual time may have stopped on the way."""
_DROP_AFTER, _ADD_AFTER = 5, 50
"""For how many vehicles a gauge is faulty before the others go on without it, and good before it rejoins."""
_NEAR_LANE, _OTHER_LANE = math.cos(0.5), math.cos(0.75)
"""Damage seldom turns a pattern as far as the second, and the next lane usually does."""
_LIFTED = 0.999
"""A pattern that nothing of past traffic explains is a gap in a jam: load taken off, not put on."""
_SILENT, _LEAST_SHARE = 0.15, 0.1


class _Stranger(msgspec.Struct, array_like=True):
    pattern: list[float]
    unexplained: list[float]
    misfit: float
    evidence: float
    home: list[float]
    """The nearest pattern that is common."""
    reach: float
    """The cosine within which a vehicle is in the lane of `home`."""


class ShareChange(msgspec.Struct):
    gauge: str
    text: str
    could_be_traffic: bool
    witness: _Stranger
    """The one that showed it best. Only vehicles in its lane can clear it."""
    familiar_vehicles: int = 0


class SharesState(msgspec.Struct):
    gauges: dict[str, float] = {}
    """Those that the patterns have a column for, each with its scale."""
    patterns: list[list[float]] = []
    weights: list[float] = []
    vehicles: int = 0
    scatters: list[float] = []
    """The misfits of the latest vehicles that proved healthy."""
    usual_s: float = 0.0
    strangers: list[_Stranger] = []
    mismatches: int = 0
    change: ShareChange | None = None


class ShareWatch:
    """Nothing is learned while a change stands."""

    def __init__(self, scales: dict[str, float], state: SharesState) -> None:
        self._scales, self._state = scales, state
        self._names = list(scales)
        self._patterns = Patterns(len(state.gauges), state.patterns, state.weights)
        self._columns: list[int] | None = None
        """Where a passage has each gauge of the patterns. None if a change rests on one that has gone."""
        self._follow_gauges([name for name, scale in state.gauges.items() if scales.get(name) == scale])

    @property
    def change(self) -> ShareChange | None:
        return self._state.change

    @property
    def is_warm(self) -> bool:
        return self._state.vehicles >= WARM_UP_VEHICLES

    def state(self) -> SharesState:
        patterns = self._patterns
        self._state.patterns, self._state.weights = patterns.rows.tolist(), patterns.weights.tolist()
        return self._state

    def accept(self) -> None:
        if self.change:
            self._start_again(self._names)

    def add(self, passage: Passage) -> None:
        state = self._state
        if not (passage.means and self._has_gauges(passage) and self._columns):
            return
        usual_s = state.usual_s or passage.duration_s
        state.usual_s = usual_s * (1.1 if passage.duration_s > usual_s else 1 / 1.1)
        found = passage.pattern(self._columns)
        if found and (not self.is_warm or passage.duration_s < _LONGEST_OVER_USUAL * usual_s):
            self._judge(np.array(found[0]), found[1])

    def _judge(self, pattern: Floats, noise: float) -> None:
        state = self._state
        distance, unexplained = misfit(self._patterns.rows, pattern)
        if distance > _LIFTED and self.is_warm:
            return
        tolerance = max(math.hypot(TOLERANCE, noise * _NOISE_OUTSIDE), 3 * median(state.scatters or [0]))
        if not self.is_warm:
            self._learn(pattern, distance if 2 * state.vehicles >= WARM_UP_VEHICLES else 0.0)
        elif distance > tolerance:
            if change := state.change:
                change.familiar_vehicles = max(change.familiar_vehicles - 1, 0)
            self._add_stranger(pattern, unexplained, distance, tolerance)
        else:
            if state.strangers:
                self._clear_lane(pattern, max(tolerance, distance / _FAMILIAR))
            if not state.change and distance < _FAMILIAR * tolerance:
                self._learn(pattern, distance)

    def _learn(self, pattern: Floats, distance: float) -> None:
        state = self._state
        self._patterns.learn(pattern)
        state.vehicles += 1
        state.scatters = [*state.scatters[1 - _SCATTERS :], distance]

    def _clear_lane(self, pattern: Floats, least_misfit: float) -> None:
        """A familiar vehicle shows that the strangers near its lane were only other traffic."""
        state = self._state
        change = state.change
        suspects = [change.witness] if change and not change.could_be_traffic else state.strangers
        near = [each for each in suspects if pattern @ each.home > each.reach and each.misfit > least_misfit]
        if near and change and not change.could_be_traffic:
            change.familiar_vehicles += 1
            if change.familiar_vehicles >= CLEARING_VEHICLES:
                state.change, state.strangers = None, []
        elif near:
            state.change = None
            state.strangers = [each for each in state.strangers if each not in near]
            for stranger in near:
                self._learn(np.array(stranger.pattern), stranger.misfit)

    def _add_stranger(self, pattern: Floats, unexplained: Floats, distance: float, tolerance: float) -> None:
        state, patterns, lanes = self._state, self._patterns, self._patterns.lanes()
        home = lanes[(lanes @ pattern).argmax()]
        reach = math.cos(min(max(0.45 * math.acos(min((lanes @ home).min(), 1)), 0.25), 0.6))
        known = patterns.weights @ (patterns.rows @ home > reach) / _KNOWN_LANE_VEHICLES
        is_rare_lane = pattern @ home < _OTHER_LANE and (patterns.rows @ pattern).max() > _NEAR_LANE
        is_rare_lane |= known < _RARE_LANE and pattern @ home > _NEAR_LANE
        widened = np.vstack([patterns.rows, patterns.sideways(home, reach)]) if known < 1 else patterns.rows
        excess = misfit(widened, pattern)[0] / tolerance
        if is_rare_lane or excess < 1:
            if not state.change and (is_rare_lane or excess < _FAMILIAR):
                self._learn(pattern, 0.0)
            return
        evidence = float(min(excess, max(1 + known, excess / 3), MOST_EVIDENCE_EACH))
        newest = _Stranger(pattern.tolist(), unexplained.tolist(), distance, evidence, home.tolist(), reach)
        state.strangers = [*state.strangers[1 - _MOST_STRANGERS :], newest]
        alike = [
            each
            for each in state.strangers
            if unexplained @ each.unexplained > 0.6 * distance * each.misfit or pattern @ each.pattern > 0.995
        ]
        if sum(each.evidence for each in alike) < EVIDENCE:
            return
        if state.change is None or state.change.could_be_traffic:
            found = ShareChange(
                *self._describe(np.array([each.pattern for each in alike]), home, lanes), newest
            )
            if state.change is None or not found.could_be_traffic:
                state.change = found
        state.change.witness = max(state.change.witness, *alike, key=lambda each: each.misfit)

    def _describe(self, strangers: Floats, home: Floats, lanes: Floats) -> tuple[str, str, bool]:
        """The gauge that changed, how, and whether traffic could have done it."""
        names, rows = list(self._state.gauges), self._patterns.rows
        pattern = strangers.mean(axis=0)
        # A gauge that has lost its load from every lane, while the others keep theirs.
        silent = np.abs(pattern) < _SILENT * np.abs(lanes).min(axis=0)
        silent &= (np.abs(lanes).max(axis=0) > _LEAST_SHARE) & (np.abs(pattern) < 0.02)
        if silent.any() and np.linalg.norm(home[~silent]) > _LEAST_SHARE:
            text = "it no longer follows the traffic that the other gauges feel, so it may have come loose"
            return names[silent.argmax()], text, False
        has_risen = misfit(rows, pattern)[1] * np.sign(pattern) > 0
        # The gauge without which the others fit best. Damage more often sheds load than draws it.
        without = np.array([_misfit_without(rows, strangers, (gauge,)) for gauge in range(len(names))])
        gauge = int(np.argmin(without + has_risen * (without + TOLERANCE / 2)))
        way = "risen" if has_risen[gauge] else "fallen"
        text = f"its share of each vehicle has {way} against the other gauges"
        return names[gauge], text, _could_be_new_lane(lanes, rows, strangers)

    def _has_gauges(self, passage: Passage) -> bool:
        """Whether the passage was felt by every gauge of the patterns, which follow the good gauges."""
        state = self._state
        if len(self._columns or ()) == len(self._names) and not math.isnan(sum(passage.lows)):
            state.mismatches = 0
            return True
        good = [name for name, low in zip(self._names, passage.lows, strict=True) if not math.isnan(low)]
        if not state.vehicles:
            self._start_again(good)
        if state.gauges.keys() == set(good):
            state.mismatches = 0
            return True
        state.mismatches += 1
        kept = [name for name in state.gauges if name in good]
        if len(kept) < len(state.gauges):
            if state.mismatches >= _DROP_AFTER:
                self._follow_gauges(kept)
            return False
        if (state.mismatches >= _ADD_AFTER or len(kept) < 2) and not (state.change or state.strangers):
            self._start_again(good)
        return True

    def _follow_gauges(self, kept: list[str]) -> None:
        state = self._state
        if len(kept) < len(state.gauges):
            if state.change:
                return
            self._patterns.keep_gauges([list(state.gauges).index(name) for name in kept])
            state.gauges = {name: state.gauges[name] for name in kept}
            state.strangers, state.mismatches = [], 0
            state.vehicles *= len(self._patterns.rows) > 0
        self._columns = [self._names.index(name) for name in kept]

    def _start_again(self, gauges: list[str]) -> None:
        state = self._state
        state.gauges = {name: self._scales[name] for name in gauges}
        state.vehicles, state.mismatches, state.scatters, state.strangers, state.change = 0, 0, [], [], None
        self._patterns = Patterns(len(gauges), [], [])
        self._follow_gauges(gauges)


def _misfit_without(rows: Floats, strangers: Floats, gauges: tuple[int, ...]) -> float:
    """As a share of what the other gauges felt."""
    rows, strangers = np.delete(rows, gauges, axis=1), np.delete(strangers, gauges, axis=1)
    return median(misfit(rows, each)[0] / (math.sqrt(each @ each) + 1e-9) for each in strangers[-6:])


def _could_be_new_lane(lanes: Floats, rows: Floats, strangers: Floats) -> bool:
    """Where all traffic so far kept to one lane, another lane would change the ratio of every two gauges.

    Damage changes one or two gauges, and leaves the ratios of the rest.
    """
    if (lanes @ strangers.mean(axis=0)).max() < _OTHER_LANE:
        return True
    if (lanes @ lanes.T).min() < _NEAR_LANE:
        return False
    gauges = lanes.shape[1]
    if gauges < 3:
        return True
    suspects = np.argsort(np.abs(misfit(rows, strangers.mean(axis=0))[1]))[-4:].tolist()
    freed = combinations(suspects, min(2, gauges - 2))
    return min(_misfit_without(rows, strangers, each) for each in freed) > 2 * TOLERANCE
