"""Room that is set aside for the state, against the day that the disk is full."""

import os
from contextlib import suppress
from pathlib import Path

from edge_runtime.durable_files import make_file, sync, take_over, write_atomically
from edge_runtime.envelope import CorruptError
from edge_runtime.store.saved_state import STORE, SavedState

MIN_SLOT_BYTES = 128 * 2**10
_LENGTH_BYTES = 4


class Reserve:
    """A file that is overwritten in place, so that no other program can take its room.

    It has two slots, used in turn, so a power cut spoils one at most. While it is in use it has another
    name, which tells of the failure even if the disk takes no byte at all.
    """

    def __init__(self, folder: Path, name: str) -> None:
        self._idle, self._in_use = folder / f"{name}.reserve", folder / f"{name}.unsaved"
        self._next_slot = 0

    @property
    def is_in_use(self) -> bool:
        return self._in_use.exists()

    def newest(self) -> SavedState | None:
        """The last whole state that it was given since the store last took one."""
        if not self.is_in_use:
            return None
        content, states = self._in_use.read_bytes(), {}
        size = len(content) // 2
        for slot, held in enumerate((content[:size], content[size:])):
            length = int.from_bytes(held[:_LENGTH_BYTES], "little")
            with suppress(CorruptError):
                states[slot] = STORE.unseal(held[_LENGTH_BYTES:][:length], SavedState)
        if not states:
            return None
        slot = max(states, key=lambda slot: states[slot].commits)
        self._next_slot = 1 - slot
        return states[slot]

    def use(self, sealed: bytes) -> None:
        """Saves as much as the disk allows: the state, or else only that there was one to save."""
        with suppress(OSError):
            if not self.is_in_use:
                with suppress(FileNotFoundError):
                    self._idle.replace(self._in_use)
                make_file(self._in_use)
                sync(self._in_use.parent)
            size = self._in_use.stat().st_size // 2
            if _LENGTH_BYTES + len(sealed) <= size:
                _overwrite(self._in_use, self._next_slot * size, _with_length(sealed))
                self._next_slot = 1 - self._next_slot

    def release(self) -> None:
        """The store has caught up."""
        if self.is_in_use:
            self._in_use.replace(self._idle)
            sync(self._idle.parent)
            take_over(self._idle)
            _overwrite(self._idle, 0, bytes(self._idle.stat().st_size))

    def set_aside(self, state_bytes: int) -> None:
        """Keeps room for a state of at least twice this size, if the disk has it."""
        with suppress(OSError):
            take_over(self._idle)
            slot_bytes = self._idle.stat().st_size // 2 if self._idle.exists() else 0
            if slot_bytes < max(2 * state_bytes, MIN_SLOT_BYTES) and not self.is_in_use:
                write_atomically(self._idle, bytes(2 * max(4 * state_bytes, MIN_SLOT_BYTES)))


def _with_length(sealed: bytes) -> bytes:
    return len(sealed).to_bytes(_LENGTH_BYTES, "little") + sealed


def _overwrite(path: Path, offset: int, content: bytes) -> None:
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
