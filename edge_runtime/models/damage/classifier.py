"""Runs a damage bundle, which gives a class with a calibrated confidence, or says that no class fits."""

from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge_runtime.models.baseline.baseline import Reference, load_baseline
from edge_runtime.models.baseline.false_alarms import chi_limit
from edge_runtime.models.baseline.paths import baseline_path
from edge_runtime.models.bundle import Bundle
from edge_runtime.models.model import Model
from edge_runtime.models.plain_data import from_plain, to_plain
from edge_runtime.site.health import Scenario
from edge_runtime.site.site import Site
from firmware_bridge.arrays import Floats
from firmware_bridge.errors import SpanwatchError

DETAILS_VERSION = 1
INPUT, OUTPUT = "features", "logits"
NO_CLASS_INDEX = -1
LEAST_COSINE = 0.5
"""A change goes the way of a class if it is within 60 degrees of that class's own."""
LEAST_SEPARATION = 0.25
"""In radii of a class's ellipsoid. Any nearer to healthy than this, the class shows no direction."""
GATE_QUANTILE, GATE_MARGIN = 0.98, 1.5
"""A gate is 1.5 times the size that holds 98 % of its class."""


class Gate(msgspec.Struct, eq=False):
    """An ellipsoid around each class. A network answers for any input, but is believed only inside these."""

    centres: Floats
    whiteners: Floats
    """Classes x features x features, scaled so that the ellipsoid's surface is at a distance of 1."""

    def distances(self, features: Floats, classes: NDArray[np.intp]) -> Floats:
        """How far each row is from the centre of its given class. The ellipsoid's surface is at 1."""
        offsets = features - self.centres[classes]
        return np.linalg.norm(np.einsum("rf,rfg->rg", offsets, self.whiteners[classes]), axis=1)

    def admit(self, features: Floats, probabilities: Floats) -> tuple[NDArray[np.intp], Floats]:
        """For each row, the likeliest class or `NO_CLASS_INDEX`, and the confidence in that answer."""
        nearest = probabilities.argmax(axis=1)
        distances = self.distances(features, nearest)
        fits = distances <= 1
        # Outside, confidence runs from a half at the gate's surface towards 1.
        confidence = np.where(fits, probabilities.max(axis=1), 1 - 0.5 / np.maximum(distances, 1))
        return np.where(fits, nearest, NO_CLASS_INDEX), confidence

    def least_distances(self, features: Floats) -> Floats:
        """How near one row could be to each class, whatever values its missing features might have."""
        offsets = features - self.centres
        return np.sqrt(self._products(offsets, offsets, np.isfinite(features)))

    def passed(self, features: Floats) -> list[int]:
        """The classes that one row lies beyond: changed from healthy in the same way, but further."""
        known, ways = np.isfinite(features), self.centres - self.centres[0]
        change = np.broadcast_to(features - self.centres[0], ways.shape)
        along, reach, size = (
            self._products(a, b, known) for a, b in ((change, ways), (ways, ways), (change, change))
        )
        aligned = along > LEAST_COSINE * np.sqrt(reach * size)
        return np.flatnonzero((reach > LEAST_SEPARATION**2) & (along > reach) & aligned).tolist()

    def _products(self, left: Floats, right: Floats, known: NDArray[np.bool_]) -> Floats:
        """Each class's pair of offsets multiplied in the measure of its ellipsoid, on the known features."""
        roots = np.linalg.inv(self.whiteners)[:, :, known]
        covariances = roots.transpose(0, 2, 1) @ roots
        return np.sum(left[:, known, None] * np.linalg.solve(covariances, right[:, known, None]), axis=(1, 2))


class SignalRecipe(msgspec.Struct, eq=False):
    """How the device forms the network's inputs, which are medians of residuals from healthy behaviour."""

    reference: Reference
    columns: list[int]
    """The indices, among the reference's features, of those that the network takes."""
    intervals: int
    """How many intervals go into one decision."""
    quiet_level: float
    """The lowest level of shaking that the network was trained on."""
    typical_level: float


class Details(msgspec.Struct, eq=False):
    """A damage bundle's section of the manifest. The first class is the healthy one."""

    scenarios: list[Scenario]
    features: list[str]
    gate: Gate
    softmax_temperature: float
    simulation_trained: bool
    signals: SignalRecipe | None
    """None for a bundle trained on a table, which cannot run on a site."""
    label: str = "class"
    """What a table calls its column of classes."""
    from_recordings: bool = False
    """Whether it learned healthy behaviour from its own recordings, which may be simulated ones."""
    version: int = DETAILS_VERSION

    @property
    def classes(self) -> list[str]:
        return [scenario.name for scenario in self.scenarios]


class Classifier:
    """Runs the INT8 ensemble and the gate."""

    def __init__(self, details: Details, model: Model) -> None:
        self.details, self.model = details, model

    def probabilities(self, features: Floats) -> Floats:
        return softmax(self.model.predict({INPUT: features})[OUTPUT] / self.details.softmax_temperature)

    def classify(self, features: Floats) -> tuple[NDArray[np.intp], Floats]:
        """For each row, the class or `NO_CLASS_INDEX`, and the confidence in that answer."""
        return self.details.gate.admit(features, self.probabilities(features))


def usual_distance(features: int) -> float:
    """The distance, in standard deviations, within which `GATE_QUANTILE` of a normal class lies."""
    return chi_limit(features, 1 - GATE_QUANTILE)


def softmax(logits: Floats) -> Floats:
    """Turns each row of logits into probabilities."""
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def read_details(bundle: Bundle, path: Path) -> Details:
    """Reads and checks the details of the damage bundle at `path`."""
    try:
        plain = bundle.details(dict)
        if plain.get("version", 0) > DETAILS_VERSION:
            raise ValueError("it needs a later Spanwatch")
        return from_plain(plain, Details)
    except (ValueError, TypeError, msgspec.MsgspecError) as error:
        raise SpanwatchError(f"{path}: this damage bundle cannot be read ({error}); train it again") from None


def signals_for_site(details: Details, site: Site, path: Path) -> SignalRecipe:
    """How the site forms the inputs of the bundle at `path`. Raises if the site cannot run that bundle.

    A bundle that was tuned to a baseline runs only beside that baseline. The baseline's novelty score is
    what notices a change while the classifier gives no answer, and both must mean the same by healthy.
    """
    if details.signals is None:
        raise SpanwatchError(
            f"{path}: this bundle was trained on a table of features, which a site cannot measure. "
            "Use it with `spanwatch predict`, or train on recordings or a twin"
        )
    reference = details.signals.reference
    if mismatch := reference.mismatch(site, with_static=True):
        raise SpanwatchError(f"{path}: {mismatch}. Train one for this site with `spanwatch train damage`")
    # Only recorded behaviour has calibrations, so a twin that has them took them from a baseline.
    if details.simulation_trained and not details.from_recordings and reference.calibrations:
        baseline = load_baseline(site)
        if baseline is None:
            raise SpanwatchError(
                f"{path}: this bundle was tuned to a baseline, and {baseline_path(site)} is missing. "
                "Copy that baseline there, or run `spanwatch baseline` and then `spanwatch train damage`"
            )
        # They are compared as JSON, in which the NaN of a feature that was never measured equals itself.
        if msgspec.json.encode(to_plain(baseline.reference)) != msgspec.json.encode(to_plain(reference)):
            raise SpanwatchError(
                f"{path}: this bundle was tuned to another baseline than {baseline_path(site)}. "
                "Run `spanwatch train damage` again, or restore the baseline that it was tuned to"
            )
    return details.signals


def least_sightings(intervals: int) -> int:
    """How many of a decision's intervals must have measured a feature for it to count."""
    return (intervals + 1) // 2
