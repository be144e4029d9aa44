"""The activations of users' models. Those with no layer of their own are made of others."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from trainer.importing.traced import Traced, arithmetic

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def clip(x: Traced, low: Any = None, high: Any = None) -> Traced:
    """Either bound may be None."""
    if low is not None:
        x = x.scaled(shift=-low).activation("relu").scaled(shift=low)
    return x if high is None else x.scaled(-1, high).activation("relu").scaled(-1, high)


def elu(x: Traced, alpha: float = 1.0) -> Traced:
    return x.activation("elu") if alpha == 1 else x.activation("elu").leaky_relu(alpha)


def prelu(x: Traced, slopes: ArrayLike) -> Traced:
    """A leaky ReLU whose `slopes` broadcast against the tensor."""
    slopes = np.asarray(slopes)
    if np.ptp(slopes) == 0:
        return x.leaky_relu(float(slopes.max()))
    return arithmetic("add", x.activation("relu"), x.scaled(-1).activation("relu").scaled(-slopes))


def hard_sigmoid(x: Traced, slope: float = 1 / 6, middle: float = 0.5) -> Traced:
    return clip(x.scaled(slope, middle), 0.0, 1.0)


def _built_in(name: str) -> Callable[[Traced], Traced]:
    return lambda x: x.activation(name)


PLAIN: dict[str, Callable[[Traced], Traced]] = {
    **{name: _built_in(name) for name in ("relu", "tanh", "sigmoid", "silu", "gelu")},
    "abs": lambda x: x.leaky_relu(-1.0),
    "neg": lambda x: x.scaled(-1),
    "square": lambda x: arithmetic("mul", x, x),
    "relu6": lambda x: clip(x, 0.0, 6.0),
    "selu": lambda x: elu(x, SELU_ALPHA).scaled(SELU_SCALE),
    "hardsigmoid": hard_sigmoid,
    "hardswish": lambda x: arithmetic("mul", x, hard_sigmoid(x)),
}
"""The functions that have no settings, by torch's names."""
