"""Finds the rows that cannot be computed, cannot be true or deserve a second look."""

from collections.abc import Iterable, Iterator

import numpy as np

from edge_runtime.prediction.family import Column, Family, Finding, Mask, Severity, Values, row_count

LARGEST = 1e20
"""Past a bending stiffness in N mm2, and its inverse is under a permeability in m2."""


def screen(family: Family, values: Values) -> list[Finding]:
    """Every finding that names a row. A row with a bad cell gets no finding from the mechanics."""
    findings = [found for column in family.inputs for found in _cell_findings(column, values, required=True)]
    findings += [
        found for column in family.targets for found in _cell_findings(column, values, required=False)
    ]
    readable = ~rows_with(findings, row_count(values), "invalid")
    with np.errstate(all="ignore"):
        findings += [found._replace(rows=found.rows & readable) for found in family.findings(values)]
    return [found for found in findings if found.rows.any()]


def rows_with(findings: Iterable[Finding], rows: int, *severities: Severity) -> Mask:
    named = np.zeros(rows, bool)
    for found in findings:
        named |= found.rows & (found.severity in severities)
    return named


def possible(family: Family, values: Values) -> Mask:
    return ~rows_with(screen(family, values), row_count(values), "invalid", "impossible")


def _cell_findings(column: Column, values: Values, required: bool) -> Iterator[Finding]:
    cells = values[column.name]
    if required:
        yield Finding("invalid", np.isnan(cells), f"{column.name} is missing")
    if column.choices:
        return
    yield Finding("invalid", np.abs(cells) > LARGEST, f"{column.name} is too large to be a measurement")
    if column.sign == "positive":
        yield Finding("invalid", cells < 1 / LARGEST, f"{column.name} is not above 0")
    if column.sign == "not negative":
        yield Finding("invalid", cells < 0, f"{column.name} is negative")
    if column.plausible:
        low, high = column.plausible
        reason = f"{column.name} is outside {low:g} to {high:g} {column.unit}".rstrip()
        yield Finding("impossible", (cells < low) | (cells > high), reason)
