"""`spanwatch replay` at ten times the usual length, channels and window: time and peak memory.

python -m benchmarks.scaling
"""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.contestants import PROGRAMS
from benchmarks.signals import readings, strain_site_text, write_recording

CASES = {  # channels, window, samples
    "one window": (8, 1024, 1024),
    "usual": (8, 1024, 360_000),
    "10 x the length": (8, 1024, 3_600_000),
    "10 x the channels": (80, 1024, 360_000),
    "10 x the window": (8, 10_240, 360_000),
}


def replay(site, recording):
    """Seconds and peak MiB. GNU time measures, since a child's peak would include its parent's size."""
    command = ["time", "--format=%M", *PROGRAMS["spanwatch"], "replay", site, recording]
    started_s = time.perf_counter()
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    return time.perf_counter() - started_s, int(done.stderr.split()[-1]) / 1024


def main():
    with tempfile.TemporaryDirectory() as folder:
        site = Path(folder, "site.toml")
        for title, (channels, window, samples) in CASES.items():
            site.write_text(strain_site_text(channels, window))
            recorded = readings("narrow-band", samples, channels)
            print(f"{title:18}", end="")
            for recording in map(site.with_suffix, (".npy", ".csv")):
                write_recording(recording, recorded)
                elapsed_s, peak_mib = np.median([replay(site, recording) for _ in range(3)], axis=0)
                print(f"  {recording.suffix} {elapsed_s:5.2f} s {peak_mib:4.0f} MiB", end="")
            print()


if __name__ == "__main__":
    main()
