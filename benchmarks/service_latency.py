"""`spanwatch run`, with durability on, beside the peers on paho: 8 x 1024 frames through Mosquitto.

Latency is from publishing a window's last sample to its verdict at the subscriber. The services run at
once and get frames in turn, so that they see the same machine.

python -m benchmarks.service_latency
"""

import tempfile
import time
from contextlib import ExitStack

import click
import numpy as np

from benchmarks.contestants import PROGRAMS, assert_same_verdict
from benchmarks.service_rig import Case, Rig


def start_s(who):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        return stack.enter_context(Rig(who, Case(), folder, stack).running())


@click.command(help=__doc__)
@click.option("--frames", default=2000)
@click.option("--gap-ms", default=5.0, help="Between one verdict and the next frame.")
@click.option("--idle-s", default=20.0)
@click.option("--starts", default=5)
def main(frames, gap_ms, idle_s, starts):
    starts_s = np.median([list(map(start_s, PROGRAMS)) for _ in range(starts)], axis=0)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        rigs = {who: Rig(who, Case(), folder, stack) for who in PROGRAMS}
        for rig in rigs.values():
            stack.enter_context(rig.running())
        latencies_s = [[rig.latency_s(gap_ms / 1000) for rig in rigs.values()] for _ in range(frames)]
        p50_ms, p99_ms = 1000 * np.percentile(latencies_s, [50, 99], axis=0)
        busy_s = [rig.cpu_s() for rig in rigs.values()]
        time.sleep(idle_s)
        for at, (who, rig) in enumerate(rigs.items()):
            assert_same_verdict(rig.last_verdict, rigs["spanwatch"].last_verdict, who)
            print(
                f"{who:10} p50 {p50_ms[at]:.3f} ms, p99 {p99_ms[at]:.3f} ms; "
                f"start to first verdict {starts_s[at]:.2f} s; "
                f"resident {rig.memory_mib('VmRSS'):.1f} MiB, at most {rig.memory_mib('VmHWM'):.1f}; "
                f"idle {100 * (rig.cpu_s() - busy_s[at]) / idle_s:.2f} % of a core"
            )


if __name__ == "__main__":
    main()
