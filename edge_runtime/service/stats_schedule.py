"""When a site's `stats` are published."""

import math
import time
from collections.abc import Collection

from edge_runtime.service.durable_monitor import DurableMonitor
from edge_runtime.service.intake import Intake
from edge_runtime.service.pace import STATS_EVERY_S, pace_of

_EARLY_S = 0.05
"""A tick that is a hair early must not be passed over."""


class StatsSchedule:
    """At each look if a fault or a count has changed, or if no verdicts show that the service is alive."""

    def __init__(self, durable: DurableMonitor) -> None:
        self._durable = durable
        self.look_at_s = time.monotonic() + (durable.site.service.stats_every_s or STATS_EVERY_S)
        self._told_s = -math.inf
        self._told: object = None
        self.follow_site()

    def follow_site(self) -> None:
        self._pace = pace = pace_of(self._durable.site)
        main = next(iter(self._durable.views.values()))
        has_steady_verdicts = not main.triggered and main.hop / main.rate_hz <= 1.1 * pace.stats_every_s
        self._wait_s = pace.waits_s["stats"] if has_steady_verdicts or pace.verdict_every_s else 0.0
        self.look_at_s = min(self.look_at_s, time.monotonic() + pace.stats_every_s)

    def is_due(self, now_s: float, intakes: Collection[Intake], connections: int) -> bool:
        """Call it at `look_at_s`. What was sent before the latest of the `connections` may be lost."""
        durable, outbox = self._durable, self._durable.store.outbox
        self.look_at_s = now_s + self._pace.stats_every_s - _EARLY_S
        counts = [durable.monitor.counts, *(dict(intake.counts) for intake in intakes)]
        news = (counts, outbox.dropped, outbox.dropped_events, dict(durable.faults.standing), connections)
        if news == self._told and now_s - self._told_s < self._wait_s - 1:
            return False
        self._told, self._told_s = news, now_s
        return True
