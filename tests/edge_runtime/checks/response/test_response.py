from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.optimize import lsq_linear

from edge_runtime.checks.response.patterns import misfit
from spanwatch import Block, Monitor
from tests.support.girder_deck import Deck, deck_site, jam, traffic
from tests.support.sites import gauge, make_site, quiet, rated, says, with_load

DECKS = [
    Deck(span_m=20, slab=0.006, frequency_hz=5.5),
    Deck(span_m=30, slab=0.002, frequency_hz=3.4, peak=150),
]
RATE_HZ = 25
ALL = (0, 1, 2, 3)
either_deck = pytest.mark.parametrize("deck", DECKS, ids=["20 m", "30 m"])


@cache
def after_an_hour(deck, girders, first_lane):
    monitor, rng = Monitor(deck_site(girders, rate_hz=RATE_HZ, window=256)), np.random.default_rng(200)
    strain = traffic(deck, rng, 60, RATE_HZ, first_lane)[:, girders]
    assert {(each.state, *each.warnings) for each in monitor.feed(rng.normal(strain, 1))} == {("safe",)}
    return monitor.site, monitor.snapshot()


class Bridge:
    """A healthy deck that has been watched for an hour."""

    def __init__(self, deck, girders=ALL, first_lane=0.6):
        self.deck, self.girders, self.rng = deck, girders, np.random.default_rng(201)
        self.monitor = Monitor(*after_an_hour(deck, girders, first_lane))

    def traffic(self, minutes, first_lane=0.6, **changes):
        return traffic(replace(self.deck, **changes), self.rng, minutes, RATE_HZ, first_lane)

    def feed(self, strain):
        return self.monitor.feed(self.rng.normal(strain[:, self.girders], 1))


def states(verdicts):
    return {verdict.state for verdict in verdicts}


def shed_to_neighbour(strain):
    return strain * [0.5, 1, 1, 1] + strain[:, :1] * [0, 0.4, 0, 0] + [-40, 25, 0, 0]


@either_deck
def test_a_girder_that_sheds_half_its_live_load_is_named_within_30_minutes(deck):
    bridge = Bridge(deck)
    verdict = bridge.feed(shed_to_neighbour(bridge.traffic(30)))[-1]
    assert verdict.state == "unknown"
    assert says(verdict, "sg1: its share of each vehicle has fallen")
    assert "response" in verdict.assessed


@either_deck
@pytest.mark.parametrize("girder", ALL)
def test_a_crack_three_metres_from_its_gauge_is_found_within_30_minutes(deck, girder):
    bridge = Bridge(deck)
    crack = (girder, deck.span_m // 2 + 3, 0.8)
    verdict = bridge.feed(np.vstack([bridge.traffic(5, lane, crack=crack) for lane in (0, 1) * 3]))[-1]
    assert verdict.state == "unknown"
    assert says(verdict, f"sg{girder + 1}: its share")


@pytest.mark.parametrize(("girders", "first_lane"), [(ALL, 0.6), ((1, 2), 0.6), ((0, 1), 1.0)])
def test_a_loose_gauge_is_found_within_30_minutes(girders, first_lane):
    bridge = Bridge(DECKS[0], girders, first_lane)
    verdict = bridge.feed(bridge.traffic(30, first_lane) * [1, 0, 1, 1])[-1]
    assert verdict.state == "unknown"
    assert says(verdict, "sg2: it no longer follows the traffic")


@pytest.mark.parametrize("girders", [ALL, (1,)])
def test_a_member_that_sheds_its_dead_load_is_found_within_2_minutes_until_it_returns(girders):
    bridge = Bridge(DECKS[0], girders)
    verdict = bridge.feed(bridge.traffic(2) - np.array([0, 380, 0, 0]))[-1]
    assert verdict.state == "unknown"
    assert says(verdict, "sg2: its level fell at once")
    assert states(bridge.feed(bridge.traffic(120) - np.array([0, 380, 0, 0]))) == {"unknown"}
    assert bridge.feed(bridge.traffic(3))[-1].state == "safe"


@either_deck
def test_a_lasting_step_of_three_vehicles_is_a_warning_within_15_minutes_until_ack(deck):
    bridge = Bridge(deck)
    step = [1.5 * deck.peak, 0, 0, 0]
    for minutes in (15, 240):
        verdict = bridge.feed(bridge.traffic(minutes) + step)[-1]
        assert (verdict.state, verdict.warnings[0][:24]) == ("safe", "sg1: its level has risen")
    bridge.monitor.acknowledge()
    assert bridge.feed(bridge.traffic(15) + step)[-1].warnings == []


@either_deck
@pytest.mark.parametrize("girders", [ALL, (0, 3), (1,)])
def test_a_jam_closed_lanes_a_still_night_and_frost_are_safe(deck, girders):
    bridge = Bridge(deck, girders)
    assert states(bridge.feed(jam(deck, bridge.rng, 45, RATE_HZ))) == {"safe"}
    bridge.feed(bridge.traffic(2))
    for strain in (
        bridge.traffic(45, first_lane=0),
        bridge.traffic(45, first_lane=1),
        np.zeros((4 * 3600 * RATE_HZ, 4)),
        0.85 * bridge.traffic(60, slab=1.3 * deck.slab),
    ):
        assert {(each.state, *each.warnings) for each in bridge.feed(strain)} == {("safe",)}


@pytest.mark.parametrize("girders", [ALL, (0, 3)])
def test_a_lane_that_was_never_used_is_a_warning_at_most(girders):
    bridge = Bridge(DECKS[1], girders, first_lane=1.0)
    verdicts = bridge.feed(bridge.traffic(45, first_lane=0))
    assert states(verdicts) == {"safe"}
    assert "lane that was never used" in verdicts[-1].warnings[0]
    assert bridge.feed(bridge.traffic(45))[-1].warnings == []


@pytest.mark.parametrize("apart", [0.028, 0.031, 0.034])
def test_two_lanes_that_load_the_gauges_almost_alike_as_on_a_box_girder_are_safe(apart):
    tilt = apart / 2 * np.array([-3, -1, 1, 3]) / np.sqrt(5)
    lorry = 100 * np.pad(np.hanning(2 * RATE_HZ), (9 * RATE_HZ, 9 * RATE_HZ))
    for seed in range(12):
        rng = np.random.default_rng(seed)
        strain = np.vstack([np.outer(lorry, 1 + side * tilt) for side in rng.choice([-1, 1], 120)])
        monitor = Monitor(deck_site(ALL, rate_hz=RATE_HZ, window=256))
        assert states(monitor.feed(rng.normal(strain, 0.5))) == {"safe"}


def test_a_year_seen_for_an_hour_each_week_is_safe():
    bridge, first = Bridge(DECKS[0]), 0
    monitor = Monitor(bridge.monitor.site)
    for week in range(52):
        winter = (1 - np.cos(2 * np.pi * week / 52)) / 2
        strain = bridge.traffic(60, slab=0.006 * (1 + 0.3 * (winter > 0.9))) * (1 - 0.1 * winter)
        strain += (np.linspace(0, 12, len(strain)) - 200 * winter)[:, None] * [1, 0.9, 0.8, 0.6]
        verdicts = monitor.feed(Block(bridge.rng.normal(strain, 1), 0, week + 1, 1.8e9 + first))
        first += 7 * 86_400
        assert not any(says(each, "ack") or "its " in "".join(each.warnings) for each in verdicts)
        assert states(verdicts[-300:]) == {"safe"}


def test_a_change_is_never_learned_away_and_outlasts_restarts_and_edits_until_ack():
    bridge = Bridge(DECKS[0])
    bridge.feed(shed_to_neighbour(bridge.traffic(30)))
    assert states(bridge.feed(shed_to_neighbour(bridge.traffic(600)))) == {"unknown"}
    saved = bridge.monitor.snapshot()
    for girders in ((1, 2, 3), ALL):
        bridge.girders = girders
        bridge.monitor = Monitor(deck_site(girders, rate_hz=RATE_HZ, window=256), saved)
        assert states(bridge.feed(shed_to_neighbour(bridge.traffic(30)))) == {"unknown"}
    assert "sg1: its share" in bridge.monitor.acknowledge().cleared[0]
    assert states(bridge.feed(shed_to_neighbour(bridge.traffic(90)))) == {"safe"}


def test_a_change_goes_when_the_readings_return():
    bridge = Bridge(DECKS[0])
    assert bridge.feed(bridge.traffic(30) * [1, 0, 1, 1])[-1].state == "unknown"
    assert bridge.feed(bridge.traffic(30))[-1].state == "safe"


def test_the_others_go_on_without_a_dead_gauge_that_no_member_needs():
    site = make_site(*(gauge(f"sg{each + 1}") for each in ALL), rated(resistance_mpa=400), rate_hz=RATE_HZ)
    bridge = Bridge(DECKS[0])
    bridge.monitor = Monitor(site)
    bridge.feed(bridge.traffic(60))
    assert states(bridge.feed(bridge.traffic(30) * [1, 1, 1, np.nan])) == {"safe"}
    assert bridge.feed(bridge.traffic(30) * [0.5, 1, 1, np.nan])[-1].state == "unknown"


def test_simple_test_signals_are_safe():
    site, rng = (
        make_site(gauge(), gauge("sg2"), rated(), rated("other", strain="sg2")),
        np.random.default_rng(0),
    )
    growing, unrelated = quiet(200_000, 2), quiet(200_000, 2)
    for count, at in enumerate(range(1000, 199_000, 2000)):
        for channel in (0, 1):
            growing = with_load(growing, at, (20 + 4 * count) / (1 + channel), channel=channel)
            unrelated = with_load(unrelated, at, rng.uniform(50, 300), channel=channel)
    standing = quiet(200_000, 2)
    standing[:150_000] += 300
    swinging = quiet(200_000, 2) + 100 * np.sin(np.arange(200_000) / 9000)[:, None]
    for samples in (growing, unrelated, standing, swinging, quiet(200_000, 2) * 13):
        assert states(Monitor(site).feed(samples)) == {"safe"}


@pytest.mark.parametrize("gauges", [1, 2, 4, 12])
def test_the_misfit_is_that_of_scipy(gauges):
    rng = np.random.default_rng(gauges)
    for spread in np.geomspace(0.003, 3, 60):
        rows = rng.normal(1, spread, (rng.integers(2, 48), gauges))
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        # SciPy 1.15's nnls, the last for Python 3.10, gets some of these wrong.
        left = lsq_linear(rows[1:].T, rows[0], (0, np.inf), "bvls", tol=1e-14).fun
        assert misfit(rows[1:], rows[0])[0] == pytest.approx(np.linalg.norm(left), abs=5e-4)
