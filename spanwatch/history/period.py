"""Stretches of time, in seconds since 1970 or since the start of recordings that have no dates."""

from datetime import datetime, timezone
from typing import NamedTuple

import msgspec

from edge_runtime.signals.clock import is_utc

MINUTE_S, HOUR_S, DAY_S = 60, 3600, 86_400


class Period(NamedTuple):
    """From `start_s` up to, but not including, `end_s`."""

    start_s: float = -1e15
    end_s: float = 1e15


ALWAYS, UNDATED = Period(), Period(end_s=1e8)


def floor_s(time_s: float, step_s: int) -> int:
    return int(time_s // step_s) * step_s


def utc_s(time: str | None) -> float | None:
    """A message's `time`. None if it has none that can be read."""
    if time is None:
        return None
    try:
        moment = msgspec.convert(time, datetime)
    except msgspec.ValidationError:
        return None
    time_s = moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()
    return time_s if is_utc(time_s) else None
