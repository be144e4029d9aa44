"""A real Dask scheduler with two workers gives what this process gives."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import pytest
from click.testing import CliRunner
from distributed import Client

from edge_runtime.site.site import Site
from firmware_bridge.errors import SpanwatchError
from spanwatch.cli.main import main
from spanwatch.cluster import open_executor
from tests.support.archives import strain_record, write_npy_files
from tests.support.dask_cluster import dask_cluster
from tests.support.mosquitto import wait_for
from tests.support.sites import site_text


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with dask_cluster(tmp_path_factory.mktemp("dask")) as running:
        yield running


def spanwatch(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def verdicts(result):
    assert result.exit_code == 0, result.stderr
    return [json.loads(line) | {"latency_ms": None} for line in result.stdout.splitlines()]


def test_labels_are_the_same(cluster):
    from trainer.reliability.labels import labelled_members
    from trainer.reliability.population import PROMISED

    with open_executor(cluster.address) as executor:
        remote, local = (labelled_members(120, PROMISED, (0,), executor=each) for each in (executor, None))
    np.testing.assert_equal(remote, local)


def test_simulated_runs_are_the_same(cluster):
    from trainer.damage.from_twin import twin_source
    from trainer.twin.demo_bridge import SITE_PATH

    site = Site.load(SITE_PATH)
    site = msgspec.structs.replace(site, scenarios=site.scenarios[:2])
    with open_executor(cluster.address) as executor:
        remote, local = (twin_source(site, 20, 0, each).examples.features for each in (executor, None))
    np.testing.assert_array_equal(remote, local)


def test_search_trials_are_the_same(cluster):
    from trainer.core.search import Real, search

    def objective(parameters):
        return (parameters["x"] - 0.3) ** 2

    with open_executor(cluster.address) as executor:
        remote, local = (
            search(objective, {"x": Real(-1, 1)}, 4, executor=each, progress=False)
            for each in (executor, None)
        )
    assert remote.trials == local.trials


def test_replay_prints_the_same_verdicts_and_the_same_errors(cluster, tmp_path, write_site, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_npy_files(tmp_path, strain_record(3000), [1000])
    arguments = ["replay", write_site(site_text()).name, "day-0.npy", "day-1.npy"]
    remote = verdicts(spanwatch(*arguments, "--scheduler", cluster.address))
    local = verdicts(spanwatch(*arguments))
    assert remote == local and len(local) == 12
    failed = spanwatch(*arguments, "absent.npy", "--scheduler", cluster.address)
    assert failed.exit_code == 1 and "absent.npy: No such file" in failed.stderr


def test_a_fleets_reports_are_the_same_when_a_worker_is_killed_midway(cluster, tmp_path, write_site):
    """Last in the file, as it leaves one worker."""
    sites = [write_site(site_text(name=name), f"{name}.toml") for name in ("east", "west")]
    for seed, site in enumerate(sites):
        write_npy_files(tmp_path / site.stem, strain_record(60_000, seed=seed), range(5000, 60_000, 5000))
    arguments = ["campaign", *sites, "--files", "{site}/*.npy", "--part-mb", 0, "--out"]
    local = spanwatch(*arguments, tmp_path / "local")
    stuck = tmp_path / "stuck"

    def stall_in_the_second_part(pid):
        """So that the kill surely finds this worker with one part done and another under way."""
        from spanwatch.campaign import remote

        if os.getpid() == pid:
            real, calls = remote.replay_campaign, []

            def replay(*given, **named):
                calls.append(given)
                if len(calls) == 2:
                    stuck.touch()
                    time.sleep(300)
                return real(*given, **named)

            remote.replay_campaign = replay

    def kill_when_stuck():
        wait_for(stuck.exists, "the worker's second part", 200)
        cluster.workers[0].kill()

    with Client(cluster.address, set_as_default=False) as client:
        client.run(stall_in_the_second_part, cluster.workers[0].pid)
    with ThreadPoolExecutor() as background:
        killing = background.submit(kill_when_stuck)
        remote = spanwatch(*arguments, tmp_path / "remote", "--scheduler", cluster.address)
        killing.result()

    assert (remote.exit_code, remote.stdout) == (0, local.stdout)
    written = [path.relative_to(tmp_path / "local") for path in (tmp_path / "local").rglob("*.*")]
    assert len(written) > 20
    for path in written:
        assert (tmp_path / "remote" / path).read_bytes() == (tmp_path / "local" / path).read_bytes(), path


def test_a_malformed_address_is_named():
    with (
        pytest.raises(SpanwatchError, match='no Dask scheduler answers at "nowhere"'),
        open_executor("nowhere"),
    ):
        pass
