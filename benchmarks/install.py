"""`pip install .` into a new virtual environment, from a clean copy of each checkout, stage by stage.

python -m benchmarks.install [CHECKOUT ...]

Run it twice, so that pip's cache has the dependencies.
"""

import resource
import shutil
import subprocess
import sys
import tempfile
import time
import venv
from itertools import pairwise
from pathlib import Path

STAGES = {  # How pip's log begins each.
    "Getting requirements to build wheel": "Cython",
    "Preparing metadata": "metadata and downloads",
    "running build_ext": "C compiler",
    "running install": "wheel",
    "Successfully built": "unpacking and bytecode",
}


def copy_sources(checkout, folder):
    listed = subprocess.run(["git", "ls-files"], cwd=checkout, capture_output=True, text=True, check=True)
    for name in listed.stdout.splitlines():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(Path(checkout, name), folder / name)


def timed_install(source, pip):
    """When each stage starts, and when the last ends."""
    starts_s = {"build tools": time.perf_counter()}
    command = [pip, "install", "--verbose", "."]
    with subprocess.Popen(command, cwd=source, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        for line in map(bytes.decode, process.stdout):
            for stage in (stage for words, stage in STAGES.items() if words in line):
                starts_s.setdefault(stage, time.perf_counter())
    assert process.returncode == 0, line
    return starts_s | {"end": time.perf_counter()}


def cpu_s():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main():
    for checkout in sys.argv[1:] or ["."]:
        with tempfile.TemporaryDirectory() as folder:
            copy_sources(checkout, Path(folder, "source"))
            venv.create(Path(folder, "venv"), with_pip=True, symlinks=True)
            before_s = cpu_s()
            starts_s = timed_install(Path(folder, "source"), Path(folder, "venv", "bin", "pip"))
        wall_s = starts_s["end"] - starts_s["build tools"]
        print(f"{checkout}: {wall_s:.1f} s, with {cpu_s() - before_s:.1f} s of CPU")
        for (stage, start_s), (_, end_s) in pairwise(starts_s.items()):
            print(f"  {stage:24}{end_s - start_s:5.1f} s")


if __name__ == "__main__":
    main()
