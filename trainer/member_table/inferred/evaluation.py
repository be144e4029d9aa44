"""Measures an inferred member's model beside the gauge: for the report, and for the device's margins."""

from typing import NamedTuple

import msgspec
import numpy as np

from edge_runtime.models.inferred.model import Details, answer, scaled
from edge_runtime.models.member_table.model import Predict
from firmware_bridge.arrays import Flags, Floats
from trainer.member_table.inferred.examples import Describer
from trainer.member_table.inferred.stretches import Stretch
from trainer.member_table.inferred.wear import Wear

VARIED_WINDOWS = 1500
COVERED_SHARE = 0.99
LARGE = 0.25
"""Of a heavy vehicle's range. A window under this says little of the loads that decide a verdict."""


class Trial(NamedTuple):
    """One way of inferring, on the windows that the device would make."""

    peaks: Floats
    """For each window, the microstrain on the side on which the gauge went furthest."""
    error: float
    """The mean share by which it missed the largest quarter of those."""
    damage_ratio: float
    """Its Miner sum over the gauge's."""


class Evaluation(NamedTuple):
    true_peaks: Floats
    largest: Flags
    familiar: Flags
    inferred: Trial
    summed: Trial
    """Of a fixed sum of the other gauges, which needs no model."""


class Replay(NamedTuple):
    """Stretches in the windows that the device would make."""

    extremes: Floats
    """The gauge, the model and the fixed sum, by windows, by lowest and highest."""
    familiar: Flags
    traces: list[list[Floats]]
    """For each of those three, the pieces whose cycles are counted."""


def replay(details: Details, predict: Predict, stretches: list[Stretch], hop: int) -> Replay:
    describer, static = _describer(details), np.array(details.weights.static)
    extremes, familiar, inferred = [], [], []
    for stretch in stretches:
        cuts, examples = describer.as_recorded(stretch, hop)
        answers, sums = answer(details, predict, examples.windows), [static @ each[:-2] for each in cuts]
        extremes.append(
            [examples.peaks, answers.peaks, np.array([(each.min(), each.max()) for each in sums])]
        )
        familiar.append(answers.familiar)
        inferred += [
            scaled(each[-2], gain)[details.takes.window - hop if number else 0 :]
            for number, (each, gain) in enumerate(zip(cuts, answers.gain, strict=True))
            if answers.familiar[number]
        ]
    traces = [[each[-1] for each in stretches], inferred, [static @ each[:-1] for each in stretches]]
    return Replay(np.concatenate(extremes, axis=1), np.concatenate(familiar), traces)


def evaluate(replayed: Replay, wear: Wear) -> Evaluation:
    true, *others = _on_larger_side(replayed.extremes[0], *replayed.extremes)
    largest, (true_damage, *damages) = _largest_quarter(true), map(wear.of, replayed.traces)
    trials = (
        Trial(peaks, float(np.mean(np.abs(peaks / true - 1)[largest])), damage / true_damage)
        for peaks, damage in zip(others, damages, strict=True)
    )
    return Evaluation(true, largest, replayed.familiar, *trials)


def with_errors(details: Details, predict: Predict, stretches: list[Stretch], seed: int) -> Details:
    """Adds the errors that the device allows for. They are taken on more varied traffic than was recorded."""
    examples = _describer(details).varied(stretches, VARIED_WINDOWS, np.random.default_rng(seed))
    windows, usual_range = examples.windows, details.usual_ranges[-1]
    answers = answer(details, predict, windows)
    needed, allowed = (windows.corrections(each, usual_range) for each in (examples.peaks, answers.bounds))
    true, estimate, shortfall = _on_larger_side(
        examples.peaks, examples.peaks, answers.peaks, needed - allowed
    )
    largest = _largest_quarter(true)
    large = largest | (np.abs(true) >= LARGE * usual_range)
    return msgspec.structs.replace(
        details,
        peak_cov=float(np.sqrt(np.mean((estimate / true - 1)[largest] ** 2))),
        least_reserve=max(float(np.quantile(shortfall[large], COVERED_SHARE)), 0),
    )


def _on_larger_side(gauge: Floats, *pairs: Floats) -> list[Floats]:
    """From each array of lowest and highest, the side on which the gauge went furthest."""
    return [each[np.arange(len(gauge)), np.abs(gauge).argmax(axis=1)] for each in pairs]


def _largest_quarter(peaks: Floats) -> Flags:
    return np.abs(peaks) >= np.quantile(np.abs(peaks), 0.75)


def _describer(details: Details) -> Describer:
    return Describer(details.takes, details.weights, details.usual_ranges)
