"""Many sites' archives, each cut into parts that are replayed apart and then added up."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from itertools import chain, islice
from os import PathLike
from pathlib import Path

from edge_runtime.checks.members.outlook import MIN_COVERAGE, MIN_DAYS
from edge_runtime.mechanics.reliability.fatigue_beta import fatigue_beta_terms
from edge_runtime.models.baseline.paths import baseline_path, statics_path
from edge_runtime.monitor.monitor import Monitor
from edge_runtime.signals.drift import SHORTEST_DRIFT_S
from edge_runtime.site.member import Member
from edge_runtime.site.site import Site
from firmware_bridge.errors import SpanwatchError
from firmware_bridge.files.channel_group import EARLIEST_UTC_S
from firmware_bridge.files.channel_matching import match_channels
from firmware_bridge.files.formats.frames import is_frames_file
from firmware_bridge.files.opening import open_recordings
from spanwatch.campaign.assumptions import assumptions_of
from spanwatch.campaign.logbook import replay_campaign
from spanwatch.campaign.record import Campaign
from spanwatch.campaign.remote import replay_part
from spanwatch.history.period import DAY_S
from spanwatch.replay import read_recordings, replay_blocks

DEFAULT_PART_MB = 1024.0
_FIRST_LOOK_WINDOWS = 1000
_SHORTEST_OUTLOOK_S = MIN_DAYS * MIN_COVERAGE * DAY_S
Archive = tuple[Site, Iterable[str | PathLike[str]]]


def assess_campaigns(
    archives: Iterable[Archive], executor: Executor | None = None, part_mb: float = DEFAULT_PART_MB
) -> Iterator[Campaign | SpanwatchError]:
    """Yields a campaign for each archive, in order, or the error that stopped that one.

    An archive in which one part may bear on the verdicts of another is replayed again as one stream.

    Args:
        archives: Pairs of a site and its recordings.
        executor: Replays the parts side by side. It does not change the results.
        part_mb: The size of the files that make one task, in MiB.
    """
    started: list[list[_Replay] | SpanwatchError] = []
    for site, paths in archives:
        try:
            parts = split_archive(site, [Path(path).absolute() for path in paths], part_mb)
            started.append([_Replay(site, files, executor) for files in parts])
        except SpanwatchError as error:
            started.append(error)
    for replays in started:
        try:
            yield replays if isinstance(replays, SpanwatchError) else _added_up(replays, executor)
        except SpanwatchError as error:
            yield error


class _Replay:
    """A worker starts on it at once. With no executor, it is run only if its result is asked for."""

    def __init__(self, site: Site, files: list[Path], executor: Executor | None) -> None:
        self.site, self.files = site, files
        self._future = executor.submit(replay_part, site, files) if executor else None

    def result(self) -> Campaign:
        return self._future.result() if self._future else replay_campaign(self.site, self.files)

    def cancel(self) -> None:
        if self._future:
            self._future.cancel()


def split_archive(site: Site, files: Sequence[Path], part_mb: float) -> list[list[Path]]:
    """Runs of whole files, in order. An archive whose files must be read side by side stays one part."""
    if not files:
        raise SpanwatchError(f"{site.path}: no recording was found for this site.")
    if any(map(is_frames_file, files)):  # Their repeats and restarts show only in the unbroken stream.
        return [list(files)]
    # A class or a change is confirmed over time.
    if site.models.damage or baseline_path(site).exists() or statics_path(site).exists():
        return [list(files)]
    if site.nodes:  # Their files are read side by side.
        return [list(files)]
    if site.limits or any(channel.stands_for_s is not None for channel in site.derived_channels):
        return [list(files)]  # Hold times, hysteresis and filters all run on from one file to the next.
    channels = site.channel_specs()
    matches = match_channels(open_recordings(files), channels)
    fast = [match for match in matches if not all(channels[index].slow for index in match.channels)]
    if len(fast) != 1:
        return [list(files)]
    ordered = [part.group.path for part in fast[0].parts]
    if not set(ordered) <= set(files):  # A zip archive of several recordings is not cut.
        return [list(files)]
    starts_s = [part.start_s() for part in fast[0].parts]
    sampled_s = sum(part.group.rows or 0 for part in fast[0].parts) / site.rate_hz
    if _spans_outlook(site, sampled_s) or _spans_outlook(site, starts_s[-1] - starts_s[0]):
        return [list(files)]
    # Every part gets the slow channels' files, and finds its place in them by date.
    slow = sorted(set(files) - set(ordered), key=files.index)
    if slow and not fast[0].parts[0].start_s() >= EARLIEST_UTC_S:
        return [list(files)]
    parts = [run + slow for run in _runs(ordered, part_mb * 2**20)]
    return [list(files)] if len(parts) > 1 and _soon_depends_on_past(site, parts[0]) else parts


def _soon_depends_on_past(site: Site, files: list[Path]) -> bool:
    """On most bridges the first vehicles show it, which spares replaying every part in vain."""
    monitor = Monitor(site)
    deque(islice(replay_blocks(monitor, read_recordings(site, files)), _FIRST_LOOK_WINDOWS), 0)
    return monitor.depends_on_past


def _runs(files: list[Path], part_bytes: float) -> Iterator[list[Path]]:
    run, run_bytes = [], 0
    for path in files:
        run.append(path)
        run_bytes += path.stat().st_size
        if run_bytes >= part_bytes:
            yield run
            run, run_bytes = [], 0
    if run:
        yield run


def _added_up(replays: list[_Replay], executor: Executor | None) -> Campaign:
    if len(replays) == 1:
        return replays[0].result()
    site, parts = replays[0].site, list[Campaign]()
    for part in map(_Replay.result, replays):
        if parts and parts[-1].overlaps(part):
            # Only one reader over both can drop the samples that a logger wrote to both files.
            part = _Replay(site, _each_once(parts.pop().files, part.files), executor).result()
        parts.append(part)
        if len(parts) > 1 and parts[-2].may_lose_samples_before(part):
            break
        if _needs_one_stream(part) or _spans_outlook(site, sum(each.counted_s for each in parts)):
            break
    else:
        whole, *later = parts
        if not later:
            return whole
        for part in later:
            whole.extend(part)
        if not _needs_one_stream(whole):
            _keep_as_one(whole)
            return whole
    for each in replays:
        each.cancel()
    return _Replay(site, _each_once(*(each.files for each in replays)), executor).result()


def _each_once(*files: list[Path]) -> list[Path]:
    return list(dict.fromkeys(chain(*files)))


def _keep_as_one(joined: Campaign) -> None:
    """The parts' own counts lack the cycles that span a cut."""
    with joined.history.transaction():
        site = joined.history.site(joined.site.name)
        _, end_s = site.span() or (0.0, 0.0)
        site.hourly.replace(end_s, joined.wear(end_s))
        site.hourly.replace(end_s, assumptions_of(joined))


def _needs_one_stream(joined: Campaign) -> bool:
    """A part knows nothing of an earlier latch, Miner sum, drift or stuck gauge."""
    return (
        joined.states["unsafe"] > 0
        or joined.seams.has_lasting_findings
        or joined.seams.has_doubtful_ends
        or (joined.seams.may_drift and joined.counted_s >= SHORTEST_DRIFT_S)
        or any(_is_worn(joined, member) for member in joined.site.members)
    )


def _spans_outlook(site: Site, length_s: float) -> bool:
    """The year's beta rests on every day, and bears on the state."""
    return bool(site.members) and length_s >= _SHORTEST_OUTLOOK_S


def _is_worn(campaign: Campaign, member: Member) -> bool:
    total, target = campaign.miner(member), campaign.site.fatigue_target_beta
    if not total:
        return False
    at_one, slope = fatigue_beta_terms(member)
    return total > 1 or (target is not None and at_one - slope * math.log(total) < target)
