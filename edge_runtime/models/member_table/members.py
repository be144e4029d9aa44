"""Members as the model sees them, whether they come from a table or from a site's window."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge_runtime.models.member_table.indicators import DEFAULT_E_MPA
from edge_runtime.models.member_table.records import RECORD_FEATURES, Record, RecordAnalyser
from firmware_bridge.arrays import Floats


@dataclass(frozen=True)
class Members:
    """Holds an array for each column. A missing number is NaN, and a missing text is empty."""

    numbers: dict[str, Floats]
    texts: dict[str, NDArray[np.str_]]

    def __len__(self) -> int:
        return len(next(iter(self.numbers.values())))

    def take(self, rows: NDArray[np.intp]) -> "Members":
        return Members(
            {name: column[rows] for name, column in self.numbers.items()},
            {name: cells[rows] for name, cells in self.texts.items()},
        )


def column_key(name: str) -> str:
    """The name by which the model knows a table's header or a member's property."""
    return re.sub(r"\W+", "_", name.casefold()).strip("_") or name


def describe(
    numbers: Mapping[str, Floats],
    texts: Mapping[str, Iterable[str]],
    records: Sequence[Record | None],
    analyser: RecordAnalyser | None,
) -> Members:
    """Adds the records' features, and mirrors each member so that its peak stress is positive."""
    columns = dict(numbers)
    peaks = np.array([record.peak_mpa if record else np.nan for record in records])
    stress = np.where(np.isnan(peaks), columns.get("stress_mpa", peaks), peaks)
    columns["stress_mpa"] = np.abs(stress)
    if "permanent_stress_mpa" in columns:
        columns["permanent_stress_mpa"] = columns["permanent_stress_mpa"] * np.where(stress < 0, -1, 1)
    if "deflection_mm" in columns:
        columns["deflection_mm"] = np.abs(columns["deflection_mm"])
    if analyser is not None:
        moduli = np.nan_to_num(columns.get("e_mpa", peaks * np.nan), nan=DEFAULT_E_MPA)
        rows = [
            analyser.features(record, e_mpa) if record else [np.nan] * len(RECORD_FEATURES)
            for record, e_mpa in zip(records, moduli, strict=True)
        ]
        columns.update(zip(RECORD_FEATURES, np.array(rows).T, strict=True))
    return Members(
        columns,
        {name: np.array([cell.strip().casefold() for cell in cells]) for name, cells in texts.items()},
    )
