import numpy as np
import pytest

from edge_runtime.monitor.monitor import Monitor
from edge_runtime.signals.clock import Clock
from firmware_bridge.block import Block
from tests.support.sites import gauge, make_site, quiet, rated, says, with_load

UTC_S = 1.8e9


def states(verdicts):
    return [verdict.state for verdict in verdicts]


def coarse(samples):
    return 2 * np.round(samples / 2)


def coarse_traffic(count, channels=1):
    return coarse(60 * np.sin(np.arange(count)[:, None] / 15) + quiet(count, channels) / 10)


def two_gauges(zeros=(0, 0), **keys):
    return make_site(gauge("sg1", zero=zeros[0]), gauge("sg2", zero=zeros[1]), rated(), **keys)


@pytest.mark.parametrize("level", [0, 37.5, -200])
def test_a_gauge_is_unknown_until_it_shows_life(level):
    verdicts = Monitor(make_site()).feed(level + np.vstack([np.zeros((512, 1)), quiet(256)]))
    assert states(verdicts) == ["unknown", "unknown", "safe"]
    assert says(verdicts[0], "sg1: flat")


@pytest.mark.parametrize("once_alive", [False, True])
@pytest.mark.parametrize("every", [1500, 30_000])
@pytest.mark.parametrize("width", [1, 90])
def test_blips_of_one_step_are_not_life(once_alive, every, width):
    samples = 2.0 * (np.arange(300, 120_300)[:, None] % every < width)
    monitor = Monitor(make_site())
    monitor.feed(quiet(2560 * once_alive))
    assert set(states(monitor.feed(samples))) == {"unknown"}


@pytest.mark.parametrize("zeros", [(0, 0), (0, 5), (5, 0)])
@pytest.mark.parametrize(("still", "state"), [(256, "safe"), (2560, "unknown")])
def test_life_and_death_outlast_a_restart_and_a_new_zero(zeros, still, state):
    monitor = Monitor(two_gauges(flat_after_s=20))
    monitor.feed(np.vstack([coarse_traffic(1024, 2), np.zeros((still, 2))]))
    monitor = Monitor(two_gauges(zeros, flat_after_s=20), monitor.snapshot())
    assert states(monitor.feed(np.zeros((512, 2)))) == [state] * 2


@pytest.mark.parametrize("factor", [1e-6, 1e-3])
def test_strain_or_millistrain_that_is_read_as_microstrain_is_not_plausible(factor):
    verdicts = Monitor(make_site()).feed(factor * with_load(quiet(2560) / 3, 600, 1500, width=400))
    assert set(states(verdicts)) == {"unknown"}
    assert says(verdicts[-1], "check its unit")


def test_a_very_quiet_gauge_is_believed_from_its_first_load_on():
    verdicts = Monitor(make_site()).feed(with_load(quiet(1024) / 1000, 300, 20))
    assert states(verdicts) == ["unknown", "safe", "safe", "safe"]


@pytest.mark.parametrize("rounded", [False, True])
@pytest.mark.parametrize("turn", [16, 25, 100, 128])
def test_a_stuck_buffer_is_a_fault_that_adds_no_fatigue(turn, rounded):
    samples = with_load(quiet(4096), 1000, 400)
    samples[1024:3072, 0] = np.resize(samples[1024 - turn : 1024], 2048)
    verdicts = Monitor(make_site()).feed(samples.round() if rounded else samples)
    assert states(verdicts[5:]) == ["unknown"] * 7 + ["safe"] * 4
    assert says(verdicts[5], "sg1: looped")
    assert verdicts[11].members["girder"].miner == verdicts[4].members["girder"].miner


def test_a_stuck_buffer_gives_no_readings_and_keeps_an_amber_standing():
    site = make_site(gauge(), '[[limit]]\nchannel = "sg1"\namber = 2\n')
    last = Monitor(site).feed(np.tile(quiet(64), (16, 1)))[-1]
    assert (last.state, last.channels["sg1"].max) == ("unknown", None)
    assert any("amber" in each for each in last.warnings)


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
@pytest.mark.parametrize("turn", [2, 10, 16, 50, 128])
def test_a_pure_tone_is_no_loop(turn, dtype):
    tone = np.tile(200 * np.cos(2 * np.pi * np.arange(turn) / turn), 2048)[:2048, None]
    assert set(states(Monitor(make_site()).feed(tone.astype(dtype)))) == {"safe"}


@pytest.mark.parametrize("rest", [0, 1500])
def test_a_gauge_that_never_showed_life_does_not_hide_an_overload(rest):
    samples = np.full((256, 1), float(rest))
    samples[100:] = 1500
    assert states(Monitor(make_site()).feed(samples)) == ["unsafe"]


def test_a_coarse_gauge_may_rest_for_a_night_but_not_for_a_day():
    monitor = Monitor(make_site(rate_hz=1, window=600))
    monitor.feed(coarse_traffic(1200))
    assert set(states(monitor.feed(np.zeros((12 * 3600, 1))))) == {"safe"}
    assert monitor.feed(np.zeros((12 * 3600, 1)))[-1].state == "unknown"


@pytest.mark.parametrize("step", [2, 5])
def test_sudden_loads_on_a_coarse_gauge_are_not_taken_for_noise(step):
    chance, seconds = np.random.default_rng(3), np.arange(20 * 86_400)
    by_day = np.abs(seconds / 3600 % 24 - 14) < 8
    lorries = (chance.random(len(seconds)) < np.where(by_day, 1 / 90, 1 / 7200)) * chance.uniform(
        30, 250, len(seconds)
    )
    strain = (
        np.convolve(lorries, [0.3, 1, 0.3], "same") + seconds / 5e5 + chance.normal(0, 0.28, len(seconds))
    )
    verdicts = Monitor(make_site(rate_hz=1, window=600)).feed(step * np.round(strain[8 * 3600 :] / step))
    assert states(verdicts).count("safe") >= 0.999 * len(verdicts)


def test_a_coarse_gauge_may_not_rest_while_loads_pass_its_neighbour():
    monitor, samples = Monitor(two_gauges()), coarse_traffic(64_000, 2)
    samples[1024:, 0] = 0
    found = states(monitor.feed(samples))
    assert (set(found[:230]), set(found[240:])) == ({"safe"}, {"unknown"})


@pytest.mark.parametrize(("wander", "state"), [(0, "unknown"), (1, "safe")])
def test_a_slow_gauge_shows_life_from_reading_to_reading(wander, state):
    site = make_site(gauge(slow=True), gauge("fast"), rated(), rate_hz=1, window=300)
    samples = np.hstack([np.full((6000, 1), np.nan), quiet(6000)])
    samples[::600, 0] = 20 + wander * quiet(10)[:, 0]
    assert set(states(Monitor(site).feed(samples))[4:]) == {state}


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("rounded", [False, True])
def test_a_flat_top_in_a_noisy_signal_is_clipping(sign, rounded):
    samples = sign * with_load(quiet(768), 300, 1500).clip(max=300)
    verdicts = Monitor(make_site()).feed(np.round(samples) if rounded else samples)
    assert states(verdicts) == ["safe", "unknown", "safe"]
    assert says(verdicts[1], "clipped")


@pytest.mark.parametrize(("noise", "step"), [(3, 1e-9), (3, 1), (1, 1), (0.3, 2), (0.8, 2), (0, 2)])
def test_standing_and_passing_lorries_are_not_clipping(noise, step):
    chance = np.random.default_rng(1)
    lorries = [
        np.interp(np.arange(1500), np.cumsum(chance.integers(15, 350, 4)), [0, 1, 1, 0])
        * chance.uniform(50, 300)
        for _ in range(200)
    ]
    samples = np.concatenate(lorries) + chance.normal(0, noise, 300_000)
    verdicts = Monitor(make_site()).feed(step * np.round(samples / step))
    assert not any(says(verdict, "clipped") for verdict in verdicts)
    assert states(verdicts[2:]).count("safe") >= 0.998 * len(verdicts[2:])


@pytest.mark.parametrize("kept", [0.05, 0.5, 0.7])
def test_many_short_gaps_are_a_gap(kept):
    samples = quiet(1000)
    samples[np.arange(1000) % 20 * 7 % 20 >= 20 * kept] = np.nan
    (verdict,) = Monitor(make_site(window=1000, max_gap_s=0.5)).feed(samples)
    assert (verdict.state, says(verdict, "gap")) == ("unknown", True)
    assert verdict.coverage == pytest.approx(kept)


@pytest.mark.parametrize("burst", [20, 256, 700, 3000])
@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("numbering", ["stream", "counter", "none"])
@pytest.mark.parametrize("times", ["own", "arrivals"])
def test_a_node_in_a_reboot_loop_is_unknown_until_it_stays_up(burst, last, numbering, times):
    monitor, verdicts, period_s = Monitor(make_site()), [], burst / 100 + 9.6

    def run(boot, count):
        samples = quiet(count, seed=boot)
        for row in range(0, count, 20):
            at_s = boot * period_s + row / 100
            block = Block(
                samples[row : row + 20],
                None if numbering == "none" else row,
                boot + 1 if numbering == "stream" else None,
                time_s=UTC_S + at_s if times == "own" else None,
                last=last and row + 20 >= count,
            )
            yield from monitor.tick(Clock(at_s, UTC_S + at_s))
            yield from monitor.feed(block, Clock(at_s + 0.2, UTC_S + at_s + 0.2))

    for boot in range(20):
        verdicts += list(run(boot, burst))[: None if boot > 1 else 0]
    assert set(states(verdicts)) == {"unknown"}
    assert monitor.coverage == pytest.approx(burst / 100 / period_s, rel=0.3)
    assert list(run(20, 2 * burst + 3000))[-2].state == "safe"


def test_recordings_that_follow_on_are_no_reboot_loop():
    monitor = Monitor(make_site())
    blocks = [Block(quiet(512, seed=at), 0, at + 1, time_s=UTC_S + 5.12 * at, last=True) for at in range(5)]
    assert {verdict.state for block in blocks for verdict in monitor.feed(block)} == {"safe"}


@pytest.mark.parametrize("at", [300, 420, 450])
def test_a_noisy_gauge_that_sticks_for_part_of_a_window_is_flat(at):
    samples = quiet(1024)
    samples[at : at + 60] = 1.0
    assert [verdict.state for verdict in Monitor(make_site()).feed(samples)] == [
        "safe",
        "unknown",
        "safe",
        "safe",
    ]
