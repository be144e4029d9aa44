import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from edge_runtime.site.site import Site
from spanwatch.cli.main import main
from tests.support.recordings import csv_text, signal, stamps

ANSWERS = {
    "kind": '"strain"',
    "unit": '"microstrain"',
    "strain": '"column-1"',
    "code": '"aisc360"',
    "section": '"W18x50"',
    "action": '"bending"',
    "zero": 0,
    "scale": 1,
    "rate_hz": 100,
    "length_m": 3,
    "fy_mpa": 345,
    "e_mpa": 200000,
    "permanent_stress_mpa": 80,
}


def spanwatch(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def filled(draft, but=None):
    def answer(match):
        return match[0] if match[1] == but else f"{match[1]} = {ANSWERS[match[1]]}"

    return re.sub(r'^(\w+) = "FILL IN"', answer, draft, flags=re.MULTILINE)


@pytest.fixture
def recordings(tmp_path):
    fast, slow = tmp_path / "North span #3.csv", tmp_path / "air.csv"
    header = 'Time,SG "1" (um\\m),Tilt [mm/m],acc [m/s^2]'
    fast.write_text(csv_text(header, stamps(np.arange(2048) / 100.002), *signal(2048, 3).T))
    slow.write_bytes(csv_text("Time,Air (°C)", stamps([0, 10, 20]), [4, 5, 6]).encode("latin-1"))
    return fast, slow


def test_a_filled_draft_replays_its_own_recordings(recordings, write_site):
    path = write_site(filled(spanwatch("init", *recordings).stdout))
    site = Site.load(path)
    assert (site.name, site.rate_hz) == ("north-span-3", 100)
    assert [channel.kind for channel in site.channels] == ["strain", "tilt", "acceleration", "temperature"]
    assert [channel.slow for channel in site.channels] == [False, False, False, True]
    verdicts = spanwatch("replay", path, *recordings).stdout.splitlines()
    assert [json.loads(line)["state"] for line in verdicts] == ["safe", "safe"]


def test_each_value_left_unfilled_is_refused_by_name(recordings, write_site):
    draft = spanwatch("init", *recordings).stdout
    keys = re.findall(r'^(\w+) = "FILL IN"', draft, re.MULTILINE)
    assert {"zero", "section", "fy_mpa", "permanent_stress_mpa"} <= set(keys)
    for key in keys:
        result = spanwatch("check", write_site(filled(draft, but=key)))
        assert result.exit_code == 1 and key in result.stderr


def test_what_the_file_does_not_say_is_not_guessed(tmp_path, write_site):
    np.save(tmp_path / "a.npy", signal(1024, 1))
    draft = spanwatch("init", tmp_path / "a.npy").stdout
    assert all(f'\n{key} = "FILL IN"' in draft for key in ("rate_hz", "kind", "unit", "scale"))
    assert spanwatch("replay", write_site(filled(draft)), tmp_path / "a.npy").exit_code == 0


def test_an_existing_file_is_never_overwritten(recordings, tmp_path):
    out = tmp_path / "mine.toml"
    assert spanwatch("init", recordings[0], "--out", out).exit_code == 0
    out.write_text("edited")
    assert spanwatch("init", recordings[0], "--out", out).exit_code == 1
    assert out.read_text() == "edited"


def test_the_commands_in_the_reference_page(public_data, tmp_path):
    page = (Path(__file__).parents[2] / "docs/reference/files.md").read_text(encoding="utf-8")
    script = (
        f'spanwatch() {{ "{sys.executable}" -m spanwatch "$@"; }}\n'
        + re.findall(r"```sh\n(.*?)```", page, re.S)[0]
    )
    for name, source in (("strain", "loading-all-sensors"), ("temperature", "temperature")):
        shutil.copyfile(public_data / f"munich-bridge/{source}.csv", tmp_path / f"{name}.csv")
    assert b"72000" in subprocess.check_output(["sh", "-ec", script], cwd=tmp_path)
    assert "slow = true" in (tmp_path / "site.toml").read_text(encoding="utf-8")
