"""`spanwatch run`, with durability on, beside the peers, which store nothing: each link, form and size.

All three run at once and get each window in turn, so that they see the same machine. Ours is in ms; a
peer's column is its time over ours.

python -m benchmarks.service_links
"""

import tempfile
from contextlib import ExitStack

import click
import numpy as np

from benchmarks.contestants import PROGRAMS, assert_same_verdict
from benchmarks.service_rig import Case, Rig

CASES = [
    Case("mqtt", "frames", 8, 1024, 1024, "narrow-band"),
    Case("mqtt", "frames", 1, 256, 256, "white"),
    Case("mqtt", "frames", 8, 1024, 32, "ADC-rounded"),
    Case("mqtt", "frames", 64, 16384, 16384, "white"),
    Case("mqtt", "json", 8, 1024, 1024, "narrow-band"),
    Case("mqtt", "json", 3, 1000, 100, "white"),
    Case("serial", "frames", 8, 1024, 1024, "narrow-band"),
    Case("serial", "frames", 3, 1000, 25, "white"),
    Case("serial", "frames", 20, 6000, 500, "ADC-rounded"),
    Case("serial", "csv", 8, 1024, 16, "narrow-band"),
]
FIGURES = ("latency p50", "latency p99", "CPU a window", "a window in a burst")


def measure(case, windows):
    """Each contestant's FIGURES, in seconds."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        rigs = {who: Rig(who, case, folder, stack) for who in PROGRAMS}
        for rig in rigs.values():
            stack.enter_context(rig.running())
        cpu_before_s = np.array([rig.cpu_s() for rig in rigs.values()])
        latencies_s = [[rig.latency_s(0.005) for rig in rigs.values()] for _ in range(windows)]
        cpu_s = ([rig.cpu_s() for rig in rigs.values()] - cpu_before_s) / windows
        bursts_s = [[rig.burst_s(max(windows // 3, 1)) for rig in rigs.values()] for _ in range(3)]
        for who, rig in rigs.items():
            assert_same_verdict(rig.last_verdict, rigs["spanwatch"].last_verdict, who)
    return np.array([*np.percentile(latencies_s, [50, 99], axis=0), cpu_s, np.median(bursts_s, axis=0)])


@click.command(help=__doc__)
@click.option("--only", default="", help="Only the cases whose title holds this.")
@click.option("--windows", default=300, help="Of 8 x 1024; fewer of larger ones.")
def main(only, windows):
    for case in (case for case in CASES if only in str(case)):
        count = min(windows, max(windows * 8192 // (case.channels * case.window), 30))
        print(f"{case}; {count} windows")
        for figure, (ours_s, *peers_s) in zip(FIGURES, measure(case, count), strict=True):
            ratios = zip(list(PROGRAMS)[1:], np.divide(peers_s, ours_s), strict=True)
            print(f"  {figure:20}{1000 * ours_s:8.2f} ms", *(f"  {who} {x:4.1f} x" for who, x in ratios))


if __name__ == "__main__":
    main()
