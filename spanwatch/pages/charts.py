"""A report's charts as SVG."""

import io
from collections.abc import Callable, Collection
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from trainer.core.report import Bars, Bubbles, Heatmap, Lines, Matrix, Panel, Scatter

WIDTH_IN, HEIGHT_IN = 5.6, 3.6
MAX_POINTS = 20_000
# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#555555"]
AMBER, RED = "#c98500", "#b3261e"
# A precision has the same colour in every chart.
FIXED_COLOURS = {"FP32": COLOURS[0], "FP16": COLOURS[1], "INT8": COLOURS[2]}
STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(linestyle=["-", "--", ":"]) * cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "font.size": 9,
    "grid.color": "#e4e7eb",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "spanwatch",
}


def draw(panel: Panel) -> bytes:
    with matplotlib.rc_context(STYLE):
        figure = Figure((WIDTH_IN, HEIGHT_IN), layout="constrained")
        axes = figure.subplots()
        DRAWERS[type(panel)](axes, panel)
        handles, labels = axes.get_legend_handles_labels()
        if len(handles) > 1:
            columns = max(1, min(4, 80 // (8 + max(map(len, labels)))))
            figure.legend(handles, labels, loc="outside upper center", ncols=columns, markerscale=1.5)
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", dpi=160, metadata={"Date": None})
    return svg.getvalue()


def _text(label: object) -> str:
    """Matplotlib reads text between dollar signs as mathematics, and hides labels that start with _."""
    return str(label).replace("$", r"\$").lstrip("_")


def _colours(names: Collection[str]) -> list[str]:
    free = cycle([colour for colour in COLOURS if colour not in map(FIXED_COLOURS.get, names)])
    return [FIXED_COLOURS.get(name) or next(free) for name in names]


def _bars(axes: Axes, panel: Bars) -> None:
    count, positions = len(panel.series), np.arange(len(panel.categories))
    axes.figure.set_figheight(min(14.0, max(HEIGHT_IN, 0.9 + 0.16 * len(positions) * (count + 0.4))))  # type: ignore[union-attr]
    thickness, colours = 0.8 / count, _colours(panel.series)
    for order, (name, values) in enumerate(panel.series.items()):
        offset = (order - (count - 1) / 2) * thickness
        bars = axes.barh(
            positions + offset, np.asarray(values, float), thickness, label=_text(name), color=colours[order]
        )
        axes.bar_label(bars, fmt="%.4g", padding=3, fontsize=8)
    axes.set_yticks(positions, [_text(category) for category in panel.categories])
    axes.set_xlabel(_text(panel.y_label))
    axes.invert_yaxis()
    axes.margins(x=0.12, y=0.02)
    axes.grid(axis="x")


def _lines(axes: Axes, panel: Lines) -> None:
    for name, (x, y) in panel.series.items():
        # A line that is mostly holes, as a triggered logger's is, would hardly show without markers.
        is_sparse = np.size(x) <= 30 or np.isnan(np.asarray(x, float)).mean() > 0.1
        axes.plot(x, y, label=_text(name), marker="o" if is_sparse else "", markersize=3)
    for name, levels in panel.levels.items():
        colour, dashes = (AMBER, ":") if name == "amber" else (RED, "--")
        for place, level in enumerate(levels):
            axes.axhline(level, color=colour, linestyle=dashes, label=None if place else _text(name))
    if all(np.asarray(x).dtype.kind == "i" for x, _ in panel.series.values()):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(
        xlabel=_text(panel.x_label), ylabel=_text(panel.y_label), yscale="log" if panel.log_y else "linear"
    )
    axes.grid()


def _scatter(axes: Axes, panel: Scatter) -> None:
    for order, ((name, (x, y)), colour) in enumerate(
        zip(panel.series.items(), _colours(panel.series), strict=True)
    ):
        # Later series are drawn smaller, so that those which agree with them still show.
        size = (9 if np.size(x) < 1000 else 5) * max(0.4, 1 - 0.25 * order)
        every = np.size(x) // MAX_POINTS + 1
        points = np.ravel(x)[::every], np.ravel(y)[::every]
        axes.plot(
            *points,
            ".",
            label=_text(name),
            markersize=size,
            color=colour,
            alpha=0.7,
            markeredgewidth=0,
            rasterized=True,
        )
    if panel.diagonal:
        start = axes.get_xlim()[0]
        axes.autoscale(False)
        axes.axline((start, start), slope=1, color="black", linewidth=0.6, linestyle="-")
    axes.set(xlabel=_text(panel.x_label), ylabel=_text(panel.y_label))
    axes.grid()


def _bubbles(axes: Axes, panel: Bubbles) -> None:
    x, y, area, colour = (
        np.asarray(values, float) for _, values in (panel.x, panel.y, panel.area, panel.colour)
    )
    sizes = 20 + 400 * np.abs(area) / (np.abs(area).max() or 1)
    dots = axes.scatter(x, y, sizes, colour, alpha=0.8, edgecolors="white")
    axes.figure.colorbar(dots, label=_text(panel.colour[0]))
    axes.set(xlabel=_text(panel.x[0]), ylabel=_text(panel.y[0]))
    axes.set_xscale("log" if x.min() > 0 and x.max() > 20 * x.min() else "linear")
    axes.set_title(f"area: {_text(panel.area[0])}, {area.min():.3g} to {area.max():.3g}", fontsize=9)
    axes.margins(0.1)
    axes.grid()


def _matrix(axes: Axes, panel: Matrix) -> None:
    counts = np.asarray(panel.counts)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    for (row, column), count in np.ndenumerate(counts):
        share = shares[row, column]
        label = f"{count:,}\n{share:.2%}" if count and len(counts) <= 7 else f"{count:,}"
        axes.text(column, row, label, ha="center", va="center", color="white" if share > 0.5 else "black")
    labels = [_text(label) for label in panel.labels]
    axes.set_xticks(range(len(labels)), labels, rotation=30 if sum(map(len, labels)) > 50 else 0)
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xlabel="predicted", ylabel="true")


def _heatmap(axes: Axes, panel: Heatmap) -> None:
    counts = np.ma.masked_less_equal(np.asarray(panel.counts, float), 0)
    if counts.count():
        scale = LogNorm(counts.min(), max(counts.max(), 10 * counts.min()))
        image = axes.imshow(counts, norm=scale, origin="lower", aspect="auto", interpolation="none")
        axes.figure.colorbar(image, label="count")
    for axis, labels in ((axes.xaxis, panel.x_labels), (axes.yaxis, panel.y_labels)):
        most = 9 if axis is axes.yaxis else min(9, 55 // (2 + max(map(len, labels), default=0)) or 1)
        shown = range(0, len(labels), len(labels) // most + 1)
        axis.set_ticks(shown, [_text(labels[position]) for position in shown])
    axes.set(xlabel=_text(panel.x_label), ylabel=_text(panel.y_label))


DRAWERS: dict[type, Callable[[Axes, Any], None]] = {
    Bars: _bars,
    Lines: _lines,
    Scatter: _scatter,
    Bubbles: _bubbles,
    Matrix: _matrix,
    Heatmap: _heatmap,
}
