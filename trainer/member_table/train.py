"""`spanwatch train reliability TABLE`: split, search, train, validate, export."""

from collections.abc import Collection
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from tqdm import tqdm

from converters.pack import check_destination
from edge_runtime.models.member_table.model import FAMILY, Answers, answer
from edge_runtime.models.timing import model_speed
from trainer.core.export import export_bundle, preview
from trainer.core.folds import folds as make_folds
from trainer.core.folds import holdout
from trainer.core.report import Report
from trainer.core.search import TABLE_5, Parameters, search
from trainer.member_table.dataset import Dataset, read_dataset
from trainer.member_table.fitting import FEATURE_GROUPS
from trainer.member_table.learner import Learned, Settings, learn
from trainer.member_table.results import Results, scores

NEAR_TARGET = 1.5


def train_member_table(
    table_path: Path | str,
    out: Path | str,
    trials: int = 0,
    journal: Path | str | None = None,
    folds: int = 5,
    autoencoder: bool = True,
    target_beta: float = 3.5,
    seed: int = 0,
    executor: Executor | None = None,
    ablation: bool = True,
    ignore: Collection[str] = (),
    checkpoint: Path | str | None = None,
    steps: int = Settings.steps,
    progress: bool = True,
) -> Report:
    """Writes the bundle. Its scores are from a test split that no fitting, search or fold has seen."""
    check_destination(Path(out))
    data, unused = read_dataset(Path(table_path), target_beta, ignore)
    rest, test = _split(data, 0.15, seed)
    train, valid = _split(rest, 0.15 / 0.85, seed)
    parts = make_folds(len(rest), folds, rest.groups, rest.safe, seed) if folds else []
    settings = Settings(steps=steps, without=() if autoencoder else ("autoencoder",), seed=seed)
    found = None
    if trials:
        subject = f"{data.fingerprint()} {target_beta} {settings}"
        found = search(
            partial(_trial, train, valid, settings),
            TABLE_5,
            trials,
            journal,
            seed,
            executor,
            subject,
            progress,
        )
        # The ranges searched leave out the default of no dropout, which often suits labels without noise.
        if min(trial.value for trial in found.trials) < _trial(train, valid, settings, {})[0]:
            settings = replace(settings, **found.best)

    learned = learn(train, valid, settings, progress)
    details = msgspec.structs.replace(learned.details, beta_error=_error_near_target(learned, valid, test))
    samples = {"features": details.pipeline.transform(data.members)[0]}
    metrics = {"test_rows": len(test), **scores(test, _int8_answers(learned, test))}
    bundle = export_bundle(learned.network, out, FAMILY, samples, details, metrics, {"safe": 0.0}, checkpoint)

    groups = _ablated_groups(data, settings) if ablation else []
    jobs = [(*_split(rest.take(rows), 0.15, seed), rest.take(tested), settings) for rows, tested in parts]
    jobs += [(train, valid, test, replace(settings, without=(*settings.without, group))) for group in groups]
    runs = (executor.map if executor else map)(_learn_and_score, jobs)
    done = list(tqdm(runs, "folds and ablation", len(jobs), disable=not (progress and jobs)))
    ablated = dict(zip(groups, done[len(parts) :], strict=True))
    results = Results(
        bundle, learned, settings, (train, valid, test), unused, found, done[: len(parts)], ablated
    )
    return results.report(Path(table_path).name)


def _split(data: Dataset, share: float, seed: int) -> tuple[Dataset, Dataset]:
    rest, held = holdout(len(data), share, data.groups, data.safe, seed)
    return data.take(rest), data.take(held)


def _int8_answers(learned: Learned, data: Dataset) -> Answers:
    return answer(learned.details, preview(learned.network).predict, data.members)


def _trial(
    train: Dataset, valid: Dataset, settings: Settings, parameters: Parameters
) -> tuple[float, dict[str, float]]:
    """Scored on errors, not on the loss, whose weights are among the things searched."""
    learned = learn(train, valid, replace(settings, **parameters))
    found = scores(valid, _int8_answers(learned, valid))
    value = found["beta_mae"] + (1 - found["accuracy"]) + found.get("capacity_error_percent", 0) / 100
    return value, {"latency_us": 1e3 * model_speed(preview(learned.network), 100).latency_ms.p50}


def _learn_and_score(job: tuple[Dataset, Dataset, Dataset, Settings]) -> dict[str, float]:
    train, valid, test, settings = job
    return scores(test, _int8_answers(learn(train, valid, settings), test))


def _ablated_groups(data: Dataset, settings: Settings) -> list[str]:
    absent = [*settings.without, *([] if data.windowing else ["history"])]
    return [group for group in FEATURE_GROUPS if group not in absent]


def _error_near_target(learned: Learned, *unseen: Dataset) -> float:
    """Over the rows that the device would answer for; over all, if none of those is near the target."""
    errors, near = [], []
    for data in unseen:
        answers = _int8_answers(learned, data)
        errors.append(np.abs(answers.beta - data.beta))
        distance = np.minimum(np.abs(data.beta - data.target_beta), np.abs(answers.beta - data.target_beta))
        near.append(answers.inside & (distance <= NEAR_TARGET))
    error, is_near = np.concatenate(errors), np.concatenate(near)
    return float(error[is_near].max() if is_near.any() else error.max())
