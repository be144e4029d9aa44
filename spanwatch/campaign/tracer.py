"""Cuts the traces of the largest loads out of recordings, as they are replayed."""

from collections import deque

import numpy as np

from edge_runtime.messages.verdict import Verdict
from edge_runtime.site.site import Site
from firmware_bridge.block import Block
from spanwatch.history.loads import largest_loads
from spanwatch.history.peaks import worst_member
from spanwatch.history.period import ALWAYS
from spanwatch.history.site_history import SiteHistory
from spanwatch.history.traces import TRACED_LOADS, Trace

_MOST_CANDIDATES = 500
_RECENT = 8
"""So many windows are kept in any case, since the event that makes one a load of its own comes later."""


class TraceCutter:
    """Holds the latest samples of one node."""

    def __init__(self, view: Site) -> None:
        self._view = view
        columns = {column: each for column, each in enumerate(view.channels) if each.kind == "strain"}
        # A member on a derived or an inferred strain shows the gauges that it rests on.
        self._gauges = {
            member.name: [(at, columns[at]) for at in view.channels_behind(member.gauges) if at in columns]
            for member in view.members
        }
        self._blocks: deque[tuple[int, np.ndarray]] = deque()
        self._held = self._next_sample = 0
        self.least_dcr = 0.0

    def add_block(self, block: Block) -> None:
        # The newest block may be read before the one before it is judged.
        while len(self._blocks) > 1 and (
            self._held - len(self._blocks[0][1]) - len(self._blocks[-1][1]) > 3 * self._view.window
        ):
            self._held -= len(self._blocks.popleft()[1])
        first = self._next_sample if block.first_sample is None else block.first_sample
        self._blocks.append((first, block.samples))
        self._held, self._next_sample = self._held + len(block.samples), first + len(block.samples)

    def cut(self, verdict: Verdict) -> Trace | None:
        """The window, and half of one on either side, at its worst member if that reaches `least_dcr`."""
        member, dcr = worst_member(verdict)
        if dcr < self.least_dcr or verdict.first_sample is None or not (gauges := self._gauges.get(member)):
            return None
        lead = self._view.window // 2
        start, length = verdict.first_sample - lead, self._view.window + 2 * lead
        values = np.full((len(gauges), length), np.nan, "<f4")
        for first, samples in self._blocks:
            begin, end = max(start, first), min(start + length, first + len(samples))
            for row, (column, channel) in enumerate(gauges if begin < end else ()):
                readings = samples[begin - first : end - first, column].astype(float)
                values[row, begin - start : end - start] = (readings - channel.zero) * channel.scale
        channels = {channel.name: row.tobytes() for (_, channel), row in zip(gauges, values, strict=True)}
        return Trace(self._view.rate_hz, lead / self._view.rate_hz, channels)


class Tracer:
    """Which windows are loads is known only later, so it keeps candidates and thins them."""

    def __init__(self, history: SiteHistory) -> None:
        self._history = history
        self._candidates: dict[float, Trace] = {}
        self.least_dcr = 0.0
        """It never falls, so a cutter that hears of it late cuts too many traces and never too few."""

    def add(self, verdict: Verdict, time_s: float, trace: Trace) -> None:
        if worst_member(verdict)[1] >= self.least_dcr:
            self._candidates[time_s] = trace
        if len(self._candidates) > _MOST_CANDIDATES:
            self._candidates = self._of_loads() | dict(list(self._candidates.items())[-_RECENT:])

    def store(self) -> None:
        for time_s, trace in self._of_loads().items():
            self._history.traces.add(time_s, trace)

    def _of_loads(self) -> dict[float, Trace]:
        self._history.flush()
        loads = largest_loads(self._history, ALWAYS, 2 * TRACED_LOADS)[: 2 * TRACED_LOADS]
        if len(loads) == 2 * TRACED_LOADS:
            self.least_dcr = max(self.least_dcr, loads[-1].dcr)
        return {
            each.time_s: self._candidates[each.time_s] for each in loads if each.time_s in self._candidates
        }
