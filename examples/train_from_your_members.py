"""Trains the reliability model on a table of members. The table here is simulated; use your own results.

Usage: python examples/train_from_your_members.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np

from firmware_bridge.files.csv_output import write_table
from spanwatch import train_member_table, write_report

RATE_HZ, SAMPLES = 100, 256
HEADERS = "fy_mpa length_m gyration_mm permanent_stress_mpa history rate_hz capacity_mpa beta"


def write_members(folder, count=2500, seed=0):
    """Columns with a stress record each. Beta is that of a lognormal resistance and a lognormal load."""
    random, rows = np.random.default_rng(seed), []
    (folder / "records").mkdir(parents=True, exist_ok=True)
    for number in range(count):
        fy_mpa, length_m, gyration_mm = random.uniform([250, 2, 50], [460, 6, 100])
        capacity_mpa = fy_mpa * 0.658 ** (fy_mpa * (1e3 * length_m / gyration_mm) ** 2 / (np.pi**2 * 2e5))
        permanent_mpa, swing_mpa = capacity_mpa * random.uniform([0.15, 0.02], [0.45, 0.4])
        frequency_hz = random.uniform(1, 12)
        wave = np.sin(2 * np.pi * frequency_hz * np.arange(SAMPLES) / RATE_HZ + random.uniform(0, 7))
        stress_mpa = -permanent_mpa + swing_mpa * wave + random.normal(0, 0.3, SAMPLES)
        # A quick load is taken to be less certain, so that the record's spectrum matters.
        peak_mpa, live_cov = -stress_mpa.min(), 0.1 + 0.02 * frequency_hz
        load_cov = np.hypot(0.1 * permanent_mpa, live_cov * (peak_mpa - permanent_mpa)) / peak_mpa
        beta = np.log(1.1 * capacity_mpa / peak_mpa) / np.hypot(0.14, load_cov)
        record = f"records/{number}.npy"
        np.save(folder / record, stress_mpa)
        rows.append([fy_mpa, length_m, gyration_mm, -permanent_mpa, record, RATE_HZ, capacity_mpa, beta])
    write_table(folder / "members.csv", HEADERS.split(), rows)
    return folder / "members.csv"


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    report = train_member_table(write_members(folder), folder / "members.bundle")
    write_report(report, folder / "members.html")
    for name, value in report.facts.items():
        print(f"{name}: {value}")
