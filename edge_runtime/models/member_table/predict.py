"""What `spanwatch predict` adds to a table from a member-table bundle."""

from edge_runtime.models.bundle import Bundle
from edge_runtime.models.manifest import EngineName, Floats
from edge_runtime.models.member_table.model import Details, answer
from edge_runtime.models.member_table.pipeline import Flags
from edge_runtime.models.member_table.records import RECORD_FEATURES, Record, Windowing
from edge_runtime.models.member_table.table import MemberTable
from edge_runtime.reliability.normal_kernel import cdfs
from firmware_bridge.errors import SpanwatchError
from firmware_bridge.files.table import Table


def predict_members(
    bundle: Bundle, table: Table, engine: EngineName = "litert"
) -> tuple[dict[str, Floats], Flags]:
    """Each predicted quantity by name, and the rows that are outside the training domain."""
    details, source = bundle.details(Details), MemberTable(table)
    inputs = details.pipeline.inputs
    for name in (*inputs.names, *inputs.levels):
        if name not in (*RECORD_FEATURES, *inputs.masked, "stress_mpa"):
            source.require(name)
    numeric = {name: details.units.get(name, "") for name in inputs.names if name in source.positions}
    members = source.members(numeric, inputs.levels, _records(source, details.windowing), details.windowing)
    answers = answer(details, bundle.model(engine).predict, members)
    predicted = {"beta": answers.beta, "pf": cdfs(-answers.beta)}
    if answers.capacity_mpa is not None:
        predicted["capacity_mpa"] = answers.capacity_mpa
    return predicted, ~answers.inside


def _records(source: MemberTable, trained: Windowing | None) -> list[Record | None]:
    records = source.records()
    given = trained and source.windowing(records)
    if trained and given and (given.rate_hz != trained.rate_hz or given.window < trained.window):
        raise SpanwatchError(
            f"{source.table.path}: this model needs histories of at least {trained.window} samples "
            f"at {trained.rate_hz:g} Hz"
        )
    return records
