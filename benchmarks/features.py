"""What each feature costs a window, from Python, in `replay` and in the service, at 8 and at 80 gauges.

python -m benchmarks.features [FEATURE ...]

Every gauge has a member, and a lorry passes in every fourth window. Figures are CPU time, less the start-up.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.users_networks import block
from edge_runtime.service.addresses import samples_topic
from firmware_bridge.wire.recording import path_for_node
from spanwatch import Block, Monitor, Site, convert_for_site, decode_frame, encode_frame
from tests.support.live_site import SPANWATCH, RunningService
from tests.support.mosquitto import Mosquitto, Subscriber
from tests.support.sites import derived, gauge, limit, rated, site_text

WINDOW, WARM_UP = 1024, 100
WINDOWS = {8: 3000, 80: 500}
"""By the number of gauges."""
FEATURES = ("no traffic", "events", "limits", "sums", "filters", "nodes", "network", "history")


def strain(gauges, has_traffic):
    chance = np.random.default_rng(gauges)
    samples = chance.normal(0, 1, (WINDOWS[gauges] * WINDOW, gauges))
    for start in range(500, len(samples) - WINDOW, 4 * WINDOW) if has_traffic else ():
        rows, shares = chance.integers(150, 400), np.linspace(1, 0.3, gauges)[:: chance.choice([-1, 1])]
        samples[start : start + rows] += np.outer(chance.uniform(50, 200) * np.hanning(rows), shares)
    return samples.astype(np.float32)


def small_cnn(gauges):
    from torch import nn

    layers = [block(gauges, 16, 15, 2), nn.MaxPool1d(4), block(16, 32, 5), nn.AdaptiveAvgPool1d(1)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(32, 1)).eval()


def write_site(folder, feature, samples, url):
    """A feature has a table for each gauge. A node has four gauges, and the network reads a fifth of them."""
    names = [f"sg{number}" for number in range(samples.shape[1])]
    nodes = [f"n{at // 4}" * (feature == "nodes" and at >= 4) for at in range(len(names))]
    tables = [
        gauge(name, node=node) + rated(name, strain=name) for name, node in zip(names, nodes, strict=True)
    ]
    tables += [f'[[node]]\nname = "{node}"\nrate_hz = 100\nmqtt = "{url}"\n' for node in set(nodes) - {""}]
    tables += [f'[input]\nmqtt = "{url}"\n[output]\nmqtt = "{url}"\n']
    if feature == "network":
        taken = names[: max(4, len(names) // 5)]
        np.save(folder / "some.npy", samples[: 60 * WINDOW])
        site = Site.from_toml(site_text(*tables, window=WINDOW))
        convert_for_site(small_cnn(len(taken)), site, [folder / "some.npy"], folder / "b", channels=taken)
        tables += [derived("score", "model", taken, bundle="b"), limit("score", red=1e6)]
    for name, other in zip(names, np.roll(names, 1).tolist(), strict=True):
        tables += {
            "limits": [limit(name, amber=400, red=600)],
            "sums": [derived(f"sum {name}", "sum", [name, other])],
            "filters": [derived(f"band {name}", "filter", [name], band_hz=[1, 10])],
        }.get(feature, [])
    (folder / "site.toml").write_text(site_text(*tables, window=WINDOW))
    return Site.load(folder / "site.toml")


def frames_by_window(site, samples):
    """For each window, each node's frame. The main node's comes last."""
    columns = {
        name: [site.channel_index(c.name) for c in view.channels] for name, view in site.views().items()
    }
    return [
        {
            node: encode_frame(Block(samples[at : at + WINDOW, own], at, 1, 1.8e9 + at / 100))
            for node, own in reversed(columns.items())
        }
        for at in range(0, len(samples), WINDOW)
    ]


def in_python_s(site, windows):
    monitor = Monitor(site)
    for number, frames in enumerate(windows):
        if number == WARM_UP:
            started_s = time.process_time()
        for node, frame in frames.items():
            texts = [each.to_json() for each in monitor.feed(decode_frame(frame), node=node)]
        texts += [each.to_json() for each in monitor.take_events()]
    assert monitor.alarm.state == "safe", monitor.alarm
    return time.process_time() - started_s


def in_replay_s(site, windows, with_history):
    def cpu_s(count):
        paths = {node: path_for_node(site.path.parent / "run.frames", node) for node in site.views()}
        for node, path in paths.items():
            path.write_bytes(b"".join(each[node] for each in windows[:count]))
        history = ["--history", site.path.parent / f"{count}.sqlite"] * with_history
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        command = [*SPANWATCH, "replay", site.path, *paths.values(), *history]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])

    return cpu_s(len(windows)) - cpu_s(WARM_UP)


def in_service_s(site, windows, broker):
    topics = {node: samples_topic(view) for node, view in site.views().items()}
    with (
        Subscriber(broker, ["spanwatch/+/status", "spanwatch/+/verdict"]) as heard,
        RunningService(site.path) as service,
    ):
        service.wait_online(heard)
        process = psutil.Process(service.process.pid)
        for number, frames in enumerate(windows):
            if number == WARM_UP:
                started_s = sum(process.cpu_times()[:2])
            for node, frame in frames.items():
                heard.publish(topics[node], frame)
            if number % 20 == 19:
                heard.verdicts(number - 1)
        return sum(process.cpu_times()[:2]) - started_s


def main():
    for feature in sys.argv[1:] or FEATURES:
        for gauges in WINDOWS:
            with tempfile.TemporaryDirectory() as folder, Mosquitto(folder) as broker:
                samples = strain(gauges, feature != "no traffic")
                site = write_site(Path(folder), feature, samples, broker.url)
                windows = frames_by_window(site, samples)
                taken_s = {"replay": in_replay_s(site, windows, feature == "history")}
                if feature != "history":
                    taken_s |= {
                        "Python": in_python_s(site, windows),
                        "service": in_service_s(site, windows, broker),
                    }
            figures = ", ".join(
                f"{way} {1e3 * each / (len(windows) - WARM_UP):.2f}" for way, each in taken_s.items()
            )
            print(f"{feature}, {gauges} gauges, ms a window: {figures}", flush=True)


if __name__ == "__main__":
    main()
