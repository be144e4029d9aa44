"""Blocks of any length, in any order, to windows on a fixed grid."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge_runtime.signals.clock import Clock
from edge_runtime.signals.conforming import conform
from edge_runtime.signals.derived.catalogue import Methods
from edge_runtime.signals.derived.deriver import Deriver, DeriverState
from edge_runtime.signals.quality_gate import GateState, QualityGate
from edge_runtime.signals.reboots import RebootWatch
from edge_runtime.signals.sequence import EMPTY_WINDOWS, Kind, Place, Sequence, SequenceState
from edge_runtime.signals.timing import Timing
from edge_runtime.signals.window import GAP, MIXED, RATE, Stage, Window
from edge_runtime.site.site import Site
from firmware_bridge.block import Block
from firmware_bridge.wire.slow_readings import SlowReadings

LOOKS_TRIGGERED = (
    "these look like the recordings of a triggered logger. If it records only while something passes, "
    "set `triggered = true`"
)
_TRIGGERED_BURSTS, _LONGEST_BURST_S = 3, 300.0
_MOST_NOTES = 5
_SHORTEST_BREAK_S = 2.0
_FEWEST_WINDOWS_IN_A_FILE = 4
_LONGEST_OUTAGE_S = 366 * 86_400  # a longer one is a clock that has just been set


class _Grid(msgspec.Struct):
    """Where the open window is. JSON holds it, because positions may outgrow 64 bits."""

    timing: Timing
    sequence: SequenceState | None = None
    stream: str | None = None
    """The label of the stream that the window is in."""
    end: int = 0
    """Of the samples taken so far."""
    start: int = 0
    fresh_from: int = 0
    continuous: bool = False
    skipped: int = 0
    jump: tuple[int, int] = (0, 0)
    """Of a jump that no second block has borne out: the samples in its empty windows, and the rest."""
    recount: int = 0
    """What that has since turned out to add to the time that was lost."""
    slow: SlowReadings = msgspec.field(default_factory=SlowReadings)
    stream_ended_s: float | None = None
    reboots: RebootWatch = msgspec.field(default_factory=RebootWatch)
    bursts: int = 0
    """Short runs of samples in a row, each with a longer pause after it."""
    burst_samples: float = 0.0
    broken: bool = False
    """The samples stopped before the open window, and that has not yet been weighed."""
    ended: bool = False
    """They stopped with a block that said it was the last."""
    notes: list[tuple[int, str]] = msgspec.field(default_factory=list)


class WindowerState(msgspec.Struct):
    layout: bytes
    grid: bytes
    gate: GateState
    derived: DeriverState = {}


class Windower:
    """A window closes when its last sample, or any later one, has come."""

    def __init__(self, site: Site, more_methods: Methods | None = None) -> None:
        """`more_methods` is as for `Deriver`."""
        self.window = Window(len(site.all_channels), site.window)
        """The last closed window. It is always this object."""
        self._glimpse = Window(len(site.all_channels), site.window)  # for every other stage
        self.counts: Counter[str] = Counter()
        self.fresh_blocks = 0
        self._pause_s = 0.0
        self._site = site
        self._size, self._hop = site.window, site.hop
        self._gate = QualityGate(site, self.window, self._glimpse)
        self._buffer = self._gate.buffer
        self._aside: QualityGate | None = None
        self._deriver = Deriver(site, more_methods or {}) if site.derived_channels else None
        self._grid = _Grid(self._new_timing())
        self.sequence = Sequence(site)
        self._layout = msgspec.json.encode((site.rate_hz, site.window, site.hop, _calibrations(site)))

    def _new_timing(self) -> Timing:
        site = self._site
        on_serial = site.input is not None and bool(site.input.serial)
        return Timing(site.rate_hz, site.check_rate and on_serial)

    def push(self, block: Block, now: Clock | None = None) -> Iterator[Window]:
        """Yields what there is to assess. All but closed windows share one buffer."""
        samples = conform(block, self._site)
        grid, count = self._grid, len(samples)
        if not count:
            grid.slow.add(block.slow_readings)
            yield from self._look_at_slow(block)
        else:
            live = self.sequence.live
            seen_to = live.end if live else 0
            place = self.sequence.place(block, samples, now)
            stream, position, kind = place.stream, place.position, place.kind
            counts = stream is self.sequence.live and kind is not Kind.DOUBTFUL
            if counts and stream.label != grid.stream:
                # After a restart in the middle of this change, an older block may come again first.
                yield from self._change_stream(stream.label, max(position, self.sequence.live_from))
            elif counts and self._site.triggered and position - grid.end > self._site.rate_hz:
                yield from self._resume(position, position - grid.end)
            elif counts and position > seen_to:
                self.counts["missing_samples"] += position - seen_to
            elif counts and self._site.triggered and block.first_sample is None and not grid.broken:
                pause_s = grid.timing.pause_before(block, position, now)
                if pause_s > _SHORTEST_BREAK_S:
                    yield from self._resume(position, round(pause_s * self._site.rate_hz))
            behind = min(grid.start + grid.fresh_from - position, count) if counts else count
            self._count_block(kind, behind, position + count > grid.end and counts)
            if behind > 0 and kind is not Kind.IDENTICAL:
                yield from self._look_behind(samples, behind, place)
                yield from self._look_at_slow(block)
            if behind >= count:
                return
            yield from self._take(block, samples, position, max(behind, 0), now)
            if position + count < stream.end:
                return
        if block.last:
            yield from self.flush()
            if grid.reboots.run:
                grid.broken, grid.ended, grid.stream_ended_s = True, True, grid.timing.time_of(grid.end - 1)

    def flush(self, cut_off: bool = False) -> Iterator[Window]:
        """Closes the open window, however short. `cut_off`: the rest of its samples are lost."""
        grid, buffer = self._grid, self._buffer
        if buffer.filled > grid.fresh_from:
            self._close(buffer.filled, buffer.filled)
            self.window.faults |= GAP * cut_off
            yield self.window
        grid.start, grid.fresh_from, buffer.filled = grid.start + buffer.filled, 0, 0

    @property
    def reached_s(self) -> float | None:
        """UTC of the latest sample that has been counted."""
        return self._grid.timing.time_of(self._grid.end - 1)

    def look_at(self, samples: NDArray[Any]) -> Iterator[Window]:
        """For samples that have no place in the stream. They are never counted, but may show an overload."""
        for _ in self._screen_aside(samples):
            yield self._label(Stage.LATE, self._grid.end)

    def lead(self, block: Block) -> int | None:
        samples = conform(block, self._site)
        return self.sequence.lead(block, samples) if len(samples) else 0

    def show_open_window(self) -> Window | None:
        """The open window so far, which stays open. None if it has no fresh sample."""
        grid, filled = self._grid, self._buffer.filled
        if filled <= grid.fresh_from:
            return None
        self._gate.glance(0, filled)
        return self._label(Stage.ARRIVING, grid.start)

    def interrupt_arrivals(self) -> None:
        """There was a silence, so the time between arrivals says nothing of the rate."""
        grid = self._grid
        grid.timing.rate.interrupt()
        if self._pause_s > _SHORTEST_BREAK_S:  # a serial line keeps no backlog
            self._break_at_pause()

    def _resume(self, position: int, paused: int) -> Iterator[Window]:
        """A triggered logger has begun another recording, so its windows start anew."""
        grid = self._grid
        yield from self.flush()
        self._buffer.age(paused)
        grid.timing.rate.interrupt()
        grid.start, grid.end, grid.continuous = position, position, False
        grid.skipped += paused if paused < _LONGEST_OUTAGE_S * self._site.rate_hz else 0

    def _count_block(self, kind: Kind, rows_behind: int, has_fresh: bool) -> None:
        if kind is Kind.DOUBTFUL:
            self.counts["doubtful_blocks"] += 1
        elif kind is Kind.LATE:
            self.counts["late_blocks" if rows_behind > 0 else "reordered_blocks"] += 1
        elif not has_fresh:
            self.counts["repeated_blocks"] += 1

    def _take(
        self, block: Block, samples: NDArray[Any], position: int, row: int, now: Clock | None
    ) -> Iterator[Window]:
        grid, buffer, size, count = self._grid, self._buffer, self._size, len(samples)
        gate = self._gate
        if position + count > grid.end:
            self.fresh_blocks += 1
            if block.first_sample is None or grid.timing.check_arrivals:
                self._pause_s = 0.0 if grid.broken else grid.timing.pause_before(block, position, now)
                if block.first_sample is None and self._pause_s > _SHORTEST_BREAK_S + 2 / self._site.rate_hz:
                    self._break_at_pause()
            if grid.jump[1]:
                self._settle_jump(borne_out=True)
            if block.slow_readings or grid.slow.waiting:
                grid.slow.add(block.slow_readings)
                samples = grid.slow.put_into(samples, row)
        if block.notes:
            grid.notes += [(position + at, text) for at, text in block.notes if at >= row]
        if position + row - grid.start > size - (buffer.filled < size):
            yield from self._cross_hole(block, position, position + row)
        while row < count:
            column = position + row - grid.start
            taken = min(count - row, max(size - column, 1))
            gate.store(samples, row, taken, column)
            grid.timing.note(block, position, row, row + taken, now)
            if grid.broken:
                self._weigh_break(position + row)
            row += taken
            grid.reboots.run += taken
            grid.end = max(grid.end, position + row)
            # A jump in a window's last sample waits for the next, which tells whether it is a spike.
            while buffer.filled > size or (
                buffer.filled == size and (size == 1 or not gate.samples.ends_in_jump(size))
            ):
                yield self._close(size, self._hop)
        column = max(position - grid.start, grid.fresh_from)
        if position + count > grid.start + column:
            gate.glance(column, position + count - grid.start - column)
            yield self._label(Stage.ARRIVING, grid.start + max(column - 2, 0))

    def _cross_hole(self, block: Block, first: int, position: int) -> Iterator[Window]:
        """Past a few empty windows the rest are skipped, since a counter can jump by any amount."""
        grid, rate_hz = self._grid, self._site.rate_hz
        for _ in range(-(-self._size // self._hop) + EMPTY_WINDOWS):
            if position - grid.start < self._size:
                return
            yield self._close(self._size, self._hop)
        skipped = max((position - grid.start - self._size) // self._hop + 1, 0) * self._hop
        if not skipped:
            return
        self._buffer.age(skipped)
        self._gate.samples.lose_track()
        grid.jump = (grid.start + grid.fresh_from - grid.end, skipped)
        grid.start, grid.continuous = grid.start + skipped, False
        grid.notes.append((grid.start, _lost(skipped / rate_hz)))
        if block.times_s is not None:
            self._settle_jump(borne_out=True)
        elif block.time_s and grid.timing.trusted and (expected_s := grid.timing.time_of(first)):
            self._settle_jump(borne_out=abs(block.time_s - expected_s) < 1 + 0.1 * skipped / rate_hz)

    def _settle_jump(self, borne_out: bool) -> None:
        """Time that only a wild counter speaks of is no time lost."""
        grid = self._grid
        (empty, skipped), grid.jump = grid.jump, (0, 0)
        grid.recount += skipped if borne_out and skipped < _LONGEST_OUTAGE_S * self._site.rate_hz else -empty

    def _close(self, length: int, drop: int) -> Window:
        grid, window = self._grid, self.window
        self._gate.close(length, grid.fresh_from, drop)
        if grid.timing.rate.faulty and self._size > 1:  # No frequency is drawn from single readings.
            window.faults |= RATE
            window.measured_rate_hz = grid.timing.rate.measured_hz
        window.doubt = self.sequence.doubt
        if window.doubt:
            window.faults |= MIXED
            self.sequence.judged(length - grid.fresh_from)
        self._label(Stage.CLOSED, grid.start)
        window.continuous, window.skipped = grid.continuous, grid.skipped
        window.notes = (
            self._due_notes(grid.start + length)
            if grid.notes or grid.skipped or grid.stream_ended_s or not grid.continuous
            else []
        )
        window.skipped += grid.recount
        if not self._site.triggered:
            if grid.reboots.breaks:
                self._mark_reboot_loop()
            if window.skipped:
                self._count_burst()
            grid.burst_samples += (length - grid.fresh_from) * window.good_share
        if self._deriver:
            self._deriver.fill(window)
        grid.start += drop
        grid.fresh_from, grid.continuous, grid.skipped, grid.recount = length - drop, True, 0, 0
        return window

    def _count_burst(self) -> None:
        grid, window = self._grid, self.window
        longest = min(window.skipped / 2, _LONGEST_BURST_S * self._site.rate_hz)
        grid.bursts, grid.burst_samples = (grid.bursts + 1) * (grid.burst_samples < longest), 0.0
        if grid.bursts >= _TRIGGERED_BURSTS:
            window.notes.append(LOOKS_TRIGGERED)

    def _break_at_pause(self) -> None:
        """No counter shows this loss. One pause may be a step of the clock, so it takes two."""
        grid, rate_hz = self._grid, self._site.rate_hz
        if self._site.triggered:
            return
        grid.reboots.note_break(rate_hz)
        if grid.reboots.is_looping(rate_hz) and self._pause_s < _LONGEST_OUTAGE_S:
            grid.skipped += round(self._pause_s * rate_hz)
        else:
            self._gate.samples.lose_track()
        self._pause_s = 0.0

    def _weigh_break(self, position: int) -> None:
        """Recordings that follow on in time are no reboots, nor are long, whole ones with no times."""
        grid, rate_hz = self._grid, self._site.rate_hz
        run, began_s = grid.reboots.run, grid.timing.time_of(position)
        if began_s is None or grid.stream_ended_s is None:
            follows_on = grid.ended and run >= _FEWEST_WINDOWS_IN_A_FILE * self._size
        else:
            follows_on = abs((began_s - grid.stream_ended_s) * rate_hz - 1) < 0.1 * run
        if not (follows_on or self._site.triggered):
            grid.reboots.note_break(rate_hz)
            if not grid.reboots.is_looping(rate_hz):
                self._gate.samples.lose_track()
        grid.broken = grid.ended = False

    def _mark_reboot_loop(self) -> None:
        reboots, window = self._grid.reboots, self.window
        if reboots.is_looping(self._site.rate_hz) or max(reboots.run, window.length) < self._size:
            window.faults |= GAP
            window.coverage *= window.length / max(window.length + window.skipped, self._size)
            if reboots.breaks > 1:
                window.notes.append("gap: the node or its link keeps restarting")

    def _due_notes(self, end: int) -> list[str]:
        grid, window = self._grid, self.window
        notes = [text for position, text in grid.notes if position < end]
        grid.notes = [note for note in grid.notes if note[0] >= end]
        if grid.stream_ended_s is not None and (began_s := grid.timing.time_of(grid.start)) is not None:
            away_s = began_s - grid.stream_ended_s
            if 0 < away_s < _LONGEST_OUTAGE_S:
                window.skipped += max(round(away_s * self._site.rate_hz) - 1, 0)
        grid.stream_ended_s = None
        if window.skipped and not self._site.triggered:
            notes.insert(0, _lost(window.skipped / self._site.rate_hz))
        if len(notes) > _MOST_NOTES:
            notes[_MOST_NOTES:] = [f"and {len(notes) - _MOST_NOTES} more like that"]
        return notes

    def _label(self, stage: Stage, position: int) -> Window:
        window, timing = self.window if stage is Stage.CLOSED else self._glimpse, self._grid.timing
        window.stage = stage
        window.stream, window.position = self._grid.stream or "", position
        window.time_s, window.clock_trusted = timing.time_of(position + window.length - 1), timing.trusted
        if self._deriver and stage is not Stage.CLOSED:
            self._deriver.fill(window)
        return window

    def _change_stream(self, label: str, position: int) -> Iterator[Window]:
        grid = self._grid
        if grid.stream is not None:
            yield from self.flush(cut_off=not self._site.triggered)
            self._settle_jump(borne_out=False)
            self.counts["restarts"] += 1
            grid.broken, grid.stream_ended_s = True, grid.timing.time_of(grid.end - 1)
            restarted = (position, "gap: the node or its link restarted before this window")
            grid.notes = [] if self._site.triggered else [restarted]
        grid.timing.restart()
        grid.stream, grid.start, grid.end, grid.continuous = label, position, position, False

    def _look_behind(self, samples: NDArray[Any], rows: int, place: Place) -> Iterator[Window]:
        """The first `rows` are in no open window. They are never counted, but may show an overload."""
        # The row after them tells whether the last is a spike.
        for row in self._screen_aside(samples[: rows + 1]):
            window = self._label(
                Stage.REPEATED if place.kind is Kind.REPEATED else Stage.LATE, place.position + row
            )
            if place.stream.label != self._grid.stream or place.kind is Kind.DOUBTFUL:
                window.stream, window.time_s = place.stream.label, None
            yield window

    def _look_at_slow(self, block: Block) -> Iterator[Window]:
        """An overload among slow readings does not wait for the rows that they will go in."""
        if block.slow_readings:
            yield from self.look_at(SlowReadings.as_rows(block.slow_readings, len(self._site.channels)))

    def _screen_aside(self, samples: NDArray[Any]) -> Iterator[int]:
        """Puts them in the glimpse piece by piece, and yields each piece's first row."""
        aside = self._aside = self._aside or QualityGate(self._site, self.window, self._glimpse)
        aside.samples.follow(self._gate.samples.memory)
        aside.buffer.memory[:] = self._buffer.memory
        # The pieces overlap, so that each sample is seen once with both its neighbours.
        overlap = min(2, self._size - 1)
        for row in range(0, max(len(samples) - overlap, 1), self._size - overlap):
            aside.buffer.filled, count = 0, min(self._size, len(samples) - row)
            aside.store(samples, row, count, 0)
            aside.glance(0, count, final=True)
            yield row

    def state(self) -> WindowerState:
        grid = msgspec.structs.replace(self._grid, sequence=self.sequence.state())
        derived = self._deriver.state() if self._deriver else {}
        return WindowerState(self._layout, msgspec.json.encode(grid), self._gate.state(), derived)

    def restore(self, state: WindowerState) -> list[str]:
        """Takes up where `state` left off; returns what could not be kept."""
        grid = self._grid = msgspec.json.decode(state.grid, type=_Grid)
        fresh = self._new_timing()
        grid.timing.rate_hz, grid.timing.check_arrivals = fresh.rate_hz, fresh.check_arrivals
        self.sequence, grid.sequence = Sequence(self._site, grid.sequence), None
        if fresh.check_arrivals:
            grid.timing.rate.interrupt()
        self._gate.restore_sensors(state.gate)
        if self._deriver:
            self._deriver.restore(state.derived)
        if state.layout == self._layout:
            self._gate.restore_open_window(state.gate)
            return []
        # Readings taken under another zero or scale would show a load that never was.
        lost = max(grid.end - grid.start - grid.fresh_from, 0)
        grid.start, grid.fresh_from, grid.continuous = max(grid.start + grid.fresh_from, grid.end), 0, False
        grid.skipped, grid.slow = grid.skipped + lost, SlowReadings()
        grid.timing.rate.interrupt()
        return [f"the channels or windows changed, so the {lost} samples of the open window were not counted"]


def _lost(seconds: float) -> str:
    return f"gap: {seconds:.6g} s before this window were lost"


def _calibrations(site: Site) -> list[tuple[Any, ...]]:
    return [(channel.name, channel.slow, *channel.calibration) for channel in site.channels]


def windows(site: Site, blocks: Iterable[Block | NDArray[np.floating]]) -> Iterator[Window]:
    """The windows that the device would make of these blocks. Each is valid until the next."""
    windower = Windower(site)
    for block in blocks:
        for window in windower.push(block if isinstance(block, Block) else Block(block)):
            if window.stage is Stage.CLOSED:
                yield window
    yield from windower.flush()
