"""The quantization-aware layer set. A node computes in float until it is given a grid."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from converters.graph import LEAKY_SLOPE, NARROW_WEIGHT_LEVELS, NORM_FLOOR, WEIGHT_LEVELS, Grid, Sliding

# Keeps the int32 bias, and float32 sums of it, exact even where a unit's weights are nearly zero.
BIAS_LEVELS = 2**22
SMALLEST_WEIGHT_STEP = 1e-9

FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "input": lambda x: x,
    "requantize": lambda x: x,
    "relu": torch.relu,
    "add": torch.add,
    "mul": torch.mul,
    "concat": lambda *parts: torch.cat(parts, 1),
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "gelu": functional.gelu,
    "elu": functional.elu,
    "log_softmax": partial(torch.log_softmax, dim=1),
    "softmax": partial(torch.softmax, dim=1),
    "unit_norm": lambda x: functional.normalize(x - x.mean(1, keepdim=True), eps=NORM_FLOOR),
}


class Node(nn.Module):
    """One step of a network. `sources` are the positions of earlier nodes."""

    def __init__(self, op: str, sources: tuple[int, ...], width: int) -> None:
        super().__init__()
        self.op = op
        self.sources = sources
        self.width = width
        self.value_range: tuple[float, float] | None = None
        """Set by the family; otherwise measured on the training data."""
        self.grid: Grid | None = None
        self.relu = False
        self.slope = LEAKY_SLOPE

    def forward(self, *values: Tensor) -> Tensor:
        if self.op == "leaky_relu":
            result = functional.leaky_relu(values[0], self.slope)
        elif self.op == "mean":
            result = values[0].unflatten(1, (-1, self.width)).mean(1)
        else:
            result = FUNCTIONS[self.op](*values)
        return self.on_grid(torch.relu(result) if self.relu else result)

    def on_grid(self, values: Tensor) -> Tensor:
        """Saturates and rounds. The gradient passes straight through the rounding, to any order."""
        if self.grid is None:
            return values
        values = functional.hardtanh(values, 0.0 if self.relu else self.grid.low, self.grid.high)
        values.data.div_(self.grid.step).round_().mul_(self.grid.step)
        return values


class Columns(Node):
    columns: Tensor

    def __init__(self, source: int, columns: Tensor) -> None:
        super().__init__("columns", (source,), len(columns))
        self.register_buffer("columns", columns)

    def forward(self, *values: Tensor) -> Tensor:
        return values[0].index_select(1, self.columns)


class MaxPool(Node):
    def __init__(self, source: int, width: int, sliding: Sliding) -> None:
        super().__init__("max_pool", (source,), width)
        self.sliding = sliding

    def forward(self, *values: Tensor) -> Tensor:
        image = _padded_image(values[0], self.sliding, -torch.inf)
        return _rows(functional.max_pool2d(image, (1, self.sliding.kernel), (1, self.sliding.stride)))


def _padded_image(rows: Tensor, sliding: Sliding, fill: float) -> Tensor:
    """Rows x channels x 1 x steps. Torch slides along that without moving values that lie step by step."""
    if sliding.before or sliding.after:
        amounts = (sliding.before * sliding.channels, sliding.after * sliding.channels)
        rows = functional.pad(rows, amounts, value=fill)
    return rows.reshape(len(rows), 1, -1, sliding.channels).permute(0, 3, 1, 2)


def _rows(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).flatten(1)


class Dense(Node):
    """Weights are units x inputs.

    With `groups`, the source and the units are cut into that many independent blocks. Otherwise, a
    source several times as wide as the weights is read as that many rows.
    """

    signs: Tensor | None

    def __init__(
        self, source: int, width: int, weight: nn.Parameter, bias: nn.Parameter, groups: int = 1
    ) -> None:
        super().__init__("dense", (source,), width)
        self.weight = weight
        self.bias = bias
        self.groups = groups
        self.source_step = 1.0
        self.weight_levels = WEIGHT_LEVELS
        self.register_buffer("signs", None)
        self.trace: list[tuple[Tensor, Tensor]] | None = None
        """While a list, collects (source, product) for Levenberg-Marquardt's Jacobian."""

    def forward(self, *values: Tensor) -> Tensor:
        if self.grid is None:
            product = self._product(values[0], self.weight, self.bias)
            if self.trace is not None:
                self.trace.append((values[0], product))
            return torch.relu(product) if self.relu else product
        steps = self.weight_steps()
        if not torch.is_grad_enabled():
            return self._as_the_engines_do(values[0], steps, self.grid)
        weight = _rounded(self.weight, steps[:, None])
        bias = _rounded(self.bias, steps * self.source_step)
        return self.on_grid(self._product(values[0], weight, bias))

    def weight_steps(self) -> Tensor:
        for_weights = self.weight.data.abs().amax(1).div_(self.weight_levels)
        for_bias = self.bias.data.abs().div_(BIAS_LEVELS * self.source_step)
        return torch.maximum(for_weights, for_bias).clamp_(min=SMALLEST_WEIGHT_STEP)

    def per_weight(self, per_source_column: Tensor) -> Tensor | None:
        """The value of the column that each weight reads, or None if a weight reads unequal ones."""
        if self.width != len(self.weight):
            return None
        return per_source_column.view(self.groups, -1).repeat_interleave(self.width // self.groups, 0)

    def _as_the_engines_do(self, values: Tensor, steps: Tensor, grid: Grid) -> Tensor:
        """Uses exact integer sums and one float32 multiplier, so that near-ties round as on the engines."""
        bias_steps = steps * self.source_step
        sums = self._product(
            (values / self.source_step).round_(),
            (self.weight / steps[:, None]).round_(),
            (self.bias / bias_steps).round_(),
        )
        multipliers = (bias_steps / grid.step).repeat(self.width // len(steps))
        return (
            sums.mul_(multipliers).round_().mul_(grid.step).clamp_(0.0 if self.relu else grid.low, grid.high)
        )

    def _product(self, values: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        units, inputs = weight.shape
        if self.groups > 1:
            blocks = values.reshape(-1, self.groups, inputs).transpose(0, 1)
            weights = weight.view(self.groups, -1, inputs).transpose(1, 2)
            products = torch.baddbmm(bias.view(self.groups, 1, -1), blocks, weights)
            return products.transpose(0, 1).reshape(-1, units)
        if units == self.width:
            return functional.linear(values, weight, bias)
        return functional.linear(values.reshape(-1, inputs), weight, bias).view(-1, self.width)


class Conv(Dense):
    """A dense layer that reads each patch of a sequence. A filter's weights lie step by step too."""

    def __init__(
        self, source: int, width: int, weight: nn.Parameter, bias: nn.Parameter, sliding: Sliding
    ) -> None:
        super().__init__(source, width, weight, bias)
        self.op, self.sliding = "conv", sliding
        if not sliding.is_depthwise(len(weight)):
            self.weight_levels = NARROW_WEIGHT_LEVELS  # these run twice as fast on ONNX Runtime

    def per_weight(self, per_source_column: Tensor) -> Tensor | None:
        per_channel = repeating(per_source_column, self.sliding.channels)
        if per_channel is None:
            return None
        groups = self.sliding.groups
        patches = per_channel.view(groups, -1).repeat(1, self.sliding.kernel)
        return patches.repeat_interleave(len(self.weight) // groups, 0)

    def _product(self, values: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        sliding = self.sliding
        image = _padded_image(values, sliding, 0.0)
        filters = weight.view(len(weight), 1, sliding.kernel, -1).permute(0, 3, 1, 2)
        return _rows(
            functional.conv2d(
                image, filters, bias, (1, sliding.stride), 0, (1, sliding.dilation), sliding.groups
            )
        )


def repeating(per_column: Tensor, period: int) -> Tensor | None:
    """The first `period` values, if all the others repeat them."""
    steps = per_column.view(-1, period)
    return steps[0] if bool((steps == steps[0]).all()) else None


def _rounded(parameter: Tensor, steps: Tensor) -> Tensor:
    copy = parameter.clone()
    copy.data.div_(steps).round_().mul_(steps)
    return copy


class Affine(Node):
    """A gain and a shift for each column, folded into a neighbouring dense layer before quantization."""

    def __init__(self, source: int, width: int, gain: float = 1.0) -> None:
        super().__init__("affine", (source,), width)
        self.factor = gain
        self.gain = nn.Parameter(torch.ones(width))
        self.shift = nn.Parameter(torch.zeros(width))

    def forward(self, *values: Tensor) -> Tensor:
        return torch.addcmul(self.shift, values[0], self.gain, value=self.factor)

    def coefficients(self) -> tuple[Tensor, Tensor]:
        return self.gain.data * self.factor, self.shift.data


class BatchNorm(Affine):
    EPSILON = 1e-3
    mean: Tensor
    variance: Tensor

    def __init__(self, source: int, width: int, channels: int) -> None:
        super().__init__(source, channels)
        self.width = width
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("variance", torch.ones(channels))

    def forward(self, *values: Tensor) -> Tensor:
        steps = values[0].reshape(-1, len(self.mean))
        learning = self.training and len(steps) > 1
        return torch.batch_norm(
            steps, self.gain, self.shift, self.mean, self.variance, learning, 0.1, self.EPSILON, False
        ).view(-1, self.width)

    def coefficients(self) -> tuple[Tensor, Tensor]:
        gain, steps = self.gain.data * torch.rsqrt(self.variance + self.EPSILON), self.width // len(self.mean)
        return gain.repeat(steps), (self.shift.data - gain * self.mean).repeat(steps)


class Dropout(Node):
    def __init__(self, source: int, width: int, rate: float) -> None:
        super().__init__("dropout", (source,), width)
        self.rate = rate

    def forward(self, *values: Tensor) -> Tensor:
        if not self.training:
            return values[0]
        return values[0] * torch.rand_like(values[0]).ge_(self.rate).div_(1 - self.rate)


class Scaler(nn.Module):
    """Joins a named input or output to a node: physical value = offset + scale x the node's value."""

    offset32: Tensor
    scale32: Tensor

    def __init__(self, node: int, offset: np.ndarray, scale: np.ndarray) -> None:
        super().__init__()
        self.node = node
        self.register_buffer("offset32", torch.zeros(len(offset)))
        self.register_buffer("scale32", torch.ones(len(scale)))
        self.rescale(offset, scale)

    def rescale(self, offset: np.ndarray, scale: np.ndarray) -> None:
        self.offset, self.scale = offset, scale
        self.is_identity = not offset.any() and bool((scale == 1).all())
        self.offset32.copy_(torch.tensor(offset))
        self.scale32.copy_(torch.tensor(scale))

    def inward(self, values: Tensor) -> Tensor:
        return values if self.is_identity else (values - self.offset32) / self.scale32

    def outward(self, values: Tensor) -> Tensor:
        return values if self.is_identity else torch.addcmul(self.offset32, values, self.scale32)
