"""The cycles of the period, and the life that they leave each member."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from edge_runtime.checks.members.outlook import DAYS_PER_YEAR, grown_years
from edge_runtime.mechanics.fatigue.damage_kernel import MATRIX_SHAPE, MEAN_EDGES_MPA, RANGE_EDGES_MPA
from edge_runtime.signals.windowing import LOOKS_TRIGGERED
from spanwatch.history.period import DAY_S
from spanwatch.history.sections.scope import Scope, when
from spanwatch.history.wear import MemberWear, Wear
from trainer.core.report import Heatmap, Lines, Note, Panel, Table

MAX_DRAWN_MEMBERS = 8


def panels(scope: Scope) -> Iterator[Panel]:
    if not scope.members:
        return
    if scope.wear is None:
        yield Note(
            "Fatigue life", "The history keeps one fatigue count an hour, and has none in this period."
        )
        return
    yield _life(scope, *scope.wear)
    counts = {name: each.worst for name, each in scope.wear[1].members.items()}
    worst_first = sorted(counts, key=lambda name: (-(counts[name].damage or 0), -counts[name].max_range_mpa))
    matrices = {name: np.array(each.matrix) for name, each in counts.items()}
    matrices = {name: each for name, each in matrices.items() if each.shape == MATRIX_SHAPE and each.any()}
    drawn = {name: matrices[name] for name in [n for n in worst_first if n in matrices][:MAX_DRAWN_MEMBERS]}
    yield _exceedance(drawn)
    yield from (_heatmap(name, matrix) for name, matrix in drawn.items())
    yield _cells(matrices)


def least_good_s(gain: Wear) -> float:
    """A stuck gauge still sends samples, so its good time can be less than the site's."""
    return min([gain.counted_s, *(each.good_s for each in gain.members.values())])


def coverage(scope: Scope) -> float:
    gain = scope.wear[1] if scope.wear else None
    return min(least_good_s(gain) / gain.elapsed_s, 1.0) if gain and gain.elapsed_s else 0.0


def lives_years(scope: Scope) -> dict[str, float | None]:
    """Until Miner's sum reaches 1 at any gauge. None with no detail, no damage, or unexplained pauses."""
    if scope.wear is None:
        return {}
    (total, gain), config = scope.wear, scope.config
    outlook = scope.outlook
    looks_triggered = any(LOOKS_TRIGGERED in each.text for each in scope.reasons + scope.warnings)
    lives: dict[str, float | None] = dict.fromkeys(gain.members)
    for name in gain.members.keys() & total.members.keys():
        if (miner := total.members[name].miner) is None:
            continue
        if miner >= 1:
            lives[name] = 0.0
        elif config and name in config.members and config.members[name].events_per_day:
            life = outlook.members[name].fatigue_life_years if outlook and name in outlook.members else None
            lives[name] = life.estimate if life else None
        elif not looks_triggered and (years := _steady_years(total.members[name], gain.members[name])):
            lives[name] = grown_years(config.growth_per_year if config else 0.0, years)
    return lives


def _steady_years(total: MemberWear, gain: MemberWear) -> float | None:
    """At the rate of each gauge's own good time."""
    sums = total.gauges if len(total.gauges) == len(gain.gauges) else [total.worst] * len(gain.gauges)
    left = 1 - (total.prior_miner or 0)
    lives_s = (
        (left - (whole.damage or 0)) / each.damage * each.good_s
        for whole, each in zip(sums, gain.gauges, strict=True)
        if each.damage and each.good_s
    )
    return min((each / (DAYS_PER_YEAR * DAY_S) for each in lives_s), default=None)


def _life(scope: Scope, total: Wear, gain: Wear) -> Table:
    rows, lives = [], lives_years(scope)
    for name, member in gain.members.items():
        gauge = member.worst
        cycles = int(np.sum(gauge.matrix)), gauge.half_cycles, gauge.max_range_mpa
        sums = gauge.damage, member.prior_miner, total.members.get(name, member).miner
        rows.append([name, member.detail or "none", *cycles, *sums, lives[name], round(member.good_s, 3)])
    columns = ["Member", "Detail", "Cycles", "Half cycles", "Largest range (MPa)", "Damage", "Prior damage"]
    columns += ["Miner's sum", "Remaining life (years)", "Good time (s)"]
    caption = (
        f"Cycles and damage are those from {when(gain.since_s)} to {when(gain.time_s)}. Miner's sum and the "
        "largest range take in all that was counted before. "
        "Remaining life is the time until Miner's sum reaches 1, if loading goes on as in the member's good "
        "time, when its gauges were neither missing nor stuck. It is blank where no range reached the "
        "detail's cut-off. Where no prior damage is given, the detail is taken as new, which overstates the "
        "life of an old structure."
    )
    if scope.config and any(each.events_per_day for each in scope.config.members.values()):
        caption += (
            " Where the site gives events_per_day, the life rests instead on the mean damage of the measured "
            "events, so those must be a fair sample of the traffic."
        )
    elif least_good_s(gain) < 7 * DAY_S:
        caption += (
            " Less than a week does not represent traffic: read the life as an order of magnitude at best."
        )
    return Table("Fatigue life", columns, rows, caption=caption)


def _exceedance(matrices: dict[str, np.ndarray]) -> Panel:
    series = {}
    for name, matrix in matrices.items():
        at_least = matrix.sum(axis=1)[::-1].cumsum()[::-1]
        series[name] = (np.array(RANGE_EDGES_MPA[:-1], float)[at_least > 0], at_least[at_least > 0])
    if not series:
        return Note("Stress ranges", "No cycle has closed.")
    return Lines(
        "Stress ranges", series, "stress range (MPa)", "closed cycles of at least this range", log_y=True
    )


def _heatmap(name: str, matrix: np.ndarray) -> Heatmap:
    ranges = [f"{low} to {high}" for low, high in pairwise(RANGE_EDGES_MPA)]
    means = [f"{low} to {high}" for low, high in pairwise(MEAN_EDGES_MPA)]
    rows, columns = (slice(filled.min(), filled.max() + 1) for filled in matrix.nonzero())
    labels = means[columns], ranges[rows], "mean live stress (MPa)", "stress range (MPa)"
    return Heatmap(f"Rainflow matrix: {name}", matrix[rows, columns], *labels)


def _cells(matrices: dict[str, np.ndarray]) -> Table:
    cells = [
        [name, *RANGE_EDGES_MPA[row : row + 2], *MEAN_EDGES_MPA[column : column + 2], int(count)]
        for name, matrix in matrices.items()
        for (row, column), count in np.ndenumerate(matrix)
        if count
    ]
    headers = ["Member", "Range from (MPa)", "Range to (MPa)", "Mean from (MPa)", "Mean to (MPa)", "Cycles"]
    caption = "Closed cycles. The outer bins take all beyond them. Damage comes from the exact ranges."
    return Table("Rainflow matrix", headers, cells, caption=caption, download_only=True)
