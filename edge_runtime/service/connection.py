"""One site's connection to one broker: its samples in, its topics out, or both."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Protocol

from edge_runtime.service.committer import COMMIT_EVERY_S, Committer
from firmware_bridge.links.broker import Broker
from firmware_bridge.links.event_loop import EventLoop
from firmware_bridge.links.mqtt_client import Message, MqttClient

MOST_UNACKED = 500
UNACKED_ON_3_1_1 = 10
"""MQTT 3.1.1 cannot ask for a larger window, and Mosquitto stops at 20."""
_SMALL_WINDOW, _STALLED_S = 128, 0.25
_JITTER = 1.25


class Reader(Protocol):
    """A site that takes samples from a broker."""

    committer: Committer

    def receive_message(self, message: Message, judged: Callable[[], object]) -> None: ...


class Receipts:
    """Acknowledges one site's messages in order, once it has judged and committed them."""

    def __init__(self, client: MqttClient, reader: Reader) -> None:
        self._client, self._reader, self._committer = client, reader, reader.committer
        self._judged: deque[tuple[tuple[int, int], int]] = deque()
        self._unjudged = 0
        self._last_received_s: float | None = None
        self._gap_s = 0.0  # The longest between the judged messages, or else the one before the first.

    def __len__(self) -> int:
        return self._unjudged + len(self._judged)

    def give(self, message: Message) -> None:
        self._unjudged += 1
        self._reader.receive_message(message, partial(self._await_commit, message))

    def skip(self, message: Message) -> None:
        self._unjudged += 1
        self._await_commit(message)
        self._committer.in_time()

    def acknowledge_committed(self) -> None:
        judged, receipts = self._judged, []
        while judged and self._committer.durable > judged[0][1]:
            receipts.append(judged.popleft()[0])
        self._client.ack(*receipts)
        self._mind_window()

    def tick(self, now_s: float) -> None:
        """Commits when the input pauses. Some brokers keep a small window whatever the client asks for."""
        if self._last_received_s is not None:
            may_be_full = UNACKED_ON_3_1_1 <= len(self._judged) <= _SMALL_WINDOW
            overdue_s = now_s - self._last_received_s - _JITTER * self._gap_s
            if overdue_s > (_STALLED_S if may_be_full else COMMIT_EVERY_S):
                self.hurry()

    def hurry(self) -> None:
        if self._judged and self._judged[0][1] == self._committer.begun:
            self._committer.soon()

    def _await_commit(self, message: Message) -> None:
        self._unjudged -= 1
        if message.receipt:
            gap_s = message.received_s - (self._last_received_s or message.received_s)
            if gap_s > self._gap_s or len(self._judged) <= 1:
                self._gap_s = gap_s
            self._judged.append((message.receipt, self._committer.begun))
            self._last_received_s = message.received_s
            self._mind_window()

    def _mind_window(self) -> None:
        if len(self._judged) >= (MOST_UNACKED if self._client.version == "5" else UNACKED_ON_3_1_1):
            self.hurry()


class Connection:
    """A site has its own, so that its will, its queue and its unacknowledged input touch no other site."""

    def __init__(
        self,
        loop: EventLoop,
        broker: Broker,
        reader: Reader,
        *,
        before_dial: Callable[["Connection"], object],
        on_connect: Callable[["Connection", bool], object],
        on_subscribed: Callable[["Connection"], object],
        keepalive_s: int,
    ) -> None:
        self.client = MqttClient(
            loop,
            broker,
            on_message=self._route,
            on_connect=partial(on_connect, self),
            on_subscribed=partial(on_subscribed, self),
            before_dial=partial(before_dial, self),
            manual_ack=True,
            keepalive_s=keepalive_s,
        )
        self.receipts = Receipts(self.client, reader)
        self._reading, self._has_passed_over = True, False
        self.listeners: dict[str, Callable[[Message], object]] = {}
        """For topics other than the site's input."""

    def pause(self) -> None:
        """Messages are left unacknowledged, for the broker to send again."""
        self._reading = False

    def resume(self) -> None:
        self._reading = True
        if self._has_passed_over:
            self._has_passed_over = False
            self.client.reconnect()

    def _route(self, message: Message) -> None:
        if listener := self.listeners.get(message.topic):
            listener(message)
        elif not self._reading:
            self._has_passed_over = True
        elif message.topic not in self.client.topics:
            self.client.unsubscribe([message.topic])  # The site's input has changed, or 0.1.0 left it.
            self.client.ack(*filter(None, [message.receipt]))
        else:
            self.receipts.give(message)
