"""Describes a kind of member to the shared code: its columns, row checks, features and formula."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from firmware_bridge.arrays import Flags, Floats

Values = dict[str, Floats]
"""Column name to one number a row. A choice is held as its index."""
Trend = Literal["rising", "falling", "weak"]
Severity = Literal["invalid", "impossible", "doubtful"]
"""Nothing can be computed for an invalid row. An impossible one is not trained on. A doubtful one is."""


class Column(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    unit: str = ""
    aliases: tuple[str, ...] = ()
    """Other headers for it. These and `symbols` are matched as a `Quantity`'s are."""
    plausible: tuple[float, float] | None = None
    """Values outside this range are taken for a slip of the pen or of units."""
    sign: Literal["positive", "not negative", "any"] = "positive"
    """Positive columns are modelled by their logarithm."""
    default: float | None = None
    """What an empty cell means."""
    optional: bool = False
    """The whole column may be left out."""
    choices: tuple[str, ...] = ()
    """The spellings of one choice are joined by `|`."""
    trend: Trend | None = None
    symbols: tuple[str, ...] = ()

    def scaled(self, values: Floats) -> Floats:
        return np.log(values) if self.is_logged else values

    def unscaled(self, scaled: Floats) -> Floats:
        return np.exp(scaled) if self.is_logged else scaled

    @property
    def is_logged(self) -> bool:
        return self.sign == "positive" and not self.choices

    def spelt(self, value: float) -> str:
        return self.choices[int(value)].split("|")[0] if self.choices else f"{value:g}"


FORMULA_FEATURE = "log formula"
YES_NO = ("no|n|0|false", "yes|y|1|true")


class RowProblem(NamedTuple):
    """The rows of a table that share one problem."""

    severity: Severity
    rows: Flags
    reason: str


class Gauge(NamedTuple):
    """How a `rated` member's strain gauge sees the first target."""

    action: str
    strain_per_unit: Callable[[Values], Floats]


@dataclass(frozen=True, kw_only=True)
class Family:
    name: str
    inputs: tuple[Column, ...]
    targets: tuple[Column, ...]
    features: Callable[[Values], Mapping[str, Floats]]
    rising_features: tuple[str, ...] = ()
    """The features that combine several inputs and follow all of their declared trends.

    Where trends are declared, every other feature must have the name of one input and rise with it.
    """
    checked: tuple[Column, ...] = ()
    """Columns that are no inputs, and are read only so that `problems` can look at them."""
    complete: Callable[[Values], Values] = dict
    """Fills the inputs that follow from others."""
    problems: Callable[[Values], Iterable[RowProblem]] = lambda values: ()
    """Finds the rows that the mechanics rule out. Targets are NaN where they are not known."""
    formula: Callable[[Values], Floats] | None = None
    """Gives rows x targets by mechanics alone. The network learns a correction to it."""
    curve: Callable[[Values], Floats] | None = None
    """Gives each member's load curve as rows x steps x channels, for a network that reads one."""
    shared: Callable[[Values], Values] = lambda values: {}
    """Costly results that the features, curve and formula all use. They may find them among the values."""
    other_formulas: Mapping[str, Callable[[Values], Floats]] = field(default_factory=dict)
    """Design codes' formulas for the first target, which the report compares with the model."""
    gauge: Gauge | None = None

    def feature_matrix(self, values: Values) -> Floats:
        return np.column_stack(list(self.features(values).values()))

    def feature_trends(self, names: list[str]) -> list[Trend | None]:
        trends: dict[str, Trend | None] = {column.name: column.trend for column in self.inputs}
        return ["rising" if name in self.rising_features else trends.get(name) for name in names]

    @property
    def has_trends(self) -> bool:
        return any(column.trend for column in self.inputs)

    def input_matrix(self, values: Values) -> Floats:
        return np.column_stack([column.scaled(values[column.name]) for column in self.inputs])

    def network_inputs(self, values: Values) -> dict[str, Floats]:
        """Gives the network's inputs by name. They are not finite where the mechanics break down."""
        with np.errstate(all="ignore"):
            inputs = {"features": self.feature_matrix(values)}
            if self.curve:
                inputs["curve"] = self.curve(values).reshape(row_count(values), -1)
        return inputs

    def scaled_targets(self, targets: Floats) -> Floats:
        return np.column_stack([one.scaled(got) for one, got in zip(self.targets, targets.T, strict=True)])

    def unscaled_targets(self, scaled: Floats) -> Floats:
        return np.column_stack([one.unscaled(got) for one, got in zip(self.targets, scaled.T, strict=True)])


def plain_features(inputs: tuple[Column, ...], values: Values) -> dict[str, Floats]:
    """The inputs themselves: logarithms where they are positive, and a flag for each choice."""
    features = {}
    for column in inputs:
        if not column.choices:
            features[column.name] = column.scaled(values[column.name])
        for index in range(len(column.choices) == 2, len(column.choices)):
            features[f"{column.name} is {column.spelt(index)}"] = (values[column.name] == index).astype(float)
    return features


def plain_family(name: str, inputs: tuple[Column, ...], targets: tuple[Column, ...]) -> Family:
    """A family with no mechanics of its own."""
    return Family(
        name=name, inputs=inputs, targets=targets, features=lambda rows: plain_features(inputs, rows)
    )


def row_count(values: Values) -> int:
    return len(next(iter(values.values())))


def take(values: Values, rows: NDArray[np.intp] | Flags | slice) -> Values:
    return {name: column[rows] for name, column in values.items()}
