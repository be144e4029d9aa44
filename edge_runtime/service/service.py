"""`spanwatch run`: many sites on one thread, until told to stop."""

import gc
import logging
import os
import signal
import threading
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from edge_runtime.service import device, gateway
from edge_runtime.service.connection import Connection
from edge_runtime.service.site_runner import SiteRunner
from edge_runtime.signals.clock import Clock
from edge_runtime.site.site import Site
from edge_runtime.store.store import StoreInUseError
from firmware_bridge.errors import SpanwatchError
from firmware_bridge.links.event_loop import EventLoop

log = logging.getLogger("spanwatch")

TICK_S = 0.5
TRIM_EVERY_S = 10.0
FLUSH_S = 5.0
"""How long a stop waits for the broker. What it has not taken by then stays in the outbox."""


def run_service(site_paths: Iterable[str | os.PathLike[str]]) -> None:
    """Monitors the sites until SIGTERM or Ctrl-C. SIGHUP reloads their files and bundles."""
    if os.name != "posix":
        raise SpanwatchError("the service needs Linux or macOS. On Windows, use WSL.")
    service = Service(site_paths)
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, lambda *_: service.stop())
        signal.signal(signal.SIGINT, lambda *_: service.stop())
        signal.signal(signal.SIGHUP, lambda *_: service.reload())
    service.run()


class Service:
    """`run` blocks; `stop` and `reload` may be called from any thread or from a signal handler."""

    def __init__(self, site_paths: Iterable[str | os.PathLike[str]]) -> None:
        self._paths = list(dict.fromkeys(map(Path, site_paths)))
        self._loop = EventLoop()
        self._runners: dict[Path, SiteRunner] = {}
        self._connections: list[Connection] = []
        self._failed: dict[Path, Site] = {}
        self._unreadable: set[Path] = set()
        self._wiring: list[object] = []
        self._stopping = self._reloading = False

    def stop(self) -> None:
        self._stopping = True
        self._loop.post(lambda: None)

    def reload(self) -> None:
        self._reloading = True
        self._loop.post(lambda: None)

    def run(self) -> None:
        """A site that cannot start is logged, and tried again at each reload. Raises if none can."""
        device.allow_all_descriptors()
        with self._loop:
            try:
                self._start()
                while not self._stopping:
                    self._loop.run_once()
                    if self._reloading:
                        self._reloading = False
                        self._reload()
                self._flush()
            finally:
                for runner in self._runners.values():
                    runner.account.close()

    def _start(self) -> None:
        problems = self._load_sites()
        if not self._runners:
            raise SpanwatchError("\n".join(problems) or "no site file was given")
        for problem in problems:
            log.error("%s. This site is not running.", problem.rstrip("."))
        self._rewire()
        gc.freeze()  # A full collection over all that is loaded would delay a verdict by milliseconds.
        device.notify_systemd("READY=1")
        self._tick()
        self._trim_memory()
        self._loop.call_later(TICK_S / 2, device.release_start_up_pages)  # Once the links are up.

    def _reload(self) -> None:
        for problem in self._load_sites():
            log.error("%s. This site is not running.", problem.rstrip("."))
        try:
            for connection in self._connections:
                connection.client.reload_certificates()
        except SpanwatchError as error:
            log.warning("%s", error)
        self._rewire()

    def _load_sites(self) -> list[str]:
        """Starts or renews each site, and returns why some are not running."""
        problems, self._failed, self._unreadable = [], {}, set()
        for path in self._paths:
            runner = self._runners.get(path)
            try:
                self._load_site(path, runner)
            except Exception as error:
                if not isinstance(error, SpanwatchError | OSError):
                    log.exception("%s: internal error", path)
                if runner is None:
                    problems.append(str(error))
                else:
                    runner.account.faults.report("reload", f"not reloaded, so it runs as before: {error}")
            device.notify_systemd("WATCHDOG=1")
        return problems

    def _load_site(self, path: Path, runner: SiteRunner | None) -> None:
        try:
            site = Site.load(path)
            gateway.check_links(site)
        except SpanwatchError:
            if runner is None:
                self._unreadable.add(path)
            raise
        if runner is not None:
            if (site.name, site.state_dir) != (runner.site.name, runner.site.state_dir):
                raise SpanwatchError(f"{path}: a new name or state_dir needs a restart")
            runner.change_site(site)
            runner.account.faults.report("reload", None)
            log.info("%s: reloaded", site.name)
            return
        for other_path, other in self._runners.items():
            if other.site.name == site.name:
                raise SpanwatchError(f'{path}: the name "{site.name}" is already that of {other_path}')
        try:
            self._runners[path] = SiteRunner(self._loop, site)
        except SpanwatchError as error:
            if not isinstance(error, StoreInUseError):
                self._failed[path] = site
            raise

    def _rewire(self) -> None:
        runners, name = list(self._runners.values()), self._gateway_name()
        wiring = [name, *gateway.wiring(runner.site for runner in runners)]
        if wiring != self._wiring:
            if self._connections:
                self._disconnect()
            self._wiring = wiring
            self._connections = gateway.connect(self._loop, runners, list(self._failed.values()), name)

    def _gateway_name(self) -> str:
        """A mistake in the file that gave the name must not cost the other sites their session."""
        sites = self._failed | {path: runner.site for path, runner in self._runners.items()}
        last_names = (runner.account.store.state.gateway for runner in self._runners.values())
        last_name = next(filter(None, last_names), None) if self._unreadable else None
        return gateway.choose_name([sites[path] for path in self._paths if path in sites], last_name)

    def _tick(self) -> None:
        if self._stopping:
            return
        trusted = device.clock_is_trusted()
        for index, runner in enumerate(self._runners.values()):
            self._loop.call_later(
                TICK_S * index / len(self._runners), partial(self._tick_site, runner, trusted)
            )
        for connection in self._connections:
            connection.tick(time.monotonic())
        # Samples, verdicts and commits all pass through this thread, so it gets here only while they move.
        device.notify_systemd("WATCHDOG=1")
        self._loop.call_later(TICK_S, self._tick)

    def _tick_site(self, runner: SiteRunner, clock_trusted: bool) -> None:
        if not self._stopping:
            runner.tick(Clock(time.monotonic(), time.time(), clock_trusted))

    def _trim_memory(self) -> None:
        device.release_freed_memory()
        self._loop.call_later(TRIM_EVERY_S, self._trim_memory)

    def _flush(self) -> None:
        device.notify_systemd("STOPPING=1")
        for runner in self._runners.values():
            runner.wind_down()
        self._disconnect()
        self._commit_all(back_up=True)
        runners = self._runners.values()
        unsaved = [
            each for each in runners if "disk" in each.account.faults.standing and not each.committer.now()
        ]
        if unsaved:
            faults = (f"{each.site.name}: {each.account.faults.standing['disk']}" for each in unsaved)
            raise SpanwatchError("\n".join(faults))

    def _commit_all(self, *, back_up: bool = False) -> None:
        committers = [runner.committer for runner in self._runners.values()]
        for committer in committers:
            committer.soon(back_up=back_up)
        self._loop.run_until(lambda: not any(committer.is_busy for committer in committers))

    def _disconnect(self) -> None:
        runners = self._runners.values()
        for connection in self._connections:
            connection.reading = False
        self._commit_all()
        self._loop.run_until(lambda: not any(runner.publisher.is_behind for runner in runners), FLUSH_S)
        for runner in runners:
            runner.publisher.retain("status", b"offline")
        for connection in self._connections:
            connection.say_offline()
        self._loop.run_until(lambda: not any(each.client.undelivered for each in self._connections), 1.0)
        for connection in self._connections:
            connection.client.close()
