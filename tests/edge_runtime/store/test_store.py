import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from edge_runtime.envelope import Format
from edge_runtime.store.outbox import EVENT, MAX_UNSAVED_BYTES
from edge_runtime.store.saved_state import STORE
from edge_runtime.store.store import Store, StoreInUseError
from firmware_bridge.errors import SpanwatchError

SAFE, UNKNOWN, UNSAFE = 0, 1, 2


def opened(folder, outbox_bytes=10**9):
    return closing(Store(folder, "s", outbox_bytes))


def save(store, monitor, back_up=False):
    store.state.monitor = monitor
    store.commit(back_up=back_up)()


def drain(outbox):
    return [payload for _, payload, _ in iter(outbox.take, None)]


def test_state_and_undelivered_verdicts_come_back_together(tmp_path):
    with opened(tmp_path) as store:
        for payload in (b"a", b"b", b"c"):
            store.outbox.add(SAFE, payload)
        store.outbox.delivered(store.outbox.take()[0], 1)
        save(store, b"first")
        store.outbox.add(SAFE, b"never committed")
        store.state.monitor = b"never committed"
        with pytest.raises(StoreInUseError):
            Store(tmp_path, "s", 1)
    with opened(tmp_path) as store:
        assert (store.state.monitor, store.state.held, drain(store.outbox)) == (b"first", {}, [b"b", b"c"])
    assert {path.name for path in tmp_path.iterdir()} == {"s.sqlite", "s.lock", "s.reserve"}


def test_the_outbox_agrees_with_a_list_through_commits_and_lost_connections(tmp_path):
    chance, waiting, in_flight = random.Random(0), [], []
    with opened(tmp_path) as store:
        outbox = store.outbox
        for step in range(5000):
            action = chance.choices(["add", "take", "deliver", "commit", "rewind"], [30, 36, 32, 1, 1])[0]
            if action == "add":
                waiting.append(b"%d" % step)
                outbox.add(SAFE, waiting[-1])
            elif action == "take":
                entry = outbox.take()
                assert ([entry[1]] if entry else []) == waiting[len(in_flight) :][:1]
                in_flight += [entry] if entry else []
            elif action == "deliver" and in_flight:
                outbox.delivered(in_flight.pop(0)[0], len(waiting.pop(0)))
            elif action == "commit":
                store.commit()
            elif action == "rewind":
                outbox.rewind()
                in_flight = []
            assert len(outbox) == len(waiting)


def test_a_full_outbox_drops_the_oldest_safe_first_and_counts_them(tmp_path):
    with opened(tmp_path, outbox_bytes=8) as store:
        for code, payload in [(UNSAFE, b"u1"), (SAFE, b"s1"), (UNKNOWN, b"k1"), (SAFE, b"s2"), (SAFE, b"s3")]:
            store.outbox.add(code, payload)
        store.commit()
        assert drain(store.outbox) == [b"u1", b"k1", b"s2", b"s3"]
        for payload in (b"u2", b"u3", b"u4"):
            store.outbox.add(UNSAFE, payload)
        store.commit()
    with opened(tmp_path) as store:
        assert (drain(store.outbox), store.outbox.dropped) == ([b"u1", b"u2", b"u3", b"u4"], 4)


def test_a_full_disk_keeps_the_last_commit_and_bounds_memory(tmp_path):
    with opened(tmp_path) as store:
        save(store, b"kept")
        store._database.execute("PRAGMA max_page_count = 20")
        store.outbox.add(UNSAFE, b"alarm")
        for _ in range(60):
            store.outbox.add(SAFE, bytes(100_000))
        with pytest.raises(SpanwatchError, match="disk is full"):
            save(store, b"lost")
        assert store.outbox.unsaved_bytes <= MAX_UNSAVED_BYTES and store.outbox.dropped == 19
        assert drain(store.outbox)[0] == b"alarm"
    with opened(tmp_path) as store:
        assert (store.state.monitor, len(store.outbox)) == (b"kept", 0)


def test_a_power_cut_while_the_reserve_is_written_leaves_the_state_before(tmp_path):
    first, second, third = (
        random.Random(seed).randbytes(60_000) for seed in range(3)
    )  # Too noisy to deflate.
    with opened(tmp_path) as store:
        store._database.execute("PRAGMA max_page_count = 1")
        for monitor in (first, second, third):
            store.state.monitor = monitor
            with pytest.raises(SpanwatchError, match="disk is full"):
                store.commit(use_reserve=True)
    reserve = tmp_path / "s.unsaved"
    for spoilt, expected in ((b"no such bytes", third), (third[30_000:30_016], second)):
        reserve.write_bytes(reserve.read_bytes().replace(spoilt, bytes(len(spoilt)), 1))
        with opened(tmp_path) as store:
            assert store.state.monitor == expected and list(store.state.held) == ["unsaved"]


@pytest.fixture
def crashed(tmp_path):
    """The files as a power cut leaves them: the newest commits are only in the write-ahead log."""
    with opened(tmp_path / "live") as store:
        save(store, b"backed up" * 500, back_up=True)
        store.outbox.add(SAFE, b"verdict")
        save(store, b"newest" * 500)
        return shutil.copytree(tmp_path / "live", tmp_path / "crashed")


def test_a_crash_is_no_fault(crashed):
    with opened(crashed) as store:
        assert (store.state.monitor, store.state.held) == (b"newest" * 500, {})


@pytest.mark.parametrize("name", ["s.sqlite", "s.sqlite-wal", "s.backup"])
@pytest.mark.parametrize("content", [b"", b"rubbish" * 3000], ids=["empty", "rubbish"])
def test_one_ruined_file_gives_a_good_state_and_a_fault_that_stands(crashed, name, content):
    (crashed / name).write_bytes(content)
    for _ in range(2):
        with opened(crashed) as store:
            assert store.state.monitor in (b"backed up" * 500, b"newest" * 500)
            assert "corrupt" in store.state.held["store"] and not store.state.damage_lost
            store.commit(back_up=True)()


def test_no_damaged_byte_gives_a_wrong_state_or_verdict(crashed, tmp_path):
    Store(crashed, "s", 10**9).close()
    good, chance = (crashed / "s.sqlite").read_bytes(), random.Random(0)
    for at in [*range(16, 24), *chance.sample([at for at, byte in enumerate(good) if byte], 40)]:
        (crashed / "s.sqlite").write_bytes(good[:at] + bytes([good[at] ^ 1 << at % 8]) + good[at + 1 :])
        with opened(crashed) as store:
            assert store.state.monitor == (b"backed up" if store.state.held else b"newest") * 500
            assert drain(store.outbox) in ([], [b"verdict"])
            store.commit()


def test_a_store_that_goes_bad_while_open_is_rebuilt_from_memory(tmp_path):
    with opened(tmp_path) as store:
        store._database.execute("DROP TABLE outbox")
        store.outbox.add(SAFE, b"fresh")
        save(store, b"whole")
    with opened(tmp_path) as store:
        assert (store.state.monitor, drain(store.outbox)) == (b"whole", [b"fresh"])
        assert "rebuilt" in store.state.held["store"] and (tmp_path / "s.corrupt").exists()


def test_a_newer_format_is_refused_and_left_alone(tmp_path, monkeypatch):
    with opened(tmp_path) as store, monkeypatch.context() as future:
        future.setattr(Format, "version", 3)
        save(store, b"from the future")
        sealed = STORE.seal(store.state)
    with pytest.raises(SpanwatchError, match="newer Spanwatch"):
        Store(tmp_path, "s", 1)
    with closing(sqlite3.connect(tmp_path / "s.sqlite")) as database:
        assert database.execute("SELECT sealed FROM state").fetchone() == (sealed,)


def test_events_outlast_safe_verdicts_and_are_hidden_from_the_release_until_the_next_upgrade(tmp_path):
    with opened(tmp_path, outbox_bytes=4) as store:
        for code, payload in [(EVENT, b"e1"), (SAFE, b"s1"), (SAFE, b"s2")]:
            store.outbox.add(code, payload)
        store.commit()
        store.downgrade(1)
    with closing(sqlite3.connect(tmp_path / "s.sqlite")) as database:
        assert database.execute("SELECT payload FROM outbox").fetchall() == [(b"s2",)]
    with opened(tmp_path) as store:
        assert [entry[1:] for entry in iter(store.outbox.take, None)] == [(b"s2", False), (b"e1", True)]
