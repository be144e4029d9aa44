"""Fills in the rows of a window that belong to derived channels."""

from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge_runtime.signals.derived.catalogue import METHODS, Methods
from edge_runtime.signals.derived.method import Method
from edge_runtime.signals.window import SPIKE, Window
from edge_runtime.site.site import Site
from firmware_bridge.errors import SpanwatchError

DeriverState = dict[str, tuple[list[float], Any]]
"""By channel: all that its method's state holds for, and that state."""


class _Step(NamedTuple):
    name: str
    basis: list[float]
    row: int
    input_rows: NDArray[np.intp]
    fault_rows: NDArray[np.intp]
    method: Method


class Deriver:
    """`more_methods` adds those that need more than signals, such as a network.

    A channel whose method is in neither list has no value.
    """

    def __init__(self, site: Site, more_methods: Methods) -> None:
        self._site, self._methods = site, {**METHODS, **more_methods}
        self.restore({})

    def restore(self, saved: DeriverState) -> None:
        """A channel whose table, inputs or windows have changed starts afresh."""
        site, methods = self._site, self._methods
        tables = {table.name: table for table in site.derived_tables}
        self._steps: list[_Step] = []
        for channel in (each for each in site.derived_channels if each.method in methods):
            basis = [*channel.calibration, site.rate_hz, site.window, site.hop]
            saved_basis, state = saved.get(channel.name, ([], None))
            try:
                method = methods[channel.method](
                    site, tables[channel.name], state if saved_basis == basis else None
                )
            except msgspec.ValidationError as error:
                raise SpanwatchError(f'the saved state of "{channel.name}" is corrupt: {error}') from None
            inputs = np.array([site.channel_index(name) for name in channel.inputs])
            behind = np.array(site.channels_behind(channel.inputs))
            self._steps.append(
                _Step(channel.name, basis, site.channel_index(channel.name), inputs, behind, method)
            )

    def fill(self, window: Window) -> None:
        length = window.length
        for _, _, row, input_rows, fault_rows, method in self._steps:
            inputs, values = window.values[input_rows, :length], window.values[row, :length]
            window.faults[row] = faults = np.bitwise_or.reduce(window.faults[fault_rows])
            values[:] = method.samples(inputs, window)
            window.values[row, length:] = np.nan
            window.extremes[:, row] = method.extremes(values, window)
            if faults & SPIKE:
                window.doubtful[:, row] = _doubtful(method, inputs, input_rows, window)

    def state(self) -> DeriverState:
        return {step.name: (step.basis, step.method.state()) for step in self._steps}


def _doubtful(
    method: Method, inputs: NDArray[np.float64], rows: NDArray[np.intp], window: Window
) -> tuple[float, float]:
    """The extremes that the channel would have had where its inputs were rejected, had they been real."""
    if method.has_memory:
        return np.nan, np.nan
    inputs = inputs[:, np.isnan(inputs).any(axis=0)]
    rejected = np.where(window.faults[rows] & SPIKE, window.doubtful[:, rows], np.nan)
    readings = (np.where(np.isnan(inputs), each[:, None], inputs) for each in rejected)
    values = np.hstack([np.nan, *(method.samples(each, window) for each in readings)])
    return np.fmin.reduce(values), np.fmax.reduce(values)
