"""dcr, beta and each channel over the period, with their limits."""

from collections.abc import Iterator

import numpy as np

from edge_runtime.signals.clock import iso_time
from firmware_bridge.files.cells_kernel import NumberCells
from firmware_bridge.files.csv_output import csv_header, csv_rows
from spanwatch.history.period import MINUTE_S, Period
from spanwatch.history.readings import Floats, Series, Trend
from spanwatch.history.sections.scope import Scope, time_unit, when
from spanwatch.history.site_history import SiteHistory
from trainer.core.report import Lines, Panel

_MOST_POINTS = 1500


def panels(scope: Scope) -> Iterator[Panel]:
    site, config = scope.site, scope.config
    wanted = [series for series in site.readings.places if series[0] != "novelty"]
    trends = site.readings.trends(wanted, scope.period, site.step_s(scope.period, _MOST_POINTS))
    trends = {series: trend for series, trend in trends.items() if len(trend.times_s)}
    if dcrs := [trend for (quantity, _), trend in trends.items() if quantity == "dcr"]:
        dcr = _envelope(dcrs)
        yield _chart("Share of design resistance used", dcr, {"highest": dcr.max}, {"limit": [1.0]}, "dcr")
    if betas := [trend for (quantity, _), trend in trends.items() if quantity == "beta"]:
        beta, target = _envelope(betas), {"target": [config.target_beta]} if config else {}
        yield _chart("Reliability index", beta, {"lowest": beta.min}, target, "beta")
    for (quantity, name), trend in trends.items():
        if quantity != "channel":
            continue
        channel = config.channels.get(name) if config else None
        limits = [each for each in channel.limits if each.of in ("value", "mean")] if channel else []
        levels = {
            "amber": [level for each in limits for level in each.amber or ()],
            "red": [level for each in limits for level in each.red or ()],
        }
        curves = {"highest": trend.max, "mean": trend.mean, "lowest": trend.min}
        yield _chart(f"Trend: {name}", trend, curves, levels, channel.unit if channel else "")


def readings_csv(site: SiteHistory, period: Period) -> Iterator[bytearray]:
    """Each minute of each channel, a day at a time. Undated recordings give seconds from their start."""
    yield csv_header(["time", "channel", "min", "mean", "max"])
    channels: list[Series] = [series for series in site.readings.places if series[0] == "channel"]
    names = np.array([name for _, name in channels], object)
    for day in site.readings.days(period) if channels else ():
        trends = site.readings.trends(channels, day, MINUTE_S).values()
        times_s, *figures = (
            np.concatenate(each) for each in zip(*(each[1:] for each in trends), strict=True)
        )
        order = np.argsort(times_s, kind="stable")
        minutes_s, minutes = np.unique(times_s[order], return_inverse=True)
        times = np.array([iso_time(each) or f"{each:.0f}" for each in minutes_s.tolist()], object)
        labels = times[minutes], names.repeat([len(each.times_s) for each in trends])[order]
        yield csv_rows(
            [*(each.tolist() for each in labels), *(NumberCells(each[order], 7) for each in figures)]
        )


def _envelope(trends: list[Trend]) -> Trend:
    """Of all members, since a fault at one leaves the site as a whole without a figure."""
    times_s, steps = np.unique(np.concatenate([each.times_s for each in trends]), return_inverse=True)
    lowest, highest = np.full(len(times_s), np.inf), np.full(len(times_s), -np.inf)
    np.minimum.at(lowest, steps, np.concatenate([each.min for each in trends]))
    np.maximum.at(highest, steps, np.concatenate([each.max for each in trends]))
    return Trend(trends[0].step_s, times_s, lowest, (lowest + highest) / 2, highest)


def _chart(
    title: str, trend: Trend, curves: dict[str, Floats], levels: dict[str, list[float]], unit: str
) -> Lines:
    """Each step is drawn at its full width, or one between two holes would not show."""
    edges_s = np.add.outer(trend.times_s - trend.times_s[0], [0, trend.step_s]).ravel()
    name, unit_s = time_unit(edges_s[-1])
    holes = 2 * (np.flatnonzero(np.diff(trend.times_s) > trend.step_s) + 1)
    elapsed = np.insert(edges_s / unit_s, holes, np.nan)
    series = {label: (elapsed, np.insert(each.repeat(2), holes, np.nan)) for label, each in curves.items()}
    return Lines(title, series, f"{name} from {when(trend.times_s[0])}", unit, levels=levels)
