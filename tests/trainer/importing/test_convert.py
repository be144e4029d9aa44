import csv

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from torch import nn
from torch.nn import functional

from edge_runtime.models.bundle import Bundle
from firmware_bridge.errors import SpanwatchError
from spanwatch.cli.main import main
from tests.support.member_tables import predicted_rows, write_rows
from tests.support.networks import conv_and_bilstm, write_bundle
from trainer.importing.convert import convert_model
from trainer.importing.tuning import source_of, tune

# Columns of very different sizes, as raw engineering values are.
SIZES = np.array([300.0, 0.01, 5.0, 2e5])
SAMPLES = SIZES * np.random.default_rng(0).uniform(0.5, 1.5, (4000, 4))
UNSEEN = SIZES * np.random.default_rng(1).uniform(0.55, 1.45, (500, 4))


@pytest.fixture(autouse=True)
def short_tuning(monkeypatch):
    monkeypatch.setattr("trainer.importing.tuning.QAT_STEPS", 40)
    torch.manual_seed(0)


def first_layer(units):
    layer = nn.Linear(4, units)
    layer.weight.data *= torch.tensor(3 / SIZES).float()
    layer.bias.data -= layer.weight.data @ torch.tensor(SIZES).float()
    return layer


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(first_layer(24), nn.BatchNorm1d(24), nn.LeakyReLU(0.2), nn.Dropout(0.3))
        self.block, self.norm = nn.Linear(24, 24), nn.LayerNorm(24)
        self.value, self.kind = nn.Linear(48, 1), nn.Linear(24, 3)

    def forward(self, x):
        x = self.stem(x)
        h = self.norm(x + functional.gelu(self.block(x)))
        return {
            "value": 500 * self.value(torch.cat([h, x], dim=1)).squeeze(1),
            "kind": self.kind(h).softmax(1),
        }


def assert_close(bundle, name, expected):
    for engine in ("litert", "onnx"):
        actual = bundle.model(engine).predict({"input": UNSEEN})[name]
        assert np.abs(actual - np.reshape(expected, actual.shape)).mean() < 0.015 * np.ptp(expected)


def run_torch(module):
    with torch.no_grad():
        return module.eval()(torch.tensor(UNSEEN).float())


def convert(*arguments):
    return CliRunner().invoke(main, ["convert", *map(str, arguments)], catch_exceptions=False)


def test_a_torch_module_with_branches_and_two_heads(tmp_path):
    module = TwoHeads()
    module(torch.tensor(SAMPLES).float())
    bundle = convert_model(module, SAMPLES, tmp_path / "a.bundle")
    assert module.training
    for name, expected in run_torch(module).items():
        assert_close(bundle, name, expected.numpy())


class Standardising(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.tensor(SIZES).float())
        self.register_buffer("variance", torch.tensor(SIZES**2 / 12).float())
        self.hidden, self.last = nn.Linear(4, 16), nn.Linear(16, 3)

    def forward(self, x):
        x = (x.view(x.size(0), -1) - self.mean) / (self.variance + 1e-12).sqrt()
        y = self.last(self.hidden(x).relu()).reshape(x.shape[0], 3)
        return 1 - y[:, 0], y[:, 1:]


def test_stored_statistics_reshapes_and_slices(tmp_path):
    module = Standardising()
    bundle = convert_model(module, SAMPLES, tmp_path / "a.bundle")
    for number, expected in enumerate(run_torch(module), 1):
        assert_close(bundle, f"output_{number}", expected.numpy())
    # The standardisation is folded away, so raw values never share one INT8 range.
    assert bundle.read("model.onnx").count(b"Gemm") <= 4


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = nn.Sequential(first_layer(16), nn.Tanh(), nn.Linear(16, 8), nn.Tanh(), nn.Linear(8, 1))
    torch.save({"epoch": 3, "model_state_dict": module.state_dict()}, "mlp.pt")
    np.savetxt("samples.csv", SAMPLES[:1000], delimiter=";", header="a;b;c;d", comments="")
    (tmp_path / "mine.py").write_text(
        "from torch.nn import *\n"
        "def make(): return Sequential(Linear(4, 16), Tanh(), Linear(16, 8), Tanh(), Linear(8, 1))\n"
        "def other(): return Linear(4, 2)\n"
    )
    return module


@pytest.mark.parametrize("layers", [("--activation", "tanh"), ("--module", "mine.py:make")])
def test_a_state_dict_through_the_command(saved, layers):
    result = convert("mlp.pt", "--samples", "samples.csv", "--out", "a.bundle", *layers)
    assert "INT8 differs from your model by" in result.output
    assert_close(Bundle.load("a.bundle"), "output", run_torch(saved).numpy())

    # Columns are found by name, and a row beyond the samples is flagged.
    np.savetxt(
        "new.csv", [UNSEEN[0, ::-1], 3 * UNSEEN[1, ::-1]], delimiter=",", header="d,c,b,a", comments=""
    )
    first, second = csv.DictReader(
        CliRunner().invoke(main, ["predict", "a.bundle", "new.csv"]).stdout.splitlines()
    )
    assert float(first["predicted_output"]) == pytest.approx(float(run_torch(saved)[0]), abs=0.02)
    assert (first["outside_domain"], second["outside_domain"]) == ("0", "1")


def test_a_row_that_saturates_the_network_is_flagged_though_each_input_is_in_range(tmp_path):
    difference = nn.Linear(2, 1, bias=False)
    difference.weight.data = torch.tensor([[1.0, -1.0]])
    random = np.random.default_rng(0)
    bundle = convert_model(
        difference, random.uniform(0, 10, (500, 1)) + random.random((500, 2)), tmp_path / "a"
    )
    table = write_rows(tmp_path / "new.csv", [{"a": 5.5, "b": 5}, {"a": 9, "b": 1}])
    assert [row["outside_domain"] for row in predicted_rows(bundle.path, table)] == ["0", "1"]


def hooked():
    """A layer whose result is changed where no tracing sees it."""
    layer = nn.Tanh()
    layer.register_forward_hook(lambda _layer, _inputs, result: 3 * result)
    return layer


def test_a_small_output_is_not_hidden_by_a_large_one(tmp_path):
    class Mixed(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem, self.bend = first_layer(2), hooked()

        def forward(self, x):
            return torch.cat([1e4 * self.stem(x), self.bend(self.stem(x))], 1)

    with pytest.raises(SpanwatchError, match="not the same"):
        convert_model(Mixed(), SAMPLES, tmp_path / "a.bundle")


class LeavesAFile:
    def __reduce__(self):
        return open, ("was-unpickled", "w")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("mlp.pt --samples samples.csv", "holds no activations"),
        ("mlp.pt --activation tanh", "give --samples"),
        ("mlp.pt --activation tan --samples samples.csv", "is not one of"),
        ("mlp.pt --activation tanh --samples wide.npy", "does not run on rows of 5 values"),
        ("mlp.pt --module mine.py:other --samples samples.csv", "do not fit"),
        ("mlp.pt --module mine.py:absent --samples samples.csv", "could not build absent"),
        ("heads.pt --activation relu --samples samples.csv", "more than one chain"),
        ("pickled.pt --activation relu --samples samples.csv", "never loaded"),
        ("samples.csv", "not a Spanwatch checkpoint"),
    ],
)
def test_what_cannot_be_converted_is_named(saved, tmp_path, arguments, message):
    np.save("wide.npy", np.ones((100, 5)))
    torch.save(TwoHeads().state_dict(), "heads.pt")
    torch.save(LeavesAFile(), "pickled.pt")
    result = convert(*arguments.split(), "--out", "a.bundle")
    assert (result.exit_code, message in result.output) == (1, True), result.output
    assert not {"a.bundle", "was-unpickled"} & {file.name for file in tmp_path.iterdir()}


@pytest.mark.parametrize(
    ("layer", "message"), [(nn.Softplus(), "the layer Softplus"), (hooked(), "not the same")]
)
def test_an_unsupported_layer_or_option_is_never_approximated(tmp_path, layer, message):
    with pytest.raises(SpanwatchError, match=message):
        convert_model(nn.Sequential(first_layer(8), layer, nn.Linear(8, 1)), SAMPLES, tmp_path / "a.bundle")


def test_a_checkpoint_gives_the_bundle_that_training_wrote(tmp_path):
    checkpoint = tmp_path / "a.checkpoint"
    first = write_bundle(
        tmp_path / "a.bundle", conv_and_bilstm, checkpoint=checkpoint, details={"b": [1], "a": 2}
    )
    assert convert(checkpoint, "--out", tmp_path / "b.bundle").exit_code == 0
    assert Bundle.load(tmp_path / "b.bundle").sha256 == first.sha256
    assert "overwrite" in convert(checkpoint, "--out", checkpoint).output

    content = bytearray(checkpoint.read_bytes())
    content[len(content) // 2] ^= 1
    checkpoint.write_bytes(content)
    assert "damaged" in convert(checkpoint, "--out", tmp_path / "c.bundle").output


def test_keras_models(tmp_path):
    keras = pytest.importorskip("keras")
    keras.utils.set_random_seed(0)
    layers = keras.layers
    stem = [layers.Normalization(mean=SIZES, variance=SIZES**2 / 12), layers.Dense(16, "relu")]
    stem += [layers.BatchNormalization(), layers.Dropout(0.2), layers.Dense(12, "swish")]
    sequential = keras.Sequential([keras.Input((4,)), *stem, layers.Dense(3, "softmax")])
    np.save(tmp_path / "samples.npy", SAMPLES)
    for file in (tmp_path / "a.keras", tmp_path / "b.h5"):
        sequential.save(file)
        result = convert(file, "--samples", tmp_path / "samples.npy", "--out", file.with_suffix(".bundle"))
        assert result.exit_code == 0, result.output
        assert_close(Bundle.load(file.with_suffix(".bundle")), "output", np.asarray(sequential(UNSEEN)))

    x = keras.Input((4,))
    h = stem[1](stem[0](x))
    h = layers.LayerNormalization(epsilon=1e-6)(layers.Add()([h, layers.Dense(16, "tanh")(h)]))
    branched = keras.Model(x, [layers.Dense(1, name="beta")(h), layers.Dense(1, "sigmoid", name="safe")(h)])
    bundle = convert_model(branched, SAMPLES, tmp_path / "b.bundle")
    for name, expected in zip(("beta", "safe"), branched(UNSEEN), strict=True):
        assert_close(bundle, name, np.asarray(expected))


def test_labels_do_not_retrain_the_model_and_rounding_leaves_no_offset():
    model = nn.Sequential(first_layer(16), nn.ReLU(), nn.Linear(16, 3))
    model[2].weight.data *= 30
    original = run_torch(model).numpy()

    def errors(labels):
        tuned = tune(source_of(model), UNSEEN, labels)
        return (tuned.int8["output"] - original)[tuned.tuned]

    plain, labelled = errors(None), errors(original.argmax(axis=1))
    assert np.sqrt(np.mean(labelled**2)) < 1.25 * np.sqrt(np.mean(plain**2))
    assert np.abs(plain.mean(axis=0)).max() < 0.1 * plain.std()
