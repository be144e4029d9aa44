"""A tensor of a user's model, followed while the model is rebuilt from our layers.

Our layers know only rows of columns. A `Traced` remembers which column each of its cells is, and by what
constants that has since been scaled. So reshaping, slicing, padding and stored scalings cost no layer until
something computes with the result. Torch, Keras and ONNX all come through here.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from converters.graph import Sliding
from firmware_bridge.arrays import Floats
from firmware_bridge.errors import SpanwatchError
from trainer.core.network import Network, Signal

Output = TypeVar("Output")
Axes = int | Sequence[int]


class UnsupportedError(SpanwatchError):
    """The model holds something that has no INT8 layer. `what` names it."""

    def __init__(self, what: str) -> None:
        self.what = what
        super().__init__(
            f"cannot convert {what}. A model may hold dense layers, 1-D convolutions, pooling, batch and "
            "layer normalisation, dropout, reshaping, sums, products, concatenation and the usual "
            'activations. The guide "Convert or train your own network" lists them.'
        )


@dataclass(frozen=True, eq=False)
class Traced:
    """Each cell is `gain * signal[column] + shift`. The first axis is the batch, and has a length of 1."""

    network: Network
    signal: Signal
    columns: NDArray[np.intp]
    gain: Floats
    shift: Floats
    built: dict[object, Signal] = field(default_factory=dict)
    """Shared by all of one model's tensors, so that two readers of one tensor share its layers."""

    @classmethod
    def of(cls, network: Network, signal: Signal, shape: Sequence[int]) -> "Traced":
        columns = np.arange(signal.width).reshape(1, *shape)
        return cls(network, signal, columns, np.ones(columns.shape), np.zeros(columns.shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.columns.shape

    def flat(self) -> Signal:
        """The cells in order, as the output of a layer."""
        columns, gain, shift = self.columns.ravel(), self.gain.ravel(), self.shift.ravel()
        key = (self.signal, columns.tobytes(), gain.tobytes(), shift.tobytes())
        if key not in self.built:
            signal = self.signal
            if not np.array_equal(columns, np.arange(signal.width)):
                signal = self.network.columns(signal, columns)
            if (gain != 1).any() or shift.any():
                signal = self.network.affine(signal, gain, shift)
            self.built[key] = signal
        return self.built[key]

    def view(self, move: Callable[[NDArray[Any]], NDArray[Any]]) -> "Traced":
        """Moves, repeats or drops cells as `move` does to an array."""
        return replace(self, columns=move(self.columns), gain=move(self.gain), shift=move(self.shift))

    def moved(self, move: Callable[[Floats], Any]) -> Any:
        """Asks the model's own framework where each cell goes, by giving `move` the cells' numbers.

        If that gives a tuple or a list of tensors, this gives a tuple.
        """

        def picked(places: ArrayLike) -> "Traced":
            return self.view(lambda cells: cells.ravel()[np.rint(np.asarray(places)).astype(np.intp)])

        places = move(np.arange(self.columns.size, dtype=np.float64).reshape(self.shape))
        return tuple(map(picked, places)) if isinstance(places, tuple | list) else picked(places)

    def reshape(self, shape: Sequence[int]) -> "Traced":
        """The batch stays the first axis, whatever length the model gives it."""
        if -1 not in shape[1:] and np.prod(shape[1:]) != self.columns.size:
            raise UnsupportedError("a reshaping that mixes the rows of a batch")
        return self.view(lambda cells: cells.reshape(1, *shape[1:]))

    def transpose(self, order: Sequence[int]) -> "Traced":
        return self.view(lambda cells: cells.transpose(order))

    def swapped(self) -> "Traced":
        """Between channels first and channels last."""
        if len(self.shape) != 3:
            raise UnsupportedError(f"a convolution or pool on {len(self.shape)} axes, rather than 3")
        return self.transpose((0, 2, 1))

    def pad(self, widths: Any, mode: Any = "constant", value: float = 0.0) -> "Traced":
        """As `numpy.pad`, but a negative width crops."""
        if np.min(widths) < 0:
            cuts = np.maximum(0, np.negative(widths))
            kept = tuple(
                slice(first, size - last) for (first, last), size in zip(cuts, self.shape, strict=True)
            )
            return self.view(lambda cells: cells[kept]).pad(cuts + widths, mode, value)
        if mode != "constant":
            return self.view(lambda cells: np.pad(cells, widths, mode))
        padded = self.view(lambda cells: np.pad(cells, widths))
        return replace(padded, shift=np.pad(self.shift, widths, constant_values=value))

    def scaled(self, gain: ArrayLike | None = None, shift: ArrayLike | None = None) -> "Traced":
        gain, shift = np.asarray(1.0 if gain is None else gain), np.asarray(0.0 if shift is None else shift)
        cells = np.broadcast_arrays(self.columns, self.gain * gain, self.shift * gain + shift)
        return replace(self, columns=cells[0], gain=cells[1], shift=cells[2])

    def normalised(self, mean: ArrayLike, variance: ArrayLike, epsilon: float) -> "Traced":
        gain = 1 / np.sqrt(np.asarray(variance, np.float64) + epsilon)
        return self.scaled(gain, -gain * np.asarray(mean))

    def activation(self, name: str) -> "Traced":
        return self._cell_by_cell([], lambda x: self.network.activation(x, name))

    def leaky_relu(self, slope: float) -> "Traced":
        return self._cell_by_cell([], lambda x: self.network.leaky_relu(x, slope))

    def across(self, name: str, axes: Axes) -> "Traced":
        """A softmax or a layer normalisation, which our layers take over a whole row only."""
        if np.prod(np.take(self.shape, axes)) != self.columns.size:
            raise UnsupportedError(f"a {name} over only a part of each row")
        if name == "layer_norm":
            return self._cell_by_cell([], self.network.layer_norm)
        return self.activation(name)

    def dense(self, weights: NDArray[Any], bias: ArrayLike | None) -> "Traced":
        """Along the last axis. The weights are units x inputs."""
        units, inputs = weights.shape
        if self.columns.size > inputs:
            steps = self.reshape((1, -1, inputs)).conv(weights[:, None], bias)
            return steps.reshape((*self.shape[:-1], units))
        order = self._stored_order()
        x = self._in(order).flat()
        return self._from(
            self.network.dense(x, units, weights=weights[:, order], bias=bias), *self.shape[1:-1], units
        )

    def conv(
        self,
        weights: NDArray[Any],
        bias: ArrayLike | None,
        stride: int = 1,
        dilation: int = 1,
        padding: Sequence[int] = (0, 0),
    ) -> "Traced":
        """Channels last. The weights are filters x kernel x the channels of a group."""
        filters, kernel, in_group = weights.shape
        # Zeros that an earlier layer added at the ends are cheaper as the convolution's own padding.
        used = np.flatnonzero((self.gain[0] != 0).any(axis=1) | self.shift[0].any(axis=1))
        first, end = (int(used[0]), int(used[-1]) + 1) if len(used) else (0, self.shape[1])
        signal = self.network.conv1d(
            self.view(lambda cells: cells[:, first:end]).flat(),
            self.shape[2],
            filters,
            kernel,
            stride,
            padding=(padding[0] + first, padding[1] + self.shape[1] - end),
            dilation=dilation,
            groups=self.shape[2] // in_group,
            weights=weights,
            bias=bias,
        )
        return self._from(signal, -1, filters)

    def transposed_conv(
        self,
        weights: NDArray[Any],
        bias: ArrayLike | None,
        stride: int,
        dilation: int,
        first: int,
        steps: int,
    ) -> "Traced":
        """Channels last, with weights of filters x kernel x channels. It keeps `steps`, from `first` on.

        Each of the `stride` output steps that follow an input step is an ordinary convolution.
        """
        filters, kernel, channels = weights.shape
        if channels != self.shape[2]:
            raise UnsupportedError("a transposed convolution with groups")
        taps = (kernel - 1) * dilation // stride + 1
        spread = np.zeros((filters, taps * stride, channels))
        spread[:, : (kernel - 1) * dilation + 1 : dilation] = weights
        phases = spread.reshape(filters, taps, stride, channels)[:, ::-1].transpose(2, 0, 1, 3)
        after = max(-(-(first + steps) // stride) - self.shape[1], 0)
        biases = None if bias is None else np.tile(bias, stride)
        whole = self.conv(phases.reshape(-1, taps, channels), biases, padding=(taps - 1, after))
        return whole.reshape((1, -1, filters)).view(lambda cells: cells[:, first : first + steps])

    def pool(
        self,
        kind: str,
        kernel: int,
        stride: int,
        padding: Sequence[int] = (0, 0),
        ceil: bool = False,
        counts_padding: bool = False,
    ) -> "Traced":
        """Channels last; `kind` is "max" or "average". `ceil` keeps a last patch that is not whole."""
        (_, steps, channels), (before, after) = self.shape, padding
        counted = (-before, steps + after) if counts_padding else (0, steps)
        last = -(-(steps + before + after - kernel) // stride) * stride
        if ceil and last < steps + before:
            after = last + kernel - steps - before
        if kind == "max":
            signal = self.network.max_pool1d(self.flat(), channels, kernel, stride, (before, after))
            return self._from(signal, -1, channels)
        if (kernel, before, after) == (steps, 0, 0):
            return self.reduce(kind, 1, keep=True)
        signal = self.network.average_pool1d(self.flat(), channels, kernel, stride, (before, after))
        starts = stride * np.arange(signal.width // channels) - before
        counts = np.minimum(starts + kernel, counted[1]) - np.maximum(starts, counted[0])
        return self._from(signal, -1, channels).scaled(kernel / counts[:, None])

    def adaptive_pool(self, kind: str, steps: int) -> "Traced":
        """Channels last. Where `steps` does not divide the sequence, the patches overlap as torch's do."""
        length = self.shape[1]
        if length % steps == 0:
            return self.pool(kind, length // steps, length // steps)
        starts, ends = np.arange(steps) * length // steps, -(-np.arange(1, steps + 1) * length // steps)
        if kind == "average":
            inside = (starts[:, None] <= np.arange(length)) & (np.arange(length) < ends[:, None])
            return self.swapped().dense(inside / (ends - starts)[:, None], None).swapped()
        kernel = int((ends - starts).max())
        patches = np.minimum(starts[:, None] + np.arange(kernel), ends[:, None] - 1)
        return self.view(lambda cells: cells[:, patches.ravel()]).pool(kind, kernel, kernel)

    def interpolated(self, resize: Callable[[Floats], ArrayLike]) -> "Traced":
        """Channels first. `resize` is the model's own linear interpolation, and is asked where it looks."""
        steps = np.arange(self.shape[-1], dtype=np.float64)
        places = np.asarray(resize(np.broadcast_to(steps, self.shape).copy())).reshape(self.shape[1], -1)[0]
        parts, lefts = np.modf(places)
        left = self.view(lambda cells: cells[..., lefts.astype(np.intp)])
        right = self.view(lambda cells: cells[..., np.ceil(places).astype(np.intp)])
        return arithmetic("add", left.scaled(1 - parts), right.scaled(parts))

    def same_padding(self, kernel: int, stride: int, dilation: int = 1) -> tuple[int, int]:
        sliding = Sliding(self.shape[2], kernel, stride, dilation).same(self.shape[1])
        return sliding.before, sliding.after

    def reduce(self, kind: str, axes: Axes, keep: bool = False) -> "Traced":
        """The "average", "sum" or "max" along `axes`."""
        gone = sorted(int(axis) % len(self.shape) for axis in np.ravel(axes))
        if 0 in gone:
            raise UnsupportedError(f"a {kind} over the rows of a batch")
        kept = [axis for axis in range(1, len(self.shape)) if axis not in gone]
        steps = int(np.prod(np.take(self.shape, gone)))
        channels = self.columns.size // steps
        x = (self._in(self._stored_order()) if channels == 1 else self.transpose((0, *gone, *kept))).flat()
        signal = (
            self.network.max_pool1d(x, channels, steps)
            if kind == "max"
            else self.network.average_pool1d(x, channels)
        )
        shape = [
            1 if axis in gone else length
            for axis, length in enumerate(self.shape)
            if keep or axis not in gone
        ]
        return self._from(signal, *shape[1:]).scaled(steps if kind == "sum" else 1)

    def _cell_by_cell(self, others: Sequence["Traced"], layer: Callable[..., Signal]) -> "Traced":
        shape = np.broadcast_shapes(*(each.shape for each in (self, *others)))
        operands = [each.view(lambda cells: np.broadcast_to(cells, shape)) for each in (self, *others)]
        # The largest operand that was computed last is the one least likely to need reordering.
        order = max(operands, key=lambda each: (each.signal.width, each.signal.node))._stored_order()
        result = self._from(layer(*(each._in(order).flat() for each in operands)), -1)
        return result.view(lambda cells: cells[0, order.argsort()].reshape(shape))

    def _stored_order(self) -> NDArray[np.intp]:
        """The order of cells that needs no gathering, if there is one, and otherwise their own."""
        columns = self.columns.ravel()
        is_reordering = len(columns) == self.signal.width == len(np.unique(columns))
        return columns.argsort() if is_reordering else np.arange(len(columns))

    def _in(self, order: NDArray[np.intp]) -> "Traced":
        return self.view(lambda cells: cells.ravel()[None, order])

    def _from(self, signal: Signal, *shape: int) -> "Traced":
        return replace(Traced.of(self.network, signal, shape), built=self.built)


def arithmetic(name: str, left: Any, right: Any) -> Traced:
    """The "add", "sub", "mul", "div" or "pow" of two tensors, or of one and a constant such as a mean."""
    if name == "sub":
        return arithmetic("add", left, arithmetic("mul", right, -1) if isinstance(right, Traced) else -right)
    if name == "div":
        if isinstance(right, Traced):
            raise UnsupportedError("a division by a computed value")
        return left.scaled(1 / np.asarray(right, np.float64))
    if name == "pow":
        if isinstance(right, Traced) or np.any(np.asarray(right) != 2):
            raise UnsupportedError("a power other than a square")
        return arithmetic("mul", left, left)
    x, other = (left, right) if isinstance(left, Traced) else (right, left)
    if isinstance(other, Traced):
        return x._cell_by_cell([other], x.network.add if name == "add" else x.network.mul)
    return x.scaled(shift=other) if name == "add" else x.scaled(other)


def concatenate(parts: Sequence[Any], axis: int) -> Traced:
    if not all(isinstance(part, Traced) for part in parts):
        raise UnsupportedError("a concatenation with a constant")
    orders = [part._stored_order() for part in parts]
    signals = [part._in(order).flat() for part, order in zip(parts, orders, strict=True)]
    starts = np.cumsum([0, *(signal.width for signal in signals)])
    places = [
        start + order.argsort().reshape(part.shape)
        for part, order, start in zip(parts, orders, starts, strict=False)
    ]
    joined = parts[0]._from(parts[0].network.concat(signals), -1)
    return joined.view(lambda cells: cells[0, np.concatenate(places, axis)])


def named(outputs: Any, kind: type[Output]) -> dict[str, Output]:
    """A model's one output, or its tuple or dictionary of them, by name."""
    if isinstance(outputs, kind):
        return {"output": outputs}
    if isinstance(outputs, Mapping):
        return {str(name): value for name, value in outputs.items()}
    return {f"output_{number}": value for number, value in enumerate(outputs, 1)}
