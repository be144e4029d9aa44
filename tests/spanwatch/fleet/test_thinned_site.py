"""A site that sends a verdict every ten minutes is alive in between, and its death is still noticed."""

import pytest

from spanwatch.history.history import History
from spanwatch.integrations.home_assistant import discovery
from spanwatch.integrations.prometheus import exposition
from tests.support.listener import Listener
from tests.support.payloads import alarm, config, typed, verdict

CONFIG = config(verdict_every_s=600)


@pytest.fixture
def office():
    listener = Listener()
    listener.hear("config", CONFIG, retained=True)
    listener.hear("alarm", alarm(state="safe", structural=[]), retained=True)
    return listener


def period_verdict(office):
    """Its worst window was its first."""
    period = {"first_time": office.time(590), "last_time": office.time(), "windows": 59, "member_times": {}}
    return verdict(time=office.time(590), period=period)


def is_excused(office):
    return b'spanwatch_awaiting_verdict{site="north-span"} 1.0' in exposition(office.fleet, office.now)


def test_it_is_fresh_for_three_periods_from_the_end_of_the_last(office):
    assert office.hear("verdict", period_verdict(office)).time_s == office.now.utc_s
    assert [office.wait(1799).state, office.wait(2).state] == ["safe", "stale"]
    assert office.wait(20).is_silent and not is_excused(office)
    assert {each["expire_after"] for each in discovery(typed("config", CONFIG))["components"].values()} == {
        1800
    }


def test_its_will_is_believed_at_once_and_a_short_break_leaves_no_doubt(office):
    office.hear("verdict", period_verdict(office))
    assert office.status(online=False).state == "stale" and office.wait(21).is_silent
    assert office.status(online=True).state == "safe"
    office.fleet.report_feed("the connection was lost", office.now)
    assert office.wait(8).state == "stale"
    office.fleet.report_feed(None, office.now)
    assert office.wait(0).state == "safe"
    assert office.hear("alarm", alarm(state="unknown", structural=[])).state == "unknown"


def test_before_its_first_verdict_it_is_not_safe_and_wakes_nobody(office):
    row = office.wait(700)
    assert row.state == "stale" and not row.is_silent and is_excused(office)
    assert office.wait(1200).is_silent and not is_excused(office)


def test_an_old_backlog_is_not_fresh(office):
    old = period_verdict(office)
    office.wait(7200)
    assert office.hear("verdict", old).state == "stale"


@pytest.mark.parametrize(("away_s", "state"), [(300, "safe"), (1900, "stale")])
def test_its_last_verdict_outlasts_a_restart_of_watch(away_s, state):
    office = Listener()
    with History() as history:
        history.add(typed("config", CONFIG), office.now.utc_s)
        history.add(typed("verdict", period_verdict(office)), office.now.utc_s)
        office = Listener(after_s=away_s)
        office.fleet.restore(history)
    assert office.wait(0).state == state
    assert office.wait(1501).state == "stale"
