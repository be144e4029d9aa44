"""Every format is opened as channel groups: columns that share a clock, and are read in chunks."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firmware_bridge.files.columns import Column

CHUNK_ROWS = 16384
EARLIEST_UTC_S = 1e8
"""Times below this are elapsed seconds, not dates."""


@dataclass
class Chunk:
    values: NDArray[Any]
    """An array of rows x the columns that were asked for."""
    times_s: NDArray[np.float64] | None = None
    """Each row's time, which is NaN where it cannot be read."""
    lines: NDArray[np.int64] | None = None
    """Each row's line in a text file."""
    notes: dict[int, str] = field(default_factory=dict)
    """What was wrong with a row, by row."""

    def take(self, rows: NDArray[np.intp]) -> "Chunk":
        """A chunk of only the given rows, which must be in order."""
        places = np.searchsorted(rows, list(self.notes)).tolist()
        notes = {
            place: text
            for place, (row, text) in zip(places, self.notes.items(), strict=True)
            if place < len(rows) and rows[place] == row
        }
        times_s, lines = (None if array is None else array[rows] for array in (self.times_s, self.lines))
        return Chunk(self.values[rows], times_s, lines, notes)  # type: ignore[arg-type]


@dataclass(eq=False)
class ChannelGroup:
    path: Path
    columns: list[Column]
    read: Callable[[Sequence[int]], Iterator[Chunk]]
    """Streams the columns with these distinct indices, from the start. No chunk is empty."""
    rate_hz: float | None = None
    """The rate that the file declares."""
    positional: bool = False
    """The file names no column, so they are taken in the site's order."""
    local_clock: bool = False
    """The times name no zone, so they may jump for daylight saving."""
    has_own_times: bool = False
    """The file gives each row's time, as opposed to a start and a rate."""
    header_doubt: str = ""
    """Why the file's header was not believed, if it was not."""
    notes: list[str] = field(default_factory=list)
    """What else `inspect` should say about how the file was read."""
    time_doubt: str = ""
    """Why the times cannot be trusted, if they cannot. A reader that needs them raises this message."""
    text_columns: dict[str, str] = field(default_factory=dict)
    """Headers of columns that hold no numbers, each with a cell as an example."""
    rows: int | None = None
    """How many there are, if the file says so."""


def paced(chunks: Iterable[Chunk], rate_hz: float | None, starts_s: Mapping[int, float]) -> Iterator[Chunk]:
    """Gives evenly spaced rows their times, if the rate and the start are known.

    `starts_s` maps row 0, and each row at which the recording started again, to its time.
    """
    first_rows, first_times_s = np.array(list(starts_s)), np.array(list(starts_s.values()))
    row = 0
    for chunk in chunks:
        if rate_hz and starts_s:
            rows = np.arange(row, row + len(chunk.values))
            run = np.searchsorted(first_rows, rows, side="right") - 1 if len(starts_s) > 1 else 0
            chunk.times_s = first_times_s[run] + (rows - first_rows[run]) / rate_hz
        row += len(chunk.values)
        yield chunk
