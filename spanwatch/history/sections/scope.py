"""The site and period of a report, and what several of its sections need to know of them."""

from dataclasses import dataclass
from functools import cached_property

from edge_runtime.messages.outlook import Outlook
from edge_runtime.messages.summaries import Config
from edge_runtime.signals.clock import is_utc, iso_time
from spanwatch.history.episodes import TOUCH_S, Episode, unwatched
from spanwatch.history.peaks import Peak
from spanwatch.history.period import DAY_S, HOUR_S, MINUTE_S, Period
from spanwatch.history.site_history import SiteHistory
from spanwatch.history.wear import Wear

_TIME_UNITS = {"days": DAY_S, "hours": HOUR_S, "minutes": MINUTE_S, "seconds": 1}


@dataclass
class Scope:
    site: SiteHistory
    period: Period
    span: Period
    """From the period's first verdict to its last."""

    @cached_property
    def config(self) -> Config | None:
        return self.site.last("config")

    @cached_property
    def members(self) -> list[str]:
        judged = [name for quantity, name in self.site.readings.places if quantity == "dcr" and name]
        return list(dict.fromkeys([*(self.config.members if self.config else ()), *judged]))

    @cached_property
    def reasons(self) -> list[Episode]:
        return self.site.episodes.during(self.period, "reason")

    @cached_property
    def warnings(self) -> list[Episode]:
        return self.site.episodes.during(self.period, "warning")

    @cached_property
    def outages(self) -> list[Period]:
        return self.site.outages(self.period)

    @cached_property
    def paused_s(self) -> float:
        """The time between a triggered logger's recordings, in which nothing passed."""
        if not (self.config and self.config.longest_pause_s):
            return 0.0
        unjudged = unwatched(self.site.episodes.during(self.span, "state"), self.span)
        return max(_total_s(unjudged) - _total_s(self.outages), 0.0)

    @cached_property
    def _clips(self) -> list[Episode]:
        return self.site.episodes.clipped(self.period)

    @cached_property
    def wear(self) -> tuple[Wear, Wear] | None:
        return self.site.hourly.wear(self.period)

    @cached_property
    def outlook(self) -> Outlook | None:
        """A live site sends it only when it has changed, which may have been on the day before."""
        return self.site.hourly.last(Outlook, Period(self.period.start_s - DAY_S, self.period.end_s))

    @cached_property
    def window_s(self) -> float:
        return self.config.window / self.config.rate_hz if self.config else 0.0

    @cached_property
    def hop_s(self) -> float:
        return self.config.hop / self.config.rate_hz if self.config else 0.0

    def window_start_s(self, start_s: float, end_s: float) -> float:
        """Seconds into the report. The history gives a window only the time that the one before it left."""
        start_s = max(start_s - (self.window_s - self.hop_s), end_s - (self.window_s or end_s - start_s))
        return round(max(start_s - self.span.start_s, 0.0), 3)

    def is_clipped(self, peak: Peak) -> bool:
        window = Period(peak.start_s, peak.time_s)
        return any(overlaps(each, window) for each in self._clips)

    def windows(self, episode: Episode) -> int:
        """Those inside the period, taking them to be evenly spread."""
        length_s = episode.end_s - episode.start_s
        return round(episode.windows * inside_s(episode, self.period) / length_s) if length_s else 0


def _total_s(periods: list[Period]) -> float:
    return sum(end_s - start_s for start_s, end_s in periods)


def inside_s(episode: Episode, period: Period | Episode) -> float:
    return max(min(episode.end_s, period.end_s) - max(episode.start_s, period.start_s), 0.0)


def overlaps(episode: Episode, period: Period | Episode) -> bool:
    return inside_s(episode, period) > TOUCH_S


def when(time_s: float) -> str:
    if is_utc(time_s):
        return f"{str(iso_time(round(time_s)))[:19].replace('T', ' ')} UTC"
    return f"{max(time_s, 0):.1f} s"


def time_unit(span_s: float) -> tuple[str, int]:
    return next((each for each in _TIME_UNITS.items() if span_s >= 3 * each[1]), ("seconds", 1))


def duration(span_s: float) -> str:
    unit, unit_s = time_unit(span_s)
    return f"{span_s / unit_s:.1f} {unit}"
