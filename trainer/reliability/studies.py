"""Short fits that inform the real one: the search, k-fold validation and the ablation."""

import zlib
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from edge_runtime.models.model import Model
from edge_runtime.models.timing import model_speed
from edge_runtime.reliability.dual_head import INPUT, OUTPUT, Answers, answers
from edge_runtime.reliability.margin_kernel import FEATURES
from trainer.core.export import preview
from trainer.core.folds import folds
from trainer.core.metrics import classification_scores
from trainer.core.search import TABLE_5, Parameters, Search, search
from trainer.reliability import evaluation
from trainer.reliability.evaluation import Scores
from trainer.reliability.labels import estimated, rows_of
from trainer.reliability.model import Settings, examples, fit_network
from trainer.reliability.population import Columns

FEATURE_GROUPS = {
    "material and geometry": ("resistance_cov",),
    "+ permanent load": ("permanent_share", "permanent_scatter_share"),
    "+ live load": ("live_scatter_share", "live_tail"),
    "+ reliability indicators": ("estimate", "target_beta", "margin"),
}
TIMED_RUNS = 100
BYTES_WORTH_AN_ERROR = 4_000


def tune(
    train: Columns,
    valid: Columns,
    settings: Settings,
    trials: int,
    journal: Path | str | None,
    executor: Executor | None,
    progress: bool,
) -> tuple[Parameters, Search]:
    """Searches Table 5. Its best is taken only if it beats `settings` in as many steps; else none is."""
    objective = partial(_trial, train, valid, settings)
    subject = f"reliability {zlib.crc32(train['beta'].round(6).tobytes())} {settings.steps}"
    result = search(objective, TABLE_5, trials, journal, settings.seed, executor, subject, progress)
    better = min(trial.value for trial in result.trials) < objective({})[0]
    return (result.best if better else {}), result


def cross_validate(members: Columns, settings: Settings, k: int, progress: bool) -> list[Scores]:
    """Each fold is scored on its INT8 file."""
    results = []
    for train, test in tqdm(
        folds(len(members["beta"]), k, seed=settings.seed), "folds", disable=not progress
    ):
        held_out = rows_of(members, test)
        given = _fit_and_answer(rows_of(members, train), held_out, settings)[1]
        classes = classification_scores(evaluation.is_safe(held_out), evaluation.safe_chances(given))
        errors = {
            name: value for name, value in evaluation.scores(held_out, given).items() if "error" in name
        }
        results.append(classes | errors)
    return results


def ablate(train: Columns, test: Columns, settings: Settings, progress: bool) -> dict[str, Scores]:
    """Adds one group of inputs at a time. Every network corrects the same closed form."""
    results = {"closed form alone": evaluation.scores(test, evaluation.closed_form(test))}
    seen: tuple[str, ...] = ()
    for group, names in tqdm(FEATURE_GROUPS.items(), "ablation", disable=not progress):
        seen += names
        results[group] = evaluation.scores(test, _fit_and_answer(train, test, settings, seen)[1])
    return results


def _trial(
    train: Columns, valid: Columns, settings: Settings, parameters: Parameters
) -> tuple[float, Scores]:
    """The three errors, each over what is allowed of it, and the size, which every window pays for."""
    model, given = _fit_and_answer(train, valid, replace(settings, **parameters))
    beta_error, _, accuracy, capacity_error = evaluation.scores(valid, given).values()
    latency_us = 1e3 * model_speed(model, TIMED_RUNS).latency_ms.p50
    errors = beta_error / 0.005 + capacity_error / 0.5 + (100 - accuracy) / 2
    return errors + model.size_bytes / BYTES_WORTH_AN_ERROR, {"latency_us": latency_us}


def _fit_and_answer(
    train: Columns, test: Columns, settings: Settings, seen: tuple[str, ...] = FEATURES
) -> tuple[Model, Answers]:
    lessons, margins = examples(train), estimated(test)
    shown, typical = np.isin(FEATURES, seen), lessons[INPUT].mean(axis=0)
    lessons[INPUT] = np.where(shown, lessons[INPUT], typical)
    model = preview(fit_network(lessons, None, settings)[0])
    return model, answers(margins, model.predict({INPUT: np.where(shown, margins.features, typical)})[OUTPUT])
