"""Availability, and the log of alarms, faults and outages."""

from collections.abc import Iterator

from edge_runtime.signals.clock import iso_time
from spanwatch.history.episodes import Episode
from spanwatch.history.period import HOUR_S
from spanwatch.history.sections.scope import Scope, inside_s, when
from trainer.core.report import Panel, Table


def panels(scope: Scope) -> Iterator[Panel]:
    site, period = scope.site, scope.period
    outages, episodes = scope.outages, site.episodes.during(period, "reason", "warning")
    seconds = dict.fromkeys(("safe", "unknown", "unsafe"), 0.0)
    for each in site.episodes.during(period, "state"):
        seconds[each.text] += inside_s(each, scope.span)
    seconds["no samples"] = sum(end_s - start_s for start_s, end_s in outages)
    if scope.paused_s:
        seconds["between triggered recordings"] = scope.paused_s
    yield Table(
        "Availability", ["State", "Hours"], [[state, each / HOUR_S] for state, each in seconds.items()]
    )
    log: list[tuple[float, str, str, str]] = [
        (each.start_s, when(each.end_s), each.kind, each.text) for each in episodes
    ]
    log += [(start_s, when(end_s), "outage", "no samples were judged") for start_s, end_s in outages]
    log += [
        (each.time_s, "", each.kind, "; ".join(filter(None, (each.user, each.note, each.text))))
        for each in site.log.during(period)
        if each.kind in ("ack", "offline", "online")
    ]
    rows = [[when(at_s), *rest] for at_s, *rest in sorted(log)]
    caption = "" if rows else "There was no fault, alarm or outage."
    yield Table("Alarm log", ["From", "To", "Kind", "What"], rows, caption=caption)
    yield Table(
        "Sensor faults and alarms",
        ["Reason", "Windows", "First starts (s)", "First ends (UTC)", "Last starts (s)", "Last ends (UTC)"],
        [_in_windows(scope, each) for each in episodes],
        caption="The episodes of the alarm log, with their first and last windows.",
        download_only=True,
    )


def _in_windows(scope: Scope, episode: Episode) -> list[object]:
    first_end_s = max(episode.start_s + scope.hop_s, episode.end_s - (episode.windows - 1) * scope.hop_s)
    first_end_s = min(first_end_s, episode.start_s + scope.window_s, episode.end_s)
    first = scope.window_start_s(episode.start_s, first_end_s), iso_time(first_end_s)
    last = scope.window_start_s(episode.start_s, episode.end_s), iso_time(episode.end_s)
    return [episode.text, episode.windows, *first, *last]
