"""What ends the stretch that one verdict stands for."""

import numpy as np
import pytest

from edge_runtime.messages.event import Event
from edge_runtime.monitor.monitor import Monitor
from edge_runtime.monitor.thinning import Thinner, Withheld
from edge_runtime.signals.clock import Clock
from firmware_bridge.block import Block
from tests.support.sites import make_site, quiet, with_load

START_S = 1.8e9


def thinned(site, verdicts, every_s=600):
    sent = []
    thinner = Thinner(site, every_s, Withheld(), sent.append)
    for verdict in verdicts:
        thinner.add_verdict(verdict)
    return thinner, sent


def windows(sent):
    return [each.period.windows if each.period else 1 for each in sent]


def test_periods_keep_their_length_though_windows_do_not_divide_them():
    site = make_site(window=1024)
    _, sent = thinned(site, Monitor(site).feed(quiet(586 * 1024)))
    assert len(sent) == 11 and sum(windows(sent)) == 586 and set(windows(sent[1:])) == {58, 59}


@pytest.mark.parametrize("start_s", [START_S + 3600, START_S - 3600])
def test_no_verdict_spans_a_time_that_was_not_watched(start_s):
    site = make_site()
    first, second = (
        Monitor(site).feed(Block(quiet(1280), 0, stream, time_s))
        for stream, time_s in enumerate((START_S, start_s))
    )
    thinner, sent = thinned(site, first + second)
    thinner.close_period()
    assert windows(sent) == [1, 4, 1, 4] and {each.state for each in sent} == {"safe"}


def test_silence_goes_at_once_and_is_then_thinned_too():
    site = make_site(window=1024)
    monitor = Monitor(site)
    verdicts = monitor.feed(quiet(5 * 1024), Clock(0, START_S, True))
    verdicts += [each for at_s in range(1900) for each in monitor.tick(Clock(at_s, START_S + at_s, True))]
    _, sent = thinned(site, verdicts)
    assert [each.state for each in sent] == ["safe"] * 2 + ["unknown"] * 4 and windows(sent)[:3] == [1, 4, 1]


def test_a_triggered_loggers_last_vehicles_do_not_wait_for_the_next():
    site = make_site(triggered=True)
    monitor, sent = Monitor(site), []
    thinner = Thinner(site, 600, Withheld(), sent.append)
    for index, peak in enumerate(np.linspace(100, 200, 8)):
        samples = with_load(quiet(768, seed=index), 300, peak)
        for verdict in monitor.feed(Block(samples, 0, index, START_S + 30 * index, last=True)):
            thinner.add_verdict(verdict)
        for event in monitor.take_events():
            thinner.add_event(event)
    thinner.tick(0)
    thinner.tick(599)
    assert len(sent) == 1
    thinner.tick(601)
    assert sent[1].period.windows == 23
    assert [(each.id.split("/")[1], each.count) for each in sent if isinstance(each, Event)] == [
        ("5", 6),
        ("6", 1),
        ("7", 1),
    ]
