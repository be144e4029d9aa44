"""Whether a site's last verdict speaks of the present. That it has just arrived does not show this."""

import math
import time
from typing import NamedTuple

from edge_runtime.messages.summaries import Config
from edge_runtime.messages.verdict import Verdict
from spanwatch.history.period import utc_s

MISSED_VERDICTS = 3
LEAST_PATIENCE_S, MOST_PATIENCE_S = 10.0, 7 * 86_400.0
USUAL_PERIOD_S = 35 / MISSED_VERDICTS
"""Of a site with no `config`: a window of 1024 samples at 100 Hz, and a little."""
BACKLOG_COMES_WITHIN_S = 3.5
"""A service that comes back judges and sends what was queued before this has passed."""
CLOCKS_AGREE_S = 2.0
MOST_CLOCK_LAG_S = 300.0
"""A node whose own times are further behind than this is taken to be playing a recording."""


class Now(NamedTuple):
    monotonic_s: float
    utc_s: float


def now() -> Now:
    return Now(time.monotonic(), time.time())


def verdict_period_s(config: Config | None) -> float:
    if config is None or not config.rate_hz > 0:
        return USUAL_PERIOD_S
    hop_s = min(config.hop, MOST_PATIENCE_S * config.rate_hz) / config.rate_hz
    return max(hop_s, config.verdict_every_s or 0.0)


def is_thinned(config: Config | None) -> bool:
    return bool(config and config.verdict_every_s)


def stale_after_s(config: Config | None) -> float:
    """How long a site may go without a verdict."""
    pause_s = (config and config.longest_pause_s) or 0.0
    return max(LEAST_PATIENCE_S, min(pause_s + MISSED_VERDICTS * verdict_period_s(config), MOST_PATIENCE_S))


class Freshness:
    """Goes by the samples' time where that can be believed, and otherwise by the pace of the verdicts.

    A backlog comes in a burst, while live verdicts come as fast as their samples are taken.
    A thinned site tells of each change on its retained alarm, so its last verdict outlasts an interruption.
    """

    def __init__(self, start: Now, now: Now) -> None:
        """`start` is when listening began."""
        self.fresh_s = now.monotonic_s
        """When the last fresh samples were taken; until there are any, when the site was first heard of."""
        self.has_been_fresh = self.is_old = False
        self._break: Now | None = start
        self._queued_samples_may_look_new = False
        self._arrived_s: float | None = None
        self._age_s = 0.0

    def interrupt(self, now: Now, *, service_was_away: bool = False) -> None:
        """Nothing from before this counts. A service dates samples that have no times when it takes them."""
        self._break = now
        self._queued_samples_may_look_new |= service_was_away

    def recall(self, verdict: Verdict, heard_s: float, config: Config | None, now: Now) -> None:
        """Takes up a verdict from before listening began, which was heard at that time in UTC."""
        age_s = now.utc_s - min(heard_s, utc_s(verdict.last_time) or heard_s)
        if is_thinned(config) and 0 <= age_s < stale_after_s(config):
            self.fresh_s, self.has_been_fresh = now.monotonic_s - age_s, True

    def hear(self, verdict: Verdict, config: Config | None, now: Now) -> None:
        if is_thinned(config):
            self._break, self._queued_samples_may_look_new = None, False
        age_s = now.utc_s - (utc_s(verdict.last_time) or now.utc_s)
        gap_s = math.inf if self._arrived_s is None else now.monotonic_s - self._arrived_s
        since_break_s = now.monotonic_s - self._break.monotonic_s if self._break else math.inf
        is_apart = min(gap_s, since_break_s) >= verdict_period_s(config) / 2
        keeps_pace = gap_s < math.inf and abs(age_s - self._age_s) < gap_s / 2
        self._arrived_s, self._age_s = now.monotonic_s, age_s
        is_recent = age_s < min(stale_after_s(config), since_break_s + CLOCKS_AGREE_S)
        may_lag = age_s < MOST_CLOCK_LAG_S or not verdict.clock_trusted
        is_slow_clock = is_apart and keeps_pace and may_lag
        if self._queued_samples_may_look_new and not (is_apart and since_break_s >= BACKLOG_COMES_WITHIN_S):
            self.is_old = age_s >= stale_after_s(config)
        elif is_recent or is_slow_clock:
            self.fresh_s = now.monotonic_s - (0 if is_slow_clock else max(age_s, 0))
            self.has_been_fresh, self.is_old = True, False
            self._break, self._queued_samples_may_look_new = None, False
        else:
            # A slow clock's verdicts may come several at a time, and only the first keeps pace.
            self.is_old = age_s >= stale_after_s(config) and (self._break is not None or not may_lag)

    def why_stale(self, config: Config | None, now: Now) -> str | None:
        if self.is_old:
            return "Its samples are old"
        if now.monotonic_s - self.fresh_s > stale_after_s(config):
            return "Verdicts have stopped"
        is_waiting = not self.has_been_fresh if is_thinned(config) else self._break is not None
        return "Waiting for fresh samples to be judged" if is_waiting else None
