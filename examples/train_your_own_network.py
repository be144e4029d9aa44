"""Trains a small network with quantization-aware training, and writes its bundle and report.

Usage: python examples/train_your_own_network.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np

from spanwatch import Network, Recipe, export_bundle, fit, write_report
from trainer.core import panels
from trainer.core.report import Report

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)

# A column's critical stress from its yield strength and slenderness.
x = np.random.default_rng(0).uniform([235, 10], [460, 120], (3000, 2))
stress_mpa = x[:, :1] * 0.658 ** (x[:, :1] * x[:, 1:] ** 2 / (np.pi**2 * 200_000))
train, valid, test = (
    {"x": x[rows], "label": stress_mpa[rows]} for rows in np.split(np.arange(3000), [2000, 2500])
)

network = Network()
hidden = network.input("x", 2, offset=x.mean(axis=0), scale=x.std(axis=0))
hidden = network.dense(network.dense(hidden, 32, "relu"), 32, "relu")
network.output("stress_mpa", network.dense(hidden, 1), offset=280, scale=100, value_range=(-2, 2))


def residuals(network, batch):
    return (network(batch)["stress_mpa"] - batch["label"]) / 100


history = fit(network, residuals, train, valid, Recipe(epochs=40, qat_epochs=5, learning_rate=0.02))
bundle = export_bundle(network, folder / "column.bundle", family="column", samples=train)

predicted = {name: outputs["stress_mpa"] for name, outputs in panels.by_precision(bundle, test).items()}
shown = [
    *panels.regression("stress, MPa", test["label"], predicted),
    *panels.history(history),
    *panels.export(bundle),
]
write_report(Report("Column curve", panels=shown), folder / "column.html")
print(f"INT8 mean error: {np.abs(predicted['INT8'] - test['label']).mean():.2f} MPa")
