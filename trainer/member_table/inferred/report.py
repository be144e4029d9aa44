"""The training report of a member with no gauge."""

import json

import numpy as np

from edge_runtime.models.bundle import Bundle
from edge_runtime.models.inferred.model import Details
from trainer.core import advice, panels
from trainer.core.loop import History
from trainer.core.report import Report, Scatter, Table
from trainer.member_table.inferred.evaluation import Evaluation
from trainer.member_table.inferred.model import Recordings

GOOD_ERROR, MOST_ERROR = 0.2, 0.35
GOOD_FACTOR, MOST_FACTOR = 1.5, 3.0
MOST_UNFAMILIAR = 0.02
FEW_PEAKS = 20
AS_GOOD = 0.02
"""A fixed sum whose error is within this of the model's is the better choice, being simpler."""


def inferred_report(bundle: Bundle, data: Recordings, scores: Evaluation, history: History) -> Report:
    details = bundle.details(Details)
    minutes = sum(each.shape[1] for each in data.stretches) / data.takes.rate_hz / 60
    facts = {
        "Inputs": ", ".join(data.takes.names),
        "Traffic": f"{minutes:,.0f} minutes, with a load on the member in {data.loaded_windows:,} windows",
        "Error that widens Pf": f"{details.peak_cov:.0%} of the live stress",
        "Test windows that would be unknown": f"{np.mean(~scores.familiar):.1%}",
        "In the site file": f"replace the member's strain with inferred = {json.dumps(bundle.path.name)}",
        "A fixed sum instead": f"it errs by {scores.summed.error:.0%}. {_sum_keys(details)}",
    }
    trials = {"the model, in INT8": scores.inferred, "a fixed sum of the gauges": scores.summed}
    points = {name: (scores.true_peaks, trial.peaks) for name, trial in trials.items()}
    shown = [
        Scatter(
            "Each test window's peak", points, "gauge, microstrain", "inferred, microstrain", diagonal=True
        ),
        Table(
            "Errors on the test windows",
            ["method", "largest quarter of peaks, mean error, %", "Miner's sum over the gauge's"],
            [[name, 100 * trial.error, trial.damage_ratio] for name, trial in trials.items()],
            caption="Miner's sum is on the member's S-N curve less its cut-off, or else on a slope of 4.",
        ),
    ]
    return Report(
        f"Model of {details.member}, with no gauge",
        _deploy_advice(details, scores) | facts,
        [*shown, *panels.history(history), *panels.export(bundle)],
    )


def _deploy_advice(details: Details, scores: Evaluation) -> dict[str, str]:
    _, error, ratio = scores.inferred
    factor, peaks = max(ratio, 1 / max(ratio, 1e-9)), int(scores.largest.sum())
    stops, cautions = [], []
    if error > MOST_ERROR or factor > MOST_FACTOR:
        stops.append(
            "These sensors say too little of this member. Keep its gauge, or add a sensor nearer it."
        )
    elif error > GOOD_ERROR or factor > GOOD_FACTOR:
        cautions.append("Its errors are large, so heavy vehicles will often leave the member unknown.")
    if scores.summed.error <= min(error + AS_GOOD, GOOD_ERROR):
        cautions.append('A linear fit is as good, so prefer a [[derived]] channel with method = "sum".')
    if not details.sees_standing_loads:
        cautions.append("It may miss a load that crawls or stands still, unless a gauge nearer it is added.")
    if np.mean(~scores.familiar) > MOST_UNFAMILIAR:
        cautions.append("Many test windows were unlike those in training. Record for longer.")
    if peaks < FEW_PEAKS:
        cautions.append("There were few peaks to test it on. Record for longer.")
    if details.simulation_trained:
        cautions.append("It was trained and tested on a simulation, and the real structure will differ.")
    evidence = (
        f"On windows that it was not trained on, it misses the largest quarter of peaks ({peaks:,} of them) "
        f"by {error:.0%} on average, and its Miner sum is {ratio:.2f} times the gauge's."
    )
    return advice.deploy(evidence, stops, cautions)


def _sum_keys(details: Details) -> str:
    """A `sum` takes strains in its own unit, and other inputs in theirs."""
    weights = {
        channel.name: float(f"{weight * (1 if channel.kind == 'strain' else channel.base_per_unit):.4g}")
        for channel, weight in zip(details.takes.channels, details.weights.static, strict=True)
        if weight
    }
    return (
        f'Its keys are kind = "strain", unit = "microstrain", inputs = {json.dumps(list(weights))}, '
        f"weights = {list(weights.values())}"
    )
