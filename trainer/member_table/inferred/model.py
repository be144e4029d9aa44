"""Learns an inferred member's model from stretches, with the pipeline and network of a member table."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np
import torch
from scipy.cluster.vq import kmeans2
from torch import Tensor
from torch.nn import functional

from edge_runtime.models.inferred.features import WindowFeatures
from edge_runtime.models.inferred.model import (
    RESERVES,
    Details,
    Familiar,
    Windows,
    as_table,
    gate_features,
)
from edge_runtime.models.member_table.pipeline import Linear
from edge_runtime.models.window_inputs import Takes
from firmware_bridge.arrays import Floats
from trainer.core.folds import holdout
from trainer.core.loop import History
from trainer.core.network import Network
from trainer.core.optimisers import Batch
from trainer.dual_head.network import Settings
from trainer.member_table import model as table
from trainer.member_table.inferred.examples import Describer, Examples
from trainer.member_table.inferred.linear_fit import fit_slow_loads, fit_weights
from trainer.member_table.inferred.stretches import Stretch
from trainer.member_table.pipeline_fit import FEATURE_GROUPS, fit_pipeline

DEFAULTS = replace(table.DEFAULTS, class_weight=1.0, learning_rate=5e-3, steps=5000, without=FEATURE_GROUPS)
EXAMPLES_A_STEP = 3
SMALLEST_SCALES = {"peaks": 0.03, "damage": 0.03}
LARGEST_CORRECTION = 3.0
STANDING_REACH = 1.5
CENTRES = 48
LEAST_WEIGHT = 0.5
LEAST_DEVIATION = 0.15
"""Of any blend of features. Less than this may be a quirk of the recordings."""
REACH_MARGIN = 1.3
QUIET_AMPLITUDE, NOISE_MARGIN = 0.1, 2.5


class Recordings(NamedTuple):
    member: str
    takes: Takes
    usual_ranges: list[float]
    noise_amplitude: float
    loaded_windows: int
    stretches: list[Stretch]

    def take(self, numbers: Sequence[int] | np.ndarray) -> "Recordings":
        return self._replace(stretches=[self.stretches[number] for number in numbers])


class Learned(NamedTuple):
    details: Details
    network: Network
    history: History
    features: Floats
    """The network's inputs in training."""


def learn(data: Recordings, settings: Settings, progress: bool = False) -> Learned:
    """A part of the stretches picks the best epoch, and shows how far a new window may be from the rest."""
    rng, usual_ranges = np.random.default_rng(settings.seed), np.array(data.usual_ranges)
    weights = fit_weights(data.stretches, data.takes, usual_ranges)
    describer = Describer(data.takes, weights, data.usual_ranges, crawls=True)
    count = EXAMPLES_A_STEP * settings.steps
    kept, held = holdout(len(data.stretches), 0.15, seed=settings.seed)
    train = describer.varied(data.take(kept).stretches, max(count, 600), rng)
    valid = describer.varied(data.take(held).stretches, max(count // 6, 200), rng)

    labels = _labels(train, data.usual_ranges[-1])
    members = as_table(WindowFeatures(data.usual_ranges, data.takes.window).names, train.windows)
    pipeline, _ = fit_pipeline(members, labels, settings.without, settings.seed)
    slow_loads = fit_slow_loads(data.stretches, data.takes, usual_ranges, weights)
    details = Details(
        member=data.member,
        takes=data.takes,
        weights=weights,
        usual_ranges=data.usual_ranges,
        pipeline=pipeline,
        trend=table.linear_trend(pipeline.transform(members)[0], labels),
        familiar=_familiar(train.windows, valid.windows, data.noise_amplitude, rng),
        slow_loads=slow_loads,
        sees_standing_loads=slow_loads.error < STANDING_REACH * data.usual_ranges[-1],
    )
    tensors, loss = _tensors(details, train), partial(_joint_loss, settings)
    network, history = table.fit_heads(
        tensors, _tensors(details, valid), SMALLEST_SCALES, loss, settings, progress
    )
    return Learned(details, network, history, tensors["features"])


def _labels(examples: Examples, usual_range: float) -> Floats:
    true, linear = examples.ranges.T + 1e-9
    labels = np.column_stack(
        [examples.windows.corrections(examples.peaks, usual_range), np.log(true / linear)]
    )
    return labels.clip(-LARGEST_CORRECTION, LARGEST_CORRECTION)


def _tensors(details: Details, examples: Examples) -> table.Tensors:
    features, _ = details.pipeline.transform(as_table(details.window_features.names, examples.windows))
    rest = _labels(examples, details.usual_ranges[-1]) - details.trend.apply(features)
    reserves = np.tile(RESERVES, (len(rest), 2))
    sizes = np.ptp(examples.peaks, axis=1, keepdims=True) / details.usual_ranges[-1]
    return {
        "features": features,
        "peaks": rest[:, :2],
        "damage": rest[:, 2:],
        "safe": reserves,
        "weight": sizes.clip(LEAST_WEIGHT, 1),
    }


def _joint_loss(settings: Settings, network: Network, batch: Batch) -> dict[str, Tensor]:
    outputs = network(batch)
    errors = {name: outputs[name] - batch[name] for name in SMALLEST_SCALES}
    shortfalls = torch.repeat_interleave(-errors["peaks"].detach(), len(RESERVES), dim=1)
    is_safe = (shortfalls <= batch["safe"]).float()
    wrong_side = functional.binary_cross_entropy_with_logits(outputs["safe"], is_safe, batch["weight"])
    terms = {
        name: settings.regression_weight * table.misfit(network, name, errors[name] * batch["weight"])
        for name in errors
    }
    return {"class": settings.class_weight * wrong_side, **terms}


def _familiar(train: Windows, valid: Windows, noise_amplitude: float, rng: np.random.Generator) -> Familiar:
    quiet = max(QUIET_AMPLITUDE, NOISE_MARGIN * noise_amplitude)
    quiet = min(quiet, float(np.median(train.amplitude)))
    points = gate_features(train)[train.amplitude >= quiet]
    variances, directions = np.linalg.eigh(np.cov(points.T))
    whitening = directions / np.sqrt(variances.clip(0) + LEAST_DEVIATION**2)
    whitened = (points - points.mean(axis=0)) @ whitening
    centres, _ = kmeans2(whitened, min(CENTRES, len(points) // 20), minit="points", seed=rng)
    linear = Linear(whitening.round(5).tolist(), (-points.mean(axis=0) @ whitening).tolist())
    familiar = Familiar(linear, centres.round(3).tolist(), 0.0, quiet)
    distances = np.concatenate([familiar.distance(each) for each in (train, valid)])
    return msgspec.structs.replace(familiar, reach=REACH_MARGIN * float(np.quantile(distances, 0.998)))
