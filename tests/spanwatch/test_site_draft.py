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


def test_days_of_files_give_nodes_zeros_slopes_and_suspects(tmp_path, write_site):
    random, seconds = np.random.default_rng(0), np.arange(2 * 43_200) * 2.0
    degc = 12 + 6 * np.sin(2 * np.pi * seconds / 86_400)
    loads = 80 * (random.random(len(seconds)) < 0.05) + 60 * (seconds % 43_200 < 1800)
    noise = random.normal(0, 0.5, (3, len(seconds)))
    railed = np.minimum(noise[2] + loads, 50)
    gauges = (-470 + 3 * (degc - 12) + loads + noise[0], 200 - loads + noise[1], railed, 0 * degc + 7)
    files = [tmp_path / f"{name}.csv" for name in ("day-1", "day-2", "pier")]
    for path, rows in zip(files, np.split(np.arange(len(seconds)), 2), strict=False):
        header = "Time,a [ue],b [ue],c [ue],d [ue]"
        path.write_text(csv_text(header, stamps(seconds[rows]), *(each[rows].round(2) for each in gauges)))
    pier = (5 + noise[0, ::30] / 50, degc[::30] * 1.8 + 32)
    files[2].write_text(csv_text("Time,tilt [mrad],air [degF]", stamps(seconds[::30]), *pier))
    draft = spanwatch("init", *files).stdout
    site = Site.load(write_site(filled(draft)))
    assert [(node.name, node.rate_hz) for node in site.nodes] == [("pier", pytest.approx(1 / 60))]
    gauge = site.channel("a")
    assert gauge.thermal_microstrain_per_degc == pytest.approx(3, abs=0.05) and "R2 = 0.99" in draft
    assert gauge.zero - 3 * (gauge.zero_degc - 12) == pytest.approx(-470, abs=0.5)
    assert (site.channel("b").zero, site.channel("tilt").zero) == pytest.approx((200, 5), rel=0.002)
    notes = re.findall(r"CHECK (\w): it looks (\w+)", draft)
    assert notes == [("b", "reversed"), ("c", "railed"), ("d", "dead")]


def test_slow_loggers_that_read_at_different_moments_are_different_nodes(tmp_path, write_site):
    random, starts_s = np.random.default_rng(0), {"east-x": 0, "east-y": 0, "west": 23}
    for name, start_s in starts_s.items():
        times, tilts = stamps(start_s + 60.0 * np.arange(100)), random.normal(1, 0.01, 100)
        (tmp_path / f"{name}.csv").write_text(csv_text(f"Time,{name} [mrad]", times, tilts))
    draft = spanwatch("init", *(tmp_path / f"{name}.csv" for name in starts_s)).stdout
    assert [each.node for each in Site.load(write_site(filled(draft))).channels] == ["", "", "west"]


def test_a_thermometer_from_another_logger_comes_with_advice_for_live_use(recordings):
    draft = spanwatch("init", *recordings).stdout.replace("\n# ", " ")
    assert draft.count("replace `slow` with that logger's `node`") == 1


@pytest.mark.parametrize(
    ("every_s", "pattern", "name"), [(900, "{:02}.csv", "trains"), (20, "Deck_2026-{:02}.csv", "deck")]
)
def test_short_bursts_suggest_a_triggered_logger(tmp_path, write_site, every_s, pattern, name):
    (folder := tmp_path / "trains").mkdir()
    files = [folder / pattern.format(number) for number in range(4)]
    for number, path in enumerate(files):
        times = stamps(every_s * number + np.arange(2000) / 100)
        path.write_text(csv_text("Time,sg1 [ue]", times, *signal(2000, 1).T))
    draft = filled(spanwatch("init", *files).stdout).replace("# triggered", "triggered")
    site = Site.load(write_site(draft))
    assert (site.name, site.triggered) == (name, every_s == 900)


def test_inspect_takes_several_files(recordings):
    fast, slow = spanwatch("inspect", *recordings).stdout.split("\n\n")
    assert "Tilt" in fast and "Air" in slow
