"""A model of a member's strength: a formula, and an INT8 network's correction to it."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, compress
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edge_runtime.models.bundle import Bundle
from edge_runtime.models.families import Task, commands_for, task_of
from edge_runtime.models.manifest import EngineName
from edge_runtime.models.strength.cfst import CFST
from edge_runtime.models.strength.family import Family, Values, plain_family, row_count, take
from edge_runtime.models.strength.inputs import given_values
from edge_runtime.models.strength.metadata import METADATA_VERSION, Metadata
from edge_runtime.models.strength.rc_beam import RC_BEAM
from edge_runtime.models.strength.row_validation import rows_with, validate_rows
from edge_runtime.models.strength.strengthened_beams import ECC, FRP_BEAM
from firmware_bridge.arrays import Flags, Floats
from firmware_bridge.errors import SpanwatchError

_WITH_OWN_FEATURES = {family.name: family for family in (CFST, ECC, FRP_BEAM, RC_BEAM)}
_CHUNK_ROWS, _MOST_THREADS = 4096, 4
T = TypeVar("T")


class Engine(Protocol):
    def predict(self, inputs: Mapping[str, ArrayLike]) -> dict[str, Floats]: ...


@dataclass(frozen=True)
class Prediction:
    """Each dictionary has an array for each target, in that target's unit.

    `low` and `high` bound the 90 % interval. A row that cannot be computed has NaN, and its note says why.
    """

    value: Values
    low: Values
    high: Values
    outside_domain: Flags
    notes: list[str]


def base_estimate(family: Family, metadata: Metadata, values: Values, features: Floats) -> Floats:
    """The estimate that the network corrects: the formula plus a linear term.

    It is on the targets' scale, which is logarithmic for a positive target.
    """
    plane = np.array(metadata.plane)
    linear = plane[0] + metadata.feature_extent.standard(features) @ plane[1:]
    return linear + family.scaled_targets(family.formula(values)) if family.formula else linear


def _on_all_cores(work: Callable[[Any], T], chunks: list[Any]) -> list[T]:
    """NumPy, the engine and the series' kernel all let other threads run."""
    if len(chunks) < 2:
        return list(map(work, chunks))
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        return list(pool.map(work, chunks))


@dataclass(frozen=True)
class MemberModel:
    """Predicts a member's strength, with an interval. Open one with `MemberModel.load`.

    Args:
        family: The columns, features and formula of this kind of member.
        metadata: What training recorded, such as each input's range and the size of the errors.
        engine: What runs the network.
    """

    family: Family
    metadata: Metadata
    engine: Engine

    @staticmethod
    def load(path: str | os.PathLike[str], engine: EngineName = "litert") -> "MemberModel":
        """Opens a strength model's bundle.

        Args:
            path: A bundle from `train cfst`, `train ecc`, `train rc-beam` or `train table`.
            engine: "litert" or "onnx".
        """
        return MemberModel.of(Bundle.load(Path(path)), engine)

    @staticmethod
    def of(bundle: Bundle, engine: EngineName = "litert") -> "MemberModel":
        """Does what `load` does for a `bundle` that is already open, on the given `engine`."""
        if task_of(bundle.family) is not Task.STRENGTH:
            raise SpanwatchError(
                f'{bundle.path}: this is a "{bundle.family}" bundle. Here it must come from one of these '
                f"commands: {', '.join(commands_for(Task.STRENGTH))}."
            )
        if bundle.manifest.details.get("version", 0) != METADATA_VERSION:
            raise SpanwatchError(f"{bundle.path}: a later Spanwatch made this bundle. Upgrade Spanwatch.")
        metadata = bundle.details(Metadata)
        family = _WITH_OWN_FEATURES.get(bundle.family) or plain_family(
            bundle.family, metadata.inputs, metadata.targets
        )
        return MemberModel(replace(family, inputs=metadata.inputs), metadata, bundle.model(engine))

    def predict(self, **inputs: Any) -> Prediction:
        """Predicts each target for one member or for many.

        Args:
            **inputs: A number, a choice or a sequence of them for each of the model's columns. A number is in
                the column's own unit, so `depth_mm=150` is in mm.
        """
        return self.predict_values(given_values(self.family, inputs))

    def predict_values(self, values: Values) -> Prediction:
        """Does what `predict` does for `values`, which holds an array for every column of the family."""
        rows, problems = row_count(values), validate_rows(self.family, values)
        valid = np.flatnonzero(~rows_with(problems, rows, "invalid"))
        outside = rows_with(problems, rows, "invalid", "impossible")
        notes: dict[int, list[str]] = defaultdict(list)
        for found in problems:
            for row in np.flatnonzero(found.rows).tolist():
                notes[row].append(found.reason)
        centre, spread = np.full((2, rows, len(self.family.targets)), np.nan)

        def fill(chunk: NDArray[np.intp]) -> list[tuple[int, str]]:
            members = take(values, chunk)
            centre[chunk], spread[chunk], features = self._estimate(members, recall_series=True)
            return [(int(chunk[row]), why) for row, why in self._doubts(members, features, centre[chunk])]

        chunks = [valid[start : start + _CHUNK_ROWS] for start in range(0, len(valid), _CHUNK_ROWS)]
        for row, reason in chain.from_iterable(_on_all_cores(fill, chunks)):
            outside[row] = True
            notes[row].append(reason)
        reach = spread * [calibration.interval for calibration in self.metadata.calibration]
        value, low, high = (self._by_target(centre + side * reach) for side in (0, -1, 1))
        texts = [""] * rows
        for row, reasons in notes.items():
            texts[row] = "; ".join(reasons)
        return Prediction(value, low, high, outside, texts)

    def estimate(self, values: Values, recall_series: bool = False) -> tuple[Floats, Floats]:
        """Gives the centre and the spread of each target, on the targets' scale, without checking the rows.

        The centre is NaN where the mechanics break down.

        Args:
            values: An array for every column of the family, in that column's unit.
            recall_series: Whether to add the offsets of the series memory, if the model has one.
        """
        return self._estimate(values, recall_series)[:2]

    def _estimate(self, values: Values, recall_series: bool) -> tuple[Floats, Floats, Floats]:
        """With the features."""
        with np.errstate(all="ignore"):
            values = values | self.family.shared(values)
            inputs = self.family.network_inputs(values)
            centre = base_estimate(self.family, self.metadata, values, features := inputs["features"])
        if not (finite := np.isfinite(np.hstack([centre, *inputs.values()]))).all():
            centre[~finite.all(axis=1)] = np.nan
            inputs = {name: np.nan_to_num(matrix, posinf=0, neginf=0) for name, matrix in inputs.items()}
        outputs = self.engine.predict(inputs)
        centre += outputs["correction"]
        if recall_series and self.metadata.series:
            centre[:, 0] += self.metadata.series.offsets(
                self.metadata.feature_extent.standard(inputs["features"]),
                self.metadata.input_extent.standard(self.family.input_matrix(values)),
            )
        spread = np.exp(outputs["log_spread"]) if "log_spread" in outputs else np.ones_like(centre)
        return centre, spread, features

    def _doubts(self, values: Values, features: Floats, centre: Floats) -> Iterator[tuple[int, str]]:
        """Yields each row that is outside the domain, with the reason. It names inputs before features."""
        by_input = self.metadata.input_extent.outside(self.family.input_matrix(values))
        by_feature = self.metadata.feature_extent.outside(features)
        feature_names = [name.removeprefix("log ") for name in self.metadata.feature_extent.names]
        for row in np.flatnonzero(by_input.any(axis=1) | by_feature.any(axis=1)).tolist():
            names = ", ".join(compress(self.metadata.input_extent.names, by_input[row].tolist()))
            names = names or ", ".join(compress(feature_names, by_feature[row].tolist()))
            yield row, f"beyond the training rows in {names}"
        for row in np.flatnonzero(np.isnan(centre[:, 0])).tolist():
            yield row, "the mechanics give no answer for these values"

    def _by_target(self, scaled: Floats) -> Values:
        names = [target.name for target in self.family.targets]
        return dict(zip(names, self.family.unscaled_targets(scaled).T, strict=True))
