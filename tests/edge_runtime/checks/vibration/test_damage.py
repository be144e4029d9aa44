"""The shipped demo bundle, on its own bridge."""

import numpy as np
import pytest
from msgspec.structs import replace

from edge_runtime.monitor.monitor import Monitor
from edge_runtime.site.health import Scenario
from edge_runtime.site.site import Site
from firmware_bridge.errors import SpanwatchError
from trainer.twin.conditions import draw_conditions
from trainer.twin.demo_bridge import simulate, site_text
from trainer.twin.simulator import Simulator
from trainer.twin.site_twin import twin_of


def bridge(old="", new=""):
    assert old in site_text()
    return Site.from_toml(site_text().replace(old, new))


def stranger(scenario, duration_s, vehicles=None):
    simulator = Simulator(twin_of(bridge()), 100, scenario)
    rng = np.random.default_rng(0)
    conditions = draw_conditions(simulator.twin, simulator.model, duration_s, rng)
    conditions.temperature_degc, conditions.vehicles = 14, conditions.vehicles[:vehicles]
    return simulator.run(conditions, rng).T


@pytest.mark.parametrize("engine", ["litert", "onnx"])
def test_each_state_is_confirmed_in_turn(engine):
    monitor = Monitor(bridge("[models]", f'[models]\nengine = "{engine}"'))
    for index, state in enumerate(["safe", "safe", "safe", "safe", "unsafe"]):
        verdict = monitor.feed(simulate(f"DS-{index}", 900, temperature_degc=30 - 9 * index, seed=index))[-1]
        damage = verdict.damage
        assert (damage.class_name, damage.index, damage.confirmed) == (f"DS-{index}", index, True)
        assert damage.simulation_trained and damage.confidence > 0.8
        assert verdict.state == state and "damage" in verdict.assessed


def test_a_loss_of_resistance_lowers_only_its_members_capacity():
    samples = simulate("DS-2", 700)
    verdicts = Monitor(bridge()).feed(samples)
    first, last = verdicts[0].members, verdicts[-1].members
    assert last["span-1"].capacity_mpa == pytest.approx(0.9 * first["span-1"].capacity_mpa, rel=1e-3)
    assert last["span-2"].capacity_mpa == first["span-2"].capacity_mpa
    assert (
        Monitor(bridge("resistance_loss = 0.10", "resistance_loss = 0.85")).feed(samples)[-1].state
        == "unsafe"
    )


def test_a_class_with_no_stated_consequence_is_unknown():
    verdict = Monitor(bridge('resistance_loss = 0.10\nmembers = ["span-1"]')).feed(simulate("DS-2", 700))[-1]
    assert verdict.state == "unknown" and "states no loss of resistance" in verdict.reasons[0]


@pytest.mark.parametrize(
    "scenario",
    [
        Scenario(name="elsewhere", stiffness_loss=0.3, zones_m=[(46.5, 49.5)]),
        Scenario(name="everywhere", stiffness_loss=0.08, zones_m=[(0, 60)]),
        Scenario(name="modes out of reach", stiffness_loss=0.6, zones_m=[(0, 60)]),
    ],
    ids=lambda scenario: scenario.name,
)
def test_a_change_that_fits_no_class_is_unknown(scenario):
    verdict = Monitor(bridge()).feed(stranger(scenario, 800))[-1]
    assert verdict.state != "safe"
    assert (verdict.damage.class_name, verdict.damage.index, verdict.damage.confirmed) == (
        "unknown",
        -1,
        True,
    )


def test_damage_beyond_the_worst_class_has_that_class_s_state():
    worse = replace(bridge().scenarios[-1], stiffness_loss=0.54)
    verdict = Monitor(bridge()).feed(stranger(worse, 900))[-1]
    assert (verdict.state, verdict.damage.class_name) == ("unsafe", "unknown")
    assert "as grave as class DS-4" in verdict.reasons[0]


def without_highest_mode(name, duration_s):
    samples = simulate(name, duration_s)
    spectra = np.fft.rfft(samples[:, 2:5], axis=0)
    spectra[np.fft.rfftfreq(len(samples), 1 / 100) > 23] = 0
    noise = np.random.default_rng(0).normal(0, 0.03 * samples[:, 2:5].std(), (len(samples), 3))
    samples[:, 2:5] = np.fft.irfft(spectra, len(samples), axis=0) + noise
    return samples


@pytest.mark.parametrize(
    ("before", "after", "confirmed", "state"),
    [
        ("DS-0", "DS-4", "DS-4", "unsafe"),
        ("DS-0", "DS-0", "DS-0", "safe"),
        ("DS-4", "DS-0", "DS-4", "unsafe"),
    ],
)
def test_with_a_mode_missing_damage_is_still_confirmed_but_never_cleared(before, after, confirmed, state):
    monitor = Monitor(bridge())
    monitor.feed(simulate(before, 600))
    verdicts = monitor.feed(without_highest_mode(after, 1100))
    classes = [each.damage.class_name for each in verdicts if each.damage and each.damage.confirmed]
    assert (classes[-1], verdicts[-1].state) == (confirmed, state)


def test_a_night_without_traffic_stays_safe():
    monitor = Monitor(bridge())
    monitor.feed(simulate("DS-0", 600))
    verdicts = monitor.feed(stranger(Scenario(name="healthy"), 1500, vehicles=0))
    assert {(verdict.state, verdict.damage.class_name) for verdict in verdicts} == {("safe", "DS-0")}


def test_a_confirmed_class_outlasts_a_restart_and_dead_sensors():
    monitor = Monitor(bridge())
    monitor.feed(simulate("DS-4", 700))
    samples = simulate("DS-0", 900)
    samples[:, 2:5] = 0
    assert {verdict.state for verdict in Monitor(bridge(), monitor.snapshot()).feed(samples)} == {"unsafe"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rate_hz = 100", "rate_hz = 200", "made for 100 Hz"),
        ('"acc2"', '"other"', 'acceleration channel "acc2"'),
        ('members = ["span-1"]', 'members = ["span1"]', 'Did you mean "span-1"'),
    ],
)
def test_a_bundle_or_scenario_that_does_not_fit_the_site_is_refused(old, new, message):
    with pytest.raises(SpanwatchError, match=message):
        Monitor(bridge(old, new))
