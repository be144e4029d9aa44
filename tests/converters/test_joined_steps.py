import numpy as np
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch.nn import functional

from converters.graph import Layer, Sliding
from converters.joined_steps import with_steps_joined


def layer_of(sliding, steps, filters=3):
    rng = np.random.default_rng(0)
    weights = rng.integers(-9, 9, (filters, sliding.kernel * sliding.channels)).astype(np.float32)
    bias, width = np.arange(filters, dtype=np.float32), filters * sliding.positions(steps)
    return Layer("conv", (0,), width, None, weights, bias, bias + 1, sliding=sliding)


def convolved(layer, row):
    sliding = layer.sliding
    sequence = functional.pad(row.view(-1, sliding.channels).T, (sliding.before, sliding.after))
    filters = torch.tensor(layer.weights).view(len(layer.bias), sliding.kernel, -1).transpose(1, 2)
    result = functional.conv1d(
        sequence, filters, torch.tensor(layer.bias), sliding.stride, 0, sliding.dilation
    )
    return (result.T * torch.tensor(layer.weight_steps)).ravel()


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.builds(
        Sliding, *(st.integers(1, most) for most in (5, 17, 4, 2)), st.integers(0, 9), st.integers(0, 9)
    ),
    st.sampled_from([24, 32, 45, 64]),
)
def test_joining_steps_gives_the_very_same_row(sliding, steps):
    assume(sliding.positions(steps) > 0)
    layer, row = layer_of(sliding, steps), torch.arange(steps * sliding.channels) * 37 % 23 - 11.0
    assert torch.equal(convolved(with_steps_joined(layer, len(row)), row), convolved(layer, row))


def test_four_sensors_are_read_eight_steps_at_a_time():
    layer = layer_of(Sliding(4, 15, 2, before=7, after=7), 1024)
    assert with_steps_joined(layer, 4096).sliding == Sliding(32, 3, before=1, after=1)
