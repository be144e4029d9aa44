"""What one recipient has been told of one site, and so what is news.

What they last heard is never better than the truth: a turn for the worse always goes at once. So a flood
is stopped by holding back the recoveries, which a digest then tells of.
"""

from collections import Counter

import msgspec

from spanwatch.fleet.problems import LEVELS, STARTING, Level
from spanwatch.fleet.site_record import SiteRow
from spanwatch.notify.recipients import Recipient
from spanwatch.notify.wording import Notification, headline, notification, utc

FREE_REPEATS = 2
"""Of one kind of change, before the rest wait for a digest."""
CALM_DIGESTS = 4
"""A kind of change has stopped flapping when it has not been seen for this many digests' time."""
WORSE_OVERLOAD = 1.1
"""An overload that grows by this factor is news again."""
MOST_LINES = 20


class Condition(msgspec.Struct):
    """A site as one recipient cares about it."""

    level: Level = "safe"
    is_silent: bool = False
    causes: dict[str, float] = {}
    """By key: an overload's dcr, 1 for any other `unsafe` that stands until `ack`, or else 0."""


class Told(msgspec.Struct):
    heard: Condition = msgspec.field(default_factory=Condition)
    seen: Condition = msgspec.field(default_factory=Condition)
    told_s: float = 0.0
    repeats: dict[str, tuple[int, float]] = {}
    """By kind of change: how often it has come, and when it last did."""
    held: dict[str, int] = {}
    held_since_s: float = 0.0

    def review(self, row: SiteRow, recipient: Recipient, now_s: float) -> Notification | None:
        condition = _condition(row, recipient.level, self.seen)
        if condition != self.seen:
            before, self.seen = self.seen, condition
            if news := self._follow_change(before, row, recipient, now_s):
                return news
        if row.stale and not row.is_silent:
            return None
        # The differences are absolute, so that a clock which is put back delays nothing.
        if self.held and abs(now_s - self.held_since_s) >= recipient.digest_every_s:
            return self._tell(row, now_s, "Digest: ")
        if condition.level == "unsafe" and abs(now_s - self.told_s) >= recipient.remind_every_s:
            return msgspec.structs.replace(self._tell(row, now_s, "Reminder: "), is_reminder=True)
        return None

    def _follow_change(
        self, before: Condition, row: SiteRow, recipient: Recipient, now_s: float
    ) -> Notification | None:
        heard, seen = self.heard, self.seen
        # An overload or a red level goes only when someone acknowledges it, so the next is always news.
        heard.causes = {key: size for key, size in heard.causes.items() if not size or key in seen.causes}
        new = [
            each
            for each in row.problems
            if each.key in seen.causes
            and seen.causes[each.key] > WORSE_OVERLOAD * heard.causes.get(each.key, -1)
        ]
        is_urgent = seen.level == "unsafe" and (
            heard.level != "unsafe" or any(each.level == "unsafe" for each in new)
        )
        if is_urgent or _rank(seen) > _rank(heard) or seen.is_silent > heard.is_silent:
            return msgspec.structs.replace(self._tell(row, now_s), is_urgent=is_urgent)
        if _rank(seen) < _rank(heard) or seen.is_silent < heard.is_silent:
            kind: str = "silence" if heard.is_silent else heard.level
            prefix = "Recovered: " if row.state == "safe" else "Update: "
        elif new:
            kind, prefix = "another cause", "Update: "
        elif _rank(seen) == _rank(before) and seen.causes.keys() <= before.causes.keys():
            return None
        else:
            kind = prefix = ""
        if kind and self._count(kind, recipient, now_s) <= FREE_REPEATS:
            return self._tell(row, now_s, prefix)
        self._hold(row, before, now_s)
        return None

    def _count(self, kind: str, recipient: Recipient, now_s: float) -> int:
        count, last_s = self.repeats.get(kind, (0, now_s))
        is_calm = abs(now_s - last_s) > CALM_DIGESTS * recipient.digest_every_s
        self.repeats[kind] = (1 if is_calm else count + 1, now_s)
        return self.repeats[kind][0]

    def _hold(self, row: SiteRow, before: Condition, now_s: float) -> None:
        if not self.held:
            self.held_since_s = now_s
        causes = [
            each.what for each in row.problems if each.key in self.seen.causes.keys() - before.causes.keys()
        ]
        for line in causes or [f"The site {headline(row)}"]:
            line = line if line in self.held or len(self.held) < MOST_LINES else "Other changes"
            self.held[line] = self.held.get(line, 0) + 1

    def _tell(self, row: SiteRow, now_s: float, prefix: str = "") -> Notification:
        footer = (
            [f"Changes since {utc(self.held_since_s)} that were not sent one by one:"] if self.held else []
        )
        footer += [f"{count} x {line}" for line, count in Counter(self.held).most_common()]
        news = notification(row, now_s, prefix=prefix, known=self.heard.causes, footer=footer)
        # Until they hear of a recovery, a cause that comes back is no news.
        kept = self.heard.causes if _rank(self.seen) >= _rank(self.heard) and prefix != "Reminder: " else {}
        self.heard = msgspec.structs.replace(self.seen, causes=kept | self.seen.causes)
        self.told_s, self.held = now_s, {}
        return news


def _condition(row: SiteRow, least: Level, before: Condition) -> Condition:
    """Nothing has recovered while the site is stale, and a start that has judged nothing yet is no news."""
    floor = LEVELS.index(least)
    causes = {
        each.key: each.dcr or float(each.level == "unsafe" and each.command is not None)
        for each in row.problems
        if LEVELS.index(each.level) >= floor
    }
    level = row.level if LEVELS.index(row.level) >= floor else "safe"
    if row.level != "unsafe" and (row.stale or STARTING in row.problems):
        level, causes = before.level, before.causes
    is_silent = row.is_silent or (before.is_silent and row.stale is not None)
    return Condition(level, is_silent and (least != "unsafe" or level == "unsafe"), causes)


def _rank(condition: Condition) -> int:
    return max(LEVELS.index(condition.level), LEVELS.index("unknown") * condition.is_silent)
