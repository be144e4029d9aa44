"""`spanwatch predict` beside a pandas script: a CSV file in, CSV out, start-up included."""

import io
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost

from edge_runtime.models.strength.model import MemberModel
from tests.support.member_tables import tube_tests, write_rows
from trainer.cfst.train import train_cfst
from trainer.strength.any_table import train_table
from trainer.strength.training import Options

INPUTS = ["depth_mm", "wall_mm", "length_mm", "fy_mpa", "fc_mpa"]
LOAD = "predicted_peak_load_kn"
PEER = Path(__file__).with_name("predict_peer.py")


def predicted(*arguments):
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    environment.pop(
        "PYTHONDONTWRITEBYTECODE", None
    )  # An install has its bytecode, as the peer's libraries do.
    return subprocess.run(
        [sys.executable, *arguments], capture_output=True, check=True, env=environment
    ).stdout


def save_trees(bundle, tests, path):
    """Taught the bundle's own predictions of the training rows, so that both answer the same question."""
    found = MemberModel.load(bundle).predict(**tests)
    logs = np.log(pd.DataFrame(found.value))
    trees = xgboost.XGBRegressor().fit(tests, logs).get_booster()
    reach = (np.log(pd.DataFrame(found.high)) - logs).mean()
    about = {"targets": list(logs), "reach": list(reach), "low": list(tests.min()), "high": list(tests.max())}
    trees.set_attr(about=json.dumps(about))
    trees.save_model(path)
    return path


@pytest.fixture(scope="module", params=["table", "cfst"])
def model(request, tmp_path_factory):
    """A bundle trained on 2,000 made-up tests, its peer's arguments, and how closely they must agree."""
    folder, options = tmp_path_factory.mktemp(request.param), Options(quick=True, folds=2, steps=100)
    table, bundle = write_rows(folder / "tests.csv", tube_tests(125, 16)), folder / "a.bundle"
    if request.param == "table":
        train_table(table, bundle, "peak_load_kn", trends={"fy_mpa": "rising"}, options=options)
        return "a table model", bundle, ("onnx", bundle), 1e-4
    train_cfst(table, bundle, replace(options, series_memory=True))
    trees = save_trees(bundle, pd.read_csv(table)[INPUTS], folder / "trees.ubj")
    return "a column model with its series memory", bundle, ("xgboost", trees), 0.08


@pytest.fixture(scope="module", params=[10, 100_000])
def later(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("later") / "later.csv"
    pd.DataFrame(tube_tests(request.param // 5, 5, seed=1))[["study", *INPUTS]].to_csv(path, index=False)
    return request.param, path


@pytest.mark.parametrize("who", ["spanwatch", "pandas"])
def test_predict(benchmark, model, later, who):
    (title, bundle, peer, tolerance), (rows, table) = model, later
    benchmark.group = f"predict {rows:,} rows by {title}; pandas with {peer[0]}"
    commands = {"spanwatch": ("-m", "spanwatch", "predict", bundle, table), "pandas": (PEER, *peer, table)}
    printed = benchmark.pedantic(predicted, commands.pop(who), rounds=3)
    one, other = (pd.read_csv(io.BytesIO(text)) for text in (printed, predicted(*commands.popitem()[1])))
    assert len(one) == len(other) == rows and (one[LOAD] / other[LOAD] - 1).abs().mean() < tolerance
