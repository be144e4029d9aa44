"""A bundle that `spanwatch convert` made from a user's own model."""

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge_runtime.models.bundle import Bundle
from edge_runtime.models.manifest import EngineName, Floats
from firmware_bridge.errors import SpanwatchError
from firmware_bridge.files.table import Table

FAMILY = "converted"
INPUT = "input"
STRAY_ERRORS = 2.0
"""A row is flagged if INT8 moves it by this many times the worst error measured on the samples."""


class Details(msgspec.Struct, frozen=True):
    features: list[str] | None
    """The headers of the sample table, if the samples came from one."""
    units: list[str] | None = None


def input_rows(table: Table, details: Details) -> Floats:
    """Columns are found by name where the bundle has names, and are otherwise taken in order."""
    columns = (
        [table.index(name) for name in details.features] if details.features else range(len(table.headers))
    )
    units = details.units or [""] * len(columns)
    rows = np.column_stack([table.numbers(at, unit or None) for at, unit in zip(columns, units, strict=True)])
    for row, position in np.argwhere(~np.isfinite(rows))[:1]:
        raise SpanwatchError(
            f'{table.path} line {table.lines[row]}: "{table.headers[columns[position]]}" holds no number'
        )
    return rows


def predict_converted(
    bundle: Bundle, table: Table, engine: EngineName = "litert"
) -> tuple[dict[str, Floats], NDArray[np.bool_]]:
    """Each output column by name, and the rows that are unlike the samples."""
    model, inputs = bundle.model(engine), {INPUT: input_rows(table, bundle.details(Details))}
    outputs, outside = model.predict(inputs), ~model.inside(inputs)
    # Inputs that are each in range can still, together, saturate a hidden layer or an output.
    for name, unrounded in bundle.model(engine, precision="fp32").predict(inputs).items():
        allowed = STRAY_ERRORS * bundle.manifest.metrics[name]["worst"] + model.outputs[name].step
        outside |= (np.abs(outputs[name] - unrounded) > allowed).any(axis=1)
    predicted = {
        name if values.shape[1] == 1 else f"{name}_{number}": column
        for name, values in outputs.items()
        for number, column in enumerate(values.T, 1)
    }
    return predicted, outside
