"""Runs a member-table bundle on a site's windows."""

from typing import Protocol

import numpy as np

from edge_runtime.mechanics.reliability.normal_kernel import cdf
from edge_runtime.models.bundle import Bundle
from edge_runtime.models.member_table.members import Members, column_key, describe
from edge_runtime.models.member_table.model import Details, answer
from edge_runtime.models.member_table.records import RECORD_FEATURES, Record, RecordAnalyser
from edge_runtime.signals.window import Window
from edge_runtime.site.member import Member
from edge_runtime.site.site import Site
from firmware_bridge.arrays import Floats
from firmware_bridge.errors import SpanwatchError
from firmware_bridge.spelling import spelling_hint

MEASURED = ("stress_mpa", "deflection_mm", *RECORD_FEATURES)
RATE_TOLERANCE = 0.01
TARGET_TOLERANCE = 1.0
SENSES = {"tension": 1, "compression": -1}


class Strength(Protocol):
    """The solver's answers, member by member."""

    beta: Floats
    pf: Floats
    source: list[str | None]


class TableAssessor:
    """Where the model is sure, its beta replaces the solver's. Anywhere else it can only lower it."""

    def __init__(self, site: Site, bundle: Bundle) -> None:
        self.site = site
        self.details = bundle.details(Details)
        if abs(site.target_beta - self.details.target_beta) > TARGET_TOLERANCE:
            raise SpanwatchError(
                f"{bundle.path}: its error is known only near beta {self.details.target_beta:g}. "
                f"Train it again with --target-beta {site.target_beta:g}."
            )
        self.model = bundle.model(site.models.engine, site.models.provider)
        self.model_bytes = self.model.size_bytes
        self.analyser = self._analyser(bundle)
        inputs = self.details.pipeline.inputs
        self.lightest_mpa = inputs.hygiene.low[inputs.names.index("stress_mpa")]
        self.served = [index for index, member in enumerate(site.members) if self._is_like_the_table(member)]
        self.members = [site.members[index] for index in self.served]
        self.fixed = self._fixed_columns(self.members)
        self.gauges = [site.channel_index(member.gauges[0]) for member in self.members]
        self.mpa_per_microstrain = np.array([[member.mpa_per_microstrain] for member in self.members])
        self.permanent_mpa = np.array([[member.permanent_stress_mpa] for member in self.members])
        self.senses = np.array([SENSES.get(member.action or "", 0) for member in self.members])

    def refine(self, window: Window, strength: Strength, resistance_factors: Floats) -> None:
        if not self.served:
            return
        # A damaged member is asked about as a sound one under a heavier load.
        factors = resistance_factors[self.served]
        extremes = self._total_mpa(window.extremes.T[self.gauges], factors)
        peak_mpa = np.where(np.abs(extremes[:, 0]) > np.abs(extremes[:, 1]), extremes[:, 0], extremes[:, 1])
        answers = answer(self.details, self.model.predict, self._describe(window, peak_mpa, factors))
        margin, target = self.details.beta_error, self.site.target_beta
        sure = (
            answers.inside
            & (np.abs(answers.beta - target) > margin)
            & ((answers.safe_chance >= 0.5) == (answers.beta >= self.details.target_beta))
            & (extremes[:, 0] * extremes[:, 1] >= 0)  # the table speaks of one direction only
            & (factors == 1)
        )
        applies = (np.abs(peak_mpa) >= self.lightest_mpa) & (peak_mpa * self.senses >= 0)
        for row in np.flatnonzero(applies):
            index, beta = self.served[row], answers.beta[row] - (0 if sure[row] else margin)
            if sure[row] or beta < strength.beta[index]:
                strength.beta[index], strength.pf[index] = beta, cdf(-beta)
                strength.source[index] = "network"

    def _total_mpa(self, microstrain: Floats, factors: Floats) -> Floats:
        return (self.permanent_mpa + self.mpa_per_microstrain * microstrain) / factors[:, None]

    def _describe(self, window: Window, peak_mpa: Floats, factors: Floats) -> Members:
        numbers = self.fixed.numbers | {"stress_mpa": peak_mpa}
        if "deflection_mm" in self.details.pipeline.inputs.names:
            channels = [self.site.channel_index(member.deflection or "") for member in self.members]
            numbers["deflection_mm"] = np.abs(window.extremes[:, channels]).max(axis=0)
        records: list[Record | None] = [None] * len(self.members)
        if self.analyser is not None and window.length >= self.analyser.windowing.window:
            stresses = self._total_mpa(window.values[self.gauges, : window.length], factors)
            records = [Record(stress) if np.isfinite(stress).all() else None for stress in stresses]
        return describe(numbers, self.fixed.texts, records, self.analyser)

    def _analyser(self, bundle: Bundle) -> RecordAnalyser | None:
        windowing, site = self.details.windowing, self.site
        if windowing is None:
            return None
        if abs(site.rate_hz / windowing.rate_hz - 1) > RATE_TOLERANCE or site.window < windowing.window:
            raise SpanwatchError(
                f"{bundle.path}: it was trained on records at {windowing.rate_hz:g} Hz and needs a window "
                f"of at least {windowing.window}; {site.path.name} has {site.rate_hz:g} Hz and {site.window}"
            )
        return RecordAnalyser(windowing)

    def _is_like_the_table(self, member: Member) -> bool:
        if member.action == "combined" or member.inferred:  # The table knows nothing of an inference's error.
            return False
        fixed = self._fixed_columns([member])
        # Mirrored, as it is whenever its own sense governs.
        numbers = fixed.numbers | {"stress_mpa": np.array([member.permanent_stress_mpa])}
        _, familiar = self.details.pipeline.inputs.columns(describe(numbers, fixed.texts, [None], None))
        return all(flags[0] for name, flags in familiar.items() if name not in MEASURED)

    def _fixed_columns(self, members: list[Member]) -> Members:
        inputs = self.details.pipeline.inputs
        numeric = [name for name in inputs.names if name not in MEASURED]
        rows = [self._properties(member, numeric, list(inputs.levels)) for member in members]
        return Members(
            {name: np.array([row[name] for row in rows], float) for name in numeric},
            {name: np.array([row[name] for row in rows], str) for name in inputs.levels},
        )

    def _properties(self, member: Member, numeric: list[str], text: list[str]) -> dict[str, float | str]:
        """A column's value is the member's key of that name, or else comes from its `properties`."""
        place, wanted = f'{self.site.path.name}: member "{member.name}"', [*numeric, *text]
        own = {name: getattr(member, name) for name in wanted if name in Member.__struct_fields__}
        values = {name: value for name, value in own.items() if isinstance(value, int | float | str)}
        for key, value in member.properties.items():
            if column_key(key) not in wanted:
                hint = spelling_hint(key, wanted) or f" It has: {', '.join(wanted)}."
                raise SpanwatchError(f'{place}: the model has no input "{key}".{hint}')
            if column_key(key) in values:
                raise SpanwatchError(
                    f'{place}: "{key}" is a key of the member itself; take it out of properties'
                )
            values[column_key(key)] = value
        for name in wanted:
            if name not in values or isinstance(values[name], str) != (name in text):
                example = (
                    '"..."' if name in text else f"<a number> {self.details.units.get(name, '')}".rstrip()
                )
                raise SpanwatchError(
                    f"{place}: the reliability model needs properties = {{ {name} = {example} }}"
                )
        if "deflection_mm" in self.details.pipeline.inputs.names and member.deflection is None:
            raise SpanwatchError(f"{place}: the reliability model needs deflection, a displacement channel")
        return values
