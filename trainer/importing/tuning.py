"""Rebuilds a user's model from our layers, proves that it is the same, and tunes it in INT8."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from edge_runtime.models.converted import INPUT
from firmware_bridge.arrays import Floats
from firmware_bridge.errors import SpanwatchError
from trainer.core.export import preview
from trainer.core.folds import Rows, holdout
from trainer.core.loop import Recipe, fit
from trainer.core.metrics import regression_scores
from trainer.core.network import Network, Signal
from trainer.core.nodes import Conv, Dense, MaxPool
from trainer.core.optimisers import Batch
from trainer.importing.from_keras import KerasSource
from trainer.importing.from_onnx import OnnxSource
from trainer.importing.from_torch import TorchSource
from trainer.importing.traced import Traced

MIN_SAMPLES = 50
QAT_STEPS = 600
SEQUENCE_BATCH = 32
SOURCE_ROWS = 256
# As a share of an output's range. Layer normalisation's epsilon is left out, which moves it a little.
FLOAT_TOLERANCE = 0.01

Source = TorchSource | KerasSource | OnnxSource
Labels = NDArray[np.intp]


@dataclass(frozen=True)
class Tuned:
    """Both sets of outputs are for all the samples."""

    network: Network
    original: dict[str, Floats]
    int8: dict[str, Floats]
    tuned: Rows
    held_out: Rows

    def metrics(self, labels: Labels | None = None) -> dict[str, dict[str, float]]:
        """For each output, INT8 against the original on the held-out samples."""
        rows = self.held_out
        known = None if labels is None else labels[rows]
        return {
            name: agreement(each[rows], self.int8[name][rows], known) for name, each in self.original.items()
        }


def source_of(model: Any) -> Source:
    if isinstance(model, nn.Module):
        return TorchSource(model)
    return OnnxSource(model) if isinstance(model, onnx.ModelProto) else KerasSource(model)


def tune(
    source: Source,
    samples: Floats,
    labels: Labels | None = None,
    groups: Rows | None = None,
    classes: int = 0,
) -> Tuned:
    """With `classes`, the one output becomes that many logits, whatever function ends the model."""
    if samples.ndim not in (2, 3) or len(samples) < MIN_SAMPLES or not np.isfinite(samples).all():
        raise SpanwatchError(f"the samples must be at least {MIN_SAMPLES} rows of inputs, all finite numbers")
    original, rows = original_outputs(source, samples), samples.reshape(len(samples), -1)
    network, ends = _rebuilt(source, samples)
    _require_same_outputs(network, ends, rows, original)
    if classes:
        ends = {name: _logits(network, signal, classes) for name, signal in ends.items()}
        original = _values(network, ends, rows)
    for name, signal in ends.items():
        _add_output(network, name, signal, original[name])
    if labels is not None:
        _require_classes(labels, original, len(rows))
    tuned, held_out = holdout(len(rows), 0.2, groups, labels)
    data: dict[str, Any] = {INPUT: rows, **original} | (
        {} if labels is None else {"": labels.astype(np.int64)}
    )
    _fit(network, {name: values[tuned] for name, values in data.items()})
    return Tuned(network, original, preview(network).predict({INPUT: rows}), tuned, held_out)


def original_outputs(source: Source, samples: Floats) -> dict[str, Floats]:
    try:
        parts = [source.predict(samples[at : at + SOURCE_ROWS]) for at in range(0, len(samples), SOURCE_ROWS)]
    except Exception as error:  # the user's model may raise anything
        raise SpanwatchError(
            f"the model does not run on rows of {' x '.join(map(str, samples.shape[1:]))} values. Do the "
            f"samples hold its inputs, and no others? It says: {error}"
        ) from error
    outputs = {name: np.vstack([part[name] for part in parts]) for name in parts[0]}
    for name, values in outputs.items():
        if not np.isfinite(values).all():
            raise SpanwatchError(f'the model\'s "{name}" is not a finite number on some of the samples')
    return outputs


def _rebuilt(source: Source, samples: Floats) -> tuple[Network, dict[str, Signal]]:
    """Each column fills the INT8 range by itself, and the first layer undoes that scaling.

    A convolution can undo it only if all steps share it, so there each channel has one.
    """

    def with_shared(axes: tuple[int, ...]) -> tuple[Network, dict[str, Signal]]:
        network, shape = Network(), samples.shape[1:]
        centre, half_range = (
            np.broadcast_to(each, (1, *shape)) for each in _centre_and_half_range(samples, axes)
        )
        x = network.input(INPUT, centre.size, centre.ravel(), half_range.ravel(), (-1, 1))
        ends = source.rebuild(Traced.of(network, x, shape).scaled(half_range, centre))
        return network, {name: end.flat() for name, end in ends.items()}

    network, ends = with_shared((0,))
    sliding = next((node.sliding for node in network.nodes if isinstance(node, Conv | MaxPool)), None)
    if sliding is None:
        return network, ends
    axes = range(1, samples.ndim)
    channel_axis = next((axis for axis in axes if samples.shape[axis] == sliding.channels), None)
    return with_shared((0, *(axis for axis in axes if axis != channel_axis)))


def _centre_and_half_range(values: Floats, axes: tuple[int, ...] = (0,)) -> tuple[Floats, Floats]:
    low, high = values.min(axis=axes, keepdims=True)[0], values.max(axis=axes, keepdims=True)[0]
    return (high + low) / 2, np.where(high > low, (high - low) / 2, 1.0)


def _values(network: Network, ends: dict[str, Signal], rows: Floats) -> dict[str, Floats]:
    for name, signal in ends.items():
        network.tap(name, signal)
    values = network.predict({INPUT: rows})
    network.taps.clear()
    return values


def _require_same_outputs(
    network: Network, ends: dict[str, Signal], rows: Floats, original: dict[str, Floats]
) -> None:
    for name, rebuilt in _values(network, ends, rows).items():
        # Each column by its own range; the columns of a probability share theirs.
        spans = np.ptp(original[name], axis=0)
        shared = _is_probability(network, ends[name])
        allowed = FLOAT_TOLERANCE * (spans.max() if shared else spans) + 1e-5 * np.abs(original[name]).max(
            axis=0
        )
        if (
            rebuilt.shape != original[name].shape
            or not (np.abs(rebuilt - original[name]) <= allowed + 1e-7).all()
        ):
            raise SpanwatchError(
                f'cannot convert this model: rebuilt from its layers, its "{name}" is not the same. '
                "A layer has an option that is not supported, or a hook that changes its result."
            )


def _is_probability(network: Network, signal: Signal) -> bool:
    return network.nodes[signal.node].op in ("softmax", "sigmoid")


def _logits(network: Network, signal: Signal, classes: int) -> Signal:
    last = network.nodes[signal.node]
    if last.op in ("softmax", "log_softmax", "sigmoid") and last is network.nodes[-1]:
        network.replace_nodes(network.nodes[:-1])
        signal = Signal(last.sources[0], signal.width)
    if signal.width == 1 and classes == 2:
        return network.dense(signal, 2, weights=[[-0.5], [0.5]], trainable=False)
    if signal.width != classes:
        raise SpanwatchError(f"{classes} classes are named, but the model gives {signal.width} values")
    return signal


def _add_output(network: Network, name: str, signal: Signal, values: Floats) -> None:
    if _is_probability(network, signal):
        network.output(name, signal, value_range=(0, 1))
        return
    # A wide output is a sequence, whose steps share their last layer and so their scaling.
    is_sequence = values.shape[1] > 128 or isinstance(network.nodes[signal.node], Conv)
    centre, half_range = _centre_and_half_range(values, (0, 1) if is_sequence else (0,))
    scaled = network.affine(signal, 1 / half_range, -centre / half_range)
    network.output(name, scaled, centre, half_range, value_range=(-1.1, 1.1))


def _require_classes(labels: Labels, original: dict[str, Floats], rows: int) -> None:
    classes = next(iter(original.values())).shape[1]
    if len(original) > 1 or classes < 2:
        raise SpanwatchError("labels need a model with one output, which has a column for each class")
    if labels.shape != (rows,) or not np.isin(labels, np.arange(classes)).all():
        raise SpanwatchError(
            f"the labels must be a class from 0 to {classes - 1} for each of the {rows} samples"
        )


def _fit(network: Network, data: dict[str, Any]) -> None:
    """The labels, if any, are under the one key that no output can have."""

    def loss(network: Network, batch: Batch) -> dict[str, Tensor]:
        outputs, ends = network(batch), network.outputs
        errors = torch.cat([(outputs[name] - batch[name]) / end.scale32 for name, end in ends.items()], 1)
        terms = {"original": errors.square().mean()}
        if "" in batch:
            ((name, end),) = ends.items()
            is_chance = network.nodes[end.node].op == "softmax"
            rounded, original = (
                (each if is_chance else each.softmax(1)).gather(1, batch[""][:, None])
                for each in (outputs[name], batch[name])
            )
            # Labels only win back what rounding lost. Any more would retrain the model on these few samples.
            terms["labels"] = torch.relu(original - rounded).square().mean()
        return terms

    slides = any(isinstance(node, Conv) for node in network.nodes)
    batch_size, steps = (SEQUENCE_BATCH, QAT_STEPS // 2) if slides else (Recipe.batch_size, QAT_STEPS)
    epochs = min(100, -(-steps // max(1, len(data[INPUT]) // batch_size)))
    recipe = Recipe(
        epochs=0, qat_epochs=epochs, batch_size=batch_size, qat_learning_rate=1e-4, progress=False
    )
    # Scored on its own rows, so that tuning is kept only where it beats plain rounding.
    fit(network, loss, data, data, recipe)
    _remove_mean_error(network, data)


def _remove_mean_error(network: Network, data: dict[str, Any]) -> None:
    """Rounding shifts an output a little on every sample, which the bias of its last layer can take back."""
    outputs = network.predict({INPUT: data[INPUT]})
    for name, end in network.outputs.items():
        if isinstance(last := network.nodes[end.node], Dense) and not last.relu:
            errors = ((outputs[name] - data[name]) / end.scale).reshape(-1, len(last.bias))
            last.bias.data.sub_(torch.tensor(errors.mean(axis=0), dtype=torch.float32))


def agreement(original: Floats, converted: Floats, labels: Labels | None = None) -> dict[str, float]:
    scores = regression_scores(original, converted)
    found = {
        "mae": scores["mae"],
        "worst": scores["worst"],
        "range": float(np.ptp(original)),
        "rows": len(original),
    }
    if original.shape[1] > 1:
        found["same_largest_column"] = float(np.mean(original.argmax(axis=1) == converted.argmax(axis=1)))
    if labels is not None:
        found["float_accuracy"] = float(np.mean(original.argmax(axis=1) == labels))
        found["int8_accuracy"] = float(np.mean(converted.argmax(axis=1) == labels))
    return found
