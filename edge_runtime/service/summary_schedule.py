"""When a site's `spectrum`, `modes`, `fatigue` and `outlook` are published."""

import math
import time
from typing import Any, NamedTuple

from msgspec.structs import replace

from edge_runtime.messages.json_kernel import to_json
from edge_runtime.service.durable_monitor import DurableMonitor
from edge_runtime.service.pace import pace_of
from edge_runtime.service.publisher import Publisher

NEWS_AT_GROWTH = 1.01
"""`fatigue` does not wait once a Miner sum has grown by this much, unless verdicts are thinned."""


class Told(NamedTuple):
    at_s: float
    checksum: int
    """Of the payload less its time."""


_NEVER = Told(-math.inf, 0)


class SummarySchedule:
    """One that has not changed is not sent again, and one that has changed waits for its turn."""

    def __init__(self, durable: DurableMonitor, publisher: Publisher) -> None:
        self.new_windows = 0
        self._durable, self._publisher = durable, publisher
        self._looked_s = -math.inf
        self._windows_at_last_tick = 0
        self._has_waiting = False
        self._told: dict[str, Told] = {}
        self._told_miners: dict[str, float] = {}
        self.follow_site()

    def follow_site(self) -> None:
        self._pace = pace_of(self._durable.site)

    def tick(self, now_s: float) -> None:
        """None waits when samples that came faster than real time have stopped coming."""
        main, since_s = next(iter(self._durable.views.values())), now_s - self._looked_s
        paused, self._windows_at_last_tick = self.new_windows == self._windows_at_last_tick, self.new_windows
        lead_s = (self.new_windows - 1) * main.hop / main.rate_hz - since_s
        if paused and lead_s > (self._pace.verdict_every_s or 0):
            self.publish()
        elif since_s >= self._pace.summaries_every_s and (self.new_windows or self._has_waiting):
            self.publish(may_wait=True)

    def publish_news(self) -> None:
        if self.new_windows or self._has_waiting:
            self.publish()

    def publish(self, *, may_wait: bool = False) -> None:
        monitor = self._durable.monitor
        self._looked_s, self.new_windows, self._has_waiting = time.monotonic(), 0, False
        summaries: dict[str, Any] = {"spectrum": monitor.spectrum(), "modes": monitor.modes()}
        if not self._durable.store.state.damage_lost:
            summaries.update(fatigue=monitor.fatigue(), outlook=monitor.outlook())
        for leaf, summary in summaries.items():
            if summary is not None:
                self._offer(leaf, summary, may_wait)

    def _offer(self, leaf: str, summary: Any, may_wait: bool) -> None:
        told, checksum = self._told.get(leaf, _NEVER), hash(to_json(replace(summary, time=None)))
        miners = (
            {name: each.miner or 0.0 for name, each in summary.members.items()} if leaf == "fatigue" else {}
        )
        is_early = may_wait and self._looked_s - told.at_s < self._pace.waits_s[leaf]
        has_changed = checksum != told.checksum
        is_due = has_changed and (not is_early or self._has_worn(miners))
        self._publisher.retain(leaf, summary, only_if_lost=not is_due)
        self._has_waiting |= has_changed and not is_due
        if is_due:
            self._told[leaf] = Told(self._looked_s, checksum)
            self._told_miners |= miners

    def _has_worn(self, miners: dict[str, float]) -> bool:
        grown = (miner > NEWS_AT_GROWTH * self._told_miners.get(name, 0) for name, miner in miners.items())
        return self._pace.verdict_every_s is None and any(grown)
