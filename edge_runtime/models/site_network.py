"""A user's own network on a site's windows: as a damage classifier, or as one value for each window."""

from pathlib import Path

import msgspec
import numpy as np

from edge_runtime.models.bundle import Bundle
from edge_runtime.models.damage.classifier import Gate
from edge_runtime.models.plain_data import from_plain
from edge_runtime.models.window_inputs import InputMaker, Takes, log_power
from edge_runtime.site.health import Scenario
from edge_runtime.site.site import Site
from firmware_bridge.arrays import Floats
from firmware_bridge.errors import SpanwatchError

OUTPUT = "output"


class Classes(msgspec.Struct, eq=False):
    """What makes a network a damage classifier. The first class is the healthy one."""

    scenarios: list[Scenario]
    gate: Gate
    """On the network's logits, followed by the window's `signature`."""
    softmax_temperature: float
    quiet_level: float
    """A window whose `level` is under this is too still to class."""


class Details(msgspec.Struct, eq=False):
    takes: Takes
    classes: Classes | None = None


def details_for_site(bundle: Bundle, site: Site, path: Path) -> Details:
    """Raises unless the site gives what the bundle at `path` takes."""
    try:
        details = from_plain(bundle.details(dict), Details)
    except (ValueError, TypeError, msgspec.MsgspecError) as error:
        raise SpanwatchError(f"{path}: this bundle cannot be read ({error}); convert it again") from None
    if mismatch := details.takes.mismatch(site):
        raise SpanwatchError(f"{path}: {mismatch}. Convert the model for this site with `spanwatch convert`")
    return details


def signature(maker: InputMaker) -> Floats:
    """The shape of a window's spectra, whatever their size. It shows a change that the network is blind to.

    It holds each channel's central frequency, and each band's share of the power, as logarithms.
    """
    spectra = maker.spectra
    weights = np.nan_to_num(spectra.density[maker.moving, 1:].astype(np.float64)) ** 2 + 1e-200
    centres = weights @ np.log(spectra.frequency_hz[1:]) / weights.sum(axis=1)
    bands = log_power(spectra.band_powers[maker.moving]).mean(axis=0)
    return np.concatenate([centres, bands - bands.mean()])


def level(maker: InputMaker) -> float:
    """How hard the structure moves: ln of the RMS, plus a constant."""
    return float(np.log(10) / 2 * log_power(maker.spectra.density[maker.moving].sum(axis=1)).mean())


def gate_features(logits: Floats, signatures: Floats) -> Floats:
    return np.hstack([logits - logits.mean(axis=1, keepdims=True), signatures])


def one_value(rows: Floats, outputs: Floats) -> Floats:
    """A network's single output or, if it gives its inputs back, the mean square of its error."""
    return outputs[:, 0] if outputs.shape[1] == 1 else np.mean((outputs - rows) ** 2, axis=1)
