"""Runs a generator in a process of its own, so that it and its consumer have a core each.

`multiprocessing` would import the user's script again, and so run one that has no `__main__` guard twice.
"""

import logging
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Generator
from contextlib import suppress
from logging.handlers import QueueHandler
from queue import SimpleQueue
from typing import IO, Any, TypeVar

from firmware_bridge.errors import SpanwatchError
from firmware_bridge.log import log

Item = TypeVar("Item")
Hint = TypeVar("Hint")
_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_ITEMS_AHEAD, _PIPE_BYTES = 16, 1 << 20
"""Room to work on while the consumer is slow over one item. Linux lets any user have a pipe of that size."""


def has_second_core() -> bool:
    return (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1) > 1


def in_second_process(
    make: Callable[[], Generator[Item, Hint, None]], hint: Hint
) -> Generator[Item, Hint, None]:
    """Yields what `make()` yields, and passes on its log and its errors.

    The other process works several items ahead, so what is sent reaches it that many items late. Until then
    it is sent `hint`.
    """
    command = [sys.executable, "-c", _PROGRAM, *sys.path]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pipesize=_PIPE_BYTES
    ) as process:
        assert process.stdin and process.stdout
        _send(process.stdin, make)
        for _ in range(_ITEMS_AHEAD):
            _send(process.stdin, hint)
        while True:
            try:
                records, item = pickle.load(process.stdout)
            except (EOFError, pickle.UnpicklingError):
                raise SpanwatchError(
                    f"the replay's second process ended early, with status {process.wait()}."
                ) from None
            for record in records:
                log.log(record.levelno, "%s", record.getMessage())
            if isinstance(item, StopIteration):
                return
            if isinstance(item, Exception):
                raise item
            hint = yield item
            _send(process.stdin, hint)


def serve() -> None:
    """The other process. It ends when its input does, so it never outlives the first."""
    records: SimpleQueue[logging.LogRecord] = SimpleQueue()
    log.addHandler(QueueHandler(records))
    log.setLevel(logging.DEBUG)
    log.propagate = False
    with os.fdopen(os.dup(1), "wb", buffering=0) as output, suppress(EOFError, KeyboardInterrupt):
        os.dup2(2, 1)  # What a library prints must not end up among the items.
        items, hint = pickle.load(sys.stdin.buffer)(), None
        while True:
            try:
                item = items.send(hint)
            except (StopIteration, SpanwatchError, OSError) as end:
                item = end
            _send(output, ([records.get() for _ in range(records.qsize())], item))
            if isinstance(item, Exception):
                return
            hint = pickle.load(sys.stdin.buffer)


def _send(pipe: IO[bytes], content: Any) -> None:
    """If the other end has gone, the next read finds that out."""
    unsent = memoryview(pickle.dumps(content, pickle.HIGHEST_PROTOCOL))
    with suppress(BrokenPipeError):
        while unsent:
            unsent = unsent[os.write(pipe.fileno(), unsent) :]
