"""One band of a channel's frequencies, and velocity from acceleration."""

import math
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge_runtime.signals.derived.filter_kernel import Cascade, with_crests
from edge_runtime.signals.derived.method import Method
from edge_runtime.signals.window import Stage, Window
from edge_runtime.site.derived import Filter
from edge_runtime.site.site import Site

# A steeper high-pass would shift the phases within the band, and so change the peak of a transient.
_HIGH_PASS_ORDER, _LOW_PASS_ORDER = 4, 8
_EDGE_GAIN = 0.995
_SETTLED_SHARE = 0.005
_INTEGRATES_TO = 0.42  # of the rate


def band_pass(site: Site, low_hz: float, high_hz: float, integrate: bool = False) -> Cascade:
    """Butterworth filters whose corners lie outside the band, so that all of the band passes whole."""
    sections = []
    if low_hz:
        sections += _butterworth(low_hz / site.rate_hz, _HIGH_PASS_ORDER, is_high_pass=True)
    if high_hz < site.rate_hz / 2:
        sections += _butterworth(high_hz / site.rate_hz, _LOW_PASS_ORDER, is_high_pass=False)
    taps = np.ones(1)
    if integrate:  # The running sum cancels one of the high-pass's zeros, so nothing can grow.
        sections[0][1:3] = -sections[0][0], 0.0
        taps = _integration_taps() / site.rate_hz
    decay = max((math.sqrt(section[4]) for section in sections), default=0.0)
    # Integration makes the filter's own slow ringing larger than the fastest signal that starts it.
    settled_share = _SETTLED_SHARE * (low_hz / high_hz if integrate else 1)
    settling = len(taps) + math.log(settled_share) / math.log(decay) if decay else 0.0
    longest_gap = site.max_gap_s * site.rate_hz + 1e-9
    return Cascade(taps, np.array(sections).reshape(-1, 5), float(not low_hz), settling, longest_gap)


def _butterworth(edge: float, order: int, is_high_pass: bool) -> list[list[float]]:
    """Second-order sections by the bilinear transform. `edge` is a share of the rate."""
    inset = (_EDGE_GAIN**-2 - 1) ** (0.5 / order)
    corner = math.tan(math.pi * edge) * (inset if is_high_pass else 1 / inset)
    numerator = (1, -2, 1) if is_high_pass else (corner**2, 2 * corner**2, corner**2)
    sections = []
    for pair in range(order // 2):
        damping = 2 * corner * math.sin(math.pi * (2 * pair + 1) / (2 * order))
        terms = (*numerator, 2 * (corner**2 - 1), 1 - damping + corner**2)
        sections.append([term / (1 + damping + corner**2) for term in terms])
    return sections


def _integration_taps() -> NDArray[np.float64]:
    """A running sum reads 1 / sinc(frequency / rate) too high. These symmetric taps take that out."""
    shares = np.linspace(0, _INTEGRATES_TO, 64)
    cosines = np.cos(2 * np.pi * np.outer(shares, np.arange(6)))
    terms = np.linalg.solve(cosines.T @ cosines, cosines.T @ np.sinc(shares))
    return np.concatenate([terms[:0:-1] / 2, terms[:1], terms[1:] / 2])


class _State(msgspec.Struct):
    memory: list[float]
    overlap: bytes
    ahead: list[float]
    ahead_at: tuple[str, int] | None


class BandFilter(Method):
    """Closed windows move the filter on. Samples that are arriving go through a copy that runs ahead."""

    has_memory = True

    def __init__(self, site: Site, table: Filter, saved: Any) -> None:
        self._cascade = band_pass(site, *table.band_hz, table.integrate)
        self._rest = site.channel(table.name).to_base(0.0) if table.band_hz[0] else 0.0
        self._fastest_turn = 2 * math.pi * min(table.band_hz[1] / site.rate_hz, _INTEGRATES_TO)
        self._overlap_size = site.window - site.hop
        self._memory, self._ahead = self._cascade.new_memory(), self._cascade.new_memory()
        self._overlap = np.empty(0)
        self._ahead_at: tuple[str, int] | None = None
        """The stream, and the position in it, of the next sample that `_ahead` can take."""
        if saved is not None:
            state = msgspec.convert(saved, _State)
            self._memory[:], self._ahead[:], self._ahead_at = state.memory, state.ahead, state.ahead_at
            self._overlap = np.frombuffer(state.overlap)

    def samples(self, inputs: NDArray[np.float64], window: Window) -> NDArray[np.float64]:
        output = np.full(window.length, np.nan)
        if window.stage is Stage.CLOSED:
            self._close(inputs[0], window, output)
        elif window.stage is Stage.ARRIVING:
            self._run_ahead(inputs[0], window, output)
        return output + self._rest

    def extremes(self, values: NDArray[np.float64], window: Window) -> tuple[float, float]:
        low, high = super().extremes(values, window)
        if window.stage is not Stage.CLOSED or not low < high:
            return low, high
        return with_crests(values, low, high, self._fastest_turn)

    def state(self) -> _State:
        return _State(self._memory.tolist(), self._overlap.tobytes(), self._ahead.tolist(), self._ahead_at)

    def _close(self, values: NDArray[np.float64], window: Window, output: NDArray[np.float64]) -> None:
        fresh_from = window.fresh_from
        if not window.continuous:
            self._memory[:] = 0
        elif 0 < fresh_from <= len(self._overlap):
            output[:fresh_from] = self._overlap[-fresh_from:]
        output[fresh_from:] = values[fresh_from:]
        self._cascade.run(output[fresh_from:], self._memory)
        self._overlap = output[max(len(output) - self._overlap_size, 0) :]
        self._ahead[:] = self._memory
        self._ahead_at = (window.stream, (window.position + window.length) % 2**63)

    def _run_ahead(self, values: NDArray[np.float64], window: Window, output: NDArray[np.float64]) -> None:
        """It stops at a missing sample, which may yet come before the window closes."""
        position = window.position % 2**63
        if self._ahead_at is None or self._ahead_at[0] != window.stream:
            self._ahead[:], self._ahead_at = 0, (window.stream, position)
        begin = self._ahead_at[1] - position
        if 0 <= begin < window.length:
            missing = np.isnan(values[begin:])
            end = begin + int(missing.argmax()) if missing.any() else window.length
            output[begin:end] = values[begin:end]
            self._cascade.run(output[begin:end], self._ahead)
            self._ahead_at = (window.stream, (position + end) % 2**63)
