"""`verdict_every_s` through a real broker, against the verdicts of a Monitor that thins nothing."""

import json

import numpy as np
import pytest

from edge_runtime.monitor.monitor import Monitor
from edge_runtime.site.site import Site
from firmware_bridge.block import Block
from firmware_bridge.errors import SpanwatchError
from firmware_bridge.wire.frames import encode_frame, split_block
from spanwatch.history.history import History
from spanwatch.history.period import ALWAYS
from spanwatch.subscriber import decode
from tests.support.live_site import Pty, RunningService, site_toml
from tests.support.mosquitto import Mosquitto, Subscriber, wait_for
from tests.support.sites import limit, quiet, with_load

WINDOW, START_S = 1000, 1.8e9
VERDICT, EVENT = "spanwatch/span/verdict", "spanwatch/span/event"


def metered_toml(url, every_s=600, tables="", **keys):
    text = site_toml(url, channels=2, window=WINDOW, top="check_rate = false", **keys)
    return text.replace("[output]\n", f"[output]\nverdict_every_s = {every_s}\n") + tables


def lorries(windows, seed=0):
    """One in every second window, on two gauges that have their heaviest at different times."""
    rng, samples = np.random.default_rng(seed), quiet(windows * WINDOW, 2, seed)
    for at in range(WINDOW + 300, len(samples), 2 * WINDOW):
        peak = rng.uniform(80, 200)
        for channel in (0, 1):
            samples = with_load(samples, at, peak * rng.uniform(0.8, 1), 200, channel)
    return samples.astype(np.float32)


def dated_frames(samples):
    return [encode_frame(each) for each in split_block(Block(samples, 0, 7, START_S), WINDOW, 100)]


def in_full(path, samples):
    monitor = Monitor(Site.load(path))
    return monitor.feed(Block(samples, 0, 7, START_S)), monitor.take_events(), monitor


def windows_of(verdict):
    return verdict["period"]["windows"] if verdict["period"] else 1


def heard_of(heard, windows):
    def verdicts():
        found = {each["id"]: each for each in heard.json(VERDICT) if each["first_sample"] is not None}
        return sum(map(windows_of, found.values())) >= windows and list(found.values())

    return wait_for(verdicts, f"verdicts for {windows} windows")


def assert_stand_for(thinned, full):
    full = [json.loads(each.to_json()) for each in full]
    for verdict in thinned:
        own, full = full[: windows_of(verdict)], full[windows_of(verdict) :]
        worst = next(each for each in own if each["id"] == verdict["id"])
        assert {(each["state"], *each["warnings"]) for each in own} == {
            (verdict["state"], *verdict["warnings"])
        }
        assert (verdict["time"], verdict["beta"]) == (worst["time"], min(each["beta"] for each in own))
        assert verdict["dcr"] == max(each["dcr"] for each in own)
        for name, reading in verdict["channels"].items():
            lows, means, highs = (
                [each["channels"][name][key] for each in own] for key in ("min", "mean", "max")
            )
            assert [reading["min"], reading["mean"], reading["max"]] == pytest.approx(
                [min(lows), np.mean(means), max(highs)], abs=0.01
            )
        for name, member in verdict["members"].items():
            figures = [each["members"][name] for each in own]
            assert member["dcr"] == max(each["dcr"] for each in figures)
            assert (member["cycles"], member["miner"]) == (
                sum(each["cycles"] for each in figures),
                figures[-1]["miner"],
            )
    assert not full


def test_a_thinned_site_leaves_the_same_history(broker, heard, write_site, tmp_path):
    path = write_site(
        metered_toml(broker.url, tables=limit("sg0", amber=300, red=450), service="stats_every_s = 0.2")
    )
    samples = with_load(with_load(lorries(200), 70_400, 350, 200), 150_400, 500, 200)
    full, events, monitor = in_full(path, samples)
    with RunningService(path) as service:
        service.wait_online(heard)
        heard.send(dated_frames(samples)[:71])
        assert heard_of(heard, 71)[-1]["warnings"]  # At once, in the middle of a period.
        heard.send(dated_frames(samples)[71:])
        heard.wait("spanwatch/span/stats", lambda each: each["windows"] == 200)
        service.stop()
    wait_for(lambda: heard.payloads["spanwatch/span/status"][-1] == b"offline")
    thinned = heard_of(heard, 200)
    assert_stand_for(thinned, full)
    assert list(map(windows_of, thinned)) == [1, 59, 10, 1, 1, 48, 30, 1, 1, 28, 20]
    assert len(heard.json(EVENT)) < 25 < len(events)

    with History(tmp_path / "thin.db") as thin, History(tmp_path / "whole.db") as whole:
        for topic in 2 * ["spanwatch/span/config", VERDICT, EVENT, "spanwatch/span/fatigue"]:
            for payload in heard.payloads[topic]:
                thin.add(decode(topic, payload), START_S)
        for message in (monitor.config(), *full, *events, monitor.fatigue()):
            whole.add(message, START_S)
        with thin.reading("span") as ours, whole.reading("span") as theirs:
            assert account(ours) == account(theirs)
            for trend, truth in ((ours.trend(name), theirs.trend(name)) for name in ("sg0", "sg1")):
                assert list(trend.times_s[-30:]) == list(truth.times_s[-30:])
                assert (trend.min.min(), trend.max.max()) == pytest.approx(
                    (truth.min.min(), truth.max.max()), rel=1e-4
                )


def account(site):
    return {
        "episodes": site.episodes.during(ALWAYS, "state", "warning"),
        "outages": site.outages(),
        "vehicles": site.count_events(),
        "heaviest": [event.id for _, event in site.events(most=5, largest=True)],
        "worst": {name: peak.time_s for name, peak in site.peaks.worst("dcr", ALWAYS).items()},
        "miners": {name: each.miner for name, each in site.hourly.wear(ALWAYS)[0].members.items()},
    }


def test_kills_within_a_period_lose_nothing(broker, heard, write_site):
    path = write_site(metered_toml(broker.url, service="commit_every_s = 0.05\nstats_every_s = 0.2"))
    samples = with_load(lorries(120), 10_400, 400, 200)
    payloads, (full, events, _) = dated_frames(samples), in_full(path, samples)
    for run, (start, end) in enumerate([(0, 30), (30, 75), (75, 120)], 1):
        with RunningService(path) as service:
            service.wait_online(heard, times=run)
            told = len(heard.json("spanwatch/span/stats"))
            heard.send(payloads[start:end])
            if end < 120:
                heard.wait(
                    "spanwatch/span/stats", lambda each, least=end - start: each["windows"] >= least, told
                )
            else:
                thinned = heard_of(heard, 120)
                wait_for(
                    lambda: sum({e["id"]: e["count"] for e in heard.json(EVENT)}.values()) >= len(events)
                )
    assert list(map(windows_of, thinned)) == [1, 59, 60]
    assert_stand_for(thinned, full)
    assert sum({each["id"]: each["count"] for each in heard.json(EVENT)}.values()) == len(events)


def test_the_worst_window_from_a_port_outlasts_a_kill_and_the_removal_of_the_key(
    broker, heard, write_site, tmp_path
):
    keys = {"source": 'serial = "port"', "service": "commit_every_s = 3600\nstats_every_s = 0.2"}
    path, samples = write_site(metered_toml(broker.url, **keys)), with_load(lorries(6), 5400, 400, 200)
    with Pty(path.parent / "port") as port:
        with RunningService(path) as service:
            service.wait_online(heard)
            port.write(dated_frames(samples)[0])
            heard.wait("spanwatch/span/stats", lambda each: each["windows"] == 1)
            port.write(b"".join(dated_frames(samples)[1:]))
            heard.wait("spanwatch/span/stats", lambda each: each["windows"] == 6)
            told = len(heard.json("spanwatch/span/stats"))
            heard.wait("spanwatch/span/stats", since=told + 1)
        path.write_text(path.read_text().replace("verdict_every_s = 600", ""))
        with RunningService(path):
            assert_stand_for(heard_of(heard, 6), in_full(path, samples)[0])


def test_an_unchanged_summary_is_sent_again_only_to_a_broker_that_may_have_lost_it(tmp_path, write_site):
    fatigue, outlook = "spanwatch/span/fatigue", "spanwatch/span/outlook"
    payloads = dated_frames(lorries(4))
    with Mosquitto(tmp_path) as broker:
        text = site_toml(broker.url, channels=2, window=WINDOW, top="check_rate = false")
        with RunningService(write_site(text)) as service:
            with Subscriber(broker) as heard:
                service.wait_online(heard)
                heard.send(payloads[:2])
                first = heard.wait(fatigue, lambda each: each["counted_s"] == 20)
                heard.send(payloads[2:])
                last = heard.wait(fatigue, lambda each: each["counted_s"] == 40)
            assert len(heard.json(outlook)) == 1 and first != last
            broker.stop()
            (broker.folder / "mosquitto.db").unlink()
            broker.start()
            with Subscriber(broker) as heard:
                assert (heard.wait(fatigue), heard.wait(outlook)["time"]) == (last, last["time"])


@pytest.mark.parametrize("every_s", ["0", "-600", "nan", "1e6", '"600"'])
def test_a_bad_period_is_refused(every_s):
    with pytest.raises(SpanwatchError, match="verdict_every_s"):
        Site.from_toml(metered_toml("mqtt://127.0.0.1", every_s))
