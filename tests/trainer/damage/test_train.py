import shutil

import numpy as np
import pytest
from click.testing import CliRunner

from edge_runtime.models.baseline.baseline import load_baseline, write_stored
from edge_runtime.models.baseline.paths import baseline_path
from edge_runtime.models.bundle import Bundle
from edge_runtime.models.damage.classifier import softmax
from edge_runtime.monitor.monitor import Monitor
from edge_runtime.site.site import Site
from firmware_bridge.errors import SpanwatchError
from firmware_bridge.files.csv_output import write_table
from spanwatch import predict_table
from spanwatch.cli.main import main
from tests.support import four_girder_bridge, other_bridge
from tests.support.ambient_structure import Structure
from trainer.damage.calibration import fit_temperature
from trainer.damage.examples import Examples
from trainer.damage.fitting import splits
from trainer.damage.from_twin import twin_source
from trainer.damage.selection import choose_features
from trainer.twin.demo_bridge import SITE_PATH

pytestmark = pytest.mark.usefixtures("few_epochs")


def run(*arguments, exit_code=0):
    result = CliRunner().invoke(main, [str(each) for each in arguments])
    assert result.exit_code == exit_code, result.output or result.exception
    return result.output


def deployed(text, folder):
    return Monitor(Site.from_toml(f'{text}\n[models]\ndamage = "out.bundle"\n', folder / "site.toml"))


TWO_STATES = SITE_PATH.read_text().split('[[scenario]]\nname = "DS-2"')[0]


@pytest.fixture(scope="module")
def trained_folder(tmp_path_factory, few_epochs):
    folder, rng = tmp_path_factory.mktemp("tuned"), np.random.default_rng(0)
    (path := folder / "site.toml").write_text(TWO_STATES)
    healthy = Site.load(path).scenarios[0]
    days = [other_bridge.record(rng, healthy, 600, degc) for degc in np.linspace(5, 20, 24)]
    np.save(folder / "healthy.npy", np.vstack(days))
    run("baseline", path, folder / "healthy.npy")
    assert "simulation-trained" in run("train", "damage", path, "--out", folder / "out.bundle", "--runs", 25)
    return folder


@pytest.fixture
def tuned_site(trained_folder, tmp_path):
    """A copy, in `tmp_path`, of a site with a baseline and a bundle that is tuned to it."""
    shutil.copytree(trained_folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / "site.toml").write_text(f'{TWO_STATES}\n[models]\ndamage = "out.bundle"\n')
    return tmp_path / "site.toml"


def test_a_tuned_bundle_is_refused_until_its_baseline_is_back(tuned_site, tmp_path):
    baseline = baseline_path(Site.load(tuned_site))
    baseline.rename(tmp_path / "aside")
    assert f"{baseline} is missing" in run("check", tuned_site, exit_code=1)
    with pytest.raises(SpanwatchError, match="tuned to a baseline"):
        Monitor(Site.load(tuned_site))
    (tmp_path / "aside").rename(baseline)
    assert "Member span-1" in run("check", tuned_site)


def test_no_feature_rests_on_a_mode_that_the_baseline_often_missed(tuned_site):
    site = Site.load(tuned_site)
    baseline = load_baseline(site)
    baseline.mode_levels[1] = baseline.scatter.levels[1]
    write_stored(baseline_path(site), baseline)
    examples = twin_source(site, runs=20).examples
    chosen = [examples.names[column] for column in choose_features(examples, simulated=True)]
    assert "frequency:mode3" in chosen and not [name for name in chosen if "mode2" in name]


def test_a_tuned_bundle_is_refused_with_another_baseline(tuned_site, tmp_path):
    np.save(tmp_path / "fewer.npy", np.load(tmp_path / "healthy.npy")[240_000:])
    assert "will not start" in run("baseline", tuned_site, tmp_path / "fewer.npy")
    with pytest.raises(SpanwatchError, match="tuned to another baseline"):
        Monitor(Site.load(tuned_site))
    # The same recordings give the same healthy behaviour, whatever the threshold of novelty.
    tuned_site.write_text(tuned_site.read_text() + "[health]\nfalse_alarms_per_month = 2\n")
    assert "will not start" not in run("baseline", tuned_site, tmp_path / "healthy.npy")
    Monitor(Site.load(tuned_site))


def test_a_twin_tuned_to_a_baseline_classifies_a_bridge_that_it_only_resembles(tuned_site, tmp_path):
    text, path, rng = TWO_STATES, tuned_site, np.random.default_rng(0)
    healthy, damaged = Site.load(path).scenarios
    assert "tuned to the baseline" in (tmp_path / "out.html").read_text()
    bundle = Bundle.load(tmp_path / "out.bundle")
    assert len(bundle.details(dict)["features"]) == 29
    monitor = deployed(text, tmp_path)
    for scenario in (healthy, damaged):
        verdict = monitor.feed(other_bridge.record(rng, scenario, 1200, 12))[-1]
        assert (verdict.damage.class_name, verdict.damage.confirmed, verdict.state) == (
            scenario.name,
            True,
            "safe",
        )
        assert {"damage", "novelty"} <= set(verdict.assessed)
    rezeroed = text.replace('name = "sg1"', 'name = "sg1"\nzero = 20')
    Monitor(Site.from_toml(rezeroed, path))  # novelty reads no gauge
    with pytest.raises(SpanwatchError, match='"sg1" had another zero'):
        deployed(rezeroed, tmp_path)


def test_model_files_of_a_design_classify_the_deck_as_built(tmp_path):
    path, rng = four_girder_bridge.write_site(tmp_path, ["DS-0", "DS-2"]), np.random.default_rng(0)
    days = [four_girder_bridge.record(rng, "DS-0", 600, degc) for degc in np.linspace(10, 15, 18)]
    np.save(tmp_path / "healthy.npy", np.vstack(days))
    run("baseline", path, tmp_path / "healthy.npy")
    run("train", "damage", path, "--out", tmp_path / "out.bundle", "--runs", 25)
    for model in tmp_path.glob("*.npz"):
        model.unlink()  # the device has none
    monitor = deployed(path.read_text(), tmp_path)
    for scenario, state in (("DS-0", "safe"), ("DS-2", "unsafe")):
        verdict = monitor.feed(four_girder_bridge.record(rng, scenario, 1200, 12))[-1]
        assert (verdict.damage.class_name, verdict.state) == (scenario, state)


@pytest.mark.parametrize("simulated", [False, True])
def test_labelled_recordings(write_site, tmp_path, simulated):
    structure, rng = Structure(rate_hz=50.0), np.random.default_rng(0)
    drops = {"healthy": 0, "loose bolt": [0.04, 0, 0.02, 0]}
    for label, drop in drops.items():
        (tmp_path / "labelled" / label).mkdir(parents=True)
        for degc in (8, 10, 12, 14, 16, 18):
            np.save(
                tmp_path / "labelled" / label / f"{degc}.npy", structure.record(rng, 1200, degc, drop=drop)
            )
    site = write_site(structure.site_text())
    output = run(
        "train",
        "damage",
        site,
        "--recordings",
        tmp_path / "labelled",
        "--out",
        tmp_path / "out.bundle",
        "--folds",
        2,
        *["--simulated"] * simulated,
    )
    assert "12 recordings" in output and ("simulation" in output) == simulated
    monitor = deployed(structure.site_text(), tmp_path)
    for (label, drop), state in zip(drops.items(), ("safe", "unknown"), strict=True):
        verdict = monitor.feed(structure.record(rng, 1200, 13, drop=drop))[-1]
        assert (verdict.damage.class_name, verdict.damage.simulation_trained, verdict.state) == (
            label,
            simulated,
            state,
        )
    with pytest.raises(SpanwatchError, match="another scale or unit"):
        deployed(structure.site_text().replace('"m/s2"', '"g"'), tmp_path)


def feature_table(path, labels, recordings=None):
    rng = np.random.default_rng(0)
    rows = [
        [label, (recordings or range(len(labels)))[row], *rng.normal([2.0 - 0.2 * len(label), 7.0], 0.05)]
        for row, label in enumerate(labels)
    ]
    write_table(path, ["state", "recording", "f1", "f2"], rows)
    return path


def test_a_table_of_features(tmp_path):
    table = feature_table(tmp_path / "features.csv", ["healthy", "cut", "crack"] * 30)
    run("train", "damage", table, "--out", tmp_path / "out.bundle", "--folds", 2)
    assert Bundle.load(tmp_path / "out.bundle").manifest.metrics["accuracy"] > 0.95
    write_table(tmp_path / "new.csv", ["f2", "f1"], [[7, 0.6], [7, 1.4], [7, 1.0], [9, 0.6], [None, 0.6]])
    predicted = predict_table(tmp_path / "out.bundle", tmp_path / "new.csv")
    added = dict(zip(predicted.headers, predicted.columns, strict=True))
    assert added["predicted_state"] == ["healthy", "cut", "crack", "unknown", "unknown"]
    with pytest.raises(SpanwatchError, match="trained on a table"):
        deployed(Structure().site_text(), tmp_path)


@pytest.mark.parametrize(
    ("labels", "recordings", "message"),
    [
        (["healthy"] * 20, None, "two or more labels"),
        (["a", "b"] * 10, None, "--healthy"),
        (["healthy", "b"] * 10, [0, 1] * 10, "It needs 3"),
    ],
)
def test_labels_that_cannot_be_trained_on_are_refused(tmp_path, labels, recordings, message):
    table = feature_table(tmp_path / "features.csv", labels, recordings)
    assert message in run("train", "damage", table, "--out", tmp_path / "out.bundle", exit_code=1)
    assert not (tmp_path / "out.bundle").exists()


def test_no_recording_is_on_both_sides_of_a_split():
    groups = np.repeat(np.arange(12), 7)
    for train, test in splits(groups % 3, groups, 5, seed=0):
        assert not set(groups[train]) & set(groups[test]) and set(groups[train] % 3) == {0, 1, 2}


def test_selection_prefers_a_new_clue_to_copies_of_a_strong_one():
    rng, labels = np.random.default_rng(0), np.arange(600) % 3
    strong = 8.0 * (labels == 2) + rng.normal(size=600)
    features = np.column_stack([*[strong] * 40, 2.0 * (labels == 1) + rng.normal(size=600), np.ones(600)])
    chosen = choose_features(Examples(features, labels, labels, list(map(str, range(42)))), simulated=False)
    assert len(chosen) == 29 and 40 in chosen and 41 not in chosen


def test_calibration_undoes_overconfidence():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (4000, 5))
    labels = (softmax(logits).cumsum(axis=1) > rng.random((4000, 1))).argmax(axis=1)
    assert fit_temperature(3 * logits, labels) == pytest.approx(3, rel=0.1)
