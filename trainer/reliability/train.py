"""`spanwatch train reliability`: label, search, train, quantize, convert, verify and report."""

from concurrent.futures import Executor
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np

from converters.pack import check_destination
from edge_runtime.models.model import Model
from edge_runtime.reliability.dual_head import FAMILY, HEADS, INPUT, OUTPUT, Details
from edge_runtime.reliability.margin_kernel import FEATURES
from firmware_bridge.errors import SpanwatchError
from trainer.core import panels
from trainer.core.export import export_bundle, preview
from trainer.core.report import Note, Panel, Report
from trainer.reliability import evaluation, results, studies
from trainer.reliability.labels import labelled_members, rows_of
from trainer.reliability.model import Settings, examples, fit_network
from trainer.reliability.population import PROMISED, TRAINED, Columns

FEWEST_MEMBERS = 1_000
STUDY_MEMBERS = 20_000
STUDY_STEP_SHARE = 1 / 20
LABEL_ERROR = 0.002
ENGINE_STEPS = 8
"""tflite-runtime rounds differently from the engines that the error is measured on."""
TRAINING, VALIDATION, TEST = range(3)
"""Each has its own stream of random numbers."""


def train_reliability(
    out: Path | str,
    members: int = 200_000,
    steps: int = Settings.steps,
    trials: int = 12,
    journal: Path | str | None = None,
    folds: int = 5,
    target_beta: float = 3.5,
    seed: int = 0,
    checkpoint: Path | str | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Report:
    """Writes the bundle. It serves any target; `target_beta` is the one that the report is scored at.

    No trials skips the search. No folds skips k-fold validation and the ablation.
    """
    check_destination(out := Path(out))
    if members < FEWEST_MEMBERS:
        raise SpanwatchError(f"training needs at least {FEWEST_MEMBERS} members, not {members}")
    label = partial(labelled_members, executor=executor, progress=progress)
    train = label(members, TRAINED, (seed, TRAINING))
    valid = label(members // 5, TRAINED, (seed, VALIDATION))
    test = label(members // 5, PROMISED, (seed, TEST), target_beta)

    settings, study_panels = Settings(steps=steps, seed=seed), []
    short = replace(settings, steps=max(round(steps * STUDY_STEP_SHARE), 1))
    few = _sample(train, STUDY_MEMBERS)
    if trials:
        best, found = studies.tune(
            few, _sample(valid, STUDY_MEMBERS // 4), short, trials, journal, executor, progress
        )
        settings, short = replace(settings, **best), replace(short, **best)
        outcome = "The search's best is used." if best else "No trial beat the defaults, which are used."
        study_panels += [*panels.search(found), Note("Search result", outcome)]
    if folds:
        study_panels += _validation_panels(few, test, short, folds, progress)

    lessons = examples(train)
    network, history = fit_network(lessons, examples(valid), settings, progress)
    model = preview(network)
    details = Details(FEATURES, HEADS, TRAINED.permanent_cov, TRAINED.live_cov, _handover_band(model, valid))
    metrics = evaluation.scores_by_code(test, evaluation.network_alone(model, test))
    samples = {INPUT: lessons[INPUT]}
    bundle = export_bundle(network, out, FAMILY, samples, details, metrics, {OUTPUT: 0.0}, checkpoint)
    facts = {
        "Bundle": out.name,
        "Members": f"{members:,} to train, {members // 5:,} to validate, {members // 5:,} to test",
        "Data": "generated, and labelled by the solver; the paper's scores are on other members",
        "Tested at": f"target beta {target_beta:g}, on betas spread evenly from 0 to 7",
        "Settings": ", ".join(f"{name} {value:g}" for name, value in asdict(settings).items()),
        "Solver decides": f"within {details.handover_band:.3f} of the target",
    }
    shown = [*results.accuracy_tables(bundle, test), *results.precision_panels(bundle, test), *study_panels]
    return Report(
        "Dual-head reliability network", facts, [*shown, *panels.history(history), *panels.export(bundle)]
    )


def _validation_panels(
    few: Columns, test: Columns, short: Settings, folds: int, progress: bool
) -> list[Panel]:
    size = f"Short fits: {short.steps:,} steps on {len(few['beta']):,} members."
    return [
        Note("Validation by folds", f"{size} Many have a target near their beta, so accuracy is lower."),
        *panels.cross_validation(studies.cross_validate(few, short, folds, progress)),
        panels.score_table(
            "Ablation by feature group", "inputs", studies.ablate(few, test, short, progress), size
        ),
    ]


def _sample(members: Columns, count: int) -> Columns:
    total = len(members["beta"])
    return rows_of(members, np.linspace(0, total - 1, min(count, total)).astype(np.intp))


def _handover_band(model: Model, valid: Columns) -> float:
    """Twice the worst error that validation shows over the whole domain, and what labels and engines add."""
    worst = np.abs(evaluation.network_alone(model, valid).beta - valid["beta"]).max()
    return float(2 * worst + LABEL_ERROR + ENGINE_STEPS * model.outputs[OUTPUT].step[0])
