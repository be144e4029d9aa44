"""The far girder of a four-girder bridge, inferred from other sensors, against its own gauge.

The bridge is tests/support/far_girder.py. Everything goes through `Monitor` and the INT8 bundle.

    python -m benchmarks.inferred_girder [--seed N] [--twin] [LAYOUT ...]
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from edge_runtime.site.site import Site
from tests.support.far_girder import (
    HEAVIEST_KN,
    Vehicle,
    design_model,
    judged,
    peak_errors,
    record,
    site_pair,
    traffic,
)
from trainer.core.advice import QUESTION
from trainer.member_table.inferred.train import train_inferred_member

LAYOUTS = ("sg1,sg2,sg3", "sg1,sg2,a1,a2", "sg1,a1,a2,a3,a4", "sg1,a1,a2")
TRAINING_S, TEST_S = 2 * 3600, 3 * 3600
TWIN = '[[scenario]]\nname = "healthy"\nmodel = "design.npz"\n'


def trained(folder, names, from_twin, rng):
    every = [*names, "sg4"]
    np.savez(folder / "design.npz", **design_model(every))
    np.save(folder / "traffic.npy", record(rng, every, TRAINING_S, traffic(rng, TRAINING_S)))
    gauged, text = site_pair(folder, names, *[TWIN] * from_twin)
    recordings, started_s = [] if from_twin else [folder / "traffic.npy"], time.perf_counter()
    report = train_inferred_member(gauged, "girder-4", folder / "girder-4.bundle", recordings, progress=False)
    print(f"  trained in {time.perf_counter() - started_s:.0f} s: {report.facts[QUESTION]}")
    print(f"  a fixed sum: {report.facts['A fixed sum instead'].partition('. ')[0]}")
    return gauged, Site.from_toml(text, folder / "site.toml")


def ordinary_traffic(gauged, inferred, names, rng):
    """Each hour has its own temperature. Training had only 20 degC."""
    hours = [
        record(rng, names, 3600, traffic(rng, 3600), degc) for degc in np.linspace(0, 35, TEST_S // 3600)
    ]
    samples = np.vstack(hours)
    true, started_s = judged(gauged, samples), time.perf_counter()
    estimate = judged(inferred, samples)
    window_ms = 1e3 * (time.perf_counter() - started_s) / len(true)
    states = Counter(b.state for a, b in zip(true, estimate, strict=True) if a.state == "safe")
    print(
        f"  largest quarter of peaks {peak_errors(true, estimate).mean():.1%}, "
        f"Miner x {estimate[-1].miner / true[-1].miner:.2f}, {window_ms:.2f} ms a window; "
        f"where the gauge says safe: {dict(states)}"
    )


def heavy_loads(gauged, inferred, names, rng, speeds_m_s, parks_s):
    """Up to six times the heaviest vehicle of training. A new monitor sees each, so that no latch helps."""
    states = {"overload": Counter(), "beta under the target": Counter()}
    for _ in range(150):
        weight_kn, speed_m_s = rng.uniform(1, 6) * HEAVIEST_KN, rng.uniform(*speeds_m_s)
        vehicle = Vehicle(rng.uniform(21, 31), weight_kn, int(rng.random() < 0.8), speed_m_s, parks_s)
        duration_s = 45 + 40 / speed_m_s + parks_s
        samples = record(rng, names, round(duration_s), [*traffic(rng, duration_s - 1), vehicle])
        for true, estimate in zip(judged(gauged, samples), judged(inferred, samples), strict=True):
            if true.dcr is not None and (true.dcr > 1 or true.beta < gauged.target_beta):
                states["overload" if true.dcr > 1 else "beta under the target"][estimate.state] += 1
    print(f"  {speeds_m_s} m/s, parked {parks_s} s:", {name: dict(each) for name, each in states.items()})


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("layouts", nargs="*", default=LAYOUTS)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--twin", action="store_true", help="Train on the design model, not on recordings.")
    options = parser.parse_args()
    for layout in options.layouts:
        names, rng = layout.split(","), np.random.default_rng(options.seed)
        print(layout, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            sites = trained(Path(folder), names, options.twin, rng)
            ordinary_traffic(*sites, [*names, "sg4"], rng)
            for speeds_m_s, parks_s in (((10, 30), 0), ((1, 5), 0), ((3, 10), 30)):
                heavy_loads(*sites, [*names, "sg4"], rng, speeds_m_s, parks_s)


if __name__ == "__main__":
    main()
