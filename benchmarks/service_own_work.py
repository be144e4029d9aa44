"""The service's CPU on small blocks over MQTT, beside the batched script's, each less a bare paho client's.

All run at once and get each window in turn. The script speaks MQTT 3.1.1, so that bare client is taken
from both. The service speaks MQTT 5, and the bare client for that shows how much of the rest is paho's.

python -m benchmarks.service_own_work
"""

import sys
import tempfile
from contextlib import ExitStack

import click
import numpy as np

from benchmarks.contestants import PROGRAMS, assert_same_verdict
from benchmarks.service_rig import Case, Rig


def cpu_ms(case, windows, gap_s):
    """For each window, by contestant."""
    bare, messages = [sys.executable, "-m", "benchmarks.bare_client"], -(-case.window // case.block_rows)
    programs = {who: PROGRAMS[who] for who in ("spanwatch", "batched")}
    programs |= {f"bare-{version}": [*bare, version, str(messages)] for version in ("3.1.1", "5")}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        rigs = [Rig(who, case, folder, stack, program) for who, program in programs.items()]
        for rig in rigs:
            stack.enter_context(rig.running())
        readings_s = []
        for count in (windows // 5, windows):
            for _ in range(count):
                for rig in rigs:
                    rig.latency_s(0.005, gap_s)
            readings_s.append([rig.cpu_s() for rig in rigs])
        assert_same_verdict(rigs[1].last_verdict, rigs[0].last_verdict, "batched")
    return dict(zip(programs, 1000 * np.diff(readings_s, axis=0)[0] / windows, strict=True))


@click.command(help=__doc__)
@click.option("--rows", multiple=True, default=(25, 50, 100), help="In each block.")
@click.option("--windows", default=200)
@click.option("--gap-ms", multiple=True, default=(0.0, 1.0), help="Between blocks; 0 sends them together.")
def main(rows, windows, gap_ms):
    for case in (Case(block_rows=each) for each in rows):
        for gap in gap_ms:
            taken = cpu_ms(case, windows, gap / 1000)
            share = (taken["spanwatch"] - taken["bare-3.1.1"]) / (taken["batched"] - taken["bare-3.1.1"])
            figures = ", ".join(f"{who} {ms:.2f}" for who, ms in taken.items())
            print(f"{case}, {gap:g} ms apart\n  ms a window: {figures}; own work {share:.2f} x the script's")


if __name__ == "__main__":
    main()
