"""Decides which damage class stands for a site, from the classifier's recent decisions."""

from pathlib import Path

import msgspec
import numpy as np

from edge_runtime.checks.vibration.confirmation import evidence_against, needed_evidence
from edge_runtime.checks.vibration.novelty import QUIET_HOLD_S
from edge_runtime.messages.verdict import Damage
from edge_runtime.modal.intervals import Interval, Layout
from edge_runtime.models.baseline.features import FeatureReader
from edge_runtime.models.bundle import Bundle
from edge_runtime.models.damage.classifier import (
    NO_CLASS_INDEX,
    Classifier,
    Gate,
    least_sightings,
    read_details,
    signals_for_site,
)
from edge_runtime.signals.medians import median_present
from edge_runtime.signals.window import Window
from edge_runtime.site.health import NO_CLASS, Scenario
from edge_runtime.site.site import Site
from firmware_bridge.arrays import Floats

AGREEING = 3
DISSENTING, REMEMBERED = 5, 8
"""If 5 of the last 8 decisions differ from the standing class without agreeing, no class fits."""
TOO_QUIET = "there is too little traffic to measure its features"
FAULTY = "a channel that it needs is faulty"


class DamageState(msgspec.Struct):
    """What is saved across a restart."""

    residuals: list[list[float]] = []
    decisions: list[int] = []
    confidence: float = 0.0
    evidence: float = 0.0
    """That the structure has left the standing class. It lies between 0 and what confirms a change."""
    standing: str | None = None
    """The last class that was confirmed."""
    unexplained: bool = False
    """The structure has fitted no class since the standing one was confirmed."""
    quiet_s: float = 0.0
    """How much signal has passed since the last decision."""
    obstacle: str | None = "the first intervals are still being gathered"
    reached: list[int] = []
    """For each of the last decisions, its class, or else the gravest one that it lay beyond, or else 0."""
    beyond: bool = False
    """The standing class was not met but passed."""
    unjudged: int = 0
    """The samples since the last window that a user's network was shown."""


class DamageJudge:
    """A confirmed class stands until another is confirmed, whatever happens to the sensors."""

    layout: Layout | None = None
    """That of the intervals that it judges, if it judges any."""
    is_prompt = False
    """Its intervals are single short records, whose own verdict must carry their class."""
    channel_names: list[str]

    def __init__(
        self,
        site: Site,
        bundle: Bundle,
        scenarios: list[Scenario],
        gate: Gate,
        simulation_trained: bool,
        decision_s: float,
        overlap: int = 1,
    ) -> None:
        """A decision rests on `decision_s` of signal, each part of which is in `overlap` decisions."""
        self._needed, self._overlap = needed_evidence(site.health.false_alarms_per_month, decision_s), overlap
        self.sha256 = bundle.sha256
        self.model = bundle.model(engine=site.models.engine, provider=site.models.provider)
        self.state = DamageState()
        self._names = [scenario.name for scenario in scenarios]
        self._gate, self._simulation_trained = gate, simulation_trained
        # The site's own words on a class come first, so its consequences can change with no training.
        self._scenarios = {each.name: each for each in [*scenarios, *site.scenarios]}

    def see(self, window: Window) -> bool:
        """Is shown each window, and says whether that may have changed its state."""
        return False

    def judge(self, interval: Interval) -> None:
        """Is shown each interval of its `layout`."""

    @property
    def assessed(self) -> bool:
        """Whether damage counts as checked. It does not while an early sign of damage awaits confirmation."""
        state = self.state
        return self._current and (state.standing is not None or state.unexplained or state.decisions[-1] == 0)

    @property
    def is_suspect(self) -> bool:
        """Whether a structure that was never confirmed healthy is well on its way to a damage class."""
        state = self.state
        return state.standing is None and not state.unexplained and state.evidence >= self._needed / AGREEING

    @property
    def _current(self) -> bool:
        state = self.state
        held = state.obstacle == TOO_QUIET and state.quiet_s <= QUIET_HOLD_S
        return bool(state.decisions) and (state.obstacle is None or held)

    @property
    def _standing_index(self) -> int:
        standing = self.state.standing
        return self._names.index(standing) if standing in self._names else 0

    @property
    def scenario(self) -> Scenario | None:
        """The standing class, unless that is the healthy one."""
        standing = self.state.standing
        if standing is None or standing == self._names[0]:
            return None
        return self._scenarios.get(standing) or Scenario(name=standing)

    @property
    def damage(self) -> Damage | None:
        """The latest decision."""
        state = self.state
        if not state.decisions or not (self._current or self.scenario or state.unexplained):
            return None
        index = state.decisions[-1]
        name = NO_CLASS if index == NO_CLASS_INDEX else self._names[index]
        confirmed = name == (NO_CLASS if state.unexplained else state.standing)
        return Damage(name, index, round(state.confidence, 4), confirmed, self._simulation_trained)

    def _record(self, index: int, confidence: float, features: Floats | None, *readings: Floats) -> None:
        """Takes one decision. If it fits no class, its `features` and other `readings` show what it passed.

        Without `features`, most modes have gone, which needs no more evidence than agreement.
        """
        state, classes, standing = self.state, self._names, self._standing_index
        state.decisions = [*state.decisions, index][-REMEMBERED:]
        state.confidence, state.quiet_s = confidence, 0.0
        if features is None:
            step = self._needed / AGREEING
        else:  # each interval is in several decisions, and must count once
            step = evidence_against(self._gate, standing, features, index != standing) / self._overlap
            readings = (features, *readings)
        state.evidence = min(max(0.0, state.evidence + step), self._needed)
        has_left = state.evidence == self._needed
        reached = self._gravest_passed(readings) if index == NO_CLASS_INDEX else index
        state.reached = [*state.reached, reached][-AGREEING:]
        agreed = state.decisions[-AGREEING:] == [index] * AGREEING
        if agreed and (state.evidence == 0 if index == standing else has_left):
            state.decisions = state.decisions[-AGREEING:]
            state.unexplained = index == NO_CLASS_INDEX
            if not state.unexplained:
                state.standing, state.evidence, state.beyond = classes[index], 0.0, False
        elif has_left and sum(decision != standing for decision in state.decisions) >= DISSENTING:
            state.unexplained = True
        is_graver = self._gravity(classes[reached]) > self._gravity(state.standing)
        if has_left and is_graver and state.reached == [reached] * AGREEING:
            state.standing, state.beyond = classes[reached], True

    def _gravest_passed(self, readings: tuple[Floats, ...]) -> int:
        passed = [index for features in readings for index in self._gate.passed(features)]
        return max(passed, key=lambda index: (self._gravity(self._names[index]), index), default=0)

    def _gravity(self, name: str | None) -> tuple[bool, float]:
        scenario = self._scenarios.get(name or "")
        if scenario is None or name == self._names[0]:
            return False, 0.0
        return scenario.unsafe, scenario.resistance_loss or 0.0


class ModalJudge(DamageJudge):
    """Runs a bundle from `spanwatch train damage` on the features of each interval."""

    layout: Layout

    def __init__(self, site: Site, bundle: Bundle, path: Path) -> None:
        details = read_details(bundle, path)
        self._signals = signals_for_site(details, site, path)
        self.layout = layout = self._signals.reference.feature_set.layout
        intervals = self._signals.intervals
        super().__init__(
            site,
            bundle,
            details.scenarios,
            details.gate,
            details.simulation_trained,
            intervals * layout.interval_s,
            intervals,
        )
        self.is_prompt = intervals == 1
        self.channel_names = [each.name for each in layout.vibration + layout.thermometers + layout.static]
        self._classifier = Classifier(details, self.model)
        self._reader = FeatureReader(self._signals.reference.feature_set)
        self._is_frequency = np.array([name.startswith("frequency:") for name in details.features])

    def judge(self, interval: Interval) -> None:
        state, signals = self.state, self._signals
        measurement = self._reader.measure(interval)
        faulty = not interval.spectra.usable.all() or np.isnan(interval.static_means).any()
        state.obstacle = FAULTY if faulty else signals.reference.obstacle(measurement)
        state.quiet_s += self.layout.interval_s
        if state.obstacle is not None:
            return
        if measurement.conditions[-1] < signals.quiet_level:
            state.obstacle = TOO_QUIET
            return
        residuals = signals.reference.residuals(measurement)[signals.columns]
        state.residuals = [*state.residuals, residuals.tolist()][-signals.intervals :]
        if len(state.residuals) < signals.intervals // 2:
            state.obstacle = DamageState().obstacle
        else:
            self._decide(loud=measurement.conditions[-1] >= signals.typical_level)

    def _decide(self, loud: bool) -> None:
        features, counts = median_present(np.array(self.state.residuals), axis=0)
        missing = counts < min(len(self.state.residuals), least_sightings(self._signals.intervals))
        features[missing] = np.nan
        lost_modes = np.count_nonzero(missing & self._is_frequency)
        gone = loud and 2 * lost_modes > np.count_nonzero(self._is_frequency)
        if gone:
            self._record(NO_CLASS_INDEX, 1.0, None, features)
        elif (whole := self._completed(features) if missing.any() else features) is not None:
            classes, confidences = self._classifier.classify(whole[None])
            self._record(int(classes[0]), float(confidences[0]), features)
        elif loud and lost_modes:
            self.state.obstacle = "a mode that it needs cannot be found"
        else:
            self.state.obstacle = TOO_QUIET

    def _completed(self, features: Floats) -> Floats | None:
        """Fills the missing features from the nearest class, since damage may be what hides a mode.

        None unless the other features alone rule out both health and the standing class.
        """
        distances = self._gate.least_distances(features)
        if distances[[0, self._standing_index]].min() <= 1:
            return None
        return np.where(np.isnan(features), self._gate.centres[distances.argmin()], features)
