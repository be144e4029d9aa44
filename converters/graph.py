"""The layer list from which every model file is written. Each tensor is rows x width."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_runtime.models.manifest import HIGHEST_CODE, LOWEST_CODE, PortSpec

Weights = NDArray[np.float32]
Op = Literal[
    "input",
    "dense",
    "conv",
    "max_pool",
    "mean",
    "columns",
    "concat",
    "add",
    "mul",
    "requantize",
    "relu",
    "tanh",
    "sigmoid",
    "gelu",
    "elu",
    "leaky_relu",
    "softmax",
    "log_softmax",
    "unit_norm",
]
WEIGHT_LEVELS, NARROW_WEIGHT_LEVELS = 127, 64
"""The largest code of a weight. An x86 without VNNI sums pairs of signed products in 16 bits, which only
narrow weights cannot overflow."""
LEAKY_SLOPE = 0.01
NORM_FLOOR = 1e-6
"""`unit_norm` centres a row and divides it by its length, or by this if that is larger."""


class Grid(NamedTuple):
    """The 256 values that a tensor can take: `(code - zero_code) * step`."""

    step: float
    zero_code: int

    @classmethod
    def covering(cls, low: float, high: float) -> "Grid":
        """The finest grid that holds zero exactly and reaches both ends."""
        low, high = min(low, 0.0), max(high, 0.0)
        if low == high:
            return cls(1.0, 0)
        levels = HIGHEST_CODE - LOWEST_CODE
        # Zero's ideal place lies between two codes, and the nearer one does not always give the finer step.
        ideal = int(levels * low / (low - high))
        places = (min(max(below, low < 0), levels - (high > 0)) for below in (ideal, ideal + 1))
        step, below = min((max(-low / max(at, 1), high / max(levels - at, 1)), at) for at in places)
        return cls(float(np.float32(step)), int(below) + LOWEST_CODE)

    @property
    def low(self) -> float:
        return (LOWEST_CODE - self.zero_code) * self.step

    @property
    def high(self) -> float:
        return (HIGHEST_CODE - self.zero_code) * self.step


# TFLite's integer kernels accept no other output grids for these.
FIXED_GRIDS = {"tanh": Grid(1 / 128, 0), "sigmoid": Grid(1 / 256, -128)}


class Sliding(NamedTuple):
    """How a convolution or a pool moves along a sequence, which is laid out step by step."""

    channels: int
    kernel: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    """`before` and `after` are steps of padding: zeros for a convolution, and ignored by a pool."""
    groups: int = 1

    @property
    def reach(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def is_depthwise(self, filters: int) -> bool:
        """Whether each channel has one filter of its own."""
        return self.channels == self.groups == filters > 1

    def positions(self, steps: int) -> int:
        """How many steps come out of a sequence of `steps`."""
        return (steps + self.before + self.after - self.reach) // self.stride + 1

    def same(self, steps: int) -> "Sliding":
        """With the padding that Keras and TFLite call "same"."""
        total = max((-(-steps // self.stride) - 1) * self.stride + self.reach - steps, 0)
        return self._replace(before=total // 2, after=total - total // 2)


@dataclass(frozen=True)
class Layer:
    """Reads earlier layers, by position in the list. A float graph has no grids."""

    op: Op
    sources: tuple[int, ...]
    width: int
    grid: Grid | None = None
    weights: Weights | None = None
    """Units x inputs. A convolution's inputs are one patch of its group's channels, step by step.

    A dense layer treats a source that is several times as wide as that many rows.
    """
    bias: Weights | None = None
    weight_steps: Weights | None = None
    relu: bool = False
    columns: NDArray[np.int32] | None = None
    sliding: Sliding | None = None
    slope: float = LEAKY_SLOPE

    @property
    def transposes(self) -> int | None:
        """If `columns` swaps the two axes of a table, the length of that table's rows."""
        if self.columns is None or self.width < 4 or (length := int(self.columns[1])) < 2:
            return None
        swapped = np.arange(self.width - self.width % length).reshape(-1, length).T.ravel()
        return length if np.array_equal(self.columns, swapped) else None


class DenseCodes(NamedTuple):
    weights: NDArray[np.int8]
    weight_steps: Weights
    bias: NDArray[np.int32]
    bias_steps: Weights


@dataclass(frozen=True)
class Terminal:
    """Where a named input or output joins the layers, and the scaler that stands outside the file."""

    layer: int
    offset: list[float]
    scale: list[float]


@dataclass(frozen=True)
class Graph:
    layers: list[Layer]
    inputs: dict[str, Terminal]
    outputs: dict[str, Terminal]

    def grid(self, index: int) -> Grid:
        grid = self.layers[index].grid
        if grid is None:
            raise ValueError("this graph is not quantized")
        return grid

    def ports(self, terminals: dict[str, Terminal]) -> dict[str, PortSpec]:
        return {
            name: PortSpec(end.offset, end.scale, *self.grid(end.layer)) for name, end in terminals.items()
        }

    def tensor_names(self) -> list[str]:
        named = {end.layer: name for name, end in (self.inputs | self.outputs).items()}
        return [named.get(index, f"{layer.op}:{index}") for index, layer in enumerate(self.layers)]

    def dense_codes(self, layer: Layer) -> DenseCodes:
        """Symmetric weights with a step for each unit, and the bias on the accumulator's grid."""
        assert layer.weights is not None and layer.bias is not None and layer.weight_steps is not None
        bias_steps = layer.weight_steps * np.float32(self.grid(layer.sources[0]).step)
        return DenseCodes(
            np.rint(layer.weights / layer.weight_steps[:, None]).astype(np.int8),
            layer.weight_steps,
            np.rint(layer.bias / bias_steps).astype(np.int32),
            bias_steps,
        )
