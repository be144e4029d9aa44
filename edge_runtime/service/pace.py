"""How often a site says what, from its `[service]` table and its `verdict_every_s`."""

from typing import NamedTuple

from edge_runtime.site.site import Site

STATS_EVERY_S, SUMMARIES_EVERY_S = 10.0, 60.0
KEEPALIVE_S, LONGEST_KEEPALIVE_S = 15, 120
"""Mobile networks may forget a connection that has been idle for a few minutes."""
_WAITS = {
    "stats": (60, 3),
    "modes": (300, 6),
    "spectrum": (900, 18),
    "fatigue": (1800, 6),
    "outlook": (1800, 6),
}
"""For how long a topic's figures may creep unpublished: in seconds, and in periods of `verdict_every_s`."""


class Pace(NamedTuple):
    verdict_every_s: float | None
    stats_every_s: float
    """Between two looks at whether there is something to say. So is `summaries_every_s`."""
    summaries_every_s: float
    keepalive_s: int
    waits_s: dict[str, float]
    """By topic. Zero where the site file gives the interval."""


def pace_of(site: Site) -> Pace:
    service, every_s = site.service, site.output.verdict_every_s if site.output else None
    period_s = every_s or 0.0
    waits_s = {
        leaf: max(seconds, periods * period_s)
        if (service.stats_every_s if leaf == "stats" else service.summaries_every_s) is None
        else 0.0
        for leaf, (seconds, periods) in _WAITS.items()
    }
    return Pace(
        every_s,
        service.stats_every_s or max(STATS_EVERY_S, period_s),
        service.summaries_every_s or SUMMARIES_EVERY_S,
        service.keepalive_s or min(max(KEEPALIVE_S, round(period_s / 5)), LONGEST_KEEPALIVE_S),
        waits_s,
    )
