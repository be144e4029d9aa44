"""Replays as tasks for a worker, which needs the recordings and the site's bundles at the same paths."""

import gzip
import io
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from os import PathLike
from pathlib import Path

from edge_runtime.messages.verdict import Verdict
from edge_runtime.site.site import Site
from spanwatch.campaign.logbook import replay_campaign
from spanwatch.campaign.record import Campaign

# Monitors in one process share their loaded models, and a Dask worker has several threads by default.
_ONE_MONITOR_AT_A_TIME = threading.Lock()


def replay_part(
    site: Site, files: list[Path], on_verdict: Callable[[Verdict], object] | None = None
) -> Campaign:
    """A worker keeps to one core, since the others have workers of their own."""
    with _ONE_MONITOR_AT_A_TIME:
        return replay_campaign(site, files, on_verdict, one_core=True)


def replay_to_lines(
    site: Site,
    paths: Iterable[str | PathLike[str]],
    write: Callable[[bytes], object],
    executor: Executor | None,
) -> Campaign:
    """Gives `write` each verdict as a line of JSON. Each depends on those before, so one worker does all."""
    if executor is None:
        return replay_campaign(site, paths, lambda verdict: write(verdict.to_json() + b"\n"))
    files = [Path(path).absolute() for path in paths]
    campaign, packed = executor.submit(_replay_packed, site, files).result()
    with gzip.GzipFile(fileobj=io.BytesIO(packed)) as lines:
        for line in lines:
            write(line)
    return campaign


def _replay_packed(site: Site, files: list[Path]) -> tuple[Campaign, bytes]:
    packed = io.BytesIO()
    with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=1) as lines:
        campaign = replay_part(site, files, lambda verdict: lines.write(verdict.to_json() + b"\n"))
    return campaign, packed.getvalue()
