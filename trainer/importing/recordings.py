"""A site's recordings as a network's inputs, through the device's own windows and quality gate."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from edge_runtime.models.site_network import level, signature
from edge_runtime.models.window_inputs import InputMaker, Kind, Takes
from edge_runtime.signals.windowing import windows
from edge_runtime.site.site import Site
from firmware_bridge.arrays import Floats
from firmware_bridge.errors import SpanwatchError, did_you_mean
from firmware_bridge.files.reader import read_blocks
from firmware_bridge.spelling import one_spelling
from trainer.damage.from_recordings import list_labelled

Paths = Sequence[str | PathLike[str]]


@dataclass(frozen=True)
class SiteInputs:
    """A row for each whole window in which no channel that is taken has a fault."""

    takes: Takes
    inputs: Floats
    """Windows x channels x values."""
    labels: NDArray[np.intp] | None
    """Each window's place in `classes`, if the recordings are labelled."""
    recordings: NDArray[np.intp]
    """The number of the recording that each window is from."""
    signatures: Floats
    levels: Floats


def site_inputs(
    site: Site,
    recordings: Paths,
    takes: Kind = "samples",
    channels: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
) -> SiteInputs:
    """Makes what a network will be given on the device, so that you can train it on the same.

    Args:
        site: The site that was recorded.
        recordings: Files, or folders of them. They are labelled if each lies in a folder named after its
            class, or is itself so named. One table with the columns `file` and `label` also labels them.
        takes: "samples", in the channels' units; "spectrum", the log10 of Welch's density; or "features".
        channels: The channels to take, in order. By default, all that are not slow.
        classes: The classes' names, healthy first. Without them there are no labels.
    """
    if takes not in get_args(Kind):
        raise SpanwatchError(f'takes "{takes}" is not one of {", ".join(get_args(Kind))}')
    site = _view(site, channels)
    names = list(channels or [channel.name for channel in site.channels if not channel.slow])
    if len(set(names)) < len(names):
        raise SpanwatchError("a channel is named twice")
    maker, rows = InputMaker(Takes.of(site, takes, names)), [site.channel_index(name) for name in names]
    files, labels = _listed([Path(each) for each in recordings], classes or ())
    found = []
    for number, paths in enumerate(files):
        for window in windows(site, read_blocks(paths, site.channel_specs(), site.rate_hz)):
            values = window.values[rows, : window.length]
            if (
                not window.faults[rows].any()
                and (inputs := maker.inputs(values, with_spectra=True)) is not None
            ):
                found.append((inputs, number, signature(maker), level(maker)))
    if not found:
        raise SpanwatchError(
            f"the recordings hold no whole window of {site.window} samples without a fault. "
            "`spanwatch replay` names their faults. For short records, set `window` to their length"
        )
    taken, numbers, signatures, levels = map(np.array, zip(*found, strict=True))
    return SiteInputs(
        maker.takes, taken, None if labels is None else labels[numbers], numbers, signatures, levels
    )


def _view(site: Site, channels: Sequence[str] | None) -> Site:
    """The node that has the first of the channels. By default it is the one that gives the damage class."""
    if not channels:
        return site.modal_view()
    return site.views()[site.channels[site.channel_index(channels[0])].node]


def _listed(given: list[Path], classes: Sequence[str]) -> tuple[list[list[Path]], NDArray[np.intp] | None]:
    if len(given) == 1 and _is_listing(given[0]):
        files, labels, _ = list_labelled(given[0])
        names = one_spelling(labels, classes)
    else:
        inside = (sorted(path.glob("**/[!.]*")) if path.is_dir() else [path] for path in given)
        files = [[path] for paths in inside for path in paths if not path.is_dir()]
        places = [one_spelling([path.absolute().parent.name, path.stem], classes) for (path,) in files]
        names = [stem if stem in classes else folder for folder, stem in places]
        if not set(names) & set(classes):
            return files, None
    if not classes:
        return files, None
    for paths, name in zip(files, names, strict=True):
        if name not in classes:
            raise SpanwatchError(
                f'{paths[0]}: others are labelled, but "{name}" is not one of the classes '
                f"{', '.join(classes)}.{did_you_mean(name, list(classes))}"
            )
    return files, np.array([classes.index(name) for name in names])


def _is_listing(path: Path) -> bool:
    if path.suffix.lower() not in (".csv", ".tsv") or not path.is_file():
        return path.suffix.lower() == ".xlsx"
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return "file" in re.split(r"\W+", file.readline().lower())
