"""The part of a member's strain that is linear in the other sensors. The network learns what is left."""

import math

import msgspec
import numpy as np

from edge_runtime.signals.derived.filter_kernel import Cascade
from firmware_bridge.arrays import Flags, Floats

LEVEL_HZ, LOWEST_HZ = 0.01, 0.04
"""Under the first, only the static weights act. The filters' corners go up in octaves from the second."""
MOST_CORNERS = 12


class Weights(msgspec.Struct, frozen=True):
    """In microstrain for one base unit of each input."""

    static: list[float]
    """On the samples themselves. It is 0 for a sensor that cannot see a standing load."""
    forward: list[list[float]]
    backward: list[list[float]]
    """Each is filters x inputs."""


def filter_bank(rate_hz: float) -> list[Cascade]:
    """A low-pass and a band-pass at each corner. Sums of these can delay, and can integrate a vibration.

    None passes a steady level, so neither gravity nor a sensor's zero reaches their outputs.
    """
    corners_hz = [LOWEST_HZ * 2**octave for octave in range(MOST_CORNERS)]
    level = _section(min(LEVEL_HZ / rate_hz, 0.1), (1, -2, 1), 0)
    return [
        Cascade(np.ones(1), np.array([level, _section(corner_hz / rate_hz, zeros, order)]), 0.0, 0.0, 0.0)
        for corner_hz in corners_hz
        if corner_hz < rate_hz / 4
        for zeros, order in (((1, 2, 1), 2), ((1, 0, -1), 1))
    ]


def _section(corner: float, zeros: tuple[int, int, int], order: int) -> list[float]:
    """A Butterworth section by the bilinear transform. `corner` is a share of the rate."""
    warped = math.tan(math.pi * corner)
    damping = math.sqrt(2) * warped
    terms = (*(each * warped**order for each in zeros), 2 * (warped**2 - 1), 1 - damping + warped**2)
    return [term / (1 + damping + warped**2) for term in terms]


def turned_back(inputs: Floats, is_static: Flags) -> Floats:
    """A window from its end to its start, after a column for the level at which the filters start."""
    levels = np.where(is_static, inputs[:, -1], inputs.mean(axis=1))
    return np.column_stack([levels, inputs[:, ::-1]])


class LinearEstimate:
    """It is the sum of a part that runs on from window to window, and one that runs back through each."""

    def __init__(self, weights: Weights, rate_hz: float) -> None:
        self._static = np.array(weights.static)
        self._forward, self._backward = np.array(weights.forward), np.array(weights.backward)
        self._bank = filter_bank(rate_hz)
        self._blank = np.array([each.new_memory() for each in self._bank])

    def at_rest(self, inputs: Floats) -> Floats:
        """The memory for `forward`, had the inputs always stood at their mean over these samples."""
        memory = self._blank.copy()
        self.forward(inputs.mean(axis=1, keepdims=True), memory)
        return memory

    def forward(self, inputs: Floats, memory: Floats) -> Floats:
        """Microstrain for each column of `inputs`. It brings `memory` up to date."""
        return self._static @ inputs + self._filtered(self._forward @ inputs, memory)

    def backward(self, inputs: Floats) -> Floats:
        """What the rest of a window adds to each column: that a vehicle has gone shows how large it was."""
        mixes = self._backward @ turned_back(inputs, self._static != 0)
        return self._filtered(mixes, self._blank.copy())[:0:-1]

    def _filtered(self, mixes: Floats, memory: Floats) -> Floats:
        for cascade, mix, own in zip(self._bank, mixes, memory, strict=True):
            cascade.run(mix, own)
        return mixes.sum(axis=0)
