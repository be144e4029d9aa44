"""A member with no gauge, from recordings to verdicts, beside the gauge that it stands in for."""

import math
import pickle
import shutil

import numpy as np
import pytest
from click.testing import CliRunner

from edge_runtime.models.bundle import Bundle
from edge_runtime.monitor.monitor import Monitor
from edge_runtime.site.site import Site
from firmware_bridge.errors import SpanwatchError
from spanwatch.cli.main import main
from spanwatch.design.member_description import describe_members
from spanwatch.kit.site_files import copy_site
from tests.support.far_girder import (
    HEAVIEST_KN,
    Vehicle,
    design_model,
    far_girder_site,
    judged,
    peak_errors,
    record,
    site_pair,
    traffic,
)
from tests.support.sites import blocks_of, fed, says
from trainer.core.advice import QUESTION
from trainer.member_table.inferred.train import train_inferred_member

STAYING = ["sg1", "sg2", "a1", "a2"]
EVERY = [*STAYING, "sg4"]


def recorded(duration_s, *vehicles, seed=1, names=EVERY):
    rng = np.random.default_rng(seed)
    return record(rng, names, duration_s, [*traffic(rng, duration_s - 1), *vehicles])


def train(folder, *options):
    arguments = [
        "train",
        "reliability",
        folder / "gauged.toml",
        "--out",
        folder / "girder-4.bundle",
        *options,
    ]
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inferred")
    (folder / "site.toml").write_text(site_pair(folder, STAYING)[1])
    files = [folder / "first.npy", folder / "second.npy"]
    for path, half in zip(files, np.split(recorded(3600, seed=0), 2), strict=True):
        np.save(path, half)
    done = train(folder, "--member", "girder-4", "--steps", 800, "--recordings", *files)
    assert done.exit_code == 0, done.output
    assert "Traffic: 60 minutes" in done.output and (folder / "girder-4.html").exists()
    return folder


@pytest.fixture
def sites(folder):
    return Site.load(folder / "gauged.toml"), Site.load(folder / "site.toml")


def edited(folder, old, new):
    return Site.from_toml((folder / "site.toml").read_text().replace(old, new), folder / "site.toml")


@pytest.mark.parametrize("keys", ["", "hop = 256\n", 'models = { engine = "onnx" }\n'])
def test_it_follows_the_gauge_on_new_traffic(folder, sites, keys):
    samples = recorded(1800)
    gauged = Site.from_toml(keys + (folder / "gauged.toml").read_text())
    true, inferred = judged(gauged, samples), judged(edited(folder, "rate_hz", keys + "rate_hz"), samples)
    assert peak_errors(true, inferred).mean() < 0.2
    assert 1 / 1.5 < inferred[-1].miner / true[-1].miner < 1.5
    assert np.mean([each.state == "safe" for each in inferred]) > 0.98


@pytest.mark.parametrize(("speed_m_s", "parks_s"), [(25, 0), (12, 0), (2, 0), (6, 30)])
def test_no_overload_is_safe(sites, speed_m_s, parks_s):
    overloads = 0
    for seed, times in enumerate(np.linspace(3, 6, 8)):
        samples = recorded(
            90, Vehicle(21 + 1.3 * seed, times * HEAVIEST_KN, 1, speed_m_s, parks_s), seed=seed
        )
        for true, inferred in zip(*(judged(site, samples) for site in sites), strict=True):
            overloads += true.dcr > 1
            assert true.dcr <= 1 or inferred.state != "safe"
    assert overloads >= 5


def test_an_overload_scales_and_latches(sites):
    true, inferred = (judged(site, recorded(60, Vehicle(23, 6 * HEAVIEST_KN, 1))) for site in sites)
    assert inferred[2].dcr == pytest.approx(true[2].dcr, rel=0.1)
    assert [each.state for each in inferred] == ["safe"] * 2 + ["unsafe"] * 4


def test_its_measured_error_widens_pf(folder, sites):
    gauged, inferred = sites
    cov = math.hypot(0.15, Bundle.load(folder / "girder-4.bundle").manifest.details["peak_cov"])
    widened = Site.from_toml(far_girder_site(EVERY, member={"live_cov": cov}))
    as_gauged, as_widened, limit = (
        describe_members(site)["girder-4"].unsafe_live_mpa for site in (gauged, widened, inferred)
    )
    assert limit == pytest.approx(as_widened) and limit < as_gauged


def test_a_load_that_only_the_bounds_condemn_is_unknown_and_leaves_a_warning(folder, sites):
    samples = recorded(60, Vehicle(23, HEAVIEST_KN, 1))[:, :-1]
    peak_mpa = judged(sites[1], samples)[2].peak_stress_mpa
    site = edited(folder, "design_resistance_mpa = 160", f"design_resistance_mpa = {peak_mpa + 0.1}")
    *_, doubted, after, _ = Monitor(site).feed(samples)
    assert doubted.state == "unknown" and says(doubted, "goes the wrong way")
    assert after.state == "safe" and "may have overloaded it" in after.warnings[0]


def test_a_near_overload_keeps_the_member_unknown_until_it_is_acknowledged(folder, sites):
    samples = recorded(60, Vehicle(23, 3.6 * HEAVIEST_KN, 1))[:, :-1]
    peak_mpa = judged(sites[1], samples)[2].peak_stress_mpa
    site = edited(folder, "design_resistance_mpa = 160", f"design_resistance_mpa = {peak_mpa + 0.1}")
    monitor = Monitor(site)
    assert [each.state for each in monitor.feed(samples[:4096])[2:]] == ["unsafe", "unknown"]
    monitor.acknowledge()
    assert monitor.feed(samples[4096:])[0].state == "safe"


@pytest.mark.parametrize("change", ["reversed", "swapped", "unlike"])
def test_inputs_unlike_any_in_training_are_unknown(sites, change):
    samples = recorded(40, Vehicle(23, HEAVIEST_KN, 1))[:, :-1]
    if change == "reversed":
        samples[:, 1] *= -1
    elif change == "swapped":
        samples[:, [0, 2]] = samples[:, [2, 0]]
    else:
        samples[2100:2900, :2] += 60 * np.sin(np.arange(800) * 1.1)[:, None]
    verdict = Monitor(sites[1]).feed(samples)[2]
    assert verdict.state != "safe" and says(verdict, "unlike any")
    assert verdict.members["girder-4"].peak_stress_mpa is None


def test_a_faulty_input_is_unknown_until_it_is_mended(sites):
    samples = recorded(60)
    samples[2100:2400, 2] = np.nan
    assert [each.state for each in judged(sites[1], samples)[1:4]] == ["safe", "unknown", "safe"]


def test_a_restart_and_the_size_of_blocks_change_nothing(sites):
    site, samples = sites[1], recorded(120)[:, :-1].astype(np.float32)
    whole = fed(Monitor(site), blocks_of(samples, len(samples)))
    blocks, first = list(blocks_of(samples, 70)), Monitor(site)
    before = fed(first, blocks[:90])
    after = fed(Monitor(pickle.loads(pickle.dumps(site)), first.snapshot()), blocks[90:])
    assert [each.members for each in before + after] == [each.members for each in whole]


def test_check_and_the_report_say_that_it_has_no_gauge(folder, tmp_path):
    np.save(tmp_path / "run.npy", recorded(60, Vehicle(23, HEAVIEST_KN, 1))[:, :-1])
    site, page = str(folder / "site.toml"), tmp_path / "report.html"
    assert "% error, with no gauge" in CliRunner().invoke(main, ["check", site]).output
    CliRunner().invoke(main, ["replay", site, str(tmp_path / "run.npy"), "--report", str(page)])
    assert "girder-4 is inferred from other sensors" in page.read_text()
    assert "Trace: girder-4" in page.read_text()


def test_a_kit_carries_the_bundle_and_the_fatigue_count_goes_on(sites, tmp_path):
    monitor = Monitor(sites[1])
    monitor.feed(recorded(30)[:, :-1])
    copy_site(sites[1], tmp_path)
    moved = Monitor(Site.load(tmp_path / "site/site.toml"), monitor.snapshot())
    assert not moved.restore_notes
    assert moved.config().members["girder-4"].inferred_cov > 0


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('name = "a2"', 'name = "a9"', 'takes the channel "a2", which the site lacks'),
        ("rate_hz = 100", "rate_hz = 200", "it was made for rate_hz = 100"),
        ('"m/s2"', '"g"', 'it takes "a1" as acceleration in m/s2'),
        ('name = "girder-4"', 'name = "girder-3"', 'was trained for member "girder-4"'),
        ("girder-4.bundle", "lost.bundle", "there is no such bundle file"),
        ("girder-4.bundle", "first.npy", "is damaged, or is no bundle"),
        ("inferred =", 'strain = "sg1"\ninferred =', "strain or inferred, not both"),
        ('inferred = "girder-4.bundle"', "", "strain is missing"),
    ],
)
def test_a_site_that_does_not_fit_the_bundle_is_refused(folder, old, new, words):
    with pytest.raises(SpanwatchError, match=words):
        Monitor(edited(folder, old, new))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], "needs --member"),
        (["--member", "girder-5"], 'Did you mean "girder-4"'),
        (["--member", "girder-4"], "there is no structure to simulate"),
        (["--member", "girder-4", "--trials", 3], "--trials is for"),
        (["--member", "girder-4", "--channels", "sg1,sg4"], '"sg4" cannot be an input'),
        (["--member", "girder-4", "--recordings", "short.npy"], "Record an hour or more"),
        (["--member", "girder-4", "--recordings", "empty.npy"], "shows a load in 0 windows"),
    ],
)
def test_training_says_what_it_lacks(folder, tmp_path, monkeypatch, options, words):
    monkeypatch.chdir(tmp_path)
    shutil.copy(folder / "gauged.toml", tmp_path)
    np.save("short.npy", recorded(100))
    np.save("empty.npy", np.random.default_rng(0).normal(size=(150_000, 5)) * [1, 1, 0.01, 0.01, 1])
    done = train(tmp_path, *options)
    assert done.exit_code != 0 and words in done.output
    assert not (tmp_path / "girder-4.bundle").exists()


@pytest.mark.parametrize("channels", ["a1,a2", "sg1,a1,a2"])
def test_inputs_that_would_miss_a_standing_overload_are_refused(folder, tmp_path, channels):
    shutil.copy(folder / "gauged.toml", tmp_path)
    samples = np.load(folder / "first.npy")
    samples[:, 0] = np.random.default_rng(0).normal(0, 0.5, len(samples))  # sg1 has come unstuck
    np.save(tmp_path / "run.npy", samples)
    options = ["--member", "girder-4", "--channels", channels, "--recordings", tmp_path / "run.npy"]
    done = train(tmp_path, *options)
    assert done.exit_code != 0 and "can show a load that crawls or stands" in done.output
    assert not (tmp_path / "girder-4.bundle").exists()


def test_where_a_sum_is_as_good_the_report_gives_one_that_works(tmp_path):
    gauged, _ = site_pair(tmp_path, STAYING[:2])
    samples = recorded(1800, names=STAYING[:2])
    np.save(tmp_path / "traffic.npy", np.column_stack([samples, samples @ [0.4, 0.7]]))
    report = train_inferred_member(
        gauged, "girder-4", tmp_path / "b.bundle", [tmp_path / "traffic.npy"], steps=100
    )
    assert "A linear fit is as good" in report.facts[QUESTION]
    keys = report.facts["A fixed sum instead"].partition("keys are ")[2]
    table = f'derived = [{{ name = "sum", method = "sum", {keys} }}]\n'
    site = Site.from_toml(table + far_girder_site(STAYING[:2], member={"strain": "sum", "inferred": None}))
    assert site.derived[0].weights == pytest.approx([0.4, 0.7], abs=0.01)


def test_a_twin_trains_it_with_no_recordings(tmp_path):
    np.savez(tmp_path / "design.npz", **design_model(EVERY))
    gauged, text = site_pair(tmp_path, STAYING, '[[scenario]]\nname = "healthy"\nmodel = "design.npz"\n')
    report = train_inferred_member(gauged, "girder-4", tmp_path / "girder-4.bundle", steps=800)
    assert "trained and tested on a simulation" in report.facts[QUESTION]
    site, samples = Site.from_toml(text, tmp_path / "site.toml"), recorded(1800)
    assert peak_errors(judged(gauged, samples), judged(site, samples)).mean() < 0.2
    member = Monitor(site).config().members["girder-4"]
    assert member.simulation_trained and member.inferred_cov > 0.15
