"""Unbroken stretches of the other sensors beside the member's own gauge, recorded or simulated."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from os import PathLike

import numpy as np

from edge_runtime.models.window_inputs import without_gaps
from edge_runtime.signals.window import Window
from edge_runtime.signals.windowing import windows
from edge_runtime.site.health import Scenario
from edge_runtime.site.site import Site
from firmware_bridge.arrays import Floats
from firmware_bridge.errors import SpanwatchError
from firmware_bridge.files.reader import read_blocks
from trainer.twin.conditions import draw_conditions
from trainer.twin.simulator import Simulator
from trainer.twin.site_twin import twin_of

Stretch = Floats
"""The inputs and then the member's gauge, by samples. They are in base units, less their medians."""

STRETCH_S = 120.0
MOST_VALUES = 2**24
TWIN_STRETCHES, STRETCHES_A_VARIANT = 120, 4
TWIN_NOISE = (0.003, 0.1)
"""As a share of each channel's RMS. The real sensors' noise is not known."""


def recorded(site: Site, names: Sequence[str], paths: Iterable[str | PathLike[str]]) -> list[Stretch]:
    """Of more than fits in memory, it keeps the stretches with the member's largest loads."""
    rows, faults = [site.channel_index(name) for name in names], Counter[str]()
    stream = windows(site, read_blocks(list(paths), site.channel_specs(), site.rate_hz))
    kept: list[tuple[float, int, Stretch]] = []
    values = 0
    for number, stretch in enumerate(_cut(site, rows, stream, faults)):
        heapq.heappush(kept, (float(np.ptp(stretch[-1])), number, stretch))
        values += stretch.size
        while values > MOST_VALUES:
            values -= heapq.heappop(kept)[2].size
    all_windows = faults.pop("", 0)
    for name, count in faults.most_common(1):
        if count > all_windows / 2:
            advice = "" if name == names[-1] else " To do without it, list the others in --channels."
            raise SpanwatchError(
                f'channel "{name}" has a fault in {count} of the {all_windows} windows of the recordings. '
                f"`spanwatch replay` names it.{advice}"
            )
    return [stretch for _, _, stretch in sorted(kept, key=lambda each: each[1])]


def _cut(site: Site, rows: list[int], stream: Iterable[Window], faults: Counter[str]) -> Iterator[Stretch]:
    """Cuts at faults, and between vehicles. `faults` counts windows by faulty channel, and all under ""."""
    pieces: list[Floats] = []
    ranges: list[float] = []
    length = max(STRETCH_S * site.rate_hz, 4 * site.window) / site.hop
    for window in stream:
        faults.update(["", *(site.all_channels[row].name for row in rows if window.faults[row])])
        whole = None if window.faults[rows].any() else without_gaps(window.values[rows, : window.length])
        size = 0.0 if whole is None else float(np.ptp(whole[-1]))
        is_due = len(pieces) > length and (size <= np.quantile(ranges, 0.3) or len(pieces) > 2 * length)
        if pieces and (whole is None or not window.continuous or is_due):
            yield _at_rest(np.hstack(pieces))
            pieces, ranges = [], []
        if whole is not None:
            pieces.append(whole[:, window.fresh_from :])
            ranges.append(size)
    if pieces:
        yield _at_rest(np.hstack(pieces))


def simulated(site: Site, names: Sequence[str], seed: int) -> list[Stretch]:
    """From variants of the healthy twin, each a little off as the real structure will be."""
    rng, twin = np.random.default_rng(seed), twin_of(site, [site.channel(name) for name in names])
    duration_s = max(STRETCH_S, 4 * site.window / site.rate_hz)
    count = min(TWIN_STRETCHES, max(int(MOST_VALUES / (duration_s * site.rate_hz * len(names))), 20))
    stretches = []
    for number in range(count):
        if number % STRETCHES_A_VARIANT == 0:
            healthy = site.scenarios[0] if site.scenarios else Scenario(name="healthy")
            simulator = Simulator(twin.variant(rng), site.rate_hz, healthy)
        simulator.noise = np.exp(rng.uniform(*np.log(TWIN_NOISE)))
        conditions = draw_conditions(twin.twin, simulator.model, duration_s, rng)
        stretches.append(_at_rest(simulator.run(conditions, rng).astype(np.float64)))
    return stretches


def _at_rest(values: Floats) -> Stretch:
    return values - np.median(values, axis=1, keepdims=True)


def cut_into_windows(length: int, window: int, hop: int) -> list[slice]:
    """As on the device, the last may be short."""
    return [slice(start, start + window) for start in range(0, max(length - window + hop - 1, 1), hop)]
