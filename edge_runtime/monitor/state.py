"""A Monitor's snapshot: what it holds, and the migrations between its versions."""

from math import inf, isnan
from typing import Any

import msgspec
from msgspec import json, msgpack

from edge_runtime.checks.check import Finding, Lasts, Severity
from edge_runtime.checks.members.check import LATCHED, worn_out
from edge_runtime.envelope import CorruptError, Format, Migration, Plain
from edge_runtime.monitor.report import HeldVerdict, TrackState
from edge_runtime.signals.numbering import Numbering
from edge_runtime.signals.windowing import WindowerState
from edge_runtime.site.node import MAIN_NODE, node_label
from firmware_bridge.errors import SpanwatchError


class CheckState(msgspec.Struct):
    state: Any
    findings: list[Finding]
    """What stood, so that an alarm outlasts a restart, and even the check itself."""


class NodeState(msgspec.Struct):
    windower: WindowerState
    checks: dict[str, CheckState]
    channels: list[str] = []
    """By these it is known again under a new name."""
    numbering: Numbering | None = None


class MonitorState(msgspec.Struct):
    nodes: dict[str, NodeState]
    held: list[HeldVerdict] = []
    tracks: dict[str, TrackState] = {}
    """What the other nodes have reported. The last of each node's reports stands for it after a restart."""
    settings: dict[str, int] = {}
    """A checksum of the settings that each of those nodes reported under."""


# Version 1, which release 0.1.0 wrote, had one node, and kept each member's findings as bits.
_FINDINGS_IN_1 = {
    1: Finding("strength", "", Severity.UNSAFE, "beta is under the target"),
    2: Finding("strength", "", Severity.UNSAFE, "overload, dcr is above 1"),
    4: worn_out("fatigue, miner is above 1"),
    8: worn_out("fatigue_beta is under the target"),
    16: Finding("deflection", "", Severity.UNSAFE, "deflection is above the limit"),
    32: LATCHED,
}


def _from_1_to_2(state: Plain) -> Plain:
    findings = [
        msgspec.structs.replace(finding, subject=name)
        for name, bits in state["findings"].items()
        for bit, finding in _FINDINGS_IN_1.items()
        if bits & bit
    ]
    members = {key: state[key] for key in ("drift", "fatigue", "latch")} | {"days": state["history"]}
    checks = {"members": {"state": members, "findings": msgspec.to_builtins(findings)}}
    if state["health"]:
        health = msgpack.decode(state["health"])
        checks["vibration"] = {"state": health, "findings": msgspec.to_builtins(_confirmed_in_1(health))}
    return {"nodes": {MAIN_NODE: {"windower": _windower_from_1(state["windower"]), "checks": checks}}}


def _confirmed_in_1(health: Plain) -> list[Finding]:
    """If the damage bundle is there, its own findings take this one's place."""
    damage = health["damage"] or {}
    if not (damage.get("unexplained") or (damage.get("standing") and all(damage["decisions"]))):
        return []
    text = "damage had been found when the state was saved"
    return [Finding("damage", "", Severity.UNKNOWN, text, Lasts.UNTIL_CLEARED)]


def _windower_from_1(windower: Plain) -> Plain:
    grid = json.decode(windower["grid"])
    if streams := grid["sequence"]["streams"]:
        grid["stream"], grid["end"] = streams[-1]["label"], streams[-1]["end"]
        grid["sequence"] |= {"live_blocks": 2, "live_samples": streams[-1]["end"] - streams[-1]["begin"]}
    for stream in streams:
        stream.setdefault("has_own_number", stream["number"] is not None)
    _gate_from_1(windower)
    return windower | {"grid": json.encode(grid)}


def _gate_from_1(windower: Plain) -> None:
    """Version 1 kept rows by channel number. A gauge that was moving counts as having shown life."""
    gate = windower["gate"] = windower.pop("screening")
    gate["slow_holds"], (last_good, missing), (votes, _, stuck_for) = gate.pop("memory")
    gate["sensors"] = {
        name: {
            "gain": gain,
            "trail": [last_good[at], 0.0, missing[at], 0.0, 0.0, 0.0, 0.0],
            "life": {
                "alive": float(not stuck_for[at] and not isnan(last_good[at])),
                "noise_votes": votes[at],
            },
        }
        for at, (name, _, _, gain, *_) in enumerate(json.decode(windower["layout"])[3])
    }


def _gate_to_1(windower: Plain) -> None:
    gate = windower["screening"] = windower.pop("gate")
    columns = []
    for sensor in gate.pop("sensors").values():
        (last_good, _, missing, *_), life = sensor["trail"], sensor["life"]
        dead = not life["alive"] and not isnan(last_good)
        stuck_for = inf if dead else life.get("still_for", 0.0)
        columns.append((last_good, missing, life["noise_votes"], last_good if stuck_for else 0.0, stuck_for))
    rows = list(zip(*columns, strict=True))
    gate["memory"] = [gate.pop("slow_holds"), rows[:2], rows[2:]]


def _from_2_to_1(state: Plain) -> Plain:
    for name, each in state["nodes"].items():
        if name != MAIN_NODE and (
            each["checks"]["members"]["state"]["fatigue"] or MAIN_NODE not in state["nodes"]
        ):
            raise SpanwatchError(
                f"release 0.1.0 has no [[node]], so it would lose the count of {node_label(name)}"
            )
    node = state["nodes"][MAIN_NODE]
    _gate_to_1(node["windower"])
    members, vibration = node["checks"]["members"], node["checks"].get("vibration")
    found = [(each["subject"], each["text"]) for each in members["findings"]]
    findings = {
        name: sum(
            bit
            for bit, finding in _FINDINGS_IN_1.items()
            if any(subject == name and text.startswith(finding.text) for subject, text in found)
        )
        for name in members["state"]["fatigue"]
    }
    return {
        "windower": node["windower"],
        **{key: members["state"][key] for key in ("drift", "fatigue", "latch")},
        "history": members["state"]["days"],
        "health": vibration and msgpack.encode({"version": 1, **vibration["state"]}),
        "findings": findings,
    }


def lasting_findings(snapshot: bytes) -> list[str]:
    """Those that rule out `safe` until `ack`, other than overloads. Version 1 has no place for them."""
    checks = [check for node in unpack(snapshot).nodes.values() for check in node.checks.values()]
    lasting = (each for check in checks for each in check.findings if each.lasts is Lasts.UNTIL_ACKNOWLEDGED)
    return [
        each.sentence for each in lasting if each.severity > Severity.WARNING and each.text != LATCHED.text
    ]


SNAPSHOT = Format("the saved state", [Migration(_from_1_to_2, _from_2_to_1)], magic=b"SWMS")


def pack(state: MonitorState) -> bytes:
    return SNAPSHOT.seal(state)


def unpack(data: bytes) -> MonitorState:
    try:
        return SNAPSHOT.unseal(data, MonitorState)
    except CorruptError as error:
        raise SpanwatchError(f"the saved state is corrupt, or not a Monitor's: {error}") from None
