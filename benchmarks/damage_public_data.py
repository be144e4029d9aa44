"""The mass-loss beam and the grandstand, through `spanwatch train damage --recordings`.

SPANWATCH_DATA=... python benchmarks/damage_public_data.py [mass-loss-beam] [grandstand] [--seed 0]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from edge_runtime.models.bundle import Bundle
from firmware_bridge.files.csv_output import write_table


def mass_loss_beam(data):
    """The rate, and (samples, label, group) of each recording."""
    stored = np.load(data / "mass-loss-beam/impulse-responses.npz")
    return float(stored["rate_hz"]), zip(stored["samples"], stored["label"], stored["test"], strict=True)


def grandstand(data):
    """Which slices came from one record is not known, so neighbours are kept together, six at a time.

    Nor is the rate stored; it only names the frequencies.
    """
    stored = np.load(data / "grandstand/joint-1.npz")
    return 1024, [(each, label, at // 6) for label in stored for at, each in enumerate(stored[label])]


SETS = {"mass-loss-beam": mass_loss_beam, "grandstand": grandstand}


def evaluate(name, seed, folder):
    rate_hz, recordings = SETS[name](Path(os.environ["SPANWATCH_DATA"]))
    rows = []
    for number, (samples, label, group) in enumerate(recordings):
        np.save(folder / f"{number}.npy", samples[:, None])
        rows.append([f"{number}.npy", label, group])
    write_table(folder / "labels.csv", ["file", "label", "test"], rows)
    channel = '[[channel]]\nname = "a"\nkind = "acceleration"\nunit = "m/s2"\n'
    (folder / "site.toml").write_text(f'name = "{name}"\nrate_hz = {rate_hz}\n{channel}')
    command = f"train damage site.toml --recordings labels.csv --group test --out out.bundle --seed {seed}"
    subprocess.run([sys.executable, "-m", "spanwatch", *command.split()], cwd=folder, check=True)
    for key, value in Bundle.load(folder / "out.bundle").manifest.metrics.items():
        print(f"{name}: {key}: {value}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(SETS))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for each in arguments.sets:
        with tempfile.TemporaryDirectory() as scratch:
            evaluate(each, arguments.seed, Path(scratch))
