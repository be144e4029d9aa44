"""Rewrites a convolution over a few channels as one over many, which gives the very same row.

ONNX Runtime's integer kernel pays for each step of each patch, and is at its best on whole vectors of
channels. Rows lie step by step, so several steps of a few sensors can be read as one step of many.
"""

from dataclasses import replace

import numpy as np

from converters.graph import Layer, Sliding

FEW_CHANNELS, MOST_JOINED_CHANNELS = 8, 32
MOST_EXTRA_WORK = 2.0
"""Joined patches are filled out with zeros. They may be up to this many times as long."""


def with_steps_joined(layer: Layer, source_width: int) -> Layer:
    """The same layer with as many steps joined as pays. Any but a plain convolution is left as it is."""
    sliding = layer.sliding
    if sliding is None or layer.weights is None or sliding.groups > 1 or sliding.channels > FEW_CHANNELS:
        return layer
    steps = source_width // sliding.channels
    for patches in range(MOST_JOINED_CHANNELS // (sliding.channels * sliding.stride), 0, -1):
        joined = patches * sliding.stride
        if joined > 1 and steps % joined == 0 and sliding.positions(steps) % patches == 0:
            candidate = _joined(layer, sliding, steps, patches)
            assert candidate.weights is not None
            if candidate.weights.shape[1] <= MOST_EXTRA_WORK * layer.weights.shape[1]:
                return candidate
    return layer


def _joined(layer: Layer, sliding: Sliding, steps: int, patches: int) -> Layer:
    """One joined step gives the filters of so many `patches`."""
    assert layer.weights is not None and layer.bias is not None and layer.weight_steps is not None
    filters, joined = len(layer.weights), patches * sliding.stride
    before = -(-sliding.before // joined)
    starts = before * joined - sliding.before + sliding.stride * np.arange(patches)
    # With no padding after them, the patches must still reach the last joined step.
    to_end = before + steps // joined - sliding.positions(steps) // patches + 1
    kernel = max(-(-(int(starts[-1]) + sliding.reach) // joined), to_end)
    weights = np.zeros((patches, filters, kernel * joined, sliding.channels), np.float32)
    for patch, start in zip(weights, starts, strict=True):
        taps = slice(start, start + sliding.reach, sliding.dilation)
        patch[:, taps] = layer.weights.reshape(filters, sliding.kernel, -1)
    return replace(
        layer,
        weights=weights.reshape(patches * filters, -1),
        bias=np.tile(layer.bias, patches),
        weight_steps=np.tile(layer.weight_steps, patches),
        sliding=Sliding(joined * sliding.channels, kernel, before=before, after=kernel - to_end),
    )
