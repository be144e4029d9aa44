"""The kernels are Python: without their compiled files they give the same verdicts, and say so."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support.sites import gauge, quiet, rated, site_text, with_load

CHECKOUT = Path(__file__).parents[2]
SAVE_AND_SUMMARISE = """
import sys, msgspec, spanwatch
monitor = spanwatch.Monitor(spanwatch.Site.load(sys.argv[1]))
monitor.feed([step % 7 * 50 for step in range(300)])
monitor = spanwatch.Monitor(monitor.site, monitor.snapshot())
monitor.flush()
msgspec.json.encode([monitor.fatigue(), monitor.spectrum(), monitor.alarm, monitor.outlook()])
"""


def spanwatch(folder, *arguments):
    command = [sys.executable, "-m", "spanwatch", *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    for package in ("spanwatch", "edge_runtime", "firmware_bridge"):
        shutil.copytree(CHECKOUT / package, folder / package, ignore=shutil.ignore_patterns("*.so"))
    return folder


def test_uncompiled_kernels_read_the_same_text(source, tmp_path):
    rows = [f"2024-01-31 09:15:07.{row:02d},{row / 2},{-row}" for row in range(40)]
    rows[7] = '"31-Jan-2024 09:15:07.07 UTC", +1.2345678901234567E+02,NAN'
    (path := tmp_path / "a.csv").write_text("\n".join(["time,sg1,sg2", *rows, ""]))
    slow, fast = (json.loads(spanwatch(folder, "inspect", path, "--json")) for folder in (source, CHECKOUT))
    assert slow == fast
    assert [(each["samples"], each["max"]) for each in slow["channels"]] == [
        (40, 123.45678901234567),
        (39, 0),
    ]


def test_uncompiled_kernels_agree_and_are_reported(source, tmp_path, write_site):
    site = write_site(site_text(gauge(), rated()))
    samples = np.round(with_load(with_load(quiet(1100), 100, 450), 900, 1500))
    samples[300], samples[600:610] = 9000, np.nan
    np.save(tmp_path / "samples.npy", samples)

    slow, fast = (
        [
            json.loads(line)
            for line in spanwatch(folder, "replay", site, tmp_path / "samples.npy").splitlines()
        ]
        for folder in (source, CHECKOUT)
    )
    assert [verdict["state"] for verdict in slow] == ["safe", "unknown", "unknown", "unsafe", "unsafe"]
    for ours, theirs in zip(slow, fast, strict=True):
        assert ours["members"]["girder"] == pytest.approx(theirs["members"]["girder"])
        assert ours["channels"]["sg1"]["rms"] == pytest.approx(theirs["channels"]["sg1"]["rms"], rel=1e-5)
    subprocess.run([sys.executable, "-c", SAVE_AND_SUMMARISE, site], cwd=source, check=True)
    assert "not compiled" in spanwatch(source, "check", site)
    assert "not compiled" not in spanwatch(CHECKOUT, "check", site)
