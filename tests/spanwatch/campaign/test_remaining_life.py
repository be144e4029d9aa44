"""A life rests on the time for which the member's own gauges worked, in the report and in the outlook."""

import numpy as np
import pytest

from edge_runtime.monitor.monitor import Monitor
from spanwatch.campaign.fleet import summary
from spanwatch.campaign.logbook import replay_campaign
from tests.support.archives import write_npy_files
from tests.support.reports import column, report_of
from tests.support.sites import gauge, make_site, quiet, rated

PERIOD, YEAR_S = 200, 365.25 * 86_400
TABLES = (
    gauge(),
    gauge("sg2"),
    gauge("tilt", kind="tilt", unit="deg"),
    rated(),
    rated("other", strain="sg2"),
)


def traffic(rows, noise=0.03):
    """A range of 71 MPa in each period, of which an EN-71 detail takes two million."""
    return 355 / 2 * -np.cos(2 * np.pi * np.arange(rows) / PERIOD)[:, None] + noise * quiet(rows, 3)


def lives(campaign):
    return column(report_of(campaign.history), "Fatigue life", "Remaining life (years)")


def life_years(rate_hz):
    return 2e6 * PERIOD / rate_hz / YEAR_S


@pytest.mark.parametrize("hop", [256, 100])
@pytest.mark.parametrize("fault", ["sticks", "goes blank", "sticks for a while", "loses every other sample"])
def test_a_failed_gauge_does_not_lengthen_the_life(tmp_path, fault, hop):
    samples = traffic(30_000)
    rows = {"sticks for a while": slice(5_000, 25_000), "loses every other sample": slice(10_001, None, 2)}
    samples[rows.get(fault, slice(10_000, None)), 0] = samples[5_000, 0] if "sticks" in fault else np.nan
    site = make_site(*TABLES, hop=hop)
    campaign = replay_campaign(site, write_npy_files(tmp_path, samples, []))
    girder, other = lives(campaign)
    assert other == pytest.approx(life_years(100), rel=0.01)
    if fault == "loses every other sample":  # its cycles are all seen, so the life errs short
        assert girder < other
    else:
        assert (girder, summary(campaign)["coverage"]) == pytest.approx((life_years(100), 1 / 3), rel=0.015)


@pytest.mark.parametrize("flat_after_s", [60, 600], ids=["found", "not yet found"])
def test_a_coarse_gauge_is_not_credited_with_the_time_it_takes_to_be_found_stuck(tmp_path, flat_after_s):
    samples = 5 * np.round(traffic(30_000, noise=0) / 5 + 0.5) - 2.5
    samples[10_000:, 0] = samples[0, 0]
    site = make_site(*TABLES, flat_after_s=flat_after_s)
    campaign = replay_campaign(site, write_npy_files(tmp_path, samples, []))
    assert campaign.worst_gauge("girder").good_s == pytest.approx(100, abs=0.2)


def test_a_dead_tiltmeter_does_not_shorten_the_life(tmp_path):
    samples = traffic(30_000)
    samples[:, 2] = np.nan
    site = make_site(*TABLES)
    campaign = replay_campaign(site, write_npy_files(tmp_path, samples, []))
    assert lives(campaign)[0] == pytest.approx(life_years(100), rel=0.01)


def test_the_outlook_takes_each_members_own_days_across_a_restart():
    rate_hz, day = 0.125, 10_800
    samples = traffic(20 * day + 400)
    samples[:, 2] = np.nan
    samples[np.arange(len(samples)) % day >= 9_200, 1] = np.nan  # 15 % of each day
    samples[15 * day + 200 :, 0] = samples[0, 0]
    site = make_site(*TABLES, rate_hz=rate_hz, window=100, drift_limit_mpa=1000)
    monitor = Monitor(site)
    monitor.feed(samples[:80_000])
    monitor = Monitor(site, monitor.snapshot())
    monitor.feed(samples[80_000:])
    girder, other = monitor.outlook().members.values()
    assert (girder.days, other.days) == (15, 20)
    for member in (girder, other):
        assert member.fatigue_life_years.estimate == pytest.approx(life_years(rate_hz), rel=0.015)


def test_a_members_good_time_is_its_own_when_the_site_file_changes():
    """A life is its damage over this time, so a gauge's earlier time would overstate it."""
    gauges = gauge("sg1"), gauge("sg2")
    monitor = Monitor(make_site(*gauges, rated("old"), rated("moved"), rated("plain", detail=None)))
    monitor.feed(quiet(2560, 2))
    site = make_site(*gauges, rated("old"), rated("moved", strain="sg2"), rated("plain"), rated("new"))
    for _ in range(2):
        monitor = Monitor(site, monitor.snapshot())
        monitor.feed(quiet(256, 2, seed=1))
    assert monitor.fatigue().good_s == pytest.approx(
        {"old": 30.72, "moved": 30.72, "plain": 5.12, "new": 5.12}
    )
