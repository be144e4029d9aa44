"""A script of `peers.py` as a program with Spanwatch's commands. It stores nothing, and trusts its input.

python -m benchmarks.peer_program scipy|batched run SITE
python -m benchmarks.peer_program scipy|batched replay SITE FILE
"""

import json
import socket
import sys

import numpy as np

from benchmarks.peers import HEADER, SAMPLE_TYPES, SCRIPTS, read_frame
from edge_runtime.site.site import Site


class Collector:
    """Gathers blocks until they make a window."""

    def __init__(self, script):
        self.script, self.window = script, script.site.window
        self.blocks, self.rows, self.first_sample = [], 0, 0

    def verdicts(self, readings):
        self.blocks.append(readings)
        self.rows += len(readings)
        if self.rows >= self.window:
            readings = np.concatenate(self.blocks) if len(self.blocks) > 1 else readings
            while len(readings) >= self.window:
                yield self.script.assess(readings[: self.window], self.first_sample)
                readings, self.first_sample = readings[self.window :], self.first_sample + self.window
            self.blocks, self.rows = [readings] * bool(len(readings)), len(readings)


def from_payload(payload):
    if payload.startswith(b"{"):
        return np.array(list(json.loads(payload)["channels"].values())).T
    return read_frame(payload)[0]


def from_frames(port):
    while header := port.read(32):
        _, _, flags, _, _, _, channels, rows = HEADER.unpack_from(header)
        size = rows * channels * np.dtype(SAMPLE_TYPES[flags & 3]).itemsize
        yield read_frame(header + port.read(size + 4))[0]


def from_lines(port):
    unfinished = b""
    while data := port.read(port.in_waiting or 1):  # `readline` would read byte by byte
        *lines, unfinished = (unfinished + data).split(b"\n")
        if lines:
            yield np.loadtxt(lines, delimiter=",", ndmin=2)


def run(script):
    import paho.mqtt.client as paho

    site, collector = script.site, Collector(script)
    prefix = f"spanwatch/{site.name}/"

    def take(readings):
        for verdict in collector.verdicts(readings):
            client.publish(prefix + "verdict", verdict, qos=1)

    client = paho.Client(paho.CallbackAPIVersion.VERSION2, "peer", clean_session=False)
    client.connect(site.output.broker.host, site.output.broker.port)
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if site.input.serial:
        import serial

        port = serial.Serial(site.input.serial)
        client.loop_start()
        client.publish(prefix + "status", "online", qos=1)
        for readings in (from_lines if site.input.format == "csv" else from_frames)(port):
            take(readings)
    else:
        client.on_connect = lambda *_: client.subscribe(prefix + "samples", qos=1)
        client.on_subscribe = lambda *_: client.publish(prefix + "status", "online", qos=1)
        client.on_message = lambda _, __, message: take(from_payload(message.payload))
        client.loop_forever()


def replay(script, path):
    readings = np.load(path, mmap_mode="r") if path.endswith(".npy") else script.read_csv(path)
    for verdict in Collector(script).verdicts(readings):
        sys.stdout.buffer.write(verdict + b"\n")


if __name__ == "__main__":
    who, command, site_file, *files = sys.argv[1:]
    {"run": run, "replay": replay}[command](SCRIPTS[who](Site.load(site_file)), *files)
