"""The main job: a binary frame of one window in, its verdict out as JSON, with a member on each channel."""

import json

import pytest

from benchmarks.contestants import PROGRAMS, assert_same_verdict
from benchmarks.peers import SCRIPTS
from benchmarks.signals import KINDS, endless_frames, strain_site_text
from spanwatch import Monitor, Site, decode_frame

CASES = [(8, 1024, kind) for kind in KINDS] + [
    (1, 256, "narrow-band"),
    (3, 1000, "white"),
    (20, 6000, "ADC-rounded"),
    (64, 1024, "narrow-band"),
    (64, 16384, "white"),
]


def with_spanwatch(site):
    monitor = Monitor(site)
    return lambda frame: monitor.feed(decode_frame(frame))[0].to_json()


@pytest.mark.parametrize("who", PROGRAMS)
@pytest.mark.parametrize(("channels", "window", "kind"), CASES)
def test_frame_to_json(benchmark, channels, window, kind, who):
    site = Site.from_toml(strain_site_text(channels, window))
    process = SCRIPTS[who](site).process if who in SCRIPTS else with_spanwatch(site)
    reference = with_spanwatch(site)
    frames = endless_frames(kind, channels, window)
    for _, frame in zip(range(3), frames, strict=False):
        assert_same_verdict(json.loads(process(frame)), json.loads(reference(frame)), who)

    benchmark.group = f"frame to JSON, {channels} x {window}, {kind}"
    rounds = min(3000, max(20_000_000 // (channels * window), 30))
    benchmark.pedantic(
        process, setup=lambda: ((next(frames),), {}), rounds=rounds, warmup_rounds=rounds // 10
    )
