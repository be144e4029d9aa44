"""When a site commits. The wait for the disk is left to another thread, so no verdict waits with it."""

import math
import time
from collections.abc import Callable
from functools import partial

from edge_runtime.service.durable_monitor import DurableMonitor
from firmware_bridge.links.event_loop import EventLoop

COMMIT_EVERY_S = 4.0
AT_LEISURE_S = 45.0
"""For input that the broker holds until it is acknowledged. Each commit wears the card."""
AFTER_WINDOW_S = 0.5
"""By then the broker has taken the window's verdict, and the next window holds few samples to save."""
FIRST_COMMIT_S = 0.5
"""Soon, so that a service that keeps being killed still gets on."""
RETRY_S = 2.0
COMMIT_AT_BYTES = 2**20
"""Of undelivered verdicts in memory. At twice this, input waits for a slow disk."""


class Committer:
    """Commits are numbered from 1. What has happened by now is safe once `durable` passes today's `begun`."""

    def __init__(self, loop: EventLoop, durable: DurableMonitor, prepare: Callable[[], object]) -> None:
        self.begun = self.durable = 0
        self.on_durable: Callable[[], object] = lambda: None
        self._loop, self._durable, self._prepare = loop, durable, prepare
        self._due_s: float | None = None
        self._not_before_s, self._nearly_due_s = 0.0, math.inf
        self._back_up = self._syncing = False
        durable.on_hold = partial(self.soon, back_up=True)

    @property
    def is_busy(self) -> bool:
        """A commit is under way or about to be."""
        return self._syncing or (self._due_s is not None and self._due_s <= time.monotonic())

    def in_time(self) -> None:
        """Something has changed: commit within the site's interval."""
        self._within(COMMIT_EVERY_S)

    def at_leisure(self) -> None:
        """Something has changed that the broker would bring about again, by sending the same input."""
        if self._due_s is None:
            self._nearly_due_s = time.monotonic() + 0.75 * self._within(AT_LEISURE_S)

    def soon(self, *, back_up: bool = False) -> None:
        """Never at once: a message must be on its connection's list before the commit that covers it."""
        self._back_up |= back_up
        self._schedule(0.0)

    def follow_window(self) -> None:
        """A window has closed. Its verdict may be one of more than the broker can take."""
        if time.monotonic() >= self._nearly_due_s:
            self._schedule(AFTER_WINDOW_S)
        if self._durable.store.outbox.unsaved_bytes > COMMIT_AT_BYTES:
            self.soon()
            if self._syncing:
                self._loop.call_later(0, self._wait_for_disk)

    def now(self) -> bool:
        """Commits and backs up, waits for the disk, and says whether it took them."""
        self.begun += 1
        self._prepare()
        return self._settle(self.begun, self._durable.commit_and_wait())

    def _within(self, default_s: float) -> float:
        every_s = self._durable.site.service.commit_every_s or default_s
        self._schedule(every_s if self.begun else min(every_s, FIRST_COMMIT_S))
        return every_s

    def _wait_for_disk(self) -> None:
        if self._syncing and self._durable.store.outbox.unsaved_bytes > 2 * COMMIT_AT_BYTES:
            self.now()

    def _schedule(self, delay_s: float) -> None:
        now_s = time.monotonic()
        due_s = max(now_s + delay_s, self._not_before_s)
        if self._due_s is None or due_s < self._due_s:
            self._due_s = due_s
            self._loop.call_later(due_s - now_s, partial(self._begin, due_s))

    def _begin(self, due_s: float) -> None:
        if due_s != self._due_s or self._syncing:
            return
        self.begun, self._nearly_due_s = self.begun + 1, math.inf
        self._due_s, self._syncing, back_up, self._back_up = None, True, self._back_up, False
        finish = partial(self._finish, self.begun)
        try:
            self._prepare()
            sync = self._durable.begin_commit(back_up=back_up)
        except Exception as error:
            finish(error)
        else:
            self._loop.in_thread(sync, finish)

    def _finish(self, number: int, error: Exception | None) -> None:
        self._syncing = False
        due_s, self._due_s = self._due_s, None
        self._settle(number, self._durable.end_commit(error))
        if due_s is not None:
            self._schedule(due_s - time.monotonic())

    def _settle(self, number: int, taken: bool) -> bool:
        if taken:
            self.durable = max(self.durable, number)
            self.on_durable()
        else:
            self._not_before_s = time.monotonic() + RETRY_S
            self.soon()
        return taken
