"""What a month of publishing costs, for eight gauges and eight members at 100 Hz.

    python -m benchmarks.published_bytes [--checkout ANOTHER_RELEASE]

The real service reads a pty, and publishes to Mosquitto through a proxy that counts each MQTT packet in
both directions. Its clocks run fast, so that stats, summaries and keep-alives come as they would in three
hours. The proxy sees neither TLS nor TCP/IP, so `on_the_wire` adds them by arithmetic.
"""

import argparse
import json
import math
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np

from firmware_bridge.block import Block
from firmware_bridge.wire.frames import encode_frame, split_block
from tests.support.girder_deck import Deck, traffic
from tests.support.live_site import Pty
from tests.support.mosquitto import Mosquitto, Subscriber, wait_for
from tests.support.sites import gauge, rated, site_text

RATE_HZ, ROWS = 100, 256
WARM_UP_S, COUNTED_S, MONTH_S = 300, 3 * 3600, 30 * 86_400
TRAFFIC = {"quiet": (300, 1400), "busy": (9, 25)}
"""The least and most seconds between two lorries."""
TLS_RECORD_BYTES, TCP_IP_BYTES, SEGMENT_BYTES = 22, 52, 1348
"""TLS 1.3; IPv4 and TCP with timestamps; and what is left of a mobile link's packets of 1,400 bytes."""
FAST_SERVICE = """
import selectors, sys, time
speed = float(sys.argv.pop(1))
for name in ("time", "monotonic", "monotonic_ns"):
    def fast(clock=getattr(time, name), start=getattr(time, name)()):
        return type(start)(start + speed * (clock() - start))
    setattr(time, name, fast)
select = selectors.DefaultSelector.select
selectors.DefaultSelector.select = lambda self, timeout_s: select(self, timeout_s / speed)
from spanwatch.cli.main import main
main()
"""


def on_the_wire(size):
    """Each MQTT packet is a TLS record in segments of its own, and every second segment is acknowledged."""
    segments = math.ceil((size + TLS_RECORD_BYTES) / SEGMENT_BYTES)
    return size + TLS_RECORD_BYTES + TCP_IP_BYTES * (segments + math.ceil(segments / 2))


def packets(stream):
    """Each MQTT packet, with its topic's last level or else its kind."""
    while header := stream.read(1):
        size = 0
        for shift in (0, 7, 14, 21):
            header += stream.read(1)
            size |= (header[-1] & 127) << shift
            if header[-1] < 128:
                break
        body, kind = stream.read(size), header[0] >> 4
        if kind == 3:
            yield body[2 : 2 + int.from_bytes(body[:2], "big")].decode().rpartition("/")[2], header + body
        else:
            yield {4: "receipts", 12: "keep-alives", 13: "keep-alives"}.get(kind, "other"), header + body


class CountingProxy:
    def __init__(self, broker):
        self.sizes = []
        self._broker, self._listener = broker, socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        while True:
            near, far = self._listener.accept()[0], socket.create_connection(("127.0.0.1", self._broker.port))
            for ends in ((near, far), (far, near)):
                threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, target):
        with suppress(OSError):
            for name, packet in packets(source.makefile("rb")):
                self.sizes.append((name, len(packet)))
                target.sendall(packet)
            target.shutdown(socket.SHUT_WR)


def strain(every_s):
    """Gauges at midspan and at a third of the span on each of four girders, with a microstrain of noise."""
    minutes = (WARM_UP_S + COUNTED_S) / 60
    decks = (Deck(), Deck(gauges_m=(8,) * 4))
    clean = np.hstack(
        [traffic(each, np.random.default_rng(0), minutes, RATE_HZ, 0.6, every_s) for each in decks]
    )
    return (clean + np.random.default_rng(1).normal(size=clean.shape)).astype(np.float32)


def bridge_text(url, verdict_every_s):
    """Its members have been in service for a while, as `prior_miner` says."""
    keys = {"resistance_cov": 0.15, "permanent_stress_mpa": 100, "prior_miner": 0.01}
    keys |= {"design_resistance_mpa": None}
    tables = [gauge(f"sg{n}") + rated(f"girder-{n}", strain=f"sg{n}", **keys) for n in range(1, 9)]
    links = f'[service]\ncommit_every_s = 60\n[input]\nserial = "port"\n[output]\nmqtt = "{url}"\n'
    links += f"verdict_every_s = {verdict_every_s}\n" if verdict_every_s else ""
    return "check_rate = false\n" + site_text(*tables, links, name="north-span", window=1024)


def measure(samples, verdict_every_s, speed, checkout):
    with (
        tempfile.TemporaryDirectory() as folder,
        Mosquitto(folder) as broker,
        Subscriber(broker) as heard,
        Pty(Path(folder) / "port") as port,
    ):
        proxy, site = CountingProxy(broker), Path(folder) / "site.toml"
        site.write_text(bridge_text(proxy.url, verdict_every_s))
        command = [sys.executable, "-Bc", FAST_SERVICE, str(speed), "run", site]
        with subprocess.Popen(command, cwd=checkout, stderr=subprocess.DEVNULL) as service:
            try:
                wait_for(lambda: heard.payloads["spanwatch/north-span/status"], "the service")
                started_s = time.monotonic()
                for index, block in enumerate(split_block(Block(samples, 0, 1), ROWS, RATE_HZ)):
                    time.sleep(max(started_s + index * ROWS / RATE_HZ / speed - time.monotonic(), 0))
                    port.write(encode_frame(block))
                    if index == WARM_UP_S * RATE_HZ // ROWS:
                        proxy.sizes.clear()
                sizes = list(proxy.sizes)
            finally:
                service.kill()
        events, verdicts = (heard.json(f"spanwatch/north-span/{leaf}") for leaf in ("event", "verdict"))
    mqtt_mb, wire_mb = Counter(), Counter()
    for name, size in sizes:
        mqtt_mb[name] += size * MONTH_S / COUNTED_S / 1e6
        wire_mb[name] += on_the_wire(size) * MONTH_S / COUNTED_S / 1e6
    return {
        "vehicles a day": round(sum(each["count"] for each in events) * 86_400 / (WARM_UP_S + COUNTED_S)),
        "verdicts": Counter(each["state"] for each in verdicts),
        "MQTT, MB a month": round(mqtt_mb.total(), 1),
        "on the wire, MB a month": round(wire_mb.total(), 1),
        "of which": {name: round(mb, 1) for name, mb in wire_mb.most_common()},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speed", type=float, default=40, help="too fast, and a stall counts as silence")
    parser.add_argument("--checkout", help="a compiled checkout of another release, run with its defaults")
    options = parser.parse_args()
    samples = {name: strain(every_s) for name, every_s in TRAFFIC.items()}
    cases = [(name, every_s) for every_s in ([None] if options.checkout else [None, 600]) for name in TRAFFIC]
    with ThreadPoolExecutor(len(cases)) as pool:
        runs = [
            pool.submit(measure, samples[name], each, options.speed, options.checkout) for name, each in cases
        ]
        for (name, every_s), run in zip(cases, runs, strict=True):
            print(f"{name}, verdict_every_s = {every_s}:", json.dumps(run.result()))


if __name__ == "__main__":
    main()
