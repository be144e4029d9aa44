"""Puts the recorded blocks of several nodes in the order in which they were sampled."""

import math
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from edge_runtime.signals.clock import is_utc
from edge_runtime.site.site import Site
from firmware_bridge.block import Block

NodeBlocks = Mapping[str, Iterable[Block]]
"""By the name of the node."""
_Taken = tuple[str, float, Block]
_SAME_TIME_S = 1e-4


def in_time_order(site: Site, blocks: NodeBlocks) -> Iterator[_Taken]:
    """Each block with its node, and the seconds from the start of the recordings to its first row.

    Before the end of each of the first node's windows come the others' samples up to that time. Unless
    all recordings have dates, they are taken to start together. One node alone is timed without its holes.
    """
    views = site.views()
    if len(blocks) == 1:
        (name, own), rows = *blocks.items(), 0
        for block in own:
            yield name, rows / views[name].rate_hz, block
            rows += len(block.samples)
        return
    main, *others = tapes = [_Tape(views[name], own) for name, own in blocks.items()]
    starts_s = [tape.next_s for tape in tapes]
    for tape in tapes:
        tape.origin_s = min(starts_s) if all(map(is_utc, starts_s)) else tape.next_s
    while main.head is not None:
        taken, until_s = main.take_to_window_end()
        for tape in others:
            yield from tape.take_until(until_s)
        yield taken
    for tape in others:
        yield from tape.take_until(math.inf)


class _Tape:
    """One node's blocks, with the time of each row even where its block gives none."""

    def __init__(self, view: Site, blocks: Iterable[Block]) -> None:
        self.name, self._view, self._blocks = view.node, view, iter(blocks)
        self.head: Block | None = None
        self.next_s = 0.0
        """The time of the first row of `head`."""
        self.origin_s = 0.0
        self._next_sample: tuple[int | None, int] | None = None
        """Its stream and counter."""
        self._window_end = 0
        self._is_from_file = False
        self._advance()

    def take_to_window_end(self) -> tuple[_Taken, float]:
        """With the time of its last row. A window also ends when the block after a hole comes."""
        assert self.head is not None
        first, hop = self.head.first_sample or 0, self._view.hop
        if first >= self._window_end:
            self._window_end += ((first - self._window_end) // hop + 1) * hop
        rows = len(self.head.samples)
        rows = min(rows, self._window_end - first) if self._is_from_file else rows
        end_s = self._time_of(max(rows - 1, 0))
        return self._take(rows), end_s

    def take_until(self, until_s: float) -> Iterator[_Taken]:
        while (head := self.head) is not None and self._time_of(0) <= until_s + _SAME_TIME_S:
            rows = len(head.samples)
            if self._is_from_file and head.times_s is not None:
                rows = int(np.searchsorted(head.times_s - self.origin_s, until_s + _SAME_TIME_S, "right"))
            elif self._is_from_file and until_s < math.inf:
                rows = min(rows, int((until_s + _SAME_TIME_S - self._time_of(0)) * self._view.rate_hz) + 1)
            if self._is_from_file and rows == len(head.samples):
                # A long last block would be taken for the node's usual length, and delay its silence.
                rows -= 1
            yield self._take(max(rows, 1))

    def _time_of(self, row: int) -> float:
        if self.head is not None and self.head.times_s is not None:
            return float(self.head.times_s[row]) - self.origin_s
        return self.next_s + row / self._view.rate_hz - self.origin_s

    def _take(self, rows: int) -> _Taken:
        """Blocks that a node sent are never cut, since a repeat is known by its whole block."""
        head = self.head
        assert head is not None
        rate_hz, total, start_s = self._view.rate_hz, len(head.samples), self._time_of(0)
        rows = min(rows, total) if self._is_from_file else total
        self.next_s += rows / rate_hz
        if rows < total:
            self.head = head.rows(rows, total, rate_hz)
        else:
            self._advance()
        return self.name, start_s, head.rows(0, rows, rate_hz)

    def _advance(self) -> None:
        if (head := next(self._blocks, None)) is None:
            self.head = None
            return
        self.head, first = head, head.first_sample or 0
        is_short = len(head.samples) <= self._view.rate_hz
        self._is_from_file = head.times_s is not None or (head.stream is None and not is_short)
        if self._next_sample is None:
            self._window_end = first + self._view.window
        if head.times_s is not None and len(head.times_s):
            self.next_s = float(head.times_s[0])
        elif head.time_s is not None:
            self.next_s = head.time_s
        elif self._next_sample and self._next_sample[0] == head.stream:
            self.next_s += (first - self._next_sample[1]) / self._view.rate_hz
        self._next_sample = head.stream, first + len(head.samples)
