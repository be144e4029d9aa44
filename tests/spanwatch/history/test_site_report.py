"""What the report tells its reader, from recordings and from a live site's messages."""

import re
from itertools import cycle

import numpy as np
import pytest

from edge_runtime.monitor.monitor import Monitor
from firmware_bridge.block import Block
from spanwatch.campaign.logbook import replay_campaign
from spanwatch.history.history import History
from spanwatch.history.period import ALWAYS, Period
from spanwatch.pages.report import render_report
from tests.support import payloads
from tests.support.archives import write_dated_csv, write_npy_files
from tests.support.recordings import csv_text, stamps
from tests.support.reports import column, panel, report_of
from tests.support.sites import gauge, make_site, quiet, rated, with_load

START_S = 1_777_881_600  # 2026-05-04 08:00, as in the dated files


@pytest.fixture
def replayed(tmp_path):
    def report(site, samples):
        return report_of(replay_campaign(site, write_npy_files(tmp_path, samples, [])).history)

    return report


def watched(site, samples):
    """The history that `watch` would have kept."""
    monitor, history, rows = Monitor(site), History(), round(60 * site.rate_hz)
    with history.transaction():
        history.add(monitor.config(), START_S)
        for at in range(0, len(samples), rows):
            verdicts = monitor.feed(Block(samples[at : at + rows], at, 1, START_S + at / site.rate_hz))
            for message in (*verdicts, *monitor.take_events(), monitor.fatigue(), monitor.outlook()):
                history.add(message, START_S)
    return history


def test_a_live_site_gets_the_figures_of_its_recordings_but_no_trace(replayed):
    site = make_site(window=200, growth_per_year=0.02)
    samples = with_load(with_load(quiet(24_000), 900, 450), 5000, 400)
    samples[12_000:] = samples[11_999]
    live, recorded = report_of(watched(site, samples)), replayed(site, samples)
    for title in ("Fatigue life", "Strength"):
        assert panel(live, title).rows[0][:8] == pytest.approx(panel(recorded, title).rows[0][:8])
    assert column(live, "Fatigue life", "Good time (s)") == [pytest.approx(120, abs=1)]
    for fact in ("Shortest fatigue life", "Coverage", "Windows"):
        assert live.facts[fact] == recorded.facts[fact]
    assert "at girder" in live.facts["Shortest fatigue life"]
    assert ["detail", "EN-71"] in panel(live, "Member assumptions").rows
    assert "holds no samples" in panel(live, "Trace").text
    assert ["permanent_stress_mpa", "80.0"] in panel(live, "Member assumptions").rows
    assert ["zero", "0.0"] in panel(live, "Channel assumptions").rows
    assert "Shear, torsion" in panel(live, "Method").text


def test_a_period_has_its_own_cycles_and_the_whole_miners_sum():
    samples = with_load(with_load(quiet(72_000), 900, 450), 50_000, 450)
    history = watched(make_site(rate_hz=10, window=100), samples)
    whole, later = report_of(history), report_of(history, Period(START_S + 3600))
    (miner,) = column(whole, "Fatigue life", "Miner's sum")
    assert column(later, "Fatigue life", "Miner's sum") == [miner]
    assert column(later, "Fatigue life", "Damage") == [pytest.approx(miner / 2, rel=0.1)]


def test_each_load_is_one_row_and_the_largest_is_drawn(replayed):
    samples = quiet(60_000)
    samples[5000:40_000] += 400
    for at, peak in ((45_000, 1500), (46_000, 1510), (47_000, 1500), (51_160, 700)):  # The last spans a cut.
        samples = with_load(samples, at, peak)
    report = replayed(make_site(window=1024), samples)
    stresses = [each for each in column(report, "Extreme events", "Stress (MPa)") if each > 100]
    assert stresses == pytest.approx([382, 380, 380, 220, 162], abs=3)
    times_s, strain = panel(report, "Trace: girder").series["sg1"]
    assert strain == pytest.approx(samples[45_056 - 512 : 45_056 + 1536, 0], rel=1e-6)
    assert times_s[512] == 0


def test_a_clipped_overload_does_not_swallow_its_neighbours(replayed):
    samples = quiet(12_000)
    for at, peak in ((4500, 1300), (5500, 1600), (6500, 1400)):
        samples = with_load(samples, at, peak)
    report = replayed(make_site(gauge(range=[-1500, 1500]), rated(), window=1024), np.minimum(samples, 1500))
    assert column(report, "Extreme events", "Stress (MPa)")[:3] == pytest.approx([380, 360, 340], abs=2)


def test_a_long_recording_keeps_the_traces_of_its_largest_loads(replayed):
    samples = quiet(200_000)
    for at, peak in ((20_010, 300), (70_010, 450), (130_010, 350), (190_010, 400)):
        samples = with_load(samples, at, peak)
    traces = [each for each in replayed(make_site(window=100), samples).panels if "Trace" in each.title]
    assert [np.nanmax(each.series["sg1"][1]) for each in traces] == pytest.approx(
        [450, 400, 350, 300], abs=10
    )


def test_no_overload_is_pushed_out(replayed):
    samples = quiet(22_000)
    for count in range(20):
        samples = with_load(samples, 1100 + 1024 * count, 1200 + 20 * count)
    assert sum(dcr > 1 for dcr in column(replayed(make_site(), samples), "Extreme events", "dcr")) == 20


@pytest.mark.parametrize(
    ("member", "keys", "peak", "words"),
    [
        ({}, {}, 1500, r"girder was overloaded: it reached 12\d.\d% of its design resistance"),
        ({}, {}, 700, r"safety index \(beta\) fell to \d.\d\d, and should be at least 3.5"),
        ({"prior_miner": 0.9}, {"fatigue_target_beta": 3}, 9, r"fell to \d.\d\d, and should be at least 3\."),
        ({"prior_miner": 1.2}, {}, 9, "has used 120.0% of its fatigue life"),
    ],
)
def test_the_cause_is_in_words_and_has_its_figure(replayed, member, keys, peak, words):
    facts = replayed(make_site(gauge(), rated(**member), **keys), with_load(quiet(2000), 900, peak)).facts
    assert facts["Finding"].startswith("UNSAFE") and re.search(words, facts["Cause"])


def told(**fields):
    history = History()
    verdict = payloads.verdict(state="unsafe", **fields)
    history.add(payloads.typed("verdict", verdict), START_S)
    return history


def test_a_deflection_is_given_beside_its_limit():
    members = {"girder": payloads.verdict()["members"]["girder"] | {"deflection_mm": 31.5}}
    history = told(reasons=["girder: deflection is above the limit of 25 mm"], members=members)
    assert report_of(history).facts["Cause"] == "girder bent too far: by 31.5 mm, where 25 mm is allowed."


@pytest.mark.parametrize("is_simulated", [True, False])
def test_a_class_learned_from_a_simulation_says_so(is_simulated):
    damage = {"class": "crack", "index": 1, "confidence": 1, "confirmed": True}
    history = told(
        reasons=['damage "crack" is confirmed, and it is marked unsafe'],
        damage=damage | {"simulation_trained": is_simulated},
    )
    assert ("trained on a simulation" in report_of(history).facts["Cause"]) == is_simulated


@pytest.mark.parametrize("pause", [3500, 360_000], ids=["35 s", "an hour"])
def test_a_pause_between_files_is_not_unknown_but_a_lost_gauge_is(tmp_path, pause):
    site, samples, names = make_site(gauge(), gauge("sg2"), rated()), quiet(pause + 5000, 2), ("sg1", "sg2")

    def finding():
        paths = [write_dated_csv(tmp_path / f"{at}.csv", samples, at, at + 2500, names) for at in starts]
        return report_of(replay_campaign(site, paths).history).facts["Finding"]

    starts = (0, pause + 2500)
    assert finding().startswith("SAFE whenever it was measured") and "UNKNOWN" not in finding()
    samples[1000:, 0] = np.nan
    assert "UNKNOWN" in finding()


def test_a_gauge_that_sticks_three_times_has_three_dated_rows(tmp_path):
    samples = quiet(18_000)
    for at in (1000, 7000, 13_000):
        samples[at : at + 3000] = samples[at]
    path = write_dated_csv(tmp_path / "a.csv", samples, 0, 18_000)
    report = report_of(replay_campaign(make_site(window=200, flat_after_s=10), [path]).history)
    rows = [row for row in panel(report, "Alarm log").rows if "flat" in row[3]]
    assert [(start[:17], end[11:19]) for start, end, *_ in rows] == [
        (f"2026-05-04 08:0{minute}:", f"08:0{minute}:40") for minute in range(3)
    ]


def test_an_overload_during_a_fault_is_on_the_chart_and_a_clipped_one_is_at_least_that(replayed):
    site = make_site(gauge(range=[-1300, 1300]), gauge("sg2"), rated(), rated("other", strain="sg2"))
    samples = np.minimum(with_load(quiet(2000, 2), 900, 1600), 1300)
    samples[500:, 1] = np.nan
    report = replayed(site, samples)
    assert np.nanmax(panel(report, "Share of design").series["highest"][1]) == pytest.approx(340 / 300)
    assert np.nanmin(panel(report, "Reliability index").series["lowest"][1]) < 0
    assert all("at least 113.3%" in report.facts[fact] for fact in ("Cause", "Governing member"))
    assert column(report, "Extreme events", "Note")[0].startswith("at least")
    assert "Range from (MPa)" not in render_report(report)


def test_a_replay_keeps_the_changes_of_the_alarm(tmp_path):
    path = write_dated_csv(tmp_path / "a.csv", with_load(quiet(2000), 900, 1500), 0, 2000)
    with History() as kept:
        for _ in range(2):
            kept.absorb(replay_campaign(make_site(), [path]).history, "span")
        with kept.reading("span") as site:
            entries = site.log.during(ALWAYS)[::-1]
    assert [each.state for each in entries if each.kind == "alarm"] == ["safe", "unsafe", "unsafe"]
    assert [each.text for each in entries if each.kind == "overload"] == ["girder"]


def trains(tmp_path, hours, **keys):
    """The history of a triggered logger that recorded one load at each of these hours."""
    paths = [tmp_path / f"{hour}.csv" for hour in hours]
    for path, hour, peak in zip(paths, hours, cycle((400, 430)), strict=False):
        times = stamps(3600 * hour + np.arange(1000) / 100)
        path.write_text(csv_text("time,sg1", times, with_load(quiet(1000), 400, peak)[:, 0]))
    return replay_campaign(make_site(triggered=True, **keys), paths).history


def test_a_triggered_loggers_pauses_are_no_outage(tmp_path):
    report = report_of(trains(tmp_path, [0, 6, 12, 24, 48 - 0.5], events_per_day=90, growth_per_year=0.02))
    assert report.facts["Finding"] == "SAFE. Every check passed on everything that triggered the logger."
    assert report.facts["Vehicles or trains"] == "5, or 2.5 a day of measurement"
    assert panel(report, "Alarm log").rows == []
    hours = dict(panel(report, "Availability").rows)
    assert (hours["no samples"], hours["between triggered recordings"]) == (0, pytest.approx(47.5, abs=0.02))
    life = report.facts["Shortest fatigue life"]
    assert "for 90 events a day, with a growth of 2 % a year" in life
    estimate, low, high = map(float, re.search(r"^(\S+) years.* interval of (\S+) to (\S+)", life).groups())
    yearly = np.mean(column(report, "Largest events", "Damage")) * 90 * 365.25
    assert low < estimate == pytest.approx(np.log1p(0.02 / yearly) / np.log(1.02), rel=0.01)
    assert estimate < high


def test_a_triggered_logger_that_is_silent_for_days_has_an_outage(tmp_path):
    report = report_of(trains(tmp_path, [0, 1, 73, 74]))
    assert column(report, "Alarm log", "Kind") == ["outage"]
    assert dict(panel(report, "Availability").rows)["no samples"] == pytest.approx(72, abs=0.01)


def test_a_site_with_no_detail_is_told_so_and_not_to_measure_more(replayed):
    report = replayed(make_site(gauge(), rated(detail=None)), quiet(3000))
    assert report.facts["Shortest fatigue life"] == "Not assessed: no member has a fatigue detail"


def test_the_summary_tells_of_warnings_and_the_trend_has_their_levels(replayed):
    site = make_site(gauge(), '[[limit]]\nchannel = "sg1"\namber = 100\nred = [-150, 900]\n')
    report = replayed(site, with_load(quiet(3000), 900, 200))
    assert report.facts["Finding"].startswith("SAFE")
    assert report.facts["Warnings"] == "sg1: the reading is above its amber limit of 100 microstrain."
    assert "Shortest fatigue life" not in report.facts
    assert panel(report, "Trend: sg1").levels == {"amber": [-100, 100], "red": [-150, 900]}
