import numpy as np
import pytest

from edge_runtime.monitor.monitor import Monitor
from edge_runtime.signals.window import CLIPPED, SPIKE
from edge_runtime.signals.windowing import windows
from firmware_bridge.block import Block
from tests.support.sites import blocks_of, fed, gauge, make_site, quiet, rated, says, with_load

RAILS = {
    "end of the range": ({"range": [-2000, 2000]}, 2000),
    "end of a narrow range": ({"range": [-300, 300]}, -300),
    "24 bits": ({"scale": 0.0002}, 2**23 - 1),
    "16 bits": ({"scale": 0.05}, -(2**15)),
    "12 bits": ({"zero": 2048}, 4095),
    "no volts": ({"zero": 2048}, 0),
    "an amplifier's": ({}, 7812.5),
    "impossible": ({}, 48_900),
}


def states(verdicts):
    return [verdict.state for verdict in verdicts]


def railed(name, begin, end):
    keys, rail = RAILS[name]
    samples = quiet(1536) / keys.get("scale", 1) + keys.get("zero", 0)
    samples[begin:end] = rail
    return make_site(gauge(**keys), rated()), samples


def restarted_at_each(site, blocks):
    monitor, verdicts = Monitor(site), []
    for block in blocks:
        verdicts += monitor.feed(block)
        monitor = Monitor(site, monitor.snapshot())
    return monitor, verdicts


def doubtful(site, samples):
    return [window.doubtful[1, 0] for window in windows(site, [samples]) if window.faults[0] & SPIKE]


@pytest.mark.parametrize("name", RAILS)
@pytest.mark.parametrize(("begin", "end"), [(300, 330), (255, 257), (0, 600), (200, 1025)])
@pytest.mark.parametrize("block", [1, 37, 300])
def test_a_jump_to_a_rail_is_the_sensors_fault(name, begin, end, block):
    site, samples = railed(name, begin, end)
    monitor = Monitor(site)
    if block == 300:
        monitor, verdicts = restarted_at_each(site, blocks_of(samples, block))
    else:
        verdicts = fed(monitor, blocks_of(samples, block))
    touched = range(begin // 256, (end - 1) // 256 + 1)
    assert states(verdicts) == ["unknown" if index in touched else "safe" for index in range(6)]
    assert (monitor.alarm.overloads, verdicts[-1].members["girder"].miner) == ([], 0)
    assert not any(window.faults[0] & CLIPPED for window in windows(site, [samples]))


@pytest.mark.parametrize("name", RAILS)
def test_a_late_block_at_a_rail_latches_nothing(name):
    site, samples = railed(name, 110, 350)
    blocks, monitor = blocks_of(samples, 100), Monitor(site)
    fed(monitor, blocks[:1] + blocks[4:] + blocks[1:4])
    assert (monitor.counts["late_blocks"], monitor.alarm.overloads) == (3, [])


@pytest.mark.parametrize("keys", [{}, {"scale": 0.0003}, {"scale": 0.001, "zero": 2**23 - 1}])
@pytest.mark.parametrize("dtype", [np.int32, np.float64])
def test_an_hx711_with_no_bridge_is_never_believed(keys, dtype):
    counts = np.where(np.random.default_rng(0).random((2560, 1)) < 0.03, 2**22 - 1, 2**23 - 1)
    verdicts = Monitor(make_site(gauge(**keys), rated())).feed(counts.astype(dtype))
    assert set(states(verdicts)) == {"unknown"}
    assert verdicts[-1].members["girder"].miner == 0


def test_an_edge_on_the_way_to_a_rail_is_no_load():
    site, samples = railed("an amplifier's", 300, 330)
    samples[299], samples[330] = 3000, 2500
    assert states(Monitor(site).feed(samples))[:3] == ["safe", "unknown", "safe"]


@pytest.mark.parametrize("garbled", [[48_900], [48_900, 51_200, 47_000], [-145_376, 1, 1234, 2345, 2, 321]])
def test_garbled_lines_are_no_load(garbled):
    samples = quiet(768)
    samples[300 : 300 + len(garbled), 0] = garbled
    verdicts = Monitor(make_site()).feed(samples)
    assert states(verdicts) == ["safe", "unknown", "safe"]
    assert verdicts[-1].members["girder"].miner == 0


@pytest.mark.parametrize("block", [7, 20_000])
@pytest.mark.parametrize("seed", range(4))
def test_a_floating_input_is_no_load(seed, block):
    samples, monitor = quiet(10_240, seed=seed), Monitor(make_site())
    samples[300:9900] *= 400 / 3
    verdicts = fed(monitor, blocks_of(samples, block))
    assert states(verdicts[2:]) == [*["unknown"] * 37, "safe"]
    assert verdicts[1].state != "safe"
    assert verdicts[-1].members["girder"].miner < 1e-4


def test_spikes_do_not_make_a_violent_vibration_pass_for_noise():
    samples = quiet(768) + 1300 * np.sin(np.arange(768) / 4)[:, None] * np.linspace(0, 1, 768)[:, None]
    samples[::50] += 3000
    monitor = Monitor(make_site())
    monitor.feed(samples)
    assert monitor.alarm.overloads


@pytest.mark.parametrize(("level", "noise"), [(1500, 0), (1500, 1), (-3000, 0), (9000, 1)])
@pytest.mark.parametrize("at", [0, 100, 255, 256])
def test_a_step_that_a_structure_can_make_latches_at_once(level, noise, at):
    samples, monitor = quiet(at + 2), Monitor(make_site())
    samples[at:] = level + noise * samples[at:]
    fed(monitor, blocks_of(samples, 1))
    assert monitor.alarm.overloads


@pytest.mark.parametrize(("peak", "state"), [(400, "safe"), (1500, "unsafe")])
@pytest.mark.parametrize("rate_hz", [1, 5])
def test_at_a_low_rate_a_lorry_is_one_sample(peak, state, rate_hz):
    samples = quiet(256)
    samples[20::40] += peak
    (verdict,) = Monitor(make_site(rate_hz=rate_hz, spike_mpa=60)).feed(samples)
    assert (verdict.state, verdict.coverage) == (state, 1)
    assert verdict.members["girder"].miner > 0


@pytest.mark.parametrize(
    ("pulse", "highest"),
    [([1800, 1200], 1800), ([6000] * 30, 6000), ([48_900], np.nan), ([2**23 - 1], np.nan)],
)
def test_a_rejected_reading_is_doubtful_if_a_structure_could_have_given_it(pulse, highest):
    samples = quiet(256)
    samples[100 : 100 + len(pulse), 0] = pulse
    np.testing.assert_equal(doubtful(make_site(), samples), [highest])


def thermal_record(slow, degc):
    strain = gauge(temperature="air", thermal_microstrain_per_degc=12, zero_degc=20)
    site = make_site(strain, gauge("air", kind="temperature", unit="degC", slow=slow), rated())
    samples = np.hstack([quiet(1024), degc[:, None]])
    if slow:
        samples[np.arange(1024) % 50 > 0, 1] = np.nan
    return site, samples


@pytest.mark.parametrize("slow", [False, True])
@pytest.mark.parametrize("wrong", [85, -127, 85.3])
@pytest.mark.parametrize(("begin", "end"), [(0, 1), (0, 1024), (300, 301), (300, 1024)])
def test_a_thermometer_that_steps_is_faulty_and_hides_no_overload(slow, wrong, begin, end):
    degc = np.full(1024, 20.0)
    degc[begin:end] = wrong
    site, samples = thermal_record(slow, degc)
    _, verdicts = restarted_at_each(site, blocks_of(samples, 200))
    touched = range(begin // 256, (end - 1) // 256 + 1)
    assert states(verdicts) == ["unknown" if index in touched else "safe" for index in range(4)]
    assert says(verdicts[begin // 256], "air: spike")
    monitor = Monitor(site)
    fed(monitor, blocks_of(with_load(samples, 600, 1250), 30))
    assert monitor.alarm.overloads[0].dcr == pytest.approx(1.10, abs=0.01)


def test_a_thermometer_is_believed_again_after_an_outage_in_which_the_weather_changed():
    site, samples = thermal_record(False, np.full(1024, 20.0))
    monitor = Monitor(site)
    monitor.feed(Block(samples, 0, 1, time_s=1.8e9))
    verdicts = monitor.feed(Block(samples - [12 * 22, 22], 0, 2, time_s=1.8e9 + 40_000))
    assert set(states(verdicts)) == {"safe"}


@pytest.mark.parametrize("seed", range(20))
def test_faults_give_the_same_verdicts_however_the_samples_are_cut(seed):
    chance = np.random.default_rng(seed)
    site, samples = make_site(gauge(range=[-9000, 9000]), rated(), window=64, hop=40), quiet(600, seed=seed)
    for at in chance.integers(0, 600, 12):
        samples[at : at + chance.choice([1, 2, 5, 70])] = chance.choice(
            [np.nan, 9000, 5e4, 6000, 700, 200, 1500]
        )
    whole, cut = Monitor(site), Monitor(site)
    expected, verdicts = whole.feed(samples), fed(cut, blocks_of(samples, int(chance.integers(1, 9))))
    assert [(each.coverage, each.dcr, each.members["girder"].miner) for each in verdicts] == [
        (each.coverage, each.dcr, each.members["girder"].miner) for each in expected
    ]
    assert bool(cut.alarm.overloads) == bool(whole.alarm.overloads)
