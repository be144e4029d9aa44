"""Blocks of any length, in any order, to windows on a fixed grid."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge_runtime.signals.clock import Clock
from edge_runtime.signals.conforming import conform
from edge_runtime.signals.screening import Screening, ScreeningState
from edge_runtime.signals.sequence import Sequence, Stream
from edge_runtime.signals.timing import Timing
from edge_runtime.signals.window import RATE, Window
from edge_runtime.site.site import Site
from firmware_bridge.block import Block

# What `Windower.window` holds each time that `push` yields.
CLOSED = 0
ARRIVING = 1
"""The newest samples of a window that is still open."""
LATE = 2
"""Samples that missed their window."""
REPEATED = 3

_MOST_EMPTY_WINDOWS = 8  # of one hole; the rest are skipped, since a counter can jump by any amount
_MOST_NOTES = 5
_LONGEST_OUTAGE_S = 366 * 86_400  # a longer one is a clock that has just been set


class _Grid(msgspec.Struct):
    """Where the open window is. JSON holds it, because positions may outgrow 64 bits."""

    timing: Timing
    sequence: Sequence = msgspec.field(default_factory=Sequence)
    start: int = 0
    fresh_from: int = 0
    continuous: bool = False
    skipped: int = 0
    stream_ended_s: float | None = None
    notes: list[tuple[int, str]] = msgspec.field(default_factory=list)


class WindowerState(msgspec.Struct):
    layout: bytes
    grid: bytes
    screening: ScreeningState


class Windower:
    """A window closes when its last sample, or any later one, has come."""

    def __init__(self, site: Site) -> None:
        self.window = Window(len(site.channels), site.window)
        self.counts: Counter[str] = Counter()
        self.fresh_blocks = 0
        self._site = site
        self._size, self._hop = site.window, site.hop
        self._screening = Screening(site, self.window)
        self._buffer = self._screening.buffer
        self._aside: Screening | None = None
        self._grid = _Grid(self._new_timing())
        self._layout = msgspec.json.encode((site.rate_hz, site.window, site.hop, _calibrations(site)))

    def _new_timing(self) -> Timing:
        site = self._site
        on_serial = site.input is not None and bool(site.input.serial)
        return Timing(site.rate_hz, site.check_rate and on_serial)

    def push(self, block: Block, now: Clock | None = None) -> Iterator[int]:
        """Yields each time that `window` holds something to assess."""
        samples = conform(block, self._site)
        for channel, reading in (block.slow_readings or {}).items():
            if reading - reading == 0:
                self._buffer.hold(channel, reading, self._buffer.filled)
        grid, count = self._grid, len(samples)
        if count:
            live = grid.sequence.streams[-1] if grid.sequence.streams else None
            stream, position = grid.sequence.place(block, now, self._site.rate_hz)
            if stream is not live and stream is grid.sequence.streams[-1]:
                yield from self._change_stream(live, position)
                live = stream
            behind = min(grid.start + grid.fresh_from - position, count) if stream is live else count
            if behind > 0:
                yield from self._look_behind(samples, behind, stream, position)
            if behind >= count:
                return
            yield from self._take(block, samples, position, max(behind, 0), now)
            if position + count < stream.end:
                return
        if block.last:
            yield from self.flush()

    def flush(self) -> Iterator[int]:
        """Closes the open window, however short."""
        streams = self._grid.sequence.streams
        return self._finish(streams[-1]) if streams else iter(())

    def interrupt_arrivals(self) -> None:
        """After a silence, the time between arrivals says nothing of the rate."""
        self._grid.timing.rate.interrupt()

    def _take(
        self, block: Block, samples: NDArray[Any], position: int, row: int, now: Clock | None
    ) -> Iterator[int]:
        grid, buffer, size, count = self._grid, self._buffer, self._size, len(samples)
        screening, stream = self._screening, grid.sequence.streams[-1]
        if position + count > stream.end:
            self.counts["missing_samples"] += max(position - stream.end, 0)
            self.fresh_blocks += 1
            grid.sequence.advance(position, position + count)
        else:
            self.counts[
                "reordered_blocks" if stream.lacks(position, position + count) else "repeated_blocks"
            ] += 1
        if block.notes:
            grid.notes += [(position + at, text) for at, text in block.notes if at >= row]
        if position + row - grid.start > size - (buffer.filled < size):
            yield from self._cross_hole(stream, position + row)
        while row < count:
            column = position + row - grid.start
            taken = min(count - row, max(size - column, 1))
            screening.store(samples, row, taken, column)
            grid.timing.note(block, position, row, row + taken, now)
            row += taken
            # A jump in a window's last sample waits for the next, which tells whether it is a spike.
            while buffer.filled > size or (buffer.filled == size and not screening.gate.ends_in_jump(size)):
                yield self._close(stream, size, self._hop)
        column = max(position - grid.start, grid.fresh_from)
        if position + count > grid.start + column:
            screening.glance(column, position + count - grid.start - column)
            yield self._label(ARRIVING, stream, grid.start + max(column - 2, 0))

    def _cross_hole(self, stream: Stream, position: int) -> Iterator[int]:
        grid = self._grid
        for _ in range(-(-self._size // self._hop) + _MOST_EMPTY_WINDOWS):
            if position - grid.start < self._size:
                return
            yield self._close(stream, self._size, self._hop)
        skipped = max((position - grid.start - self._size) // self._hop + 1, 0) * self._hop
        if skipped:
            self._buffer.age(skipped)
            grid.start, grid.continuous = grid.start + skipped, False
            grid.skipped += skipped

    def _close(self, stream: Stream, length: int, drop: int) -> int:
        grid, window = self._grid, self.window
        self._screening.close(length, grid.fresh_from, drop)
        if grid.timing.rate.faulty:
            window.faults |= RATE
        self._label(CLOSED, stream, grid.start)
        window.continuous, window.skipped = grid.continuous, grid.skipped
        window.notes = self._due_notes(grid.start + length) if grid.notes or not grid.continuous else []
        grid.start += drop
        grid.fresh_from, grid.continuous, grid.skipped = length - drop, True, 0
        return CLOSED

    def _due_notes(self, end: int) -> list[str]:
        grid, window = self._grid, self.window
        notes = [text for position, text in grid.notes if position < end]
        grid.notes = [note for note in grid.notes if note[0] >= end]
        if grid.stream_ended_s is not None and (began_s := grid.timing.time_of(grid.start)) is not None:
            away_s = began_s - grid.stream_ended_s
            if 0 < away_s < _LONGEST_OUTAGE_S:
                window.skipped += max(round(away_s * self._site.rate_hz) - 1, 0)
        grid.stream_ended_s = None
        if window.skipped:
            notes.insert(0, f"gap: {window.skipped / self._site.rate_hz:.6g} s before this window were lost")
        if len(notes) > _MOST_NOTES:
            notes[_MOST_NOTES:] = [f"and {len(notes) - _MOST_NOTES} more like that"]
        return notes

    def _label(self, kind: int, stream: Stream, position: int) -> int:
        window, timing = self.window, self._grid.timing
        window.stream, window.position = stream.label, position
        window.time_s, window.clock_trusted = timing.time_of(position + window.length - 1), timing.trusted
        return kind

    def _finish(self, stream: Stream) -> Iterator[int]:
        grid, buffer = self._grid, self._buffer
        if buffer.filled > grid.fresh_from:
            yield self._close(stream, buffer.filled, buffer.filled)
        grid.start, grid.fresh_from, buffer.filled = grid.start + buffer.filled, 0, 0

    def _change_stream(self, ended: Stream | None, position: int) -> Iterator[int]:
        grid = self._grid
        if ended is not None:
            yield from self._finish(ended)
            self.counts["restarts"] += 1
            grid.stream_ended_s = grid.timing.time_of(ended.end - 1)
            grid.notes = [(position, "gap: the node or its link restarted before this window")]
        grid.timing.restart()
        grid.start, grid.continuous = position, False

    def _look_behind(self, samples: NDArray[Any], rows: int, stream: Stream, position: int) -> Iterator[int]:
        """The first `rows` belong to closed windows. They are never counted, but may show an overload."""
        late = stream.lacks(position, position + rows)
        self.counts["late_blocks" if late else "repeated_blocks"] += late or rows == len(samples)
        samples = samples[: rows + 1]  # the next tells whether the last is a spike
        aside = self._aside = self._aside or Screening(self._site, self.window)
        aside.gate.memory[:], aside.buffer.memory[:] = self._screening.gate.memory, self._buffer.memory
        # The pieces overlap, so that each sample is seen once with both its neighbours.
        for row in range(0, max(len(samples) - 2, 1), self._size - 2):
            aside.buffer.filled, count = 0, min(self._size, len(samples) - row)
            aside.store(samples, row, count, 0)
            aside.glance(0, count, follows=False)
            self._label(LATE, stream, position + row)
            if stream is not self._grid.sequence.streams[-1]:
                self.window.time_s = None
            yield LATE if late else REPEATED

    def state(self) -> WindowerState:
        return WindowerState(self._layout, msgspec.json.encode(self._grid), self._screening.state())

    def restore(self, state: WindowerState) -> list[str]:
        """Takes up where `state` left off; returns what could not be kept."""
        grid = self._grid = msgspec.json.decode(state.grid, type=_Grid)
        fresh = self._new_timing()
        grid.timing.rate_hz, grid.timing.check_arrivals = fresh.rate_hz, fresh.check_arrivals
        grid.sequence.stray_since_s = None
        if fresh.check_arrivals:
            self.interrupt_arrivals()
        if state.layout == self._layout:
            self._screening.restore(state.screening)
            return []
        # Readings taken under another zero or scale would show a load that never was.
        end = grid.sequence.streams[-1].end if grid.sequence.streams else 0
        lost = max(end - grid.start - grid.fresh_from, 0)
        grid.start, grid.fresh_from, grid.continuous, grid.skipped = end, 0, False, grid.skipped + lost
        grid.timing.rate.interrupt()
        return [f"the channels or windows changed, so the {lost} samples of the open window were not counted"]


def _calibrations(site: Site) -> list[tuple[Any, ...]]:
    return [(channel.name, channel.slow, *channel.calibration) for channel in site.channels]


def windows(site: Site, blocks: Iterable[Block | NDArray[np.floating]]) -> Iterator[Window]:
    """The windows that the device would make of these blocks. Each is valid until the next."""
    windower = Windower(site)
    for block in blocks:
        for kind in windower.push(block if isinstance(block, Block) else Block(block)):
            if kind == CLOSED:
                yield windower.window
    for _ in windower.flush():
        yield windower.window
