"""A large archive is judged by a second process, which must change nothing."""

import os
import signal

import numpy as np
import psutil
import pytest
from msgspec.structs import replace

from firmware_bridge.errors import SpanwatchError
from spanwatch.campaign import logbook
from spanwatch.campaign.logbook import replay_campaign
from spanwatch.replay import replay_files
from tests.support.archives import strain_record, write_dated_csv, write_npy_files
from tests.support.sites import gauge, make_site, quiet, rated, with_load

SITE = make_site(gauge(), gauge("sg2"), rated(), rated("beam", strain="sg2"), window=128, rate_hz=10)


@pytest.fixture(autouse=True)
def every_archive_is_large(monkeypatch):
    monkeypatch.setattr(logbook, "LARGE_ARCHIVE_BYTES", 0)
    monkeypatch.setattr(logbook, "has_second_core", lambda: True)


def second_processes():
    return [each for each in psutil.Process().children() if "second_process" in " ".join(each.cmdline())]


def untimed(verdicts):
    return [replace(each, latency_ms=None).to_json() for each in verdicts]


def test_verdicts_and_history_are_those_of_one_process(tmp_path):
    samples, chance = quiet(200_000, 2), np.random.default_rng(0)
    for at in range(500, 199_000, 700):
        samples[at : at + 30] += np.outer(np.hanning(30), [1, 0.6]) * chance.uniform(50, 400)
    samples[60_000:61_000, 1] = np.nan
    paths = write_npy_files(tmp_path, with_load(samples, 190_050, 1500), [70_000])
    verdicts, others = [], set()

    def note(verdict):
        others.update([] if verdicts else second_processes())
        verdicts.append(verdict)

    campaigns = replay_campaign(SITE, paths, note), replay_campaign(SITE, paths, one_core=True)
    assert len(others) == 1 and not second_processes()
    assert untimed(verdicts) == untimed(replay_files(SITE, paths))
    assert campaigns[0].states == campaigns[1].states and len(campaigns[0].states) == 3
    for table in ("readings", "episodes", "extremes", "plateaus", "events", "traces", "hourly", "log"):
        with campaigns[0].history.transaction() as two, campaigns[1].history.transaction() as one:
            rows = two.execute(f"SELECT * FROM {table}").fetchall()
            assert rows and rows == one.execute(f"SELECT * FROM {table}").fetchall(), table


def test_its_warnings_and_errors_arrive_after_the_verdicts_before_them(tmp_path, caplog):
    samples, verdicts = strain_record(3000), []
    paths = [write_dated_csv(tmp_path / f"{at}.csv", samples, at, at + 1500) for at in (0, 1060)]
    (cut,) = write_npy_files(tmp_path, quiet(40_000), [])
    cut.write_bytes(cut.read_bytes()[:-8])
    replay_campaign(make_site(), paths)
    assert caplog.messages[0] == f"{paths[1]}: skipped 440 rows that the file before it also holds."
    with pytest.raises(SpanwatchError, match=r"day-0\.npy: the file is cut off"):
        replay_campaign(make_site(), [cut], verdicts.append)
    assert len(verdicts) >= 127 and not second_processes()


def test_if_either_process_fails_the_other_ends_too(tmp_path):
    paths = write_npy_files(tmp_path, quiet(200_000, 2), [])
    with pytest.raises(ZeroDivisionError):
        replay_campaign(SITE, paths, lambda verdict: 1 / 0)
    assert not second_processes()

    def kill(verdict):
        for each in second_processes() if verdict.first_sample == 0 else ():
            os.kill(each.pid, signal.SIGKILL)

    with pytest.raises(SpanwatchError, match="second process ended early"):
        replay_campaign(SITE, paths, kill)
