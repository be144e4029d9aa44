"""Drafts a site file from recordings. What a recording cannot show is left for the engineer."""

import json
import math
import re
import textwrap
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

from edge_runtime.site.loading import PLACEHOLDER
from edge_runtime.site.node import SLOW_NODE_HZ
from firmware_bridge.units import CHANNEL_KINDS
from spanwatch.commissioning.sensors import GOOD_FIT, Sensor, find_sensors, identifier, main_sensor

UNFILLED = f'"{PLACEHOLDER}"'
_SLOWEST_HZ = 1 / 3600

_TOP = """\
# Drafted from {files}.
# Replace each {unfilled}, delete the tables that you do not need, then run: spanwatch check THIS_FILE

name = {name}
rate_hz = {rate}  # {rate_note}
window = {window}  # samples for each verdict
state_dir = "state"  # paths are relative to this file
target_beta = 3.5  # a member whose reliability index is lower is unsafe
{triggered}
# Only `spanwatch run` needs [input] and [output].
# [input]
# serial = "/dev/ttyUSB0"  # or instead: mqtt = "mqtt://127.0.0.1:1883"
# format = "frames"  # or "csv"
#
# [output]
# mqtt = "mqtt://127.0.0.1:1883"
"""
_NODE = """
[[node]]
name = {name}
rate_hz = {rate}  # {rate_note}
# mqtt = "mqtt://127.0.0.1:1883"  # or serial; only `spanwatch run` needs its link
{triggered}"""
_TRIGGERED = """\
# CHECK: this logger recorded in short bursts. If it records each load that passes and pauses between them,
# remove the # before `triggered`. If the recordings are only a sample of the traffic, give its rate too.
# A logger that records on a timer misses loads in its pauses, so it is not triggered.
# triggered = true
# events_per_day = 100
"""
_MOVED = (
    "{name} was recorded apart from this node, and is put on it because a gauge can be corrected only by "
    "a thermometer of its own node. That suits `replay`. For `run`, it must arrive on this node's link. "
    "If it comes by another, such as a wireless logger's, replace `slow` with that logger's `node`, and "
    "remove `temperature`, `thermal_microstrain_per_degc` and `zero_degc` from the gauges that name it."
)
_LIMIT = """
# Any channel can have trigger levels, in its own unit. Amber warns, and red is unsafe.
# [[limit]]
# channel = {name}
# amber = 2  # a magnitude, or [low, high]
# red = 4
"""
_MEMBER = """
[[member]]
name = {name}
strain = {gauge}
code = {unfilled}  # "aisc360" or "en1993"; or "rated", for a resistance that you give
section = {unfilled}  # such as "W18x50" or "IPE500"
action = {unfilled}  # "bending", "compression", "tension" or "combined"
length_m = {unfilled}  # unbraced or buckling length
fy_mpa = {unfilled}  # yield strength
e_mpa = {unfilled}  # elastic modulus
permanent_stress_mpa = {unfilled}  # already there when the gauge was zeroed; tension is positive
# For "combined", that is the axial part. Add the bending as permanent_major_stress_mpa.
# stress_factor = 1.0  # from the gauge to the critical fibre
# detail = "EN-71"  # fatigue category, or "AASHTO-C"; without one, fatigue is not assessed
"""


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _comment(text: str) -> list[str]:
    """The text may hold a file's name, so it is kept from ending the comment."""
    printable = "".join(each if each.isprintable() else " " for each in text)
    return [f"# {line}" for line in textwrap.wrap(printable, 116)]


def _node_fields(sensor: Sensor) -> dict[str, str]:
    if sensor.rate_hz is None:
        rate, note = UNFILLED, "the recording does not show it"
    elif sensor.rate_hz < 0.99 * _SLOWEST_HZ:
        rate, note = UNFILLED, f"{sensor.rate_hz:.3g} Hz is under the lowest rate, of one reading an hour"
    else:
        rate, note = f"{sensor.rate_hz:.9g}", "as the recording shows"
    return {"rate": rate, "rate_note": note, "triggered": _TRIGGERED * sensor.looks_triggered}


def _shared_name(files: Iterable[Path]) -> str:
    """The name of a series of files without its number or, if they are only numbered, their folder's."""
    first, *others = files
    stem = re.sub(r"[\W\d_]+$", "", first.stem) if others else first.stem
    return stem if re.search(r"[^\W\d_]", stem) else first.absolute().parent.name


def _channel_table(sensor: Sensor, node: str | None, has_thermometer: bool) -> str:
    unit, summaries = sensor.unit, [each for each in sensor.files.values() if each.samples]
    low, high = min(each.min or 0 for each in summaries), max(each.max or 0 for each in summaries)
    stated = f"; the file says {_quoted(sensor.stated_unit)}" if sensor.stated_unit else ""
    lines = [
        "",
        "[[channel]]",
        f"name = {_quoted(sensor.name)}",
        *(line for note in sensor.notes for line in _comment(f"CHECK {sensor.name}: {note}.")),
        *([f"node = {_quoted(node)}"] if node else []),
        f"column = {_quoted(sensor.column)}  # from {low:.6g} to {high:.6g}",
        f"kind = {_quoted(unit.kind)}" if unit else f"kind = {UNFILLED}  # {', '.join(CHANNEL_KINDS)}",
        f"unit = {_quoted(unit.name)}" if unit else f"unit = {UNFILLED}  # such as microstrain or g{stated}",
        *_zero_lines(sensor),
        *_thermal_lines(sensor, has_thermometer),
    ]
    if unit is None:
        lines.append(f"scale = {UNFILLED}  # units for each step of the reading; 1 if it is already in units")
    if sensor.is_slow and sensor.host and not sensor.files.keys() & sensor.host.files.keys():
        lines += _comment(_MOVED.format(name=sensor.name))
    if sensor.is_slow:
        lines.append(
            "slow = true  # arrives on this node's link at its own rate, and is held for up to 15 minutes"
        )
    return "\n".join(lines) + "\n"


def _zero_lines(sensor: Sensor) -> list[str]:
    """A force, a temperature or a wind speed is wanted whole, so it gets no zero."""
    rest = sensor.rest
    if sensor.kind in ("force", "temperature", "other"):
        return []
    if sensor.is_compensated and sensor.fit:
        return [f"zero = {sensor.fit.reading:.9g}  # the level of its quiet periods, at zero_degc"]
    if rest and rest.is_sure and sensor.unit:
        return [f"zero = {rest.reading:.9g}  # the level of its quiet periods"]
    if sensor.kind not in ("strain", "displacement", None):
        return []
    seen = (
        [f"# Its quiet periods read {rest.reading:.9g}: the zero only if there was no live load."]
        if rest
        else []
    )
    return [*seen, f"zero = {UNFILLED}  # the reading under permanent load alone"]


def _thermal_lines(sensor: Sensor, has_thermometer: bool) -> list[str]:
    fit, thermometer, unit = sensor.fit, sensor.thermometer, sensor.unit
    if fit is None or thermometer is None:
        lacks_fit = has_thermometer and sensor.kind == "strain"
        return ["# No slope is fitted: that takes quiet periods over which it warms by 2 degC."] * lacks_fit
    unit_name = unit.name if unit else "steps"
    lines = _comment(
        f"Against {thermometer.name}, over {fit.swing_degc:.1f} degC, its slope is "
        f"{fit.reading_per_degc:.4g} {unit_name} for each degC. "
        f"The fit has R2 = {fit.r_squared:.3f} and leaves {fit.scatter:.2g} {unit_name} rms."
    )
    if sensor.is_compensated and unit:
        return [
            *lines,
            f"temperature = {_quoted(thermometer.name)}",
            f"thermal_microstrain_per_degc = {fit.reading_per_degc * unit.base_per_unit:.5g}",
            f"zero_degc = {fit.degc:.3f}",
        ]
    if sensor.kind != "strain":
        return lines
    why = "the fit is poor" if fit.r_squared < GOOD_FIT else "that thermometer is on another node"
    return [*lines, f"# It is not applied, because {why}."]


def _window(rate_hz: float) -> int:
    return 1 if rate_hz < SLOW_NODE_HZ else 2 ** min(13, max(4, round(math.log2(10 * rate_hz))))


def draft_site(paths: Sequence[str | PathLike[str]]) -> str:
    """Gives the text of a first site file for some recordings, which are read in bounded memory.

    Args:
        paths: The recordings of every node. A few days of them show each zero and thermal slope.
    """
    files = [Path(path) for path in paths]
    sensors, empty_columns = find_sensors(files)
    main = main_sensor(each for each in sensors if each.host is each)
    text = _TOP.format(
        files=", ".join(_quoted(path.name) for path in files[:3])
        + f" and {len(files) - 3} more" * (len(files) > 3),
        unfilled=UNFILLED,
        name=_quoted(identifier(_shared_name(main.files), "site")),
        window=_window(main.rate_hz if main.rate_hz and main.rate_hz >= 0.99 * _SLOWEST_HZ else 100),
        **_node_fields(main),
    )
    for column in empty_columns:
        text += f"\n# CHECK {_quoted(column)}: it looks dead, with no reading at all, and is left out.\n"
    nodes: dict[Sensor | None, str] = {}
    for host in (each for each in sensors if each.host is each and each is not main):
        nodes[host] = identifier(_shared_name(host.files), "node", nodes.values())
        text += _NODE.format(name=_quoted(nodes[host]), **_node_fields(host))
    has_thermometer = any(each.kind == "temperature" for each in sensors)
    text += "".join(_channel_table(each, nodes.get(each.host), has_thermometer) for each in sensors)
    gauges = [each.name for each in sensors if each.kind == "strain"]
    for gauge in gauges:
        text += _MEMBER.format(name=_quoted(f"at-{gauge}"), gauge=_quoted(gauge), unfilled=UNFILLED)
    if not gauges and any(each.unit is None for each in sensors):
        text += "\n# Give each strain channel a member. With none, no strength is assessed."
        text += _MEMBER.format(name='"girder"', gauge=UNFILLED, unfilled=UNFILLED)
    watched = next((each for each in sensors if each.kind in ("tilt", "displacement", "force")), main)
    return text + _LIMIT.format(name=_quoted(watched.name))
