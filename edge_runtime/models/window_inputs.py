"""What a user's network takes from each window. The trainer and the device both use this code."""

from collections.abc import Sequence
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from edge_runtime.signals.spectrum import SpectralAnalyser
from edge_runtime.site.site import Site
from firmware_bridge.arrays import Floats
from firmware_bridge.errors import SpanwatchError

Kind = Literal["samples", "spectrum", "features"]
LEAST_POWER = 1e-20


class TakenChannel(msgspec.Struct, frozen=True):
    name: str
    kind: str
    unit: str
    base_per_unit: float


class Takes(msgspec.Struct, frozen=True):
    """All that a site must share with the one that a bundle was made for."""

    kind: Kind
    channels: list[TakenChannel]
    rate_hz: float
    window: int
    band_edges_hz: list[float] | None
    channels_last: bool = False

    @classmethod
    def of(cls, site: Site, kind: Kind, names: Sequence[str]) -> "Takes":
        channels = [site.channels[site.channel_index(name)] for name in names]
        taken = [TakenChannel(each.name, each.kind, each.unit, each.base_per_unit) for each in channels]
        return cls(kind, taken, site.rate_hz, site.window, site.band_edges_hz if kind == "features" else None)

    @property
    def names(self) -> list[str]:
        return [channel.name for channel in self.channels]

    def mismatch(self, site: Site) -> str | None:
        """Why the site cannot give these inputs, or None if it can."""
        for then in self.channels:
            try:
                now = site.channels[site.channel_index(then.name)]
            except SpanwatchError:
                return f'it takes the {then.kind} channel "{then.name}", which the site lacks'
            # A unit has several spellings, except on a channel whose kind says nothing.
            differs = (
                now.unit != then.unit if now.kind == "other" else now.base_per_unit != then.base_per_unit
            )
            if differs or now.kind != then.kind:
                return f'it takes "{then.name}" as {then.kind} in {then.unit}, not {now.kind} in {now.unit}'
        here = Takes.of(site, self.kind, self.names)
        for key in ("rate_hz", "window", "band_edges_hz"):
            if getattr(self, key) != getattr(here, key):
                return f"it was made for {key} = {getattr(self, key)}, not {getattr(here, key)}"
        return None


class InputMaker:
    """Turns a window's rows, which are in base units, into a network's inputs."""

    def __init__(self, takes: Takes) -> None:
        self.takes = takes
        self.spectra = SpectralAnalyser(len(takes.channels), takes.window, takes.rate_hz, takes.band_edges_hz)
        """Holds the spectra of the last `inputs`, unless that needed none."""
        moves = np.array([channel.kind != "temperature" for channel in takes.channels])
        self.moving = np.flatnonzero(moves | ~moves.any())
        """The rows whose spectra tell of the structure. A thermometer's shows only its last digit."""
        self._base_per_unit = np.array([[channel.base_per_unit] for channel in takes.channels])

    def inputs(self, rows: Floats, with_spectra: bool = False) -> Floats | None:
        """Channels x values, or None if the window is short or a channel has no sample in it."""
        if rows.shape[1] != self.takes.window or (whole := without_gaps(rows)) is None:
            return None
        samples = whole / self._base_per_unit
        spectra = self.spectra
        if with_spectra or self.takes.kind != "samples":
            spectra.analyse(samples)
        if self.takes.kind == "samples":
            return samples
        if self.takes.kind == "spectrum":
            return log_power(spectra.density)
        figures = [samples.mean(axis=1), spectra.rms, spectra.crest, spectra.dominant_hz, spectra.entropy]
        return np.nan_to_num(np.column_stack([*figures, log_power(spectra.band_powers)]))

    def row(self, inputs: Floats) -> Floats:
        """One window's inputs as the one row that the network's file takes."""
        return (inputs.T if self.takes.channels_last else inputs).reshape(1, -1)


def without_gaps(rows: Floats) -> Floats | None:
    """A copy that bridges the gaps too short for the quality gate to call a fault. None if a row is empty."""
    missing, whole = np.isnan(rows), rows.copy()
    if missing.all(axis=1).any():
        return None
    for row in np.flatnonzero(missing.any(axis=1)):
        present = np.flatnonzero(~missing[row])
        whole[row] = np.interp(np.arange(rows.shape[1]), present, rows[row, present])
    return whole


def log_power(powers: ArrayLike) -> Floats:
    return np.log10(np.fmax(powers, LEAST_POWER), dtype=np.float64)
