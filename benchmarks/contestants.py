"""Spanwatch and its peers as programs, and the check that they agree."""

import sys

import pytest

from benchmarks.peers import SCRIPTS
from tests.support.live_site import SPANWATCH

PROGRAMS = {"spanwatch": SPANWATCH} | {
    who: [sys.executable, "-m", "benchmarks.peer_program", who] for who in SCRIPTS
}


def assert_same_verdict(verdict, ours, who):
    assert ours["members"]["m0"]["source"] == "network"
    assert (verdict["state"], verdict["first_sample"]) == (ours["state"], ours["first_sample"])
    for name, features in verdict["channels"].items():
        for key, value in features.items():
            assert value == pytest.approx(ours["channels"][name][key], rel=1e-3)
    for name, member in verdict["members"].items():
        expected = ours["members"][name]
        assert (member["beta"], member["dcr"]) == pytest.approx((expected["beta"], expected["dcr"]), rel=1e-4)
        if who != "batched":  # rust-fatigue is inexact, and far off on rounded signals
            assert member["miner"] == pytest.approx(expected["miner"])
