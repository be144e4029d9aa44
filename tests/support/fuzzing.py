"""Seeded mutation of good inputs for each reader. A reader may answer or raise SpanwatchError, no more."""

import contextlib
import functools
import io
import json
import random
import re
import signal
import struct
import traceback
import zipfile
import zlib

import numpy as np

from edge_runtime.models.bundle import SHIPPED, Bundle, sha256_hex
from edge_runtime.monitor.monitor import Monitor
from edge_runtime.service.addresses import payload_decoder
from edge_runtime.signals.clock import Clock, iso_time
from edge_runtime.site.site import Site
from firmware_bridge.block import Block, ChannelSpec
from firmware_bridge.errors import SpanwatchError
from firmware_bridge.files.reader import read_blocks
from firmware_bridge.files.summary import inspect_file
from firmware_bridge.files.table import read_table
from firmware_bridge.wire.frames import FrameDecoder, encode_frame
from firmware_bridge.wire.json_blocks import decode_payload
from firmware_bridge.wire.lines import LineDecoder
from firmware_bridge.wire.recording import RecordingEncoder
from tests.support.good_files import WRITERS
from tests.support.live_site import site_toml

HANG_CPU_S = 10
SITE = site_toml("mqtt://127.0.0.1", channels=2, top="hop = 32\ntarget_beta = 3.5", service="outbox_mb = 9")
SITE += '[[channel]]\nname = "air"\nkind = "temperature"\nunit = "degC"\nslow = true\nrange = [-40, 80]\n'
MAKERS_SITE = SITE.replace("[output]", 'time = "data.time"\n[output]')
for name, field in {"sg0": "data.vals[0]", "sg1": "SG1", "air": "uplink.air"}.items():
    MAKERS_SITE = MAKERS_SITE.replace(f'name = "{name}"', f'name = "{name}"\nfield = "{field}"')
EVERY_TABLE = (
    SITE.replace("[service]", "triggered = true\nevents_per_day = 40\n[service]")
    + '[[node]]\nname = "pier"\nrate_hz = 0.5\nmqtt = "mqtt://127.0.0.1"\ntopic = "up"\ntime = "at"\n'
    + '[[channel]]\nname = "tilt"\nnode = "pier"\nfield = "a.b"\nkind = "tilt"\nunit = "mrad"\n'
    + '[[derived]]\nname = "bend"\nmethod = "sum"\ninputs = ["sg0", "sg1"]\nweights = [1, -1]\n'
    + '[[derived]]\nname = "low"\nmethod = "filter"\ninputs = ["sg0"]\nband_hz = [1, 10]\n'
    + '[[derived]]\nname = "axis"\nmethod = "neutral_axis"\ninputs = ["sg0", "sg1"]\nheights_mm = [0, 400]\n'
    + '[[limit]]\nchannel = "bend"\namber = 200\nred = [-500, 400]\nof = "value"\nhold_s = 0.1\n'
)
TABLE = 'study,depth (mm),fy (MPa)\nref 1,168.8,1302.5\n"ref, 2",200,\n#3,90.25,355\n'
RECIPIENTS = b'[[notify]]\nurl = "json://127.0.0.1:8099/"\nlevel = "unknown"\nsites = ["span"]\n'
AWKWARD = [
    *(b"%d" % number for number in (0, -1, 1, 2, 2**32, 2**64 - 1, 10**23)),
    *b"1e308 -1e308 1e-320 1e29 nan inf NaN null true [] {} [[1]] 1979-05-27".split(),
    *b'"" "sg0" "air" "\\u0000" "../x" "#" , ; \\ = [ { \xff \xa5\x57 \x00'.split(),
]
_VALUE = re.compile(rb'"[^"\n]*"|-?[\d.]+(?:e-?\d+)?')


def mutated(data, chance):
    """One to three changes: to a byte, to a run of bytes, or to a number or quoted word."""
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(data) + 1)
        end, patch, way = start + chance.choice([0, 1, 1, 4, 30]), b"", chance.random()
        if way < 0.55:
            patch = chance.choice(AWKWARD)
            if found := _VALUE.search(data, start):
                start, end = found.span()
        elif way < 0.8:
            patch = chance.randbytes(end - start)
        elif way < 0.9:
            patch = data[start:end] * chance.choice([2, 50])
        elif way < 0.93:
            end = len(data)
        data = data[:start] + patch + data[end:]
    return data


def mutated_file(data, chance):
    """Also a byte in place, at either end, where the headers are; or a zip's file, behind its checksum."""
    way = chance.random()
    if way < 0.7 and data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
        target = chance.choice([*files])
        return _zipped(files | {target: mutated_file(files[target], chance)})
    if way < 0.35:
        return mutated(data[:400], chance) + data[400:]
    if way < 0.5:
        return mutated(data, chance)
    spoilt, reach = bytearray(data), min(chance.choice([200, len(data)]), len(data))
    for _ in range(chance.randint(1, 4)):
        spoilt[chance.randrange(-reach, reach)] = chance.choice([0, 1, 127, 128, 255, chance.randrange(256)])
    return bytes(spoilt)


def _zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


@functools.cache
def _shipped_bundle():
    path = SHIPPED / "reliability.bundle"
    with zipfile.ZipFile(path) as archive:
        return path.read_bytes(), {name: archive.read(name) for name in archive.namelist()}


class Readers:
    """Each method makes one input and reads it. What the wire readers accept goes on into a `Monitor`."""

    def __init__(self, folder, seed, site_text):
        self._folder, self._chance, self._count = folder, random.Random(seed), 0
        self._site = Site.from_toml(site_text, folder / "site.toml")
        self._monitor, self._recording = Monitor(self._site), RecordingEncoder(100)
        self._frames, self._lines = FrameDecoder(), LineDecoder(3)
        self.input, self._good = b"", b""

    def frames(self):
        samples = np.full((8, 3), self._count % 50, self._chance.choice(["<i2", "<i4", "<f4", "<f8"]))
        frame = bytearray(encode_frame(Block(samples, 8 * self._count, 1, 1.8e9 + 0.08 * self._count)))
        if self._chance.random() < 0.5:
            self.input = mutated(bytes(frame), self._chance)
        else:  # With sound CRCs, or nothing behind them would be tried.
            for _ in range(self._chance.randint(1, 4)):
                frame[self._chance.randrange(len(frame))] = self._chance.choice([0, 1, 127, 128, 255, 7])
            struct.pack_into("<I", frame, 28, zlib.crc32(frame[:28]))
            struct.pack_into("<I", frame, len(frame) - 4, zlib.crc32(frame[:28] + frame[32:-4]))
            self.input = bytes(frame)
        self._frames.feed(self.input)
        self._judge(decode_payload(self.input, self._site.channel_specs()))

    def lines(self):
        self.input = mutated(b"12.5,-3,20.1\r\n13;-2,5;20\n", self._chance)
        for block in self._lines.feed(self.input):
            self._judge(block)

    def json(self):
        channels = {"sg0": [1.5, 2, -3, 4] * 2, "sg1": [0, 1.25, 7, None] * 2, "air": [20]}
        time = self._chance.choice([1.8e9 + 0.08 * self._count, "2027-01-02T10:00:00.000Z"])
        message = {"first_sample": 8 * self._count, "stream": 1, "time": time, "channels": channels}
        self.input = mutated(json.dumps(message).encode(), self._chance)
        self._judge(decode_payload(self.input, self._site.channel_specs()))

    def makers_json(self):
        """As Campbell's loggers write it, with a field as a LoRaWAN server does."""
        times_s = 1.8e9 + (8 * self._count + np.arange(8)) / 100
        times = self._chance.choice([times_s.tolist(), [*map(iso_time, times_s)]])
        records = [{"time": time, "vals": [self._chance.randrange(99) / 2, "7.5"]} for time in times]
        head = {"fields": [{"name": "SG0"}, {"name": "SG1"}]}
        message = {"head": head, "data": records[: self._chance.choice([1, 8])], "uplink": {"air": 20}}
        self.input = mutated(json.dumps(message).encode(), self._chance)
        self._judge(payload_decoder(self._site)(self.input))

    def recording(self, suffix):
        """It is inspected, and then read for a site that names its first two channels."""
        summary = inspect_file(path := self._spoil(suffix, WRITERS[suffix]))
        specs = [ChannelSpec(each.name, each.name, each.unit or "um/m") for each in summary.channels[:2]]
        monitor = Monitor(self._site)
        for block in read_blocks(path, specs, 100):
            block.samples = block.samples[:, [0, -1, -1]]
            for verdict in monitor.judge(block):
                verdict.to_json()

    def table(self):
        read_table(self._spoil("csv", lambda path: path.write_text(TABLE)))

    def finite_elements(self):
        from trainer.twin.model_file import read_model

        def write(path):
            lane_m = np.linspace(0, 30, 7)
            modes = {"frequency_hz": [3, 12], "channels": ["sg0", "sg1"], "shapes": np.eye(2)}
            np.savez(path, **modes, lane_m=lane_m, lane_shapes=np.sin(np.outer(lane_m, [0.1, 0.2]))[None])

        read_model(self._spoil("npz", write), self._site.channels)

    def recipients(self):
        """They are only loaded, so nothing is sent."""
        from spanwatch.notify.recipients import load_recipients

        load_recipients(self._spoil("toml", lambda path: path.write_bytes(RECIPIENTS)))

    def site_file(self):
        self.input = mutated(self._chance.choice([SITE, EVERY_TABLE]).encode(), self._chance)
        (path := self._folder / "fuzzed.toml").write_bytes(self.input)
        site = Site.load(path)
        for verdict in Monitor(site).feed(np.ones((70, len(next(iter(site.views().values())).channels)))):
            verdict.to_json()

    def bundle(self):
        good, files = _shipped_bundle()
        if self._chance.random() < 0.5:
            tail = self._chance.choice([len(good), 700])  # The archive's directory is at its end.
            self.input = good[:-tail] + mutated(good[-tail:], self._chance)
        else:
            target = self._chance.choice([*files, *["manifest.json"] * 20])
            files = files | {target: mutated(files[target], self._chance)}
            if target == "manifest.json":  # or nothing behind its hash would be reached
                files["manifest.sha256"] = sha256_hex(files[target])
            self.input = _zipped(files)
        (path := self._folder / "fuzzed.bundle").write_bytes(self.input)
        Bundle.load(path).model()
        self._site.models.reliability = path
        for verdict in Monitor(self._site).feed(np.arange(192.0).reshape(64, 3)):
            verdict.to_json()

    def _spoil(self, suffix, write):
        path = self._folder / f"fuzzed.{suffix}"
        if not self._good:
            path.unlink(missing_ok=True)
            write(path)
            self._good = path.read_bytes()
        self.input = mutated_file(self._good, self._chance)
        path.unlink()  # A library may still have the last one mapped.
        path.write_bytes(self.input)
        return path

    def _judge(self, block):
        self._count += 1
        verdicts = self._monitor.feed(block, Clock(0.08 * self._count, 1.8e9))
        self._recording.encode(block)
        for verdict in verdicts:
            verdict.to_json()
        if self._count % 500 == 0:
            self._monitor.fatigue()
            Monitor(self._site, self._monitor.snapshot())
            self._monitor = Monitor(self._site)


def fuzz(reader, inputs, folder, seed=0):
    """How many inputs were accepted, and one example of each different crash or hang.

    `reader` names a method of `Readers`, or is a recording's extension, with its dot.
    """

    def hang(*_):
        raise TimeoutError(f"no answer in {HANG_CPU_S} s of CPU")

    readers = Readers(folder, seed, MAKERS_SITE if reader == "makers_json" else SITE)
    read = functools.partial(readers.recording, reader[1:]) if reader[0] == "." else getattr(readers, reader)
    accepted, failures = 0, {}
    previous = signal.signal(signal.SIGVTALRM, hang)
    for _ in range(inputs):
        signal.setitimer(signal.ITIMER_VIRTUAL, HANG_CPU_S)
        try:
            with contextlib.suppress(SpanwatchError):
                read()
                accepted += 1
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            failures.setdefault(f"{place.filename}:{place.lineno}", (repr(error), readers.input))
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, previous)
    return accepted, failures
