"""How soon an overload and a red trigger level reach a subscriber and a webhook, and then a dead device.

python -m benchmarks.notification_delay [--alarms 10]

The real service and `watch` run through Mosquitto, with another recipient that never answers. The device is
frozen and not killed, so that the broker learns of it only from its keep-alive, as after a power cut.
"""

import argparse
import json
import os
import signal
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.support import mosquitto
from tests.support.live_site import WINDOW, RunningService, frames, overloaded, site_toml, spanwatch, traffic
from tests.support.recipients import Webhook, write_recipients
from tests.support.watching import watching

WINDOWS_EACH = 6
RED_LIMIT = '[[limit]]\nchannel = "sg0"\nred = 200\n'
RED_MICROSTRAIN = 300
"""It passes the red level, but leaves the member safe."""


class Listener(mosquitto.Subscriber):
    unsafe_s = None
    """When the first `unsafe` alarm arrived."""

    def hear(self, message):
        if json.loads(message.payload)["state"] == "unsafe":
            self.unsafe_s = self.unsafe_s or time.time()
        super().hear(message)


def delays_s(device, listener, hook, site, blocks):
    """From the sending of the block that holds the load. The alarm is acknowledged afterwards."""
    device.send(blocks[:3])
    time.sleep(0.5)
    hook.taken.clear()
    listener.unsafe_s, sent_s = None, time.time()
    device.send(blocks[3:])
    hooked_s = hook.wait("is UNSAFE")["arrived_s"]
    heard_s = mosquitto.wait_for(lambda: listener.unsafe_s, "the alarm")
    spanwatch("ack", site).check_returncode()
    return heard_s - sent_s, hooked_s - sent_s


def print_delays(cause, turns_s):
    for receiver, each_s in zip(("subscriber", "webhook"), zip(*turns_s, strict=True), strict=True):
        median_ms, most_ms = 1e3 * statistics.median(each_s), 1e3 * max(each_s)
        print(f"{cause}, sample to {receiver}: median {median_ms:.1f} ms, most {most_ms:.1f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alarms", type=int, default=10, help="of each cause")
    count = parser.parse_args().alarms
    samples = traffic(WINDOW * WINDOWS_EACH * 2 * count)
    for turn in range(count):
        samples = overloaded(samples, window=WINDOWS_EACH * (count + turn) + 3)
        first = WINDOW * (WINDOWS_EACH * turn + 3)
        samples[first : first + WINDOW, 0] += RED_MICROSTRAIN * np.hanning(WINDOW)
    blocks = frames(samples)
    with (
        tempfile.TemporaryDirectory() as folder,
        mosquitto.Mosquitto(folder) as broker,
        mosquitto.Subscriber(broker, ["spanwatch/span/status"]) as device,
        Listener(broker, ["spanwatch/span/alarm"]) as listener,
        Webhook() as hook,
        Webhook() as hung,
    ):
        hung.holds = lambda message: True
        recipients = write_recipients(Path(folder, "notify.toml"), {"url": hung.url}, {"url": hook.url})
        (site := Path(folder, "site.toml")).write_text(site_toml(broker.url) + RED_LIMIT)
        options = ("--notify", recipients, "--history", Path(folder, "history.sqlite"))
        with watching(broker, *options), RunningService(site) as service:
            service.wait_online(device)
            turns_s = [
                delays_s(device, listener, hook, site, blocks[first : first + WINDOWS_EACH])
                for first in range(0, len(blocks), WINDOWS_EACH)
            ]
            print_delays("red level", turns_s[:count])
            print_delays("overload", turns_s[count:])
            died_s = time.time()
            os.kill(service.process.pid, signal.SIGSTOP)
            try:
                print(f"dead device to webhook: {hook.wait('silent', 300)['arrived_s'] - died_s:.0f} s")
            finally:
                os.kill(service.process.pid, signal.SIGCONT)


if __name__ == "__main__":
    main()
