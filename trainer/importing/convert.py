"""A checkpoint, or a torch, Keras or ONNX model, to a verified INT8 bundle."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from converters.pack import check_destination
from edge_runtime.models.bundle import Bundle
from edge_runtime.models.converted import INPUT, Details
from edge_runtime.models.families import CONVERTED
from firmware_bridge.arrays import Floats
from firmware_bridge.errors import SpanwatchError
from firmware_bridge.files.table import read_table
from trainer.core.checkpoint import is_checkpoint, load_checkpoint
from trainer.core.export import export_bundle, export_checkpoint
from trainer.importing.from_keras import load_keras
from trainer.importing.from_onnx import load_onnx
from trainer.importing.from_torch import load_torch
from trainer.importing.table import input_rows
from trainer.importing.tuning import source_of, tune


def convert_file(
    path: Path | str,
    out: Path | str,
    samples: Path | str | None = None,
    module: str | None = None,
    activation: str | None = None,
) -> Bundle:
    """Converts a saved model to a verified INT8 bundle.

    Args:
        path: A Spanwatch checkpoint, a torch state dict, a Keras file (.keras or .h5) or an ONNX file.
        out: The bundle to write.
        samples: A table or a .npy file of at least 50 typical rows of inputs, in the units that the model
            takes. A Spanwatch checkpoint needs none.
        module: For a state dict, the class or function that builds the model, as "FILE.py:NAME". It is run.
        activation: For a state dict of Linear layers alone, the function between them, such as "relu".
    """
    path, out = Path(path), Path(out)
    check_destination(out)
    if is_checkpoint(path):
        return export_checkpoint(load_checkpoint(path), out)
    model = load_model(path, module, activation)
    if samples is None:
        raise SpanwatchError(
            "give --samples FILE: rows of typical inputs, from which the INT8 ranges are set"
        )
    inputs, columns = _read_samples(Path(samples))
    return convert_model(model, inputs, out, columns)


def load_model(path: Path, module: str | None, activation: str | None) -> Any:
    if is_checkpoint(path):
        raise SpanwatchError(f"{path}: a checkpoint already says what it takes, so leave --site out")
    if path.suffix.lower() == ".onnx":
        return load_onnx(path)
    return (
        load_keras(path) if path.suffix.lower() in (".keras", ".h5") else load_torch(path, module, activation)
    )


def convert_model(
    model: Any,
    samples: ArrayLike,
    out: Path | str,
    columns: Details | None = None,
    labels: ArrayLike | None = None,
) -> Bundle:
    """Quantizes a model, tunes it to give the original's outputs, and writes its bundle.

    `manifest.metrics` holds the INT8 error against the original, on a fifth of the samples kept out of
    tuning.

    Args:
        model: A torch module, a Keras model or an `onnx.ModelProto`.
        samples: At least 50 typical inputs, in the shape and units that the model takes. The bundle takes
            each as one flat row.
        out: The bundle to write.
        columns: The inputs' headers and units. Without them, `predict` takes a table's columns in order.
        labels: For a classifier, each sample's class as the number of its column. Tuning then mends first
            the rounding that works against a sample's class.
    """
    inputs, known = np.asarray(samples, np.float64), None if labels is None else np.asarray(labels)
    tuned = tune(source_of(model), inputs, known)
    rows = {INPUT: inputs.reshape(len(inputs), -1)}
    return export_bundle(tuned.network, out, CONVERTED, rows, columns or Details(None), tuned.metrics(known))


def _read_samples(path: Path) -> tuple[Floats, Details | None]:
    if path.suffix.lower() != ".npy":
        table = read_table(path)
        return input_rows(table, Details(None)), Details(table.headers, table.units)
    try:
        return np.load(path).astype(np.float64), None
    except (ValueError, EOFError, AttributeError) as error:
        raise SpanwatchError(f"{path}: this is not a .npy file of numbers") from error
