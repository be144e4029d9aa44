"""The derived channel that stands in for an inferred member's gauge."""

from typing import Any

import msgspec
import numpy as np

from edge_runtime.models.bundle import Bundle
from edge_runtime.models.families import INFERRED_MEMBER
from edge_runtime.models.inferred.linear_estimate import LinearEstimate
from edge_runtime.models.inferred.model import OUTWARD, Details, Windows, answer, scaled
from edge_runtime.models.window_inputs import without_gaps
from edge_runtime.signals.derived.method import Method
from edge_runtime.signals.window import Stage, Window
from edge_runtime.site.inferred import Inferred
from edge_runtime.site.site import Site
from firmware_bridge.arrays import Floats
from firmware_bridge.errors import SpanwatchError

DRIFT_S = 1200.0
"""A level that takes longer than this to change by as much as a heavy vehicle is taken for drift."""


class _State(msgspec.Struct):
    memory: bytes
    rest: list[float]


class InferredGauge(Method):
    """Its samples are for counting cycles. Its extremes are the network's own, not those of its samples.

    Its row of the window's `doubtful` holds how far the strain may have gone. For a window that is unlike
    any in training, that is all it gives.
    """

    has_memory = True

    def __init__(self, site: Site, table: Inferred, saved: Any) -> None:
        path = next(each.inferred for each in site.members if each.inferred and each.stand_in is table)
        bundle = Bundle.load(path, INFERRED_MEMBER)
        self._details = details = bundle.details(Details)
        if mismatch := details.takes.mismatch(site):
            raise SpanwatchError(f"{path}: {mismatch}. Train it again for this site")
        if details.takes.names != table.inputs:
            raise SpanwatchError(f"{path}: it has changed since the site file was read")
        self._model = bundle.model(site.models.engine, site.models.provider)
        self._linear = LinearEstimate(details.weights, site.rate_hz)
        self._site, self._row = site, site.channel_index(table.name)
        self._peaks = (np.nan, np.nan)
        self._memory: Floats | None = None
        """The filters', at the first column of the next window."""
        self._rest: Floats | None = None
        """Each input's level with no load, in its usual ranges."""
        if saved is not None:
            state = msgspec.convert(saved, _State)
            if state.memory:
                self._memory = np.frombuffer(state.memory).reshape(len(details.weights.forward), -1).copy()
            self._rest = np.array(state.rest) if state.rest else None

    def samples(self, inputs: Floats, window: Window) -> Floats | float:
        self._peaks = window.doubtful[:, self._row] = (np.nan, np.nan)
        if window.stage is not Stage.CLOSED:
            return np.nan
        memory, self._memory = self._memory if window.continuous else None, None
        if window.faults[self._row] or (whole := without_gaps(inputs)) is None:
            return np.nan
        memory = self._linear.at_rest(whole) if memory is None else memory
        linear = self._forward(whole, memory) + self._linear.backward(whole)
        features, amplitude = self._details.window_features.describe(np.vstack([whole, linear]))
        described = Windows(features[None], np.array([amplitude]), np.quantile(linear, [[0, 0.5, 1]]))
        answers = answer(self._details, self._model.predict, described)
        window.doubtful[:, self._row] = answers.bounds[0] + OUTWARD * self._slow_error(whole, window)
        if not answers.familiar[0]:
            return np.nan
        self._memory, self._peaks = memory, tuple(answers.peaks[0])
        return scaled(linear, answers.gain[0])

    def extremes(self, values: Floats, window: Window) -> tuple[float, float]:
        return self._peaks

    def state(self) -> _State:
        memory = b"" if self._memory is None else self._memory.tobytes()
        return _State(memory, [] if self._rest is None else self._rest.tolist())

    def _forward(self, inputs: Floats, memory: Floats) -> Floats:
        """Where windows overlap, the next one starts before this one ends."""
        hop = self._site.hop
        ahead = self._linear.forward(inputs[:, :hop], memory)
        if inputs.shape[1] <= hop:
            return ahead
        return np.concatenate([ahead, self._linear.forward(inputs[:, hop:], memory.copy())])

    def _slow_error(self, inputs: Floats, window: Window) -> float:
        """What a load that crawls, or that stands through the whole window, may add."""
        slow = self._details.slow_loads
        level = slow.levels(inputs)
        rest = level if self._rest is None else self._rest
        most = (window.length - window.fresh_from + max(window.skipped, 0)) / self._site.rate_hz / DRIFT_S
        self._rest = rest + np.clip(level - rest, -most, most)
        standing = float(np.linalg.norm(level - self._rest))
        return slow.error * (standing + slow.crawling(inputs, self._site.rate_hz))
