"""Mutated inputs for every reader: of the links, of recordings in each format, and of the user's own files.

python -m benchmarks.fuzz_readers
"""

import logging
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import click

from tests.support.fuzzing import fuzz
from tests.support.good_files import WRITERS

INPUTS = {
    **dict.fromkeys(("frames", "lines", "json"), 300_000),
    **{"makers_json": 100_000, "site_file": 80_000, "bundle": 20_000},
    **dict.fromkeys(("table", "finite_elements", "recipients"), 5000),
    **{f".{suffix}": 2000 for suffix in WRITERS},
}


def limit_process():
    """A format's library may loop or allocate where Python cannot stop it."""
    resource.setrlimit(resource.RLIMIT_DATA, (3 << 30,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (300,) * 2)
    logging.disable()


def fuzz_apart(reader, inputs, seed):
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, initializer=limit_process) as pool:
        try:
            return pool.submit(fuzz, reader, inputs, Path(folder), seed).result()
        except BrokenProcessPool:
            last = b"".join(path.read_bytes() for path in Path(folder).glob("fuzzed.*"))
            return 0, {"the process died": ("", last)}


@click.command(help=__doc__)
@click.option("--share", default=1.0, help="Of the usual number of inputs.")
@click.option("--seed", default=1)
@click.option("--only", type=click.Choice(list(INPUTS)), multiple=True)
def main(share, seed, only):
    failed = False
    for reader in only or INPUTS:
        count = round(share * INPUTS[reader])
        accepted, failures = fuzz_apart(reader, count, seed)
        print(f"{reader}: {count} inputs, {accepted} accepted, {len(failures)} kinds of crash or hang")
        for place, (error, example) in failures.items():
            with tempfile.NamedTemporaryFile(prefix="fuzzed-", suffix=f"-{reader}", delete=False) as kept:
                kept.write(example)
            print(f"  {place}: {error}\n    The input is in {kept.name}")
            failed = True
    sys.exit(failed)


if __name__ == "__main__":
    main()
