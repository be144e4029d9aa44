import json
import shutil
import sys

import numpy as np
import pytest

from tests.support.munich import RECORD, munich_site
from tests.support.programs import run

TOP = """
name = "munich"
input.serial = "/dev/spanwatch-node"
output.mqtt = "mqtt://127.0.0.1:1883"
models.engine = "{engine}"
"""
TIE = """
[[member]]
name = "tie"
code = "en1993"
section = "HEB340"
action = "tension"
length_m = 4
fy_mpa = 275
e_mpa = 210000
strain = "sg1"
permanent_stress_mpa = 150
"""
# The gauge is scaled up, so that the members pass through their target beta and back.
SITE = munich_site(TOP, scale=25, permanent_stress_mpa=165) + TIE


class Munich:
    """The record, a site file for each engine, and what this machine makes of them."""

    def __init__(self, folder, record):
        self.folder, self.record = folder, folder / "record.csv"
        shutil.copyfile(record, self.record)
        self.sites = {engine: folder / f"{engine}.toml" for engine in ("litert", "onnx")}
        for engine, path in self.sites.items():
            path.write_text(SITE.format(engine=engine))
        replayed = run(sys.executable, "-m", "spanwatch", "replay", self.sites["litert"], self.record)
        self.verdicts = list(map(json.loads, replayed.splitlines()))
        assert {verdict["state"] for verdict in self.verdicts} == {"safe", "unsafe"}

    def assert_same(self, output):
        verdicts = list(map(json.loads, output.splitlines()))
        assert [verdict["state"] for verdict in verdicts] == [verdict["state"] for verdict in self.verdicts]
        theirs, ours = (
            [member for verdict in each for member in verdict["members"].values()]
            for each in (verdicts, self.verdicts)
        )
        assert sum(member["source"] == "network" for member in theirs) > len(theirs) / 2
        assert [member["cycles"] for member in theirs] == [member["cycles"] for member in ours]
        worst = np.abs([a["beta"] - b["beta"] for a, b in zip(theirs, ours, strict=True)]).max()
        print(f"{len(verdicts)} verdicts; largest difference in beta: {worst:.2g}")
        assert worst <= 0.02


@pytest.fixture
def munich(public_data, tmp_path):
    (tmp_path / "munich").mkdir()
    return Munich(tmp_path / "munich", public_data / RECORD)
