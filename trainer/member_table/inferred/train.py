"""`spanwatch train reliability SITE --member`: gather, split, train, measure, export."""

import math
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import msgspec
import numpy as np

from converters.pack import check_destination
from edge_runtime.models.families import INFERRED_MEMBER
from edge_runtime.models.window_inputs import Takes
from edge_runtime.site.member import Member
from edge_runtime.site.site import Site
from firmware_bridge.errors import SpanwatchError, did_you_mean
from trainer.core.export import export_bundle, preview
from trainer.core.folds import holdout
from trainer.core.report import Report
from trainer.member_table.inferred import stretches
from trainer.member_table.inferred.evaluation import evaluate, replay, with_errors
from trainer.member_table.inferred.linear_fit import KINDS
from trainer.member_table.inferred.model import DEFAULTS, learn
from trainer.member_table.inferred.report import inferred_report
from trainer.member_table.inferred.traffic import survey
from trainer.member_table.inferred.wear import Wear

MOST_INPUTS = 16
TEST_SHARE = 0.2
TWIN_COV = 0.15
"""How far a twin's sharing of load between members is assumed to be from the real structure's."""


def train_inferred_member(
    site: Site,
    member: str,
    out: Path | str,
    recordings: Sequence[str | PathLike[str]] = (),
    channels: Sequence[str] | None = None,
    simulated: bool = False,
    steps: int = DEFAULTS.steps,
    seed: int = 0,
    checkpoint: Path | str | None = None,
    progress: bool = True,
) -> Report:
    """Trains a model that stands in for a member's gauge, writes its bundle, and returns the report.

    Args:
        site: The site, with a temporary gauge on the member.
        member: The member's name.
        out: The bundle to write.
        recordings: Files of ordinary traffic. Without them, the site's twin is simulated.
        channels: The sensors that will stay. By default, all the others on the member's node that are not
            slow and that respond to load. Accelerometers alone are refused, since they miss a standing load.
        simulated: Whether a simulator made the recordings. A bundle from the twin is always marked so.
        steps: The steps of training in float.
        seed: Fixes the split, the simulation and the training.
        checkpoint: A file in which to keep the trained network too, for `spanwatch convert`.
        progress: Whether to show progress bars on standard error.
    """
    check_destination(Path(out))
    gauged = _gauged_member(site, member)
    gauge, wear = gauged.gauges[0], Wear(gauged)
    view = site.views()[site.channel(gauge).node]
    takes = Takes.of(view, "samples", _inputs(view, gauge, channels))
    names = [*takes.names, gauge]
    found = (
        stretches.recorded(view, names, recordings) if recordings else stretches.simulated(view, names, seed)
    )
    data = survey(member, takes, found)
    # Each side gets its share of the heaviest traffic.
    sizes = [np.ptp(each[-1]) for each in found]
    kept, held = holdout(len(found), TEST_SHARE, labels=sizes > np.median(sizes), seed=seed)
    train, test = data.take(kept), data.take(held)
    learned = learn(train, replace(DEFAULTS, steps=steps, seed=seed), progress)

    predict = preview(learned.network).predict
    details = with_errors(learned.details, predict, test.stretches, seed)
    true, inferred, _ = replay(details, predict, train.stretches, view.hop).traces
    allowance = 0.0 if recordings else TWIN_COV
    details = msgspec.structs.replace(
        details,
        damage_bias=wear.matching_gain(inferred, true),
        peak_cov=math.hypot(details.peak_cov, allowance),
        least_reserve=details.least_reserve + allowance,
        simulation_trained=simulated or not recordings,
    )
    scores = evaluate(replay(details, predict, test.stretches, view.hop), wear)
    metrics = {
        "test_windows": len(scores.true_peaks),
        "peak_error": scores.inferred.error,
        "damage_ratio": scores.inferred.damage_ratio,
    }
    samples = {"features": learned.features}
    bundle = export_bundle(learned.network, out, INFERRED_MEMBER, samples, details, metrics, None, checkpoint)
    return inferred_report(bundle, data, scores, learned.history)


def _gauged_member(site: Site, name: str) -> Member:
    members = {member.name: member for member in site.members}
    if name not in members:
        raise SpanwatchError(f'{site.path}: there is no member "{name}".{did_you_mean(name, list(members))}')
    if members[name].inferred or len(members[name].gauges) != 1:
        raise SpanwatchError(
            f'{site.path}: member "{name}" must name one temporary gauge as its strain, to learn from'
        )
    return members[name]


def _inputs(view: Site, gauge: str, given: Sequence[str] | None) -> list[str]:
    own = view.channels_behind([gauge])
    usable = [
        channel.name
        for row, channel in enumerate(view.channels)
        if row not in own and channel.kind in KINDS and not channel.slow
    ]
    names = list(dict.fromkeys(given or usable))
    if view.window == 1 or not usable:
        raise SpanwatchError(
            f'{view.path}: the node of "{gauge}" has no other sensor that is read fast enough to show a load'
        )
    for name in set(names) - set(usable):
        raise SpanwatchError(f'channel "{name}" cannot be an input. These can: {", ".join(usable)}')
    if len(names) > MOST_INPUTS:
        raise SpanwatchError(
            f"a model takes at most {MOST_INPUTS} channels, not {len(names)}. List the nearest in --channels"
        )
    return names
