"""Commits are rare only while the broker would send all that is uncommitted again."""

import itertools

import pytest

from edge_runtime.service.committer import AT_LEISURE_S, COMMIT_EVERY_S
from edge_runtime.service.connection import Receipts
from edge_runtime.service.site_runner import SiteRunner
from edge_runtime.signals.clock import Clock
from edge_runtime.site.site import Site
from firmware_bridge.links import event_loop
from firmware_bridge.links.mqtt_client import Message
from tests.support.live_site import frames, site_toml, traffic

ROWS = 50
STEP_S = ROWS / 100


class SimulatedLink:
    """A site and its broker on a clock that the test moves. The store is real."""

    def __init__(self, site, monkeypatch):
        self.now_s, self.commits_s, self.acknowledged, self.sent = 0.0, [], 0, 0
        self.most_held_back, self.connections = 0, 1
        self.version, self.connected, self.has_room, self._answers = "5", True, True, []
        monkeypatch.setattr("time.monotonic", lambda: self.now_s)
        self.loop = event_loop.EventLoop()
        self.loop.in_thread = lambda blocking, then: then(blocking())
        self.runner = SiteRunner(self.loop, site)
        self.runner.publisher.client = self
        self.runner.intakes[""].unwatched.is_catching_up = False
        self.runner.committer.on_durable = self._committed
        self.receipts = Receipts(self, self.runner)

    def publish(self, topic, payload, done=None, **_):
        self._answers += [done] if done else []

    def ack(self, *receipts):
        self.acknowledged += len(receipts)

    def play(self, payloads, qos=1, window=65_535):
        """One payload in each step, or none where it is None. The broker holds back what its window lacks."""
        queue = []
        for payload in payloads:
            queue += [payload] if payload else []
            while queue and self.sent - self.acknowledged < window:
                self.sent += 1
                receipt = (1, self.sent) if qos else None
                self.receipts.give(
                    Message("spanwatch/span/samples", queue.pop(0), False, self.now_s, receipt)
                )
            while self._answers and self.connected:
                self._answers.pop(0)(None)
            self.now_s += STEP_S
            self.runner.tick(Clock(self.now_s, 1.8e9 + self.now_s, True))
            self.receipts.tick(self.now_s)
            self.loop.run_once(0)
            self.most_held_back = max(self.most_held_back, len(queue))

    def close(self):
        assert "internal" not in self.runner.durable.faults.standing
        self.runner.durable.close()
        self.loop.__exit__()

    def _committed(self):
        self.commits_s.append(self.now_s)
        self.receipts.acknowledge_committed()

    def waits_s(self, since_s=20):
        later = [each for each in self.commits_s if each > since_s]
        return [after - before for before, after in itertools.pairwise(later)]


@pytest.fixture
def link_with(write_site, monkeypatch, request):
    def make(service=""):
        toml = site_toml("mqtt://127.0.0.1", window=1024, top="check_rate = false", service=service)
        link = SimulatedLink(Site.load(write_site(toml)), monkeypatch)
        request.addfinalizer(link.close)
        return link

    return make


def blocks(seconds):
    return frames(traffic(100 * seconds), ROWS)[:-1]


def test_input_that_the_broker_holds_is_committed_just_after_every_fourth_window(link_with):
    link = link_with()
    link.play(blocks(200))
    assert link.waits_s() == pytest.approx([4 * 10.24] * 3, abs=STEP_S)
    assert max(link.waits_s()) <= AT_LEISURE_S
    assert link.acknowledged == link.commits_s[-1] / STEP_S


@pytest.mark.parametrize(("qos", "service"), [(0, ""), (1, "commit_every_s = 4")])
def test_input_at_qos_0_is_committed_in_time_and_so_is_any_if_the_site_asks(link_with, qos, service):
    link = link_with(service)
    link.play(blocks(60), qos)
    assert max(link.waits_s()) <= COMMIT_EVERY_S


def test_verdicts_that_no_broker_takes_are_committed_in_time(link_with):
    link = link_with()
    link.connected = link.has_room = False
    link.play(blocks(100))
    assert max(link.waits_s()) <= 10.24 + STEP_S


def test_input_is_committed_once_it_stops(link_with):
    link = link_with()
    link.play([*blocks(100), *[None] * 12])
    assert link.acknowledged == link.sent


@pytest.mark.parametrize("window", [10, 32])
def test_a_broker_with_a_small_window_is_not_kept_waiting(link_with, window):
    link = link_with()
    link.play(blocks(100), window=window)
    assert link.most_held_back <= 2


def test_a_change_of_state_is_committed_in_time(link_with):
    link, samples = link_with(), traffic(8000)
    samples[6000:] = samples[6000]
    link.play(frames(samples, ROWS)[:-1])
    assert link.runner.durable.monitor.alarm.state == "unknown"
    assert link.commits_s[-1] > 61
