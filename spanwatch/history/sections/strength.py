"""Each member at its worst, the largest loads, and their traces."""

from collections.abc import Iterator

import numpy as np

from edge_runtime.messages.event import Event
from edge_runtime.signals.clock import iso_time
from spanwatch.history.loads import largest_loads
from spanwatch.history.peaks import Peak
from spanwatch.history.sections.scope import Scope, when
from spanwatch.history.traces import TRACED_LOADS
from trainer.core.report import Lines, Note, Panel, Table

LISTED = 15
_WHEN = ("Window starts (s)", "Window ends (UTC)", "Note")


def panels(scope: Scope) -> Iterator[Panel]:
    if scope.members:
        loads = largest_loads(scope.site, scope.period, LISTED)
        yield from _traces(scope, loads[:TRACED_LOADS])
        yield _strength(scope)
        yield _loads(scope, loads)
    if events := scope.site.events(scope.period, LISTED, largest=True):
        rows = [
            [when(time_s), name, each.peak, each.range, event.duration_s, event.speed_m_s, _damage(event)]
            for time_s, event in events
            for name, each in sorted(event.channels.items(), key=lambda item: -abs(item[1].peak))[:1]
        ]
        columns = ["Time", "Channel", "Peak", "Range", "Duration (s)", "Speed (m/s)", "Damage"]
        caption = (
            "Vehicles or trains, each at the gauge with its largest peak and in that gauge's unit. "
            "Damage is the most that it added to any member's Miner's sum."
        )
        yield Table("Largest events", columns, rows, caption=caption)


def _damage(event: Event) -> float | None:
    return max((each.damage for each in event.members.values() if each.damage is not None), default=None)


def _traces(scope: Scope, loads: list[Peak]) -> Iterator[Panel]:
    untraced = []
    for load in loads:
        if (trace := scope.site.traces.at(load.time_s)) is None:
            untraced.append(when(load.time_s))
            continue
        samples = {name: np.frombuffer(each, "<f4") for name, each in trace.channels.items()}
        series = {
            name: (np.arange(len(each)) / trace.rate_hz - trace.lead_s, each)
            for name, each in samples.items()
        }
        channels = scope.config.channels if scope.config else {}
        units = ", ".join(f"{name} ({channels[name].unit})" if name in channels else name for name in samples)
        title = f"Trace: {load.member}, {when(load.time_s)}"
        caption = f"dcr reached {'at least ' * scope.is_clipped(load)}{load.dcr:.3f}."
        yield Lines(title, series, "seconds from the start of the window", units, caption=caption)
    if untraced:
        yield Note(
            "Traces",
            f"The history holds no samples of the loads at {', '.join(untraced)}, so they are not drawn. "
            "A live site sends none, and recordings give those of their largest loads on the main node.",
        )


def _strength(scope: Scope) -> Table:
    dcrs, betas = scope.site.peaks.worst("dcr", scope.period), scope.site.peaks.worst("beta", scope.period)
    rows: list[list[object]] = []
    for name in scope.members:
        if name not in dcrs:
            rows.append([name, "not assessed: no good samples", *[None] * 8])
            continue
        highest, lowest = dcrs[name].figures, betas.get(name, dcrs[name]).figures
        figures = (lowest.beta, lowest.pf, highest.dcr, highest.peak_stress_mpa, highest.capacity_mpa)
        rows.append([name, highest.governs, *figures, *_when(scope, dcrs[name])])
    columns = ["Member", "Governing check", "Lowest beta", "Pf", "Highest dcr", "Stress (MPa)"]
    caption = (f"The target for beta is {scope.config.target_beta:g}. " if scope.config else "") + (
        "Stress is permanent plus measured, and resistance is the design value, in the window of the "
        "highest dcr."
    )
    return Table("Strength", [*columns, "Resistance (MPa)", *_WHEN], rows, caption=caption)


def _loads(scope: Scope, loads: list[Peak]) -> Table:
    rows = []
    for load in loads:
        each = load.figures
        figures = (each.governs, each.state, each.dcr, each.beta, each.peak_stress_mpa)
        rows.append([load.member, *figures, *_when(scope, load)])
    columns = ["Member", "Governing check", "State", "dcr", "Beta", "Stress (MPa)", *_WHEN]
    caption = f"The {LISTED} largest loads and any further overloads, each once, at its worst member."
    return Table("Extreme events", columns, rows, caption=caption)


def _when(scope: Scope, peak: Peak) -> tuple[float, str | None, str]:
    note = "at least this: a gauge clipped" * scope.is_clipped(peak)
    return scope.window_start_s(peak.start_s, peak.time_s), iso_time(peak.time_s), note
