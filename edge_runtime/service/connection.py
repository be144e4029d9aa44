"""The process's one connection to a broker, shared by the sites that read from it or publish to it."""

import os
from collections import deque
from itertools import islice
from typing import Protocol
from zlib import crc32

from edge_runtime.service.committer import Committer
from firmware_bridge.links.broker import Broker
from firmware_bridge.links.event_loop import EventLoop
from firmware_bridge.links.mqtt_client import Message, MqttClient

UNACKED_PER_SITE = 500
MOST_UNACKED = 30_000
UNACKED_ON_3_1_1 = 10
"""MQTT 3.1.1 cannot ask for a larger window, and Mosquitto stops at 20."""
_SMALL_WINDOW, _STALLED_S = 128, 0.25


class Reader(Protocol):
    """A site that takes samples from the broker."""

    committer: Committer

    def receive_message(self, message: Message) -> None: ...
    def input_changed(self) -> None: ...


class Writer(Protocol):
    """A site that publishes to the broker."""

    def start_over(self, broker_forgot: bool) -> None: ...
    def publish_one(self, client: MqttClient) -> bool: ...


class Connection:
    """Acknowledges input in order, once its site has committed it, and lets the sites publish in turn.

    The will is on `status_topic`. With `announces` that topic is the gateway's, and is kept up from here.
    """

    def __init__(
        self,
        loop: EventLoop,
        broker: Broker,
        readers: dict[str, Reader],
        writers: list[Writer],
        *,
        gateway: str,
        status_topic: str,
        announces: bool,
        failed_status_topics: list[str],
        keepalive_s: int,
    ) -> None:
        self.reading = True
        """While false, messages are left unacknowledged, for the broker to send again."""
        self._readers, self._writers, self._failed_status_topics = readers, writers, failed_status_topics
        self._unacked: deque[tuple[tuple[int, int], Committer | None, int]] = deque()
        self._most_unacked, self._last_received_s = MOST_UNACKED, 0.0
        self._own_status_topic = status_topic if announces and writers else None
        self._turns: dict[Writer, None] = {}
        # Two spellings of one broker must not take each other's session.
        session = f"spanwatch-{gateway}-{crc32(os.fsencode(broker.login)):08x}"
        self.client = MqttClient(
            loop,
            broker,
            topics=list(readers),
            on_message=self._route,
            on_connect=self._connected,
            on_subscribed=self._subscribed,
            session=session,
            will=(status_topic, "offline") if writers else None,
            keepalive_s=keepalive_s,
        )

    def wake(self, writer: Writer) -> None:
        """`writer` has something to publish."""
        turns, client = self._turns, self.client
        turns[writer] = None
        while turns and client.has_room:
            del turns[writer := next(iter(turns))]
            if writer.publish_one(client):
                turns[writer] = None

    def acknowledge_committed(self) -> None:
        unacked, receipts = self._unacked, []
        while unacked:
            receipt, committer, begun = unacked[0]
            if committer is not None and committer.durable <= begun:
                break
            unacked.popleft()
            receipts.append(receipt)
        self.client.ack(*receipts)
        if len(unacked) >= self._most_unacked:
            self._commit_oldest(UNACKED_ON_3_1_1)

    def say_offline(self) -> None:
        if self._own_status_topic:
            self.client.publish(self._own_status_topic, "offline", retain=True)

    def _connected(self, session_present: bool) -> None:
        self._unacked.clear()
        on_5 = min(UNACKED_PER_SITE * len(self._readers), MOST_UNACKED)
        self._most_unacked = on_5 if self.client.version == "5" else UNACKED_ON_3_1_1
        for writer in self._writers:
            writer.start_over(self.client.connections > 1 and not session_present)
            self._turns[writer] = None
        if self._writers:
            self.wake(self._writers[0])

    def _subscribed(self) -> None:
        for topic in self._failed_status_topics:  # A power cut leaves them retained as online.
            self.client.publish(topic, "offline", retain=True)
        if self._own_status_topic and self.reading:
            self.client.publish(self._own_status_topic, "online", retain=True)
        for reader in self._readers.values():
            reader.input_changed()

    def _route(self, message: Message) -> None:
        if not self.reading:
            return
        reader = self._readers.get(message.topic)
        if reader is None:
            self.client.unsubscribe(message.topic)  # Left in the session by a site that no longer runs here.
        else:
            reader.receive_message(message)
        if message.receipt and self.client.connected:
            committer = reader.committer if reader else None
            self._unacked.append((message.receipt, committer, committer.begun if committer else 0))
            self._last_received_s = message.received_s
            if committer is None:
                self.acknowledge_committed()
            elif len(self._unacked) >= self._most_unacked:
                self._commit_oldest(UNACKED_ON_3_1_1)

    def tick(self, now_s: float) -> None:
        """Some brokers keep a small window whatever the client asks for, and stop when it is full."""
        if (
            UNACKED_ON_3_1_1 <= len(self._unacked) <= _SMALL_WINDOW
            and now_s > self._last_received_s + _STALLED_S
        ):
            self._commit_oldest(_SMALL_WINDOW)

    def _commit_oldest(self, count: int) -> None:
        for _, committer, begun in islice(self._unacked, count):
            if committer is not None and committer.begun == begun:
                committer.soon()
