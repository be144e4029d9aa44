import json
from datetime import datetime, timedelta

import numpy as np
import pytest
from click.testing import CliRunner

from spanwatch import Block, Clock, Monitor, replay_campaign, sn_curve
from spanwatch.campaign.fleet import summary
from spanwatch.cli.replay import command
from tests.support.sites import make_site, quiet, site_text, with_load

DAMAGE = sn_curve("EN-71").damage([80])
"""Of each passage."""


def passage(seed):
    return with_load(quiet(700, seed=seed) / 6, 200, 400, width=200)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Twenty passages in a day, a file for each."""
    folder = tmp_path_factory.mktemp("passages")
    for count in range(20):
        start = datetime(2027, 1, 4) + timedelta(days=count / 20)
        rows = (
            f"{start + timedelta(seconds=row / 100):%Y-%m-%d %H:%M:%S.%f},{strain:.2f}"
            for row, strain in enumerate(passage(count)[:, 0])
        )
        (folder / f"{count:02}.csv").write_text("\n".join(["time,sg1", *rows, ""]))
    return sorted(folder.iterdir())


def life_and_verdicts(files, **keys):
    site, verdicts = make_site(**keys), []
    return summary(replay_campaign(site, files, verdicts.append))["shortest_life_years"], verdicts


def test_life_runs_on_the_calendar_and_the_pauses_are_no_fault(files):
    life, verdicts = life_and_verdicts(files, triggered=True)
    assert {(each.state, *each.reasons) for each in verdicts} == {("safe",)}
    assert life == pytest.approx(1 / (20 * DAMAGE * 365.25), rel=0.08)


def test_events_per_day_and_growth_scale_a_sample_to_a_life(files):
    life = life_and_verdicts(files, triggered=True, events_per_day=100, growth_per_year=0.02)[0]
    assert life == pytest.approx(
        np.searchsorted(np.cumsum(36_525 * DAMAGE * 1.02 ** np.arange(99)), 1), abs=1
    )


@pytest.mark.parametrize("restarts", [False, True])
def test_a_slow_train_counts_once_although_each_bogie_is_an_event(restarts):
    site = make_site(triggered=True, events_per_day=100)
    monitor, events = Monitor(site), 0
    for train in range(4):
        bogies = np.vstack([passage(3 * train + bogie) for bogie in range(3)])
        for first in (0, 1050):
            monitor.feed(Block(bogies[first : first + 1050], first, train + 1, last=bool(first)))
            events += len(monitor.take_events())
            monitor = Monitor(site, monitor.snapshot()) if restarts else monitor
    assert events == 12
    life = monitor.outlook().members["girder"].fatigue_life_years
    assert life.estimate == pytest.approx(1 / (36_525 * 3 * DAMAGE), rel=0.02)


def test_passages_that_were_joined_into_one_recording_count_singly():
    monitor = Monitor(make_site(triggered=True, events_per_day=100))
    monitor.feed(np.vstack([passage(count) for count in range(6)]))
    monitor.flush()
    life = monitor.outlook().members["girder"].fatigue_life_years
    assert life.estimate == pytest.approx(1 / (36_525 * DAMAGE), rel=0.02)


def test_without_the_key_a_reason_names_it_and_there_is_no_life(files):
    life, verdicts = life_and_verdicts(files)
    assert life is None
    assert any("`triggered = true`" in reason for each in verdicts for reason in each.reasons)


def test_a_node_that_boots_for_each_passage_is_neither_looping_nor_silent():
    monitor = Monitor(make_site(triggered=True))
    for count in range(6):
        assert monitor.tick(Clock(3600.0 * count, 1.8e9 + 3600 * count, True)) == []
        verdicts = monitor.feed(Block(passage(count), 0, count + 1, 1.8e9 + 3600 * count))
        assert {each.state for each in verdicts} == {"safe"}
    monitor.flush()
    assert (len(monitor.take_events()), monitor.coverage) == (6, pytest.approx(1))


@pytest.mark.parametrize(
    ("topic", "field"), [("event", "duration_s"), ("alarm", "overloads"), ("fatigue", "members")]
)
def test_replay_prints_any_topic(files, write_site, topic, field):
    arguments = [write_site(site_text(triggered=True)), *files, "--topic", topic]
    messages = [
        json.loads(line)
        for line in CliRunner().invoke(command, list(map(str, arguments))).stdout.splitlines()
    ]
    assert len(messages) == {"event": 20, "alarm": 1, "fatigue": 3}[topic]
    assert all(field in message for message in messages)
