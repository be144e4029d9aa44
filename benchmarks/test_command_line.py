"""`spanwatch replay` beside the peers as programs: a file in, JSON lines out, start-up included."""

import json
import subprocess

import pytest

from benchmarks.contestants import PROGRAMS, assert_same_verdict
from benchmarks.signals import readings, strain_site_text, write_recording

CASES = [
    (".csv", 1, 256, 24, "narrow-band"),
    (".csv", 8, 1024, 360, "ADC-rounded"),
    (".csv", 20, 6000, 60, "white"),
    (".npy", 3, 1000, 12, "white"),
    (".npy", 8, 1024, 2100, "narrow-band"),
    (".npy", 64, 16384, 22, "ADC-rounded"),
]


def printed(*command):
    return subprocess.run(command, capture_output=True, check=True).stdout.splitlines()


@pytest.fixture(scope="module", params=CASES, ids=lambda case: "-".join(map(str, case)))
def recording(request, tmp_path_factory):
    suffix, channels, window, windows, kind = request.param
    site = tmp_path_factory.mktemp("replay") / "site.toml"
    site.write_text(strain_site_text(channels, window))
    write_recording(site.with_suffix(suffix), readings(kind, windows * window, channels))
    arguments = ("replay", site, site.with_suffix(suffix))
    title = f"replay {windows} windows of {channels} x {window} from {suffix}, {kind}"
    return title, arguments, printed(*PROGRAMS["spanwatch"], *arguments)


@pytest.mark.parametrize("who", PROGRAMS)
def test_replay(benchmark, recording, who):
    benchmark.group, arguments, expected = recording
    lines = benchmark.pedantic(printed, (*PROGRAMS[who], *arguments), rounds=3)
    assert len(lines) == len(expected)
    assert_same_verdict(json.loads(lines[-1]), json.loads(expected[-1]), who)


def test_help(benchmark):
    benchmark.group = "--help"
    assert benchmark(printed, *PROGRAMS["spanwatch"], "--help")[0].startswith(b"Usage:")
