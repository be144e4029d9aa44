"""Replays recordings, and keeps their verdicts and summaries in a history."""

from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import partial
from os import PathLike
from pathlib import Path

from edge_runtime.messages.alarm import Alarm
from edge_runtime.messages.modes import Modes
from edge_runtime.messages.verdict import SCHEMA_VERSION, Verdict
from edge_runtime.site.site import Site
from firmware_bridge.errors import SpanwatchError
from spanwatch.campaign.assumptions import assumptions_of
from spanwatch.campaign.judging import Batch, Ending, Judged, Summaries, judge_recordings
from spanwatch.campaign.record import Campaign
from spanwatch.campaign.second_process import has_second_core, in_second_process
from spanwatch.campaign.tracer import Tracer
from spanwatch.modes import modes_in_files

LARGE_ARCHIVE_BYTES = 64 << 20
"""From this size on, a second process saves more time than it takes to start."""


def replay_campaign(
    site: Site,
    paths: Iterable[str | PathLike[str]],
    on_verdict: Callable[[Verdict], object] | None = None,
    one_core: bool = False,
) -> Campaign:
    """Judges recordings as `replay` does, and gathers what a report needs.

    Recordings of 64 MiB or more are read and judged by a second process, while this one keeps the history.
    The results are the same.

    Args:
        site: The site that was recorded.
        paths: The recordings, which are read as one unbroken stream.
        on_verdict: Is called with each verdict.
        one_core: Starts no second process.
    """
    campaign = Campaign(site, [Path(path) for path in paths])
    judge = partial(judge_recordings, site, campaign.files)
    is_large = sum(path.stat().st_size for path in campaign.files if path.is_file()) >= LARGE_ARCHIVE_BYTES
    batches = in_second_process(judge, 0.0) if is_large and has_second_core() and not one_core else judge()
    with closing(batches), campaign.history.transaction() as database:
        database.execute("INSERT INTO sites VALUES (?, 0, 0)", (site.name,))
        logbook, batch = _Logbook(campaign), next(batches)
        while True:
            logbook.add(batch)
            if on_verdict:
                for window in batch.windows:
                    on_verdict(window.verdict)
            if batch.ending:
                return campaign
            batch = batches.send(logbook.tracer.least_dcr)


class _Logbook:
    """Lives inside one transaction of the campaign's history."""

    def __init__(self, campaign: Campaign) -> None:
        self._campaign, self._history = campaign, campaign.history.site(campaign.site.name)
        self._alarm: Alarm | None = None
        self.tracer = Tracer(self._history)

    def add(self, batch: Batch) -> None:
        for window in batch.windows:
            self._add_window(window)
        if batch.summaries:
            self._add_summaries(batch.summaries)
            if batch.ending:
                self._close(batch.ending, batch.summaries.time_s)

    def _add_window(self, window: Judged) -> None:
        campaign, history = self._campaign, self._history
        campaign.states[window.verdict.state] += 1
        if campaign.since_s is None:
            campaign.since_s = window.start_s
        history.add_verdict(window.verdict, window.start_s, window.time_s, None)
        for time_s, event in window.events:
            history.add_event(event, time_s)
        if window.trace:
            self.tracer.add(window.verdict, window.time_s, window.trace)
        if window.alarm:
            history.log.add_alarm(window.alarm, self._alarm, window.time_s)
            self._alarm = window.alarm

    def _add_summaries(self, summaries: Summaries) -> None:
        campaign, time_s = self._campaign, summaries.time_s
        for message in summaries.messages:
            self._history.add(message, time_s, None)
        campaign.elapsed_s, campaign.counted_s = summaries.elapsed_s, summaries.counted_s
        campaign.gauges = summaries.gauges
        self._history.hourly.add(time_s, campaign.wear(time_s))
        self._history.flush()

    def _close(self, ending: Ending, end_s: float) -> None:
        campaign, history = self._campaign, self._history
        campaign.seams, campaign.bundles = ending.seams, history.last("config").bundles
        for time_s, event in ending.events:
            history.add_event(event, time_s)
        history.keep_latest(ending.fatigue, None)
        if not history.last("modes") and campaign.counted_s < 2 * campaign.site.health.interval_s:
            self._identify_short_record(end_s)
        history.hourly.add(end_s, assumptions_of(campaign))
        self.tracer.store()

    def _identify_short_record(self, time_s: float) -> None:
        """A load test may end before the device has averaged one interval."""
        campaign = self._campaign
        with suppress(SpanwatchError):  # No channel shows vibration, or too little of it.
            if modes := modes_in_files(campaign.site, campaign.files):
                found = Modes(SCHEMA_VERSION, campaign.site.name, None, campaign.counted_s, None, modes)
                self._history.add(found, time_s, None)
