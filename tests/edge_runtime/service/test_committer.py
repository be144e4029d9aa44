import time
from contextlib import closing

from edge_runtime.service.committer import COMMIT_AT_BYTES, Committer
from edge_runtime.service.durable_monitor import DurableMonitor
from edge_runtime.site.site import Site
from edge_runtime.store import store
from firmware_bridge.links.event_loop import EventLoop
from tests.support.live_site import site_toml


def test_verdicts_do_not_pile_up_in_memory_behind_a_slow_disk(write_site, monkeypatch):
    site = Site.load(write_site(site_toml("mqtt://127.0.0.1")))
    with EventLoop() as loop, closing(DurableMonitor(site)) as durable:
        monkeypatch.setattr(store, "sync", lambda path: time.sleep(0.2))
        committer, outbox = Committer(loop, durable, lambda: None), durable.store.outbox
        for _ in range(60):
            outbox.add(0, bytes(COMMIT_AT_BYTES // 10))
            committer.follow_window()
            loop.run_once(0)
            assert outbox.unsaved_bytes <= 2 * COMMIT_AT_BYTES
        assert loop.run_until(lambda: not committer.is_busy, 60)
        assert len(outbox) == 60
