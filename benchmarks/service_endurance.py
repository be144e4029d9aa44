"""The service under strain, against a real Mosquitto on loopback. Each command prints one JSON line.

python -m benchmarks.service_endurance kills | outage | windows | monitor | sites | disk | memory
"""

import json
import tempfile
import time
from collections import Counter
from contextlib import closing
from functools import partial
from pathlib import Path

import click
import numpy as np
import psutil
from scipy.signal import lfilter

from edge_runtime.monitor.monitor import Monitor
from edge_runtime.service import device
from edge_runtime.service.durable_monitor import DurableMonitor
from edge_runtime.site.site import Site
from firmware_bridge.block import Block
from firmware_bridge.wire.frames import decode_frame, encode_frame
from tests.support.certificates import self_signed
from tests.support.disturbances import broker_outage, killed_at_random
from tests.support.live_site import WINDOW, Pty, RunningService, frames, site_toml, traffic
from tests.support.mosquitto import Mosquitto, Subscriber

STATS = "spanwatch/span/stats"
SETTLE_S = 15


@click.group(help=__doc__)
@click.pass_context
def main(context):
    context.obj = Path(context.with_resource(tempfile.TemporaryDirectory()))


@main.result_callback()
def show(outcome):
    print(json.dumps(outcome))


@main.command()
@click.option("--kills", default=200)
@click.option("--mqtt-version", default="5")
@click.pass_obj
def kills(folder, kills, mqtt_version):
    """kill -9 at random moments under MQTT input."""
    return killed_at_random(folder, kills, mqtt_version, seed=1)


@main.command()
@click.option("--verdicts", default=100_000)
@click.option("--how", type=click.Choice(["restart", "freeze"]), default="restart")
@click.pass_obj
def outage(folder, verdicts, how):
    """A broker that is away while verdicts pile up."""
    return broker_outage(folder, verdicts, how)


@main.command()
@click.option("--windows", default=10_000_000)
@click.pass_obj
def windows(folder, windows):
    """Resident memory over many windows of one gauge, from a pty to the broker, after a warm-up of 1 %."""
    site, samples, resident_mb = folder / "site.toml", traffic(1000 * WINDOW), []
    with (
        Mosquitto(folder) as broker,
        Subscriber(broker, [STATS, "spanwatch/span/status"]) as heard,
        Pty(folder / "port") as port,
    ):
        site.write_text(site_toml(broker.url, 'serial = "port"', top="check_rate = false"))
        with RunningService(site) as service:
            service.wait_online(heard)
            for first in range(0, windows * WINDOW, len(samples)):
                port.write(b"".join(frames(samples, 10 * WINDOW, first)))
                resident_mb.append(service.resident_mb)
                if len(resident_mb) % 100 == 0:
                    click.echo(f"{1000 * len(resident_mb):,} windows: {resident_mb[-1]:.2f} MiB", err=True)
            stats = heard.wait(STATS, lambda stats: stats["windows"] >= windows)
    return {
        "windows": stats["windows"],
        "dropped": stats["counts"]["dropped_verdicts"],
        **growth(resident_mb),
    }


@main.command()
@click.option("--windows", default=10_000_000)
def monitor(windows):
    """The same for the core alone, in this process: frames to JSON, and a snapshot every 1,000 windows."""
    core, samples, resident = (
        Monitor(Site.from_toml(site_toml("mqtt://127.0.0.1"))),
        traffic(1000 * WINDOW),
        [],
    )
    for first in range(0, windows * WINDOW, len(samples)):
        for frame in frames(samples, 10 * WINDOW, first):
            for verdict in core.feed(decode_frame(frame)):
                verdict.to_json()
        core.snapshot()
        resident.append(device.resident_mb())
    return {"windows": verdict.first_sample // WINDOW + 1, **growth(resident)}


def growth(resident):
    warm_mb, *later_mb = resident[len(resident) // 100 :]
    return {
        "resident_mb_warm": warm_mb,
        "growth_mb": max(later_mb) - warm_mb,
        "resident_mb_last": later_mb[-1],
    }


@main.command()
@click.option("--sites", default=200)
@click.option("--seconds", default=60)
@click.option("--rows", default=250, help="Samples in each frame.")
@click.pass_obj
def sites(folder, sites, seconds, rows):
    """Sites of 8 gauges and 8 members at 1 kHz, in real time, in one process held to one core."""
    names, samples = [f"s{n}" for n in range(sites)], traffic(1000 * seconds, channels=8)
    paths, topics = [folder / f"{name}.toml" for name in names], ["spanwatch/+/verdict", "spanwatch/+/status"]
    with Mosquitto(folder) as broker, Subscriber(broker, topics) as heard:
        for name, path in zip(names, paths, strict=True):
            path.write_text(site_toml(broker.url, name=name, channels=8, window=1024, rate_hz=1000))
        with RunningService(*paths) as service:
            process = psutil.Process(service.process.pid)
            process.cpu_affinity(process.cpu_affinity()[:1])
            for name in names:
                service.wait_online(heard, name)
            started_s, cpu_s = time.monotonic(), sum(process.cpu_times()[:2])
            for first in range(0, len(samples), rows):
                frame = encode_frame(Block(samples[first : first + rows], first, 1))
                for index, name in enumerate(names):
                    due_s = started_s + (first + rows * index / sites) / 1000
                    time.sleep(max(due_s - time.monotonic(), 0))
                    heard.client.publish(f"spanwatch/{name}/samples", frame, qos=1)
            sent_s = time.monotonic()
            heard.verdicts(len(samples) // 1024, names[-1])
            behind_s, cpu_s = time.monotonic() - sent_s, sum(process.cpu_times()[:2]) - cpu_s
            resident_mb = service.resident_mb
            verdicts = [verdict for name in names for verdict in heard.verdicts(len(samples) // 1024, name)]
    return {
        "verdicts": len(verdicts),
        "with_missing_samples": sum(verdict["coverage"] < 1 for verdict in verdicts),
        "sending_took_s": sent_s - started_s,
        "behind_at_the_end_s": behind_s,
        "percent_of_a_core": 100 * cpu_s / seconds,
        "resident_mb": resident_mb,
    }


@main.command()
@click.option("--link", type=click.Choice(["mqtt", "mqtt-3.1.1", "mqtt-qos-0", "serial"]), default="mqtt")
@click.option("--channels", default=8)
@click.option("--rows", default=25, help="Samples in each frame.")
@click.option("--seconds", default=600)
@click.option("--age-hours", default=24.0, help="What the store has counted already.")
@click.pass_obj
def disk(folder, link, channels, rows, seconds, age_hours):
    """Bytes that the kernel counts as written to the disk, at 100 Hz in real time, on default settings."""
    site, first = folder / "site.toml", round(age_hours * 360_000)
    samples = traffic(first + 100 * (SETTLE_S + seconds), channels)
    with (
        Mosquitto(folder) as broker,
        Subscriber(broker, ["spanwatch/span/status", "spanwatch/span/verdict"]) as heard,
        Pty(folder / "port") as port,
    ):
        source = {"serial": 'serial = "port"', "mqtt-3.1.1": f'mqtt = "{broker.url}"\nmqtt_version = "3.1.1"'}
        site.write_text(site_toml(broker.url, source.get(link), channels=channels, window=1024))
        with closing(DurableMonitor(Site.load(site))) as durable:
            for frame in frames(samples[:first], 10_000):
                durable.monitor.feed(decode_frame(frame))
            durable.commit_and_wait()
        publish = partial(heard.client.publish, "spanwatch/span/samples", qos=int(link != "mqtt-qos-0"))
        send = port.write if link == "serial" else publish
        with RunningService(site) as service:
            service.wait_online(heard)
            process, started_s, written = psutil.Process(service.process.pid), time.monotonic(), []
            for count, frame in enumerate(frames(samples[first:], rows, first), 1):
                time.sleep(max(started_s + count * rows / 100 - time.monotonic(), 0))
                send(frame)
                written.append(process.io_counters().write_bytes)
            states = Counter(verdict["state"] for verdict in heard.json("spanwatch/span/verdict"))
    per_block = np.diff(written[100 * SETTLE_S // rows :])
    if not per_block.any():
        raise click.ClickException(f"nothing was counted in {folder}. Set TMPDIR to a folder on a disk.")
    return {"mib_per_day": per_block.mean() * 8_640_000 / rows / 2**20, "verdicts": states}


@main.command()
@click.pass_obj
def memory(folder):
    """Resident memory of a site with a gauge and six accelerometers, once it has found modes, over TLS."""
    certificate, key = self_signed(folder, "broker")
    site, config = folder / "site.toml", f"allow_anonymous true\ncertfile {certificate}\nkeyfile {key}"
    sensors = "".join(f'[[channel]]\nname = "a{n}"\nkind = "acceleration"\nunit = "m/s2"\n' for n in range(6))
    samples = traffic(360_000, channels=7)
    samples[:, 1:] = lfilter([1e-4], [1, -1.96, 0.996], samples[:, 1:2], axis=0) + 1e-4 * samples[:, 1:]
    trust = {"prepare": lambda client: client.tls_set(certificate)}
    with Mosquitto(folder, config) as broker, Subscriber(broker, **trust) as heard:
        url = broker.url.replace("mqtt:", "mqtts:")
        toml = site_toml(url, window=1024, service="stats_every_s = 1").replace(
            "[output]", f'[output]\nca_file = "{certificate}"'
        )
        site.write_text(toml + sensors)
        with RunningService(site) as service:
            service.wait_online(heard)
            for count, frame in enumerate(frames(samples, 1024)[:-1], 1):
                heard.send([frame])
                heard.verdicts(count)
            heard.wait("spanwatch/span/modes", lambda message: message["modes"])
            return {"resident_mb": service.resident_mb}


if __name__ == "__main__":
    main()
