"""The QoS 1 messages of one connection that the broker has yet to answer."""

from collections import deque
from collections.abc import Callable

MAX_IN_FLIGHT = 20

Delivered = Callable[[str | None], object]
"""Called with None when the broker has taken a message, or with its reason for refusing it."""


class InFlight:
    """Sends as many at a time as the broker allows. The rest wait their turn."""

    def __init__(self, receive_maximum: int = MAX_IN_FLIGHT) -> None:
        self._window = min(receive_maximum, MAX_IN_FLIGHT)
        self._sent: dict[int, Delivered | None] = {}
        self._waiting: deque[tuple[Callable[[], int], Delivered | None]] = deque()
        self._oldest: int | None = None
        self._oldest_since_s = 0.0

    def __len__(self) -> int:
        return len(self._sent) + len(self._waiting)

    @property
    def has_room(self) -> bool:
        return len(self._sent) < self._window

    def add(self, send: Callable[[], int], done: Delivered | None) -> None:
        """`send` returns the packet id."""
        if self.has_room:
            self._sent[send()] = done
        else:
            self._waiting.append((send, done))

    def answer(self, packet_id: int, refusal: str | None) -> None:
        done = self._sent.pop(packet_id, None)
        if self._waiting and self.has_room:
            self.add(*self._waiting.popleft())
        if done:
            done(refusal)

    def unanswered_s(self, now_s: float) -> float:
        """For how long these calls have found the same message at the head."""
        oldest = next(iter(self._sent), None)
        if oldest is None or oldest != self._oldest:
            self._oldest, self._oldest_since_s = oldest, now_s
        return now_s - self._oldest_since_s
