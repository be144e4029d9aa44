"""The dual-head network for a table of members: its layers and its joint loss."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from edge_runtime.models.member_table.model import Details
from edge_runtime.models.member_table.pipeline import Linear
from firmware_bridge.arrays import Floats
from trainer.core.loop import History, Recipe, fit
from trainer.core.network import Network
from trainer.core.optimisers import Batch, Loss
from trainer.dual_head.network import LIMIT_STATE_SLACK, Settings, hidden_layers, limit_state_penalty
from trainer.member_table.dataset import Dataset
from trainer.member_table.feature_selection import FeatureSelection
from trainer.member_table.pipeline_fit import epochs_for, fit_pipeline

LIMIT_RATIOS = {
    "yielding": "stress_ratio",
    "local_buckling": "local_buckling_ratio",
    "global_buckling": "global_buckling_ratio",
    "deflection": "deflection_ratio",
}
LOGIT_RANGE = (-12.0, 12.0)
# An error far below these is not worth the network's effort.
SMALLEST_SCALES = {"beta": 0.02, "capacity": 0.01}
RIDGE = 1e-4
Tensors = dict[str, Floats]

DEFAULTS = Settings(
    batch_size=128, units=64, class_weight=0.1, regression_weight=1.0, limit_state_weight=0.5, steps=2000
)


@dataclass(frozen=True)
class Learned:
    details: Details
    network: Network
    history: History
    selection: FeatureSelection


def learn(train: Dataset, valid: Dataset, settings: Settings, progress: bool = False) -> Learned:
    """Fits the pipeline, the linear trend and the network on `train`. `valid` picks the best epoch."""
    labels = _labels(train)
    complete = np.where(np.isnan(labels), np.nanmedian(labels, axis=0), labels)
    pipeline, selection = fit_pipeline(train.members, complete, settings.without, settings.seed)
    features, _ = pipeline.transform(train.members)
    details = Details(
        pipeline=pipeline,
        trend=linear_trend(features, labels),
        target_beta=train.target_beta,
        windowing=train.windowing,
        units=train.units,
    )
    tensors, loss = _tensors(details, train), partial(_joint_loss, settings)
    network, history = fit_heads(tensors, _tensors(details, valid), SMALLEST_SCALES, loss, settings, progress)
    return Learned(details, network, history, selection)


def fit_heads(
    train: Tensors,
    valid: Tensors,
    smallest_scales: Mapping[str, float],
    loss: Loss,
    settings: Settings,
    progress: bool,
) -> tuple[Network, History]:
    """Trains a network from "features" to the head "safe", and to each regression in `smallest_scales`."""
    network = _network(train, smallest_scales, settings)
    epochs = max(10, epochs_for(settings.steps, len(train["features"]), settings.batch_size))
    recipe = Recipe(
        epochs=epochs,
        qat_epochs=max(2, epochs // 8),
        batch_size=settings.batch_size,
        learning_rate=settings.learning_rate,
        weight_decay=0.05,
        seed=settings.seed,
        progress=progress,
    )
    return network, fit(network, loss, train, valid, recipe)


def misfit(network: Network, name: str, error: Tensor) -> Tensor:
    """Squared for ordinary errors, and linear for those of a clipped or mislabelled row."""
    scaled = error / network.outputs[name].scale32
    return functional.smooth_l1_loss(scaled, torch.zeros_like(scaled))


def _labels(data: Dataset) -> Floats:
    if data.capacity_mpa is None:
        return data.beta[:, None]
    return np.column_stack([data.beta, np.log(data.capacity_mpa / data.members.numbers["fy_mpa"])])


def linear_trend(features: Floats, labels: Floats) -> Linear:
    """A ridge regression that the device runs in float, which leaves INT8 only a small correction."""
    design, solutions = np.column_stack([features, np.ones(len(features))]), []
    for label in labels.T:
        known = design[np.isfinite(label)]
        penalty = RIDGE * len(known) * np.eye(design.shape[1])
        solutions.append(np.linalg.solve(known.T @ known + penalty, known.T @ label[np.isfinite(label)]))
    *weights, bias = np.transpose(solutions).tolist()
    return Linear(weights, bias)


def _tensors(details: Details, data: Dataset) -> Tensors:
    features, _ = details.pipeline.transform(data.members)
    trend = details.trend.apply(features)
    rest = _labels(data) - trend
    tensors = {"features": features, "safe": data.safe[:, None].astype(float), "beta": rest[:, :1]}
    tensors["logit"] = details.trend_logit(trend)
    if data.capacity_mpa is not None:
        tensors |= {
            "capacity": np.nan_to_num(rest[:, 1:]),
            "has_capacity": np.isfinite(rest[:, 1:]).astype(float),
        }
        columns, _ = details.pipeline.inputs.columns(data.members)
        for state, indicator in LIMIT_RATIOS.items():
            with np.errstate(all="ignore"):
                at_capacity = columns[indicator] / columns["stress_mpa"] * data.capacity_mpa
            # A limit that a row's own label passes, as a plastic moment passes first yield, is not its limit.
            applies = at_capacity <= 1 + LIMIT_STATE_SLACK[state]
            tensors[state] = np.where(applies, at_capacity, 0.0)[:, None]
    return tensors


def _network(tensors: Tensors, smallest_scales: Mapping[str, float], settings: Settings) -> Network:
    features, network = tensors["features"], Network(settings.seed)
    low, high = features.min(axis=0), features.max(axis=0)
    half_range = np.where(high > low, (high - low) / 2, 1.0)
    scaled = network.input("features", features.shape[1], (high + low) / 2, half_range, (-1.2, 1.2))
    hidden = hidden_layers(network, scaled, settings)
    network.output("safe", network.dense(hidden, tensors["safe"].shape[1]), value_range=LOGIT_RANGE)
    for name, smallest in smallest_scales.items():
        if name in tensors:
            scale = max(float(tensors[name].std()), smallest)
            reach = max(1.2 * float(np.abs(tensors[name]).max()) / scale, 1.0)
            head = network.dense(hidden, tensors[name].shape[1])
            network.output(name, head, scale=scale, value_range=(-reach, reach))
    return network


def _joint_loss(settings: Settings, network: Network, batch: Batch) -> dict[str, Tensor]:
    outputs = network(batch)
    wrong_side = functional.binary_cross_entropy_with_logits(outputs["safe"] + batch["logit"], batch["safe"])
    terms = {
        "class": settings.class_weight * wrong_side,
        "beta": settings.regression_weight * misfit(network, "beta", outputs["beta"] - batch["beta"]),
    }
    if "capacity" in outputs:
        log_error = (outputs["capacity"] - batch["capacity"]) * batch["has_capacity"]
        ratios = {state: batch[state] * torch.exp(log_error.clamp(max=5)) for state in LIMIT_RATIOS}
        terms["capacity"] = settings.regression_weight * misfit(network, "capacity", log_error)
        terms["limit states"] = settings.limit_state_weight * limit_state_penalty(ratios)
    return terms
