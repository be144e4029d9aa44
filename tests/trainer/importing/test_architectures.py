"""Seeded random networks, rebuilt from our layers and compared with the framework that made them."""

import io
import warnings

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional

from firmware_bridge.errors import SpanwatchError
from trainer.core.network import Network
from trainer.importing.convert import convert_model
from trainer.importing.traced import Traced
from trainer.importing.tuning import source_of


@pytest.fixture(autouse=True)
def short_checks(monkeypatch):
    monkeypatch.setattr("trainer.importing.tuning.QAT_STEPS", 4)
    monkeypatch.setattr("trainer.core.export.PARITY_ROWS", 1000)


class Residual(nn.Module):
    def __init__(self, channels, dilation):
        super().__init__()
        self.conv = nn.Conv1d(channels, channels, 3, dilation=dilation)
        self.norm, self.overhang = nn.BatchNorm1d(channels), 2 * dilation

    def forward(self, x):
        return functional.relu(x + self.norm(self.conv(functional.pad(x, (self.overhang, 0)))))


class Excited(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.mix = nn.Linear(channels, channels)

    def forward(self, x):
        return x * torch.sigmoid(self.mix(x.mean(dim=-1))).unsqueeze(-1)


class Branches(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.wide = nn.Conv1d(channels, 2, 5, padding=2)

    def forward(self, x):
        return torch.cat([self.wide(x), functional.max_pool1d(x, 3, 1, 1)], dim=1)


def torch_network(seed):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def conv(channels):
        groups, stride = pick(1, 1, channels, 2 - channels % 2), pick(1, 2, 3)
        padding = pick(0, 1, 3, "same" if stride == 1 else 2)
        mode, kernel = pick("zeros", "zeros", "reflect", "replicate"), pick(1, 3, 4, 5)
        return nn.Conv1d(
            channels,
            groups * pick(2, 3),
            kernel,
            stride,
            padding,
            pick(1, 2),
            groups,
            pick(True, False),
            mode,
        )

    makers = [
        conv,
        conv,
        nn.BatchNorm1d,
        Excited,
        Branches,
        lambda channels: Residual(channels, pick(1, 2)),
        lambda channels: nn.ConvTranspose1d(channels, 4, pick(2, 3, 5), 2, pick(0, 1), pick(0, 1)),
        lambda _: pick(
            nn.ReLU(), nn.ReLU(), nn.Tanh(), nn.LeakyReLU(0.2), nn.SiLU(), nn.Upsample(scale_factor=2)
        ),
        lambda _: nn.MaxPool1d(pick(2, 3), pick(1, 2), pick(0, 1), ceil_mode=pick(True, False)),
        lambda _: nn.AvgPool1d(pick(2, 3), pick(1, 2), pick(0, 1), pick(True, False), pick(True, False)),
    ]
    samples = pick(0, 5) + rng.normal(size=(64, pick(1, 2, 4), pick(96, 101)))
    x, layers = torch.tensor(samples).float(), []
    for make in [conv, *(pick(*makers) for _ in range(5))]:
        if x.shape[2] > 12:
            layers.append(make(x.shape[1]))
            x = layers[-1](x)
    layers += [pick(nn.Identity(), nn.AdaptiveAvgPool1d(1), nn.AdaptiveMaxPool1d(1)), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(layers[-2](x)[0].numel(), 3)).eval(), samples


def onnx_network(seed):
    module, samples = torch_network(seed)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module, (torch.tensor(samples[:1]).float(),), file := io.BytesIO(), dynamo=False)
    return onnx.load_from_string(file.getvalue()), samples


def keras_network(seed):
    keras = pytest.importorskip("keras")
    rng, layers = np.random.default_rng(seed), keras.layers
    keras.utils.set_random_seed(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def conv(x):
        stride, dilation = pick((1, 1), (2, 1), (3, 1), (1, 2))
        padding, groups = pick("valid", "same", "causal"), pick(1, 1, 2 - x.shape[2] % 2)
        return layers.Conv1D(4, pick(2, 3, 5), stride, padding, None, dilation, groups, pick("relu", None))(x)

    makers = [
        conv,
        lambda x: layers.SeparableConv1D(4, 3, pick(1, 2), "same", depth_multiplier=2)(x),
        lambda x: layers.DepthwiseConv1D(4, padding=pick("valid", "same"), depth_multiplier=pick(1, 2))(x),
        lambda x: layers.Conv1DTranspose(3, pick(2, 3, 4, 5), pick(1, 2, 3), pick("valid", "same"))(x),
        lambda x: pick(layers.MaxPooling1D, layers.AveragePooling1D)(3, 2, pick("valid", "same"))(x),
        lambda x: layers.BatchNormalization(beta_initializer="normal", moving_mean_initializer="normal")(x),
        lambda x: layers.ReLU()(x + layers.Conv1D(x.shape[2], 3, padding="same")(x)),
        lambda x: pick(layers.ZeroPadding1D((1, 2)), layers.UpSampling1D(), layers.Dense(3, "tanh"))(x),
    ]
    samples = [300, -2] + [20, 0.1] * rng.normal(size=(64, pick(96, 101), 2))
    first = keras.Input(samples.shape[1:])
    scaling = pick(layers.Normalization(mean=[300, -2], variance=[400, 0.01]), layers.Rescaling(0.05, -15))
    x = conv(scaling(first))
    for _ in range(4):
        x = pick(*makers)(x) if x.shape[1] > 12 else x
    x = pick(layers.Flatten, layers.GlobalAveragePooling1D, layers.GlobalMaxPooling1D)()(x)
    return keras.Model(first, layers.Dense(3)(x)), samples


MAKERS = {torch_network: 36, onnx_network: 12, keras_network: 8}
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'", "ignore:__array__ implementation")


@pytest.mark.parametrize(
    ("make", "seed"), [(make, seed) for make, count in MAKERS.items() for seed in range(count)]
)
def test_the_rebuilt_network_is_the_original(make, seed):
    assert_rebuilt(*make(seed))


def assert_rebuilt(model, samples):
    source, network = source_of(model), Network()
    x = Traced.of(network, network.input("x", samples[0].size), samples.shape[1:])
    network.output("y", source.rebuild(x)["output"].flat())
    actual = network.predict({"x": samples.reshape(len(samples), -1)})["y"]
    np.testing.assert_allclose(actual, source.predict(samples)["output"], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("make", "seed"), [(make, seed) for make, count in MAKERS.items() for seed in range(0, count, 8)]
)
def test_every_file_of_the_bundle_follows_the_original(make, seed, tmp_path):
    model, samples = make(seed)
    bundle = convert_model(model, samples, tmp_path / "a.bundle")
    expected, rows = source_of(model).predict(samples)["output"], {"input": samples.reshape(len(samples), -1)}
    for engine in ("litert", "onnx"):
        in_float = bundle.model(engine, precision="fp32").predict(rows)["output"]
        np.testing.assert_allclose(in_float, expected, rtol=1e-3, atol=1e-4)
        assert np.abs(bundle.model(engine).predict(rows)["output"] - expected).mean() < 0.03 * np.ptp(
            expected
        )


class Causal(nn.Conv1d):
    def forward(self, x):
        return super().forward(functional.pad(x, (4, -1)))


class Norm(nn.BatchNorm1d):
    pass


class InPlace(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.relu = nn.Conv1d(4, 4, 1), nn.ReLU(inplace=True)

    def forward(self, x):
        y = self.conv(x.to(x.dtype))
        y.add_(x)
        self.relu(y)
        return torch.stack([y.clamp(max=1), y], dim=-1).flatten(2) @ torch.ones(40, 3)


def sloped(channels):
    layer = nn.PReLU(channels)
    layer.weight.data = torch.linspace(0.25, -0.5, channels)
    return layer


TORCH_LAYERS = {
    "causal": lambda: Causal(4, 4, 3, 2),
    "subclass": lambda: Norm(4),
    "in-place": InPlace,
    "prelu": lambda: sloped(4),
    "elu": lambda: nn.ELU(0.5),
    "linear-upsampling": lambda: nn.Upsample(scale_factor=2, mode="linear"),
    "adaptive-average": lambda: nn.AdaptiveAvgPool1d(7),
    "adaptive-max": lambda: nn.AdaptiveMaxPool1d(7),
    "weight-norm": lambda: nn.utils.weight_norm(nn.Conv1d(4, 4, 3)),
    "glu": lambda: nn.GLU(1),
} | {name: getattr(nn, name) for name in ("ReLU6", "Hardtanh", "Hardswish", "Hardsigmoid", "SELU", "GELU")}
SEQUENCES = 4 * np.random.default_rng(0).normal(size=(80, 4, 20))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", TORCH_LAYERS)
def test_less_common_layers_are_rebuilt_from_torch_and_from_its_onnx_file(name):
    models = [module := TORCH_LAYERS[name]().eval()]
    if not name.startswith("adaptive"):  # ONNX has no such operator
        example = (torch.tensor(SEQUENCES[:1]).float(),)
        torch.onnx.export(module, example, file := io.BytesIO(), dynamo=False, opset_version=17)
        models.append(onnx.load_from_string(file.getvalue()))
    for model in models:
        assert_rebuilt(model, SEQUENCES)


def test_less_common_keras_layers_are_rebuilt():
    keras = pytest.importorskip("keras")
    layers, first = keras.layers, keras.Input((4, 20))
    x = keras.ops.transpose(first, (0, 2, 1))[:, 2:, :3]
    x = layers.Conv1D(4, 3, activation=layers.LeakyReLU(0.1))(-x)
    x = layers.PReLU(keras.initializers.RandomUniform(seed=0), shared_axes=[1])(layers.Cropping1D((1, 2))(x))
    x = layers.TimeDistributed(layers.Dense(4, "hard_swish"))(x)
    x = layers.RepeatVector(2)(layers.Dense(5, "selu")(layers.Flatten()(x)))
    assert_rebuilt(keras.Model(first, layers.ReLU(1.5, 0.1)(x)), SEQUENCES)


def test_a_mean_that_repeats_its_sources_extreme_still_rounds_as_the_engines_do(tmp_path):
    for seed in range(3):
        torch.manual_seed(seed)
        model = nn.Sequential(
            nn.Conv1d(4, 8, 5), nn.Hardtanh(), nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(8, 3)
        )
        parity = convert_model(model, SEQUENCES + 9, tmp_path / "a.bundle").manifest.parity
        assert min(each.within_one_step for each in parity.values()) >= 0.999


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (nn.GroupNorm(1, 2), "the layer GroupNorm"),
        (nn.LSTM(16, 4), "the layer LSTM"),
        (nn.MaxPool1d(2, dilation=2), "MaxPool1d with dilation"),
        (nn.Softmax(dim=1), "softmax over only a part"),
        (nn.Sequential(nn.Unflatten(2, (4, 4)), nn.Conv2d(2, 2, 2)), "the layer Conv2d"),
    ],
)
def test_what_has_no_int8_layer_is_refused_by_name(layer, message, tmp_path):
    class First(nn.Sequential):
        def forward(self, x):
            return self[0](x)[0] if isinstance(layer, nn.LSTM) else self[0](x)

    with pytest.raises(SpanwatchError, match=message):
        convert_model(First(layer), np.random.default_rng(0).normal(size=(60, 2, 16)), tmp_path / "a.bundle")
