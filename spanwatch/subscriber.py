"""Typed messages from a broker, each verdict and event once."""

import time
from collections import OrderedDict, deque
from collections.abc import Iterator
from typing import Any, Generic, TypeVar, cast, overload

import msgspec

from edge_runtime.messages.alarm import Alarm
from edge_runtime.messages.event import Event
from edge_runtime.messages.modes import Modes
from edge_runtime.messages.outlook import Outlook
from edge_runtime.messages.stats import Stats
from edge_runtime.messages.summaries import Config, Fatigue, Spectrum
from edge_runtime.messages.verdict import SCHEMA_VERSION, Verdict
from firmware_bridge.errors import SpanwatchError
from firmware_bridge.links.broker import Broker
from firmware_bridge.links.event_loop import EventLoop
from firmware_bridge.links.mqtt_client import Message, MqttClient
from firmware_bridge.log import log
from spanwatch.standing_topics import StandingTopics

JSON_TOPICS: dict[str, type[Any]] = {
    "verdict": Verdict,
    "event": Event,
    "alarm": Alarm,
    "stats": Stats,
    "config": Config,
    "spectrum": Spectrum,
    "fatigue": Fatigue,
    "modes": Modes,
    "outlook": Outlook,
}
REMEMBERED_VERDICTS = 65_536
"""Of all sites together. Repeats follow a reconnection closely: they are what was in flight."""
MOST_DOTS = 2
"""RabbitMQ makes a level of each part of `pier.2`, so each number of dots needs filters of its own."""
M = TypeVar("M")


class Status(msgspec.Struct):
    """A site's `status` topic or, where `site` is None, a gateway's."""

    site: str | None
    topic: str
    online: bool


class Unreadable(msgspec.Struct):
    """A payload that does not fit its topic."""

    site: str
    topic: str
    problem: str


class Subscriber(Generic[M]):
    """Receives messages from a broker, and reconnects by itself.

    `for verdict in Subscriber("mqtt://host"):` gives every site's verdicts.

    Args:
        broker: The broker's URL, or a `Broker` with its credentials and `client_id`.
        *kinds: The types of message to receive, such as `Alarm` or `Status`. By default, `Verdict`.
        site: The name of the one site to listen to. By default, all.
        session: A name under which the broker keeps what comes while this program is away. A message is
            acknowledged when the next is asked for. A `client_id` takes the place of this name.
    """

    @overload
    def __init__(self: "Subscriber[Verdict]", broker: str | Broker, /, **options: Any) -> None: ...
    @overload
    def __init__(self, broker: str | Broker, kind: type[M], /, *kinds: type[M], **options: Any) -> None: ...

    def __init__(  # type: ignore[misc]
        self, broker: str | Broker, /, *kinds: type, site: str | None = None, session: str | None = None
    ) -> None:
        self._kinds = kinds or (Verdict,)
        leaves = _leaves(self._kinds)
        topics = [f"spanwatch/{_checked(site) if site is not None else '+'}/{leaf}" for leaf in leaves]
        topics += ["spanwatch/_gateway/+/status"] if Status in kinds else []
        broker = Broker.parse(broker) if isinstance(broker, str) else broker
        self._inbox: deque[Message] = deque()
        self._seen: OrderedDict[int, None] = OrderedDict()
        self._receipts: list[tuple[int, int]] = []
        self.retained = False
        """The last message was one that the broker had stored, so it may be of any age."""
        self.loop = EventLoop()
        # Acknowledging as it goes also tells the broker that a slow program is still alive.
        self.client = MqttClient(
            self.loop,
            broker,
            topics=topics,
            on_message=self._hear,
            on_connect=lambda _: self._connected(),
            session=session and (broker.client_id or session),
            client_id=broker.client_id or "",
            manual_ack=True,
        )
        self._standing = StandingTopics(self.loop, self.client, leaves if site is None else [])
        self._spare_filters = [] if site else _spare_filters(leaves + self._standing.signs_of_life, topics)
        try:
            self.client.wait_until_ready()
        except SpanwatchError:
            self.close()
            raise

    def __enter__(self) -> "Subscriber[M]":
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            self.acknowledge()
        self.close()

    def __iter__(self) -> Iterator[M]:
        while (message := self.receive()) is not None:
            yield message

    def receive(self, timeout_s: float = float("inf")) -> M | None:
        """Gives the next message, or None if nothing arrives in `timeout_s` seconds."""
        self.acknowledge()
        deadline_s = time.monotonic() + timeout_s
        while self.loop.run_until(lambda: self._inbox, deadline_s - time.monotonic()):
            if (message := self._take()) is not None:
                return message
            self.acknowledge()
        return None

    def receive_batch(self, timeout_s: float) -> list[tuple[M, bool]]:
        """Gives all that has come, each with whether it was retained, and acknowledges none of it.

        Args:
            timeout_s: How long to wait if nothing has.
        """
        self.loop.run_until(lambda: self._inbox, timeout_s)
        taken = [(self._take(), self.retained) for _ in range(len(self._inbox))]
        return [(message, retained) for message, retained in taken if message is not None]

    def acknowledge(self) -> None:
        """Tells the broker that every message given so far is dealt with, so that it is not sent again."""
        self.client.ack(*self._receipts)
        self._receipts.clear()

    def expect(self, site: str) -> None:
        """Asks for what the broker retains of a site, now and after each reconnection.

        RabbitMQ and AWS IoT Core give that only to those who name the site. A running site is found
        without this, but one that is offline is not.

        Args:
            site: The site's name.
        """
        self._standing.expect(_checked(site))

    def close(self) -> None:
        """Disconnects from the broker."""
        with self.loop:
            self.client.close()

    def _connected(self) -> None:
        self.client.listen(self._spare_filters, lambda: None, qos=1)
        self._standing.start_over()

    def _hear(self, raw: Message) -> None:
        raw.topic, standing = _with_dots(raw.topic, raw.payload), self._standing
        if not raw.topic or standing.is_repeat(raw) or raw.topic.split("/")[-1] in standing.signs_of_life:
            raw.payload = b""  # It is passed over, and acknowledged in its turn.
        self._inbox.append(raw)

    def _take(self) -> M | None:
        raw = self._inbox.popleft()
        self.retained = raw.retained
        if raw.receipt:
            self._receipts.append(raw.receipt)
        message = decode(raw.topic, raw.payload)
        if isinstance(message, self._kinds) and not self._is_repeat(message):
            return cast(M, message)
        if isinstance(message, Unreadable):
            log.warning("%r was skipped: %r", message.topic, message.problem)
        return None

    def _is_repeat(self, message: object) -> bool:
        if not isinstance(message, Verdict | Event):
            return False
        # With the state in the key, a window that is judged worse the second time still gets through.
        key = hash((message.site, message.id, message.state if isinstance(message, Verdict) else None))
        if key in self._seen:
            return True
        self._seen[key] = None
        if len(self._seen) > REMEMBERED_VERDICTS:
            self._seen.popitem(last=False)
        return False


def decode(topic: str, payload: bytes) -> Any:
    """The typed message; None for the empty payload that clears a retained one, or a foreign topic."""
    levels = topic.split("/")
    if not payload or len(levels) < 3:
        return None
    site, name = levels[1], levels[-1]
    if name == "status":
        return Status(site if len(levels) == 3 else None, topic, payload == b"online")
    if name not in JSON_TOPICS:
        return None
    try:
        message = msgspec.json.decode(payload, type=JSON_TOPICS[name])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        return Unreadable(site, topic, str(error))
    if message.schema != SCHEMA_VERSION:
        return Unreadable(site, topic, f"schema {message.schema} needs a newer Spanwatch")
    if message.site != site:  # A broker's access rules go by topic, so the topic is what to believe.
        return Unreadable(site, topic, "the payload names another site")
    return message


def _checked(site: str) -> str:
    if not site or set(site) & set("/+#\0"):
        raise SpanwatchError(f'"{site}" is not the name of a site. Leave it out to hear every site.')
    return site


def _leaves(kinds: tuple[type, ...]) -> list[str]:
    topic_of = {kind: name for name, kind in JSON_TOPICS.items()} | {Status: "status"}
    wanted = [kind for kind in kinds if kind is not Unreadable]
    if not wanted or not set(wanted) <= topic_of.keys():
        raise SpanwatchError(f"subscribe to one or more of {', '.join(kind.__name__ for kind in topic_of)}")
    return [topic_of[kind] for kind in wanted]


def _spare_filters(leaves: list[str], needed: list[str]) -> list[str]:
    """Those that only some brokers need, so that a refusal of them is no error."""
    filters = (f"spanwatch/{'+/' * (dots + 1)}{leaf}" for dots in range(MOST_DOTS + 1) for leaf in leaves)
    return [each for each in filters if each not in needed]


def _with_dots(topic: str, payload: bytes) -> str:
    """The topic as its site wrote it. It is empty for a foreign one, which a spare filter may let in."""
    levels = topic.split("/")
    if len(levels) <= 3:
        return topic if len(levels) == 3 else ""
    if levels[1] == "_gateway":
        return f"spanwatch/_gateway/{'.'.join(levels[2:-1])}/{levels[-1]}"
    dotted = f"spanwatch/{'.'.join(levels[1:-1])}/{levels[-1]}"
    if levels[-1] == "status":
        return dotted if payload in (b"online", b"offline") else ""
    return "" if isinstance(decode(dotted, payload), Unreadable) else dotted
