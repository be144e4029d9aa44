"""Published figures against exact decimal arithmetic."""

import json
import math
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_UP, Context, Decimal

import msgspec
import numpy as np
import pytest

from edge_runtime.messages.json_kernel import to_json
from edge_runtime.messages.verdict import ChannelFeatures, MemberVerdict
from edge_runtime.monitor.monitor import Monitor
from tests.support.sites import gauge, make_site, quiet, rated, with_load


def published(message):
    return json.loads(to_json(message))


def member(value):
    return MemberVerdict("safe", value, value, None, value, None, value, value, 0, value, value, value)


def reading(mean, low, high):
    return published(ChannelFeatures(None, None, None, None, None, mean, low, high))


def test_each_figure_has_its_digits_and_is_rounded_against_the_structure():
    rng = np.random.default_rng(0)
    values = rng.choice([-1, 1], 3000) * 10 ** np.r_[rng.uniform(-12, 3.9, 2000), rng.uniform(-250, 0, 1000)]
    for value in [*values.tolist(), *np.round(values, 3).tolist(), 1.0, 0.001, 9.99996, 1e-5, 999.99999]:
        found = json.loads(to_json(member(value)), parse_float=Decimal)
        for name, digits, way in [
            ("beta", 5, ROUND_FLOOR),
            ("fatigue_beta", 5, ROUND_FLOOR),
            ("dcr", 5, ROUND_CEILING),
            ("pf", 4, ROUND_CEILING),
        ]:
            assert found[name] == Context(digits, way).create_decimal(repr(value)), (name, value)
        nearest = Context(5, ROUND_HALF_UP).create_decimal(repr(value))
        assert found["peak_stress_mpa"] == nearest or repr(value).endswith("5")
        assert float(found["miner"]) == value


@pytest.mark.parametrize("level", [1.0, 3.5, 3.719, -5.0, 400.0, 0.02, 1234.0, -0.007])
def test_a_figure_stays_on_its_side_of_a_level(level):
    for share in (3e-16, 1e-9, 3e-6, 4e-5):
        under, over = level - abs(level) * share, level + abs(level) * share
        assert published(member(under))["beta"] < level <= published(member(over))["beta"]
        assert published(member(under))["dcr"] <= level < published(member(over))["dcr"]
        assert reading(under, -9e3, 9e3)["mean"] < level < reading(over, -9e3, 9e3)["mean"]
        assert reading(0.0, -9e3, under)["max"] <= level < reading(0.0, -9e3, over)["max"]
        assert reading(0.0, under, 9e3)["min"] < level <= reading(0.0, over, 9e3)["min"]
    assert reading(level, -9e3, 9e3)["mean"] == published(member(level))["dcr"] == level


@pytest.mark.parametrize(
    ("offset", "spread"), [(9.80665, 1e-4), (-2500, 0.3), (5_432_100, 0.002), (1e12, 0.01)]
)
def test_a_small_signal_on_a_large_offset_stays_readable(offset, spread):
    low, mean, high = (offset + spread * share for share in (0.1234567, 0.5678912, 1.1234567))
    found = reading(mean, low, high)
    assert [found["min"], found["mean"], found["max"]] == pytest.approx(
        [low, mean, high], abs=spread / 900, rel=0
    )
    assert found["min"] <= low < found["mean"] < high <= found["max"]
    assert reading(mean, mean, mean)["max"] == mean


@pytest.mark.parametrize(
    "value", [0.0, -0.0, 5e-324, 1.7e308, -1e13, 123456789.0, 100000.0, math.nan, math.inf]
)
def test_a_figure_is_always_a_float_or_null(value):
    for found in (published(member(value))["dcr"], reading(value, -value, value)["max"]):
        assert (type(found), found) == (float, value) if math.isfinite(value) else found is None


def test_all_but_the_digits_is_as_msgspec_writes_it():
    names = ['a "gauge" \\ é 橋', *(f"sg{index}" for index in range(40))]
    monitor = Monitor(make_site(*map(gauge, names[1:]), rated(strain="sg0")))
    samples = with_load(quiet(3000), 100, 300) + np.random.default_rng(0).normal(size=(3000, 40))
    verdict = monitor.feed(samples)[0]
    odd = msgspec.structs.replace(
        verdict, reasons=["\n" * 9000], members={names[0]: member(0.5)}, channels={}
    )
    for message in (verdict, odd, monitor.alarm, monitor.config(), monitor.spectrum(), monitor.fatigue()):
        ours, whole = (
            json.loads(text, parse_float=lambda _: "float", object_pairs_hook=list)
            for text in (to_json(message), msgspec.json.encode(message))
        )
        assert ours == whole
    assert len(verdict.to_json()) < 0.65 * len(msgspec.json.encode(verdict))
