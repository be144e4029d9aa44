"""One service under test: its own Mosquitto, a sensor node on MQTT or a pty, and a subscriber."""

import ctypes
import json
import queue
import re
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.contestants import PROGRAMS
from benchmarks.signals import endless_windows, strain_site_text
from edge_runtime.site.site import Site
from firmware_bridge.wire.frames import encode_frame, split_block
from firmware_bridge.wire.json_blocks import encode_json
from firmware_bridge.wire.lines import encode_lines
from tests.support.live_site import Pty
from tests.support.mosquitto import Mosquitto, Subscriber

BROKER_CONFIG = "allow_anonymous true\nset_tcp_nodelay true\nmax_queued_messages 0"


class Case(NamedTuple):
    link: str = "mqtt"
    form: str = "frames"
    channels: int = 8
    window: int = 1024
    block_rows: int = 1024
    kind: str = "narrow-band"

    def __str__(self):
        size = f"{self.channels} x {self.window} in blocks of {self.block_rows}"
        return f"{self.link}, {self.form}, {size}, {self.kind}"


class Stopwatch(Subscriber):
    def __init__(self, broker):
        self.arrivals = queue.SimpleQueue()
        super().__init__(broker, ["spanwatch/+/verdict", "spanwatch/+/status"])

    def hear(self, message):
        if message.payload != b"offline" and b'"first_sample":null' not in message.payload[:200]:
            self.arrivals.put((time.perf_counter(), message.payload))

    def next(self):
        return self.arrivals.get(timeout=120)


class Rig:
    """`stack` closes what it opens."""

    def __init__(self, who, case, folder, stack, program=None):
        folder = Path(folder) / who
        broker = stack.enter_context(Mosquitto(folder, BROKER_CONFIG))
        self._heard = stack.enter_context(Stopwatch(broker))
        if case.link == "serial":
            port = stack.enter_context(Pty(folder / "tty"))
            source, self._send = f'serial = "{port.path}"\nformat = "{case.form}"\nbaud = 4000000', port.write
        else:
            source = f'mqtt = "{broker.url}"'
            self._send = lambda payload: self._heard.client.publish(topic, payload, qos=1)
        links = f'[input]\n{source}\n[output]\nmqtt = "{broker.url}"\n'
        site_file = folder / "site.toml"
        # Samples come far faster than real time.
        site_file.write_text(
            "check_rate = false\n" + strain_site_text(case.channels, case.window, tables=links)
        )
        site = Site.load(site_file)
        topic, specs = f"spanwatch/{site.name}/samples", site.channel_specs()
        encoders = {
            "frames": encode_frame,
            "csv": encode_lines,
            "json": lambda each: encode_json(each, specs),
        }
        self._windows = (
            list(map(encoders[case.form], split_block(block, case.block_rows, site.rate_hz)))
            for block in endless_windows(case.kind, case.channels, case.window)
        )
        self._command = [*(program or PROGRAMS[who]), "run", site_file]

    @contextmanager
    def running(self):
        """Gives the time from the start to the first verdict."""
        payloads = next(self._windows)
        started_s = time.perf_counter()
        with subprocess.Popen(self._command, stderr=subprocess.DEVNULL) as process:
            try:
                self.pid = process.pid
                assert self._heard.next()[1] == b"online"
                yield self._deliver(payloads, 1) - started_s
                time.sleep(0.2)  # For the script's last acknowledgement.
            finally:
                process.terminate()

    def latency_s(self, pause_s, gap_s=0.0):
        """From sending a window's last block, once the others have been taken in, to its verdict."""
        *earlier, last = next(self._windows)
        for payload in earlier:
            self._send(payload)
            if gap_s:
                time.sleep(gap_s)
        time.sleep(pause_s + (0 if gap_s else 3e-4 * len(earlier)))
        sent_s = time.perf_counter()
        return self._deliver([last], 1) - sent_s

    def burst_s(self, windows):
        """For each window, of so many that are sent at once."""
        payloads = [payload for _ in range(windows) for payload in next(self._windows)]
        sent_s = time.perf_counter()
        return (self._deliver(payloads, windows) - sent_s) / windows

    def cpu_s(self):
        """With the threads that have ended, such as those that waited for the disk."""
        clock = ctypes.c_int()
        assert ctypes.CDLL(None).clock_getcpuclockid(self.pid, ctypes.byref(clock)) == 0
        return time.clock_gettime(clock.value)

    def memory_mib(self, field):
        return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[1]) / 1024

    @property
    def last_verdict(self):
        return json.loads(self._payload)

    def _deliver(self, payloads, verdicts):
        for payload in payloads:
            self._send(payload)
        for _ in range(verdicts):
            arrived_s, self._payload = self._heard.next()
        return arrived_s
