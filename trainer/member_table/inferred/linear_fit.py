"""Fits a member's strain to the other sensors by least squares: to their samples, and to their filters."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import uniform_filter1d

from edge_runtime.models.inferred.linear_estimate import Weights, filter_bank, turned_back
from edge_runtime.models.inferred.slow_loads import SMOOTHING_S, SlowLoads, size_and_rise_s
from edge_runtime.models.window_inputs import Takes
from edge_runtime.signals.derived.filter_kernel import Cascade
from firmware_bridge.arrays import Flags, Floats
from trainer.member_table.inferred.stretches import Stretch, cut_into_windows

STATIC_KINDS = ("strain", "displacement", "tilt", "force")
KINDS = (*STATIC_KINDS, "acceleration", "velocity")
STATIC_RIDGE, FILTER_RIDGE = 2e-4, 1e-8
"""They keep the weights from resting on differences that a sensor's drift would swamp."""
LOADED = 0.2
"""Of a heavy vehicle's range. Samples under this are largely noise, which would shrink the weights."""
RISE_MARGIN = 1.1
FITTED_HZ = 25.0
"""Rows closer together than this add little to a fit."""


def fit_weights(stretches: Sequence[Stretch], takes: Takes, usual_ranges: Floats) -> Weights:
    is_static, static = static_inputs(takes), np.zeros(len(takes.channels))
    loaded = np.hstack([each[:, _size(each, takes, usual_ranges) > LOADED] for each in stretches])
    inputs = loaded[:-1][is_static]
    static[is_static] = _ridge(inputs @ inputs.T, inputs @ loaded[-1], STATIC_RIDGE)
    bank, every = filter_bank(takes.rate_hz), max(int(takes.rate_hz / FITTED_HZ), 1)
    products = np.zeros((2 * len(bank) * len(static) + 1,) * 2)
    for stretch in stretches:
        inputs = stretch[:-1]
        primed = np.column_stack([inputs[:, : takes.window].mean(axis=1), inputs])
        backward = [
            _through(bank, turned_back(inputs[:, start : start + takes.window], is_static))[:, :0:-1]
            for start in range(0, inputs.shape[1], takes.window)
        ]
        parts = [_through(bank, primed)[:, 1:], np.hstack(backward), stretch[-1:] - static @ inputs]
        columns = np.vstack([part[:, ::every] for part in parts])
        products += columns @ columns.T
    filtered = _ridge(products[:-1, :-1], products[:-1, -1], FILTER_RIDGE)
    return Weights(static.tolist(), *filtered.reshape(2, len(bank), -1).tolist())


def _through(bank: Sequence[Cascade], inputs: Floats) -> Floats:
    """A row for each input through each filter."""
    outputs = np.array([inputs] * len(bank), order="C")
    for cascade, rows in zip(bank, outputs, strict=True):
        for row in rows:
            cascade.run(row, cascade.new_memory())
    return outputs.reshape(-1, inputs.shape[1])


def fit_slow_loads(
    stretches: Sequence[Stretch], takes: Takes, usual_ranges: Floats, weights: Weights
) -> SlowLoads:
    """Its error is the static weights' under any vehicle at any place, for the size that the inputs show."""
    per_usual_range = static_inputs(takes) / usual_ranges[:-1]
    length, shares, rises_s = max(round(SMOOTHING_S * takes.rate_hz), 1), [], []
    for stretch in stretches:
        smooth = uniform_filter1d(stretch, length)
        size = _size(smooth, takes, usual_ranges)
        loaded = np.maximum(size, np.abs(smooth[-1]) / usual_ranges[-1]) > LOADED
        shares += list(np.abs(smooth[-1] - weights.static @ smooth[:-1])[loaded] / (size[loaded] + 0.02))
        for cut in cut_into_windows(stretch.shape[1], takes.window, takes.window):
            window_size, rise_s = size_and_rise_s(stretch[:-1, cut] * per_usual_range[:, None], takes.rate_hz)
            rises_s += [rise_s] * (window_size > LOADED)
    error, rise_s = np.quantile(shares or [0], 0.999), np.quantile(rises_s or [0], 0.99)
    return SlowLoads(per_usual_range.tolist(), float(error), float(RISE_MARGIN * rise_s))


def static_inputs(takes: Takes) -> Flags:
    return np.array([channel.kind in STATIC_KINDS for channel in takes.channels])


def _size(stretch: Stretch, takes: Takes, usual_ranges: Floats) -> Floats:
    return np.linalg.norm((stretch[:-1] / usual_ranges[:-1, None])[static_inputs(takes)], axis=0)


def _ridge(products: Floats, with_target: Floats, ridge: float) -> Floats:
    penalty = np.diag(ridge * np.diag(products) + 1e-30)
    return np.linalg.solve(products + penalty, with_target).astype(np.float64)
