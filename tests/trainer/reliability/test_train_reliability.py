from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from click.testing import CliRunner

from edge_runtime.mechanics.reliability.margin_kernel import Margins
from edge_runtime.models.bundle import Bundle
from edge_runtime.models.dual_head import OUTPUT, SHIPPED_BUNDLE, DualHead
from edge_runtime.models.families import RELIABILITY
from edge_runtime.site.site import Models
from spanwatch.cli.main import main
from tests.support.steel import assess, rated
from trainer.reliability import evaluation
from trainer.reliability.labels import labelled_members, scaled
from trainer.reliability.model import DEFAULTS, joint_loss, training_arrays
from trainer.reliability.population import ACTIONS, PROMISED

UNSEEN = (0, 2000)


@pytest.fixture(scope="module")
def members():
    return labelled_members(24_000, PROMISED, UNSEEN, 3.5)


def test_members_cover_every_beta_code_action_and_limit_state(members):
    assert np.histogram(members["beta"], 7, (0, 7))[0] / 24_000 == pytest.approx(1 / 7, abs=0.01)
    for code in ("aisc360", "en1993"):
        rows = members["code"] == code
        assert set(members["action"][rows]) == set(ACTIONS)
        assert set(members["governs"][rows]) == {"yielding", "local buckling", "member buckling"}


def test_capacity_is_the_load_at_which_beta_meets_the_target(members):
    loads = scaled(members["loads"], np.exp(members["log_reserve"]))
    assert np.abs(Margins(members["law"], loads).solve_all() - 3.5).max() < 1e-3


def test_labels_do_not_depend_on_who_makes_them():
    with ThreadPoolExecutor(2) as pool:
        shared = labelled_members(300, PROMISED, UNSEEN, executor=pool)
    np.testing.assert_equal(shared, labelled_members(300, PROMISED, UNSEEN))


@pytest.mark.parametrize("engine", ["litert", "onnx"])
def test_the_shipped_bundle_keeps_its_promises(members, engine):
    network = DualHead(Bundle.load(SHIPPED_BUNDLE, RELIABILITY), engine)
    by_code = evaluation.scores_by_code(members, evaluation.network_alone(network.model, members))
    for scores in by_code.values():
        mean_error, worst_error, accuracy, capacity_error = scores.values()
        assert mean_error < 0.001 and worst_error < network.band / 2
        assert accuracy >= 99.96 and capacity_error < 0.5
    false_safe, false_unsafe, handed_over, rise = evaluation.published_scores(network, members).values()
    assert false_safe == false_unsafe == 0 and 0 < handed_over < 3 and rise < 0.02


def test_a_capacity_beyond_a_limit_state_is_penalised(members):
    batch = {name: torch.tensor(column[::100]) for name, column in training_arrays(members).items()}
    right = torch.column_stack([batch["corrections"], batch["safe"]])
    penalties = [
        joint_loss(DEFAULTS, lambda _, heads=heads: {OUTPUT: heads}, batch)["limit states"]
        for heads in (right, right + 1)
    ]
    assert penalties[0] == 0 < penalties[1]


def train(*options):
    return CliRunner().invoke(main, ["train", "reliability", *map(str, options)])


def test_a_small_run_writes_a_bundle_that_monitors_safely_and_a_full_report(tmp_path):
    out, checkpoint = tmp_path / "new" / "mine.bundle", tmp_path / "mine.checkpoint"
    result = train(
        "--out",
        out,
        "--members",
        1500,
        "--steps",
        60,
        "--trials",
        2,
        "--folds",
        2,
        "--checkpoint",
        checkpoint,
    )
    assert result.exit_code == 0, result.output
    page = out.with_suffix(".html").read_text()
    for title in (
        "What is published",
        "FP16",
        "Confusion matrix",
        "Compliance",
        "2-fold",
        "Ablation",
        "Search",
    ):
        assert title in page

    member, barely_trained = rated(permanent_stress_mpa=80), Models(reliability=out)
    for live_mpa in np.linspace(74, 84, 41):
        given = assess(member, [live_mpa], models=barely_trained).beta[0]
        assert (given >= 3.5) == (assess(member, [live_mpa], use_network=False).beta[0] >= 3.5)

    converted = CliRunner().invoke(
        main, ["convert", str(checkpoint), "--out", str(tmp_path / "again.bundle")]
    )
    assert converted.exit_code == 0, converted.output
    assert Bundle.load(tmp_path / "again.bundle").read("model.tflite") == Bundle.load(out).read(
        "model.tflite"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--folds", 1], "at least 2"),
        (["--ignore", "id"], "is for a TABLE"),
        (["--journal", "a.html"], "different files"),
    ],
)
def test_options_that_cannot_work_are_refused_at_once(options, message):
    result = train("--out", "a.bundle", *options)
    assert result.exit_code == 2 and message in result.output
