"""`spanwatch predict`: a table with a bundle's predictions added.

Each task's model is imported when it is needed. Together they bring the site file and the signal chain,
which would take a fifth of a short run's time.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge_runtime.models.bundle import Bundle
from edge_runtime.models.families import Task, task_of
from edge_runtime.models.manifest import EngineName
from firmware_bridge.arrays import Flags, Floats
from firmware_bridge.errors import SpanwatchError
from firmware_bridge.files.cells_kernel import NumberCells
from firmware_bridge.files.columns import column_from
from firmware_bridge.files.table import Table, read_table
from trainer.strength.table import Layout, assumed_columns, read_values, with_remembered

Column = Sequence[object] | NumberCells
Cells = dict[str, Column]


@dataclass(frozen=True)
class PredictedTable:
    """The table's own columns, then the added ones. `warnings` are sentences for the user."""

    headers: list[str]
    columns: list[Column]
    warnings: list[str]

    @property
    def rows(self) -> list[list[object]]:
        return [[column[row] for column in self.columns] for row in range(len(self.columns[0]))]


class _Added(NamedTuple):
    columns: Cells
    warnings: Sequence[str] = ()


def predict_table(
    bundle_path: str | PathLike[str],
    table_path: str | PathLike[str],
    layout: Layout | None = None,
    engine: EngineName = "litert",
) -> PredictedTable:
    """Adds a bundle's predictions to a table. Every row comes back, in order.

    Columns that an earlier run added are replaced.

    Args:
        bundle_path: A bundle that was trained on a table, or one that `convert` made.
        table_path: A CSV, TSV or xlsx file with a row for each case. A unit in a header is converted.
        layout: The workbook's sheet and, for a strength model, the columns that headers do not identify.
        engine: "litert" or "onnx".
    """
    layout, bundle = layout or Layout(), Bundle.load(Path(bundle_path))
    table, task = read_table(table_path, layout.sheet), task_of(bundle.family)
    if task is None:
        raise SpanwatchError(
            f'{bundle.path}: a "{bundle.family}" bundle names no columns. Run it from Python: '
            "Bundle.load(path).model().predict(inputs)."
        )
    if task is not Task.STRENGTH and (layout.headers or layout.constants):
        raise SpanwatchError(f'{bundle_path}: a "{bundle.family}" bundle takes neither --column nor --set.')
    added, warnings = _PREDICTORS[task](bundle, table, layout, engine)
    if isinstance(flags := added.get("outside_domain"), list) and (outside := flags.count("1")):
        warnings = [*warnings, f"{outside} of {len(table)} rows are outside the training domain"]
    kept = [index for index, header in enumerate(table.headers) if header not in added]
    columns = [*map(table.plain_text, kept), *added.values()]
    return PredictedTable([*(table.headers[index] for index in kept), *added], columns, list(warnings))


def _strength(bundle: Bundle, table: Table, layout: Layout, engine: EngineName) -> _Added:
    from edge_runtime.models.strength.inputs import refuse_unknown
    from edge_runtime.models.strength.model import MemberModel

    model = MemberModel.of(bundle, engine)
    family, metadata = model.family, model.metadata
    known = [column.name for column in (*family.inputs, *family.checked)]
    refuse_unknown({**layout.headers, **layout.constants}, known)
    layout = with_remembered(layout, metadata.headers, table, family)
    prediction = model.predict_values(read_values(table, family, layout))
    failed = np.flatnonzero(np.isnan(prediction.value[family.targets[0].name]))
    warnings = [f"line {table.lines[row]}: no prediction: {prediction.notes[row]}" for row in failed]
    if len(failed) == len(table):
        raise SpanwatchError(f"{table.path}: no row can be predicted; {warnings[0]}.")
    if assumed := [name for name in assumed_columns(table, family, layout) if name in metadata.given]:
        warnings.append(
            f"no column for {', '.join(assumed)}, which the training table had; defaults are used"
        )
    parts = {"predicted": prediction.value, "low90": prediction.low, "high90": prediction.high}
    added: Cells = {
        f"{prefix}_{target}": _cells(part[target])
        for target in prediction.value
        for prefix, part in parts.items()
    }
    added |= {"outside_domain": _flags(prediction.outside_domain), "prediction_note": prediction.notes}
    if metadata.simulated:
        added["simulation_trained"] = [" ".join(metadata.simulated)] * len(table)
        warnings.append(f"trained on simulated values only: {', '.join(metadata.simulated)}")
    return _Added(added, warnings)


def _member_beta(bundle: Bundle, table: Table, _layout: Layout, engine: EngineName) -> _Added:
    from edge_runtime.mechanics.reliability.normal_kernel import cdfs
    from edge_runtime.models.member_table.model import Details, answer
    from trainer.member_table.table import MemberTable

    details = bundle.details(Details)
    answers = answer(details, bundle.model(engine).predict, MemberTable(table).members_for(details))
    predicted = {"beta": answers.beta, "pf": cdfs(-answers.beta)}
    if answers.capacity_mpa is not None:
        predicted["capacity_mpa"] = answers.capacity_mpa
    return _numbers_and_domain(predicted, ~answers.inside)


def _damage_class(bundle: Bundle, table: Table, _layout: Layout, engine: EngineName) -> _Added:
    """A row that fits no class, or that lacks a feature, is `unknown`."""
    from edge_runtime.models.damage.classifier import Classifier, read_details
    from edge_runtime.site.health import NO_CLASS

    details = read_details(bundle, bundle.path)
    if details.signals is not None:
        raise SpanwatchError(
            f"{bundle.path}: this bundle classifies signals, not tables. "
            "Name it as `damage` under [models] in the site file, and use `spanwatch replay`"
        )
    features = np.column_stack([table.numbers_like(column_from(header)) for header in details.features])
    whole = np.isfinite(features).all(axis=1)
    names, confidences = np.full(len(table), NO_CLASS, object), np.full(len(table), np.nan)
    if whole.any():
        classes, confidences[whole] = Classifier(details, bundle.model(engine)).classify(features[whole])
        names[whole] = np.array([*details.classes, NO_CLASS], object)[classes]
    return _Added({f"predicted_{details.label}": names.tolist(), "confidence": confidences.round(4).tolist()})


def _own_outputs(bundle: Bundle, table: Table, _layout: Layout, engine: EngineName) -> _Added:
    from edge_runtime.models.converted import Details, answer
    from trainer.importing.table import input_rows

    outputs, outside = answer(bundle, input_rows(table, bundle.details(Details)), engine)
    predicted = {
        name if values.shape[1] == 1 else f"{name}_{number}": column
        for name, values in outputs.items()
        for number, column in enumerate(values.T, 1)
    }
    return _numbers_and_domain(predicted, outside)


def _reads_signals(bundle: Bundle, _table: Table, _layout: Layout, _engine: EngineName) -> _Added:
    raise SpanwatchError(
        f'{bundle.path}: a "{bundle.family}" bundle reads signals, not tables. Name it in '
        "the site file, and use `spanwatch replay`."
    )


_PREDICTORS: dict[Task, Callable[[Bundle, Table, Layout, EngineName], _Added]] = {
    Task.STRENGTH: _strength,
    Task.MEMBER_BETA: _member_beta,
    Task.DAMAGE_CLASS: _damage_class,
    Task.OWN_OUTPUTS: _own_outputs,
    Task.WINDOW_BETA: _reads_signals,
    Task.WINDOW_OUTPUTS: _reads_signals,
}


def _numbers_and_domain(predicted: dict[str, Floats], outside: Flags) -> _Added:
    added: Cells = {f"predicted_{name}": _cells(numbers) for name, numbers in predicted.items()}
    return _Added(added | {"outside_domain": _flags(outside)})


def _flags(rows: Flags) -> list[str]:
    return ["1" if flag else "0" for flag in rows.tolist()]


def _cells(numbers: Floats) -> NumberCells:
    return NumberCells(np.asarray(numbers, np.float64), 6)
