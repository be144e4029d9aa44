"""`spanwatch replay --history --report --tables` on daily `.npy` files of eight gauges and members at 100 Hz.

python -m benchmarks.replay_year [--days 365] [--vehicles-per-day 2000]

A year of samples is 50 GB, so a few simulated days stand for all in turn, and are read from the page cache.
The verdicts are printed to the null device. The time of fewer days is also scaled to a year.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.contestants import PROGRAMS
from benchmarks.signals import STEPS_PER_MICROSTRAIN, signal, strain_site_text

GAUGES, WINDOW, DAY_ROWS = 8, 1024, 8_640_000
DISTINCT_DAYS = 3


def simulated_day(vehicles, seed):
    """Vehicles in two lanes, over a deck's own vibration and the noise of a 16-bit converter."""
    chance = np.random.default_rng(seed)
    hours = [signal("narrow-band", DAY_ROWS // 24, GAUGES, seed=24 * seed + hour) for hour in range(24)]
    microstrain = np.vstack(hours, dtype=np.float32) / 30
    microstrain += chance.standard_normal(microstrain.shape, np.float32) / 2
    shares = np.linspace(1, 0.3, GAUGES)
    for at in chance.integers(WINDOW, DAY_ROWS - WINDOW, vehicles):
        rows, peak = chance.integers(150, 400), min(chance.lognormal(4.2, 0.4), 200)
        microstrain[at : at + rows] += np.outer(peak * np.hanning(rows), shares[:: chance.choice([-1, 1])])
    return np.round(STEPS_PER_MICROSTRAIN * microstrain).astype(np.int16)


def write_days(folder, days, vehicles_per_day):
    paths = [folder / f"day-{day:03}.npy" for day in range(days)]
    for day, path in enumerate(paths):
        if day < DISTINCT_DAYS:
            np.save(path, simulated_day(vehicles_per_day, seed=day))
        else:
            path.hardlink_to(paths[day % DISTINCT_DAYS])
    return paths


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--vehicles-per-day", type=int, default=2000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "site.toml").write_text(strain_site_text(GAUGES, WINDOW))
        paths = write_days(folder, options.days, options.vehicles_per_day)
        history = folder / "history.sqlite"
        outputs = ["--history", history, "--report", folder / "report.html", "--tables", folder / "tables"]
        replay = [*PROGRAMS["spanwatch"], "replay", folder / "site.toml", *paths, *outputs]
        command = ["time", "--format=%e %U %S %M", *replay]
        done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
        wall_s, user_s, system_s, peak_kib = map(float, done.stderr.split()[-4:])
        print(
            f"{options.days} days: {wall_s:.1f} s, or {wall_s * 365 / options.days / 60:.1f} minutes a year; "
            f"{user_s + system_s:.1f} s of CPU; {peak_kib / 1024:.0f} MiB in the largest process; "
            f"a history of {history.stat().st_size / 1e6:.0f} MB"
        )


if __name__ == "__main__":
    main()
