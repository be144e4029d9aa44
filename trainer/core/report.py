"""What a report has to show, as plain data. `spanwatch.pages.report` draws it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import ArrayLike

Curves = Mapping[str, tuple[ArrayLike, ArrayLike]]
"""Series name to (x, y)."""


@dataclass(frozen=True)
class Panel:
    title: str
    caption: str = field(default="", kw_only=True)


@dataclass(frozen=True)
class Note(Panel):
    text: str


@dataclass(frozen=True)
class Table(Panel):
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    download_only: bool = field(default=False, kw_only=True)
    """For raw rows, which a page offers as a file and does not show."""


@dataclass(frozen=True)
class Bars(Panel):
    categories: Sequence[str]
    series: Mapping[str, ArrayLike]
    y_label: str = ""


@dataclass(frozen=True)
class Lines(Panel):
    series: Curves
    x_label: str = ""
    y_label: str = ""
    log_y: bool = False
    levels: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """Horizontal lines, by name. Those called "amber" are drawn so, and all others in red."""


@dataclass(frozen=True)
class Scatter(Panel):
    series: Curves
    x_label: str = ""
    y_label: str = ""
    diagonal: bool = False


@dataclass(frozen=True)
class Bubbles(Panel):
    """Four named quantities of the same points: x, y, area and colour."""

    x: tuple[str, ArrayLike]
    y: tuple[str, ArrayLike]
    area: tuple[str, ArrayLike]
    colour: tuple[str, ArrayLike]


@dataclass(frozen=True)
class Matrix(Panel):
    """Counts, true class by predicted class."""

    counts: ArrayLike
    labels: Sequence[str]


@dataclass(frozen=True)
class Heatmap(Panel):
    """Counts on a logarithmic colour scale. Zero is left blank, and the first row is at the bottom."""

    counts: ArrayLike
    x_labels: Sequence[str]
    y_labels: Sequence[str]
    x_label: str = ""
    y_label: str = ""


@dataclass
class Report:
    title: str
    facts: dict[str, str] = field(default_factory=dict)
    panels: list[Panel] = field(default_factory=list)
