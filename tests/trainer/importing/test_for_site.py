"""A torch CNN and an autoencoder, from recordings to verdicts."""

import runpy

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from scipy.signal import welch
from torch import nn

from edge_runtime.models.bundle import Bundle
from edge_runtime.monitor.monitor import Monitor
from edge_runtime.site.site import Site
from firmware_bridge.errors import SpanwatchError
from spanwatch.cli.main import main
from trainer.importing.for_site import convert_for_site
from trainer.importing.recordings import site_inputs

WINDOW = 256
FREQUENCIES_HZ = {"sound": 12.0, "loose": 10.0, "cracked": 8.0}
SITE = f"""
name = "mast"
rate_hz = 100
window = {WINDOW}
channel = [
    {{name = "top", kind = "acceleration", unit = "g"}},
    {{name = "mid", kind = "acceleration", unit = "g"}},
]
scenario = [{{name = "sound"}}, {{name = "loose"}}, {{name = "cracked", unsafe = true}}]
"""
CLASSIFYING = SITE + '[models]\ndamage = "cnn.bundle"\n'
MODULE = """
from torch.nn import *
def make():
    return Sequential(Conv1d(2, 8, 15, 2, 7), BatchNorm1d(8), ReLU(), MaxPool1d(2), Conv1d(8, 8, 5), ReLU(),
                      AdaptiveAvgPool1d(1), Flatten(), Linear(8, 3), LogSoftmax(1))
"""


def sway(frequency_hz, windows, seed=0, size=0.02):
    rng, count = np.random.default_rng(seed), windows * WINDOW
    phase = np.cumsum(2 * np.pi * frequency_hz / 100 + 0.03 * rng.normal(size=count))
    swell = 1 + 0.3 * np.sin(np.arange(count) / 300)
    return size * (np.outer(swell * np.sin(phase), [1, 0.6]) + 0.2 * rng.normal(size=(count, 2)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mast")
    (folder / "site.toml").write_text(SITE)
    (folder / "cnn.py").write_text(MODULE)
    files = [folder / f"{name}.csv" for name in FREQUENCIES_HZ]
    for seed, (file, frequency_hz) in enumerate(zip(files, FREQUENCIES_HZ.values(), strict=True)):
        np.savetxt(file, sway(frequency_hz, 40, seed), "%.6f", ",", header="top,mid", comments="")
    data = site_inputs(Site.load(folder / "site.toml"), files, classes=list(FREQUENCIES_HZ))
    torch.manual_seed(0)
    cnn = runpy.run_path(folder / "cnn.py")["make"]()
    optimiser = torch.optim.Adam(cnn.parameters(), 0.02)
    for _ in range(60):
        optimiser.zero_grad()
        nn.functional.nll_loss(cnn(torch.tensor(data.inputs).float()), torch.tensor(data.labels)).backward()
        optimiser.step()
    torch.save(cnn.state_dict(), folder / "cnn.pt")
    arguments = [folder / "cnn.pt", "--module", f"{folder}/cnn.py:make", "--site", folder / "site.toml"]
    arguments += ["--takes", "samples", "--samples", *files, "--classes", "sound,loose,cracked"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("trainer.importing.tuning.QAT_STEPS", 10)
        patch.setattr("trainer.core.export.PARITY_ROWS", 1000)
        result = CliRunner().invoke(
            main, ["convert", *map(str, arguments), "--out", f"{folder}/cnn.bundle"], catch_exceptions=False
        )
        assert result.output.startswith("Should I deploy this?"), result.output
        yield folder


def monitor(folder, text=CLASSIFYING, state=None):
    return Monitor(Site.from_toml(text, folder / "site.toml"), state)


@pytest.mark.parametrize("engine", ["litert", "onnx"])
def test_each_class_is_confirmed_in_turn(folder, engine):
    running = monitor(folder, f'{CLASSIFYING}engine = "{engine}"')
    for name, state in (("sound", "safe"), ("loose", "unknown"), ("cracked", "unsafe"), ("sound", "safe")):
        verdict = running.feed(sway(FREQUENCIES_HZ[name], 8, seed=9))[-1]
        assert (verdict.damage.class_name, verdict.damage.confirmed, verdict.state) == (name, True, state)


def test_one_record_is_classed_but_confirms_nothing(folder):
    running = monitor(folder)
    (verdict,) = running.feed(sway(8, 1, seed=9)) + running.flush()
    assert (verdict.damage.class_name, verdict.damage.confirmed, verdict.state) == (
        "cracked",
        False,
        "unknown",
    )


def test_overlapping_windows_confirm_no_sooner(folder):
    verdicts = monitor(folder, "hop = 32\n" + CLASSIFYING).feed(sway(8, 4, seed=9))
    assert min(each.first_sample for each in verdicts if each.state == "unsafe") >= 2 * WINDOW


@pytest.mark.parametrize(("frequency_hz", "state"), [(6.5, "unsafe"), (4, "unsafe"), (25, "unknown")])
def test_damage_beyond_the_worst_class_is_no_milder(folder, frequency_hz, state):
    verdict = monitor(folder).feed(sway(frequency_hz, 8, seed=9))[-1]
    assert (verdict.damage.class_name, verdict.state) == ("unknown", state)


def test_a_faulty_input_is_unknown_and_clears_nothing(folder):
    gappy = sway(12, 8, seed=9)
    gappy[np.arange(len(gappy)) % WINDOW < 40, 1] = np.nan
    for frequency_hz, state in ((12, "unknown"), (8, "unsafe")):
        (before := monitor(folder)).feed(sway(frequency_hz, 8, seed=9))
        assert {each.state for each in monitor(folder, state=before.snapshot()).feed(gappy)} == {state}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rate_hz = 100", "rate_hz = 200", "rate_hz = 100"),
        ("window = 256", "window = 512", "window = 256"),
        ('"mid"', '"low"', 'channel "mid"'),
        ('unit = "g"', 'unit = "m/s2"', "in g, not acceleration in m/s2"),
    ],
)
def test_another_site_refuses_the_bundle(folder, old, new, message):
    with pytest.raises(SpanwatchError, match=message):
        monitor(folder, CLASSIFYING.replace(old, new))


def test_the_bundle_has_a_format_that_the_first_release_refuses(folder):
    assert Bundle.load(folder / "cnn.bundle").manifest.format_version == 2


def test_the_inputs_are_in_the_channels_units(folder):
    site, window = Site.load(folder / "site.toml"), sway(12, 40)[:WINDOW, ::-1].T

    def first(takes):
        return site_inputs(site, [folder / "sound.csv"], takes, ["mid", "top"]).inputs[0]

    np.testing.assert_allclose(first("samples"), window, atol=1e-6)
    np.testing.assert_allclose(first("spectrum"), np.log10(welch(window, 100, nperseg=256)[1]), atol=0.02)
    np.testing.assert_allclose(first("features")[:, 1], window.std(axis=1), rtol=1e-3)


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        (None, "name them with --classes"),
        (["a", "b"], "2 classes are named"),
        (["cracked", "sound", "loose"], "must be the first"),
    ],
)
def test_classes_that_do_not_fit_the_model_are_refused(folder, classes, message):
    model, files = nn.Sequential(nn.Flatten(), nn.Linear(2 * WINDOW, 3)), sorted(folder.glob("*.csv"))
    with pytest.raises(SpanwatchError, match=message):
        convert_for_site(model, Site.load(folder / "site.toml"), files, folder / "a.bundle", classes=classes)


@pytest.mark.parametrize("takes", ["samples", "spectrum"])
def test_a_limit_watches_an_autoencoders_error_far_past_its_samples(folder, takes):
    torch.manual_seed(0)
    coder = nn.Sequential(nn.Conv1d(2, 4, 5, padding=2), nn.ReLU(), nn.ConvTranspose1d(4, 2, 3, padding=1))
    site = Site.load(folder / "site.toml")
    convert_for_site(coder, site, [folder / "sound.csv", folder / "loose.csv"], folder / "ae.bundle", takes)
    shaken = [sway(12, 1, seed=9, size=size) for size in (0.02, 0.4)]
    windows = torch.tensor(np.array([each.T for each in shaken]))
    if takes == "spectrum":
        windows = torch.tensor(np.log10(welch(windows.numpy(), 100, nperseg=256)[1]))
    with torch.no_grad():
        errors = (coder(windows.float()) - windows).square().mean((1, 2)).tolist()
    red = [-1, sum(errors) / 2] if errors[1] > errors[0] else [sum(errors) / 2, 1e6]
    text = (
        SITE
        + f"""
derived = [{{name = "error", method = "model", bundle = "ae.bundle"}}]
limit = [{{channel = "error", red = {red}}}]
"""
    )
    for samples, error, state in zip(shaken, errors, ("safe", "unsafe"), strict=True):
        verdict = monitor(folder, text).feed(np.vstack([samples, samples, samples[:2]]))[-1]
        assert (verdict.channels["error"].mean, verdict.state) == (pytest.approx(error, rel=0.02), state)
    shaken[0][50:120, 0] = np.nan
    assert monitor(folder, text).feed(np.vstack([shaken[0]] * 2))[-1].state == "unknown"


def test_a_thermometers_last_digit_has_no_part_in_what_looks_familiar(tmp_path):
    site = Site.from_toml(
        SITE.replace("},\n]", '},\n{name = "air", kind = "temperature", unit = "degC"}]', 1)
    )
    found = []
    for noise_degc in (0.001, 0.05):
        air = np.random.default_rng(0).normal(20, noise_degc, 4 * WINDOW)
        np.save(tmp_path / "run.npy", np.column_stack([sway(12, 4), air]))
        found.append(site_inputs(site, [tmp_path / "run.npy"]))
    assert np.array_equal(found[0].signatures, found[1].signatures)
    assert np.array_equal(found[0].levels, found[1].levels)
