"""A table with a bundle's predictions added."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from edge_runtime.models.bundle import Bundle
from edge_runtime.models.converted import predict_converted
from edge_runtime.models.manifest import EngineName, Floats
from edge_runtime.prediction.columns import (
    Layout,
    assumed_columns,
    read_values,
    refuse_unknown,
    with_remembered,
)
from edge_runtime.prediction.family import Mask
from edge_runtime.prediction.model import FAMILIES, TABLE_FAMILY, MemberModel
from firmware_bridge.errors import SpanwatchError
from firmware_bridge.files.table import Table, read_table

Cells = dict[str, Sequence[object]]


@dataclass(frozen=True)
class PredictedTable:
    headers: list[str]
    columns: list[Sequence[object]]
    warnings: list[str]

    @property
    def rows(self) -> list[list[object]]:
        return list(map(list, zip(*self.columns, strict=True)))


def predict_table(
    bundle_path: str | PathLike[str],
    table_path: str | PathLike[str],
    layout: Layout | None = None,
    engine: EngineName = "litert",
) -> PredictedTable:
    """Every row comes back, in order. Columns that an earlier run added are replaced."""
    layout, bundle = layout or Layout(), Bundle.load(Path(bundle_path))
    table = read_table(table_path, layout.sheet)
    if bundle.family in (*FAMILIES, TABLE_FAMILY):
        added, warnings = _member_columns(MemberModel.of(bundle, engine), table, layout)
    elif layout.headers or layout.constants:
        raise SpanwatchError(f'{bundle_path}: a "{bundle.family}" bundle takes neither --column nor --set.')
    else:
        added, warnings = _other_columns(bundle, table, engine), []
    if outside := added.get("outside_domain", ()).count("1"):
        warnings.append(f"{outside} of {len(table)} rows are outside the training domain")
    kept = [index for index, header in enumerate(table.headers) if header not in added]
    columns = [*map(table.plain_text, kept), *added.values()]
    return PredictedTable([*(table.headers[index] for index in kept), *added], columns, warnings)


def _member_columns(model: MemberModel, table: Table, layout: Layout) -> tuple[Cells, list[str]]:
    family, card = model.family, model.card
    refuse_unknown(
        {**layout.headers, **layout.constants}, [c.name for c in (*family.inputs, *family.checked)]
    )
    layout = with_remembered(layout, card.headers, table, family)
    prediction = model.predict_values(read_values(table, family, layout))
    failed = np.flatnonzero(np.isnan(prediction.value[family.targets[0].name]))
    warnings = [f"line {table.lines[row]}: no prediction: {prediction.notes[row]}" for row in failed]
    if len(failed) == len(table):
        raise SpanwatchError(f"{table.path}: no row can be predicted; {warnings[0]}.")
    if assumed := [name for name in assumed_columns(table, family, layout) if name in card.given]:
        warnings.append(
            f"no column for {', '.join(assumed)}, which the training table had; defaults are used"
        )
    parts = {"predicted": prediction.value, "low90": prediction.low, "high90": prediction.high}
    added: Cells = {
        f"{prefix}_{target}": _cells(part[target])
        for target in prediction.value
        for prefix, part in parts.items()
    }
    added |= {
        "outside_domain": _flags(prediction.outside_domain),
        "prediction_note": prediction.notes,
    }
    if card.simulated:
        added["simulation_trained"] = [" ".join(card.simulated)] * len(table)
        warnings.append(f"trained on simulated values only: {', '.join(card.simulated)}")
    return added, warnings


def _other_columns(bundle: Bundle, table: Table, engine: EngineName) -> Cells:
    # Imported here: they bring the site file and the signal chain, a fifth of a short run's time.
    from edge_runtime.health.table_classes import classify_table
    from edge_runtime.models.member_table.predict import predict_members

    if bundle.family == "damage":
        return dict(classify_table(bundle.path, table))
    predictors = {"member-table": predict_members, "converted": predict_converted}
    if bundle.family not in predictors:
        raise SpanwatchError(
            f'{bundle.path}: a "{bundle.family}" bundle reads signals, not tables. Name it under [models] in '
            "the site file, and use `spanwatch replay`."
            if bundle.family == "reliability"
            else f'{bundle.path}: a "{bundle.family}" bundle names no columns. Run it from Python: '
            "Bundle.load(path).model().predict(inputs)."
        )
    predicted, outside = predictors[bundle.family](bundle, table, engine)
    added: Cells = {f"predicted_{name}": _cells(numbers) for name, numbers in predicted.items()}
    return added | {"outside_domain": _flags(outside)}


def _flags(rows: Mask) -> list[str]:
    return ["1" if flag else "0" for flag in rows.tolist()]


def _cells(numbers: Floats) -> list[str]:
    # One format call for the column is twice as fast as one for each cell.
    return ("%.6g " * len(numbers) % tuple(numbers.tolist())).replace("nan", "").split(" ")[:-1]
