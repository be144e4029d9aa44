import csv
import json
import re

import numpy as np
import pytest
from click.testing import CliRunner

from spanwatch.cli.main import main
from tests.support.archives import write_dated_csv, write_npy_files
from tests.support.sites import gauge, quiet, rated, site_text, with_load

NAME = "=1+1<script>alert(1)</script>"


def spanwatch(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    """Vehicles of 80, 60 and 40 MPa, the first across two windows, and a second without samples."""
    folder = tmp_path_factory.mktemp("campaign")
    (folder / "site.toml").write_text(site_text(gauge(), rated(NAME, detail="AASHTO-C", prior_miner=0.25)))
    samples = with_load(with_load(with_load(quiet(10_000) / 30, 470, 400), 3100, 300), 6000, 200)
    samples[8000:8100] = np.nan
    files = write_npy_files(folder, samples, [])
    options = ["--report", folder / "new" / "out.html", "--tables", folder / "tables"]
    result = spanwatch("replay", folder / "site.toml", *files, *options)
    assert result.exit_code == 0
    return folder, [json.loads(line) for line in result.stdout.splitlines()]


def test_the_tables_agree_with_the_verdicts_and_with_hand_figures(replayed):
    folder, verdicts = replayed
    (life,) = table(folder / "tables" / "fatigue-life.csv")
    damage = (80**3 + 60**3 + 40**3) / (44e8 * 6.894757**3)
    assert float(life["Damage"]) == pytest.approx(damage, rel=0.01)
    assert float(life["Miner's sum"]) == verdicts[-1]["members"][NAME]["miner"]
    assert float(life["Remaining life (years)"]) == pytest.approx(0.75 / damage * 99 / 31_557_600, rel=0.01)
    closed = sum(verdict["members"][NAME]["cycles"] for verdict in verdicts)
    assert sum(int(row["Cycles"]) for row in table(folder / "tables" / "rainflow-matrix.csv")) == closed

    (strength,) = table(folder / "tables" / "strength.csv")
    assert 0 <= float(strength["Lowest beta"]) - min(verdict["beta"] or 9 for verdict in verdicts) < 1e-4
    stresses = [round(float(row["Stress (MPa)"])) for row in table(folder / "tables" / "extreme-events.csv")]
    assert stresses[:4] == [160, 140, 120, 80]
    (fault,) = table(folder / "tables" / "sensor-faults-and-alarms.csv")
    assert fault["Reason"].startswith("sg1: gap") and float(fault["First starts (s)"]) == 79.36


def test_defaults_that_bear_on_the_member_are_listed_as_assumptions(replayed):
    tables = replayed[0] / "tables"
    member = {row["Key"]: row[f"'{NAME}"] for row in table(tables / "member-assumptions.csv")}
    assert (member["stress_factor"], member["gamma_mf"], member["resistance_cov"]) == ("1.0", "1.0", "0.1")
    assert "fy_bias" not in member
    assert {"Key": "target_beta", "Value": "3.5"} in table(tables / "site-assumptions.csv")


def test_the_page_stands_alone_and_names_are_neither_markup_nor_formulas(replayed):
    folder, _ = replayed
    page = (folder / "new" / "out.html").read_text(encoding="utf-8")
    assert (
        "99.00%" in page
        and "Nothing is known of the pauses" in page
        and "Rainflow matrix: =1+1&lt;script" in page
    )
    assert "<script" not in page and str(folder) not in page
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}
    for path in (folder / "tables").iterdir():
        with path.open(encoding="utf-8", newline="") as file:
            assert not any(cell.startswith("=") for row in csv.reader(file) for cell in row)


def test_a_report_is_never_written_over_a_recording(replayed):
    folder, _ = replayed
    recording = folder / "day-0.npy"
    result = spanwatch("replay", folder / "site.toml", recording, "--report", recording)
    assert (result.exit_code, result.stdout) == (1, "") and ".html" in result.stderr
    assert np.load(recording).shape == (10_000, 1)
    named_as_a_table = write_dated_csv(folder / "strength.csv", quiet(300), 0, 300)
    result = spanwatch("replay", folder / "site.toml", named_as_a_table, "--tables", folder)
    assert result.exit_code == 1 and named_as_a_table.read_text().startswith("time,sg1")


def test_an_overload_that_clips_its_gauge_is_the_worst_event(tmp_path, write_site):
    site = write_site(site_text(gauge(range=[-1300, 1300]), rated()))
    samples = np.minimum(with_load(quiet(2000), 900, 1600), 1300)
    spanwatch("replay", site, *write_npy_files(tmp_path, samples, []), "--tables", tmp_path / "tables")
    (strength,), events = (
        table(tmp_path / "tables" / f"{name}.csv") for name in ("strength", "extreme-events")
    )
    assert float(strength["Highest dcr"]) == float(events[0]["dcr"]) == pytest.approx(340 / 300)


def test_a_short_record_of_a_site_with_no_member_still_gives_its_mode(tmp_path, write_site):
    from scipy.signal import lfilter

    pole = np.exp(2 * np.pi * 4.0 * (-0.02 + 1j) / 100)
    samples = lfilter([1e-3], np.poly([pole, pole.conjugate()]).real, quiet(9000), axis=0)
    site = write_site(site_text(gauge("acc", kind="acceleration", unit="m/s2")))
    spanwatch("replay", site, *write_npy_files(tmp_path, samples, []), "--tables", tmp_path / "tables")
    assert float(table(tmp_path / "tables" / "modes.csv")[0]["Frequency (Hz)"]) == pytest.approx(
        4.0, rel=0.02
    )


def test_campaign_reports_each_site_and_names_the_one_that_failed(tmp_path, write_site):
    sites = [write_site(site_text(name=name), f"{name}.toml") for name in ("east", "lost")]
    ramp = np.linspace(0, 400, 1200)[:, None]
    write_npy_files(tmp_path / "archive" / "east", ramp, list(range(100, 1200, 100)))
    result = spanwatch("campaign", *sites, "--files", "archive/{site}/*.npy", "--out", tmp_path / "out")
    assert result.exit_code == 1 and "lost: " in result.stderr
    assert [line.split(",")[:2] for line in result.stdout.splitlines()[1:]] == [
        ["east", "safe"],
        ["lost", "unknown"],
    ]
    # One rising half cycle, so day-10 was read after day-9.
    (life,) = table(tmp_path / "out" / "east" / "fatigue-life.csv")
    assert (life["Cycles"], life["Half cycles"]) == ("0", "1")
    assert (tmp_path / "out" / "east.html").exists()


def test_a_report_from_the_history_has_the_samples_minutes_and_no_stale_table(tmp_path, write_site):
    site, history = write_site(site_text(window=200)), tmp_path / "history.sqlite"
    samples = with_load(quiet(12_000), 7000, 1500)
    recording, tables = write_dated_csv(tmp_path / "a.csv", samples, 0, 12_000), tmp_path / "tables"
    for _ in range(2):
        assert spanwatch("replay", site, recording, "--history", history, "--tables", tables).exit_code == 0
    assert spanwatch("report", history, "--out", tmp_path / "a.html", "--tables", tables).exit_code == 0
    rows = [[float(row[key]) for key in ("min", "mean", "max")] for row in table(tables / "readings.csv")]
    expected = [[each.min(), each.mean(), each.max()] for each in samples.reshape(2, -1)]
    np.testing.assert_allclose(rows, expected, rtol=1e-3, atol=1e-3)
    assert spanwatch("report", history, "--tables", tmp_path / "later").exit_code == 0
    spanwatch("replay", site, recording, "--tables", tables)
    written = [
        {each.name: each.read_text() for each in one.iterdir()} for one in (tables, tmp_path / "later")
    ]
    assert written[0] == written[1] and "fatigue-life.csv" in written[1]
    (tables / "mine.csv").write_text("Member,\n")
    bare = write_site(site_text(gauge(), name="bare"), "bare.toml")
    spanwatch("replay", bare, recording, "--tables", tables)
    assert [each.name for each in tables.iterdir() if "girder" in each.read_text()] == []
    assert (tables / "mine.csv").exists()
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert "UNSAFE, first at 2026-05-04 08:01:" in page and "girder, which reached 12" in page
