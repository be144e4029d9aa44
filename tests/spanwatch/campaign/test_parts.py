"""An archive judged in parts against the same archive as one stream, and against the `rainflow` package."""

import math

import numpy as np
import pytest
import rainflow
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_runtime.mechanics.fatigue.miner import sn_curve
from edge_runtime.mechanics.reliability.fatigue_beta import fatigue_beta_terms
from firmware_bridge.errors import SpanwatchError
from spanwatch.campaign.logbook import replay_campaign
from spanwatch.campaign.parts import assess_campaigns, split_archive
from tests.support.archives import strain_record, write_dated_csv, write_npy_files
from tests.support.girder_deck import Deck, deck_site, traffic
from tests.support.reports import column, report_of
from tests.support.sites import MPA_PER_MICROSTRAIN, gauge, make_site, quiet, rated, with_load
from trainer.core.report import Table

SITE = make_site()
ROWS = 6000


def in_parts(site, paths):
    (campaign,) = assess_campaigns([(site, paths)], part_mb=0)
    return campaign


def assert_same_count(site, paths):
    whole, split = replay_campaign(site, paths), in_parts(site, paths)
    for name in whole.gauges:
        for expected, joined in zip(whole.gauges[name], split.gauges[name], strict=True):
            np.testing.assert_array_equal(joined.matrix, expected.matrix)
            assert joined.residue_mpa == expected.residue_mpa
            assert joined.max_range_mpa == pytest.approx(expected.max_range_mpa, rel=1e-14)
            assert joined.good_s == pytest.approx(expected.good_s)
            assert joined.damage == pytest.approx(expected.damage, rel=1e-12)
    reports = [report_of(each.history) for each in (whole, split)]
    assert column(reports[0], "Strength", "Highest dcr") == column(reports[1], "Strength", "Highest dcr")
    for heading in ("Cycles", "Half cycles", "Miner's sum", "Remaining life (years)"):
        expected, joined = (column(each, "Fatigue life", heading) for each in reports)
        assert joined == pytest.approx(expected)
    assert (split.elapsed_s, split.counted_s) == pytest.approx((whole.elapsed_s, whole.counted_s))
    assert split.worst_state() == whole.worst_state()
    return split


@settings(max_examples=25)
@given(st.sets(st.integers(1, ROWS - 1), min_size=1, max_size=6), st.integers(0, 99))
def test_cuts_anywhere_give_the_unbroken_count(tmp_path_factory, cuts, seed):
    samples = strain_record(ROWS, seed=seed)
    split = assert_same_count(
        SITE, write_npy_files(tmp_path_factory.mktemp("archive"), samples, sorted(cuts))
    )
    assert split.parts == len(cuts) + 1 or np.diff([0, *sorted(cuts), ROWS]).min() < 3
    cycles = rainflow.count_cycles(samples[:, 0] * MPA_PER_MICROSTRAIN)
    expected = sum(count * sn_curve("EN-71").damage([range_mpa]) for range_mpa, count in cycles)
    assert split.worst_gauge("girder").damage == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("row", [2999, 3000])
def test_a_spike_beside_a_cut_does_no_damage(tmp_path, row):
    samples = strain_record(ROWS)
    samples[row] = 32767
    assert assert_same_count(SITE, write_npy_files(tmp_path, samples, [3000])).worst_state() == "unknown"


def test_each_gauge_of_a_member_is_joined_apart(tmp_path):
    column = (
        '[[member]]\nname = "post"\ncode = "en1993"\nsection = "HEB340"\naction = "combined"\nfy_mpa = 355\n'
    )
    column += 'length_m = 3\nstrain = ["top", "bottom"]\ndetail = "EN-36"\npermanent_stress_mpa = 0\n'
    samples = strain_record(ROWS, 2) * np.repeat([[1.0, 0.2], [0.2, 1.1]], ROWS // 2, axis=0)
    assert_same_count(
        make_site(gauge("top"), gauge("bottom"), column), write_npy_files(tmp_path, samples, [3000])
    )


def test_dated_files_in_any_order_with_a_hole_and_an_overlap(tmp_path):
    samples = strain_record(9000)
    spans = {"c": (0, 2000), "a": (1500, 4000), "d": (6000, 7000), "b": (7000, 9000)}
    paths = [write_dated_csv(tmp_path / f"{name}.csv", samples, *spans[name]) for name in "abcd"]
    split = assert_same_count(SITE, paths)
    assert (split.parts, split.counted_s) == (3, pytest.approx(70))
    assert "gap: 20 s are missing before d.csv" in column(report_of(split.history), "Alarm log", "What")


def test_every_part_gets_the_slow_channels_own_file(tmp_path):
    thermal = gauge(temperature="air", thermal_microstrain_per_degc=10, zero_degc=20)
    site = make_site(thermal, gauge("air", kind="temperature", unit="degC", slow=True), rated())
    samples, air = strain_record(ROWS), np.linspace(10, 30, ROWS).round(1)[:, None]
    paths = [
        write_dated_csv(tmp_path / f"{start}.csv", samples, start, start + 2000) for start in (0, 2000, 4000)
    ]
    paths.append(write_dated_csv(tmp_path / "air.csv", air, 0, ROWS, ["air"], step=300))
    assert assert_same_count(site, paths).parts == 3


def assert_same_report(site, paths):
    whole, split = replay_campaign(site, paths), in_parts(site, paths)
    tables = [
        [each for each in report_of(one.history).panels if isinstance(each, Table)] for one in (whole, split)
    ]
    assert tables[0] == tables[1] and split.states == whole.states
    return split


def test_events_after_an_overload_in_an_earlier_part_are_unsafe(tmp_path):
    samples = with_load(with_load(quiet(3000), 300, 1500), 2200, 200)
    split = assert_same_report(SITE, write_npy_files(tmp_path, samples, [1000, 2000]))
    assert column(report_of(split.history), "Extreme events", "State")[:2] == ["unsafe", "unsafe"]


@pytest.mark.parametrize("limit", [1, 0.5], ids=["miner", "fatigue beta"])
def test_a_detail_that_only_the_parts_together_wear_out(tmp_path, limit):
    paths = write_npy_files(tmp_path, strain_record(ROWS), [2000, 4000])
    damage = replay_campaign(SITE, paths).worst_gauge("girder").damage
    at_one, slope = fatigue_beta_terms(SITE.members[0])
    target = {"fatigue_target_beta": at_one - slope * math.log(limit)} if limit < 1 else {}
    split = assert_same_report(make_site(gauge(), rated(prior_miner=limit - 0.9 * damage), **target), paths)
    assert split.states["safe"] and split.states["unsafe"]


def test_a_gauge_that_sticks_at_a_cut_is_found(tmp_path):
    samples = strain_record(ROWS)
    samples[3072:] = samples[3071]
    assert assert_same_report(SITE, write_npy_files(tmp_path, samples, [3072])).worst_state() == "unknown"


def test_a_drift_that_takes_several_parts_to_show_is_found(tmp_path):
    paths = write_npy_files(tmp_path, 200 + quiet(50_000), [25_000])
    split = assert_same_report(make_site(rate_hz=1), paths)
    assert any("drift" in reason for reason in column(report_of(split.history), "Alarm log", "What"))


def test_a_short_hole_at_a_cut_is_a_gap(tmp_path):
    samples = strain_record(ROWS)
    paths = [write_dated_csv(tmp_path / f"{start}.csv", samples, start, start + 2950) for start in (0, 3000)]
    assert assert_same_report(SITE, paths).worst_state() == "unknown"


def test_an_overload_stays_latched_through_later_parts(tmp_path):
    paths = write_npy_files(tmp_path, with_load(quiet(2560), 300, 1500), [1024, 2048])
    assert in_parts(SITE, paths).states == replay_campaign(SITE, paths).states == {"safe": 1, "unsafe": 9}


@pytest.mark.parametrize(("load", "parts"), [(1, 1), (0, 3)])
def test_an_archive_is_not_cut_in_vain_if_its_first_vehicles_are_compared(tmp_path, load, parts):
    rng = np.random.default_rng(0)
    samples = rng.normal(load * traffic(Deck(), rng, 15, 25), 1)
    paths = write_npy_files(tmp_path, samples, [7500, 15000])
    assert len(split_archive(deck_site(rate_hz=25), paths, part_mb=0)) == parts


def test_one_unreadable_archive_does_not_stop_the_others(tmp_path):
    (good,) = write_npy_files(tmp_path, quiet(600), [])
    missing, empty, fine = assess_campaigns([(SITE, [tmp_path / "absent.npy"]), (SITE, []), (SITE, [good])])
    assert isinstance(missing, SpanwatchError) and "absent.npy" in str(missing)
    assert isinstance(empty, SpanwatchError) and fine.worst_state() == "safe"


def test_the_years_beta_rests_on_the_days_of_every_part(tmp_path):
    site, day = make_site(rate_hz=0.02, window=100, drift_limit_mpa=1000), 1728
    paths = write_npy_files(tmp_path, 20 * quiet(15 * day), [8 * day])
    whole, split = (
        report_of(each.history).facts for each in (replay_campaign(site, paths), in_parts(site, paths))
    )
    assert split["The year's beta"] == whole["The year's beta"] and "at girder" in split["The year's beta"]
