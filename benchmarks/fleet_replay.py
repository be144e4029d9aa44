"""A fleet's archives in this process, then on a Dask scheduler with two workers on loopback.

python -m benchmarks.fleet_replay [--sites 4] [--hours 96] [--workers 2]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from edge_runtime.site.site import Site
from spanwatch.campaign.parts import assess_campaigns
from spanwatch.cluster import open_executor
from tests.support.archives import strain_record
from tests.support.dask_cluster import dask_cluster
from tests.support.sites import gauge, rated, site_text

CHANNELS, HOUR_ROWS = 8, 360_000
PART_MB = 64


def write_archives(folder, sites, hours):
    """Eight gauges at 100 Hz, a member on each, in hourly files of int16. The sites share the files."""
    tables = [gauge(f"sg{n}") + rated(f"member{n}", strain=f"sg{n}") for n in range(CHANNELS)]
    paths = [folder / f"hour-{hour}.npy" for hour in range(hours)]
    for hour, path in enumerate(paths):
        np.save(path, strain_record(HOUR_ROWS, CHANNELS, seed=hour).astype(np.int16))
    texts = (site_text(*tables, name=f"site{n}", window=1024) for n in range(sites))
    return [(Site.from_toml(text, folder / "site.toml"), paths) for text in texts]


def timed(archives, executor):
    started_s = time.perf_counter()
    campaigns = list(assess_campaigns(archives, executor, PART_MB))
    counts = [gauge for campaign in campaigns for gauges in campaign.gauges.values() for gauge in gauges]
    results = [(each.damage, each.matrix.tolist(), each.residue_mpa) for each in counts]
    return time.perf_counter() - started_s, results + [each.states for each in campaigns]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=4)
    parser.add_argument("--hours", type=int, default=96)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        archives = write_archives(Path(folder), options.sites, options.hours)
        with dask_cluster(folder, options.workers) as cluster, open_executor(cluster.address) as executor:
            for each in (None, executor):  # Imports and bundles load once in every process.
                timed([(archives[0][0], archives[0][1][:1])] * 2 * options.workers, each)
            for label, chosen in ((f"{options.sites} sites", archives), ("1 site", archives[:1])):
                (local_s, local), (remote_s, remote) = timed(chosen, None), timed(chosen, executor)
                assert remote == local
                print(
                    f"{label}, {options.hours} h each: {local_s:.2f} s here, {remote_s:.2f} s on "
                    f"{options.workers} workers: {local_s / remote_s:.2f} times as fast, with equal results"
                )


if __name__ == "__main__":
    main()
