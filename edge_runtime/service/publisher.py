"""One site's topics: its alarms first, then the other retained ones, then verdicts and events in order."""

import sqlite3
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import msgspec

from edge_runtime.messages.alarm import Alarm
from edge_runtime.messages.json_kernel import to_json
from edge_runtime.messages.verdict import SAFE, STATES, UNKNOWN, UNSAFE
from edge_runtime.service.addresses import site_topic
from edge_runtime.service.faults import Faults
from edge_runtime.store.outbox import EVENT
from edge_runtime.store.store import Store
from firmware_bridge.links.in_flight import Delivered
from firmware_bridge.links.mqtt_client import MqttClient

RETRY_REFUSED_S = 5.0
SUBSCRIBERS_RETURN_S = 2.5
"""A broker that lost our session lost the subscribers' too. The backlog waits for them to come back."""
MOST_ALARMS_WAITING = 64
_COUNT_TOPICS = ("fatigue", "outlook")


class Publisher:
    def __init__(
        self, site_name: str, store: Store, faults: Faults, on_outbox_change: Callable[[], None]
    ) -> None:
        self.client: MqttClient | None = None
        self._is_guest = False
        self._doubt: str | None = None
        self._alarms: deque[Alarm] = deque()  # Not yet taken by the broker.
        self._alarms_in_flight = 0
        self._site_name, self._store, self._faults = site_name, store, faults
        self._outbox, self._on_outbox_change = store.outbox, on_outbox_change
        self._outbox_topics = {leaf: site_topic(site_name, leaf) for leaf in ("verdict", "event")}
        self._refused_events: dict[int, int] = {}  # Their sizes, until a verdict is answered.
        self._retained: dict[str, bytes] = {}
        self._unsent: dict[str, None] = {}
        self._refused: set[str] = set()
        self._paused_until_s = self._retry_at_s = 0.0
        self._verdicts_in_flight = 0

    @property
    def is_behind(self) -> bool:
        """There is more that the broker could take now."""
        connected = self.client is not None and self.client.connected
        has_verdicts = len(self._outbox) > len(self._refused_events) and not self._paused_until_s
        return connected and bool(self._unsent or self._alarms or has_verdicts)

    def follow_ownership(self, *, is_guest: bool, doubt: str | None) -> None:
        """A guest retains nothing. While there is `doubt`, the count of an earlier store is left as it is."""
        if (is_guest, doubt) != (self._is_guest, self._doubt):
            self._is_guest, self._doubt = is_guest, doubt
            self._unsent = dict.fromkeys(self._retained)

    def alarm(self, alarm: Alarm) -> None:
        """Each is sent in turn. If too many wait, the first `unsafe` ones and the latest are."""
        self._retained["alarm"] = msgspec.json.encode(alarm)
        self._alarms.append(alarm)
        if len(self._alarms) > MOST_ALARMS_WAITING:
            self._thin_alarms()
        self._wake()

    def verdict(self, state_code: int, payload: bytes) -> None:
        self._outbox.add(state_code, payload)
        self._wake()

    def event(self, payload: bytes) -> None:
        self._outbox.add(EVENT, payload)
        self._wake()

    def retain(self, leaf: str, message: msgspec.Struct | bytes, *, only_if_lost: bool = False) -> None:
        """Only a topic's latest message is kept. Each new connection sends it, in case the broker lost it."""
        self._retained[leaf] = message if isinstance(message, bytes) else to_json(message)
        if not only_if_lost:
            self._unsent[leaf] = None
            self._wake()

    def forget(self, leaf: str) -> None:
        self._retained.pop(leaf, None)
        self._unsent.pop(leaf, None)
        self._refused.discard(leaf)

    def stats(self, message: msgspec.Struct) -> None:
        if self.client:
            self.client.publish(site_topic(self._site_name, "stats"), to_json(message), qos=0)

    def repeat_unretained(self) -> None:
        """New subscribers would otherwise have only the owner's last word, and never a guest's."""
        if self._is_guest:
            self._unsent.update(dict.fromkeys(self._retained.keys() & {"alarm", "status"}))
            self._wake()

    def tick(self, now_s: float) -> None:
        if self._refused and now_s >= self._retry_at_s:
            self._unsent.update(dict.fromkeys(self._refused))
            self._refused.clear()
            self._wake()
        if self._paused_until_s and now_s >= self._paused_until_s and not self._verdicts_in_flight:
            self._paused_until_s = 0.0
            self._rewind()
            self._wake()

    def start_over(self, broker_forgot: bool) -> None:
        """A new connection: nothing that was sent on the last one can be relied on."""
        self._unsent = dict.fromkeys(self._retained)
        self._verdicts_in_flight = self._alarms_in_flight = 0
        self._thin_alarms()
        self._rewind()
        self._paused_until_s = time.monotonic() + SUBSCRIBERS_RETURN_S if broker_forgot else 0.0
        self._wake()

    def _rewind(self) -> None:
        self._refused_events.clear()
        self._outbox.rewind()

    def _thin_alarms(self) -> None:
        alarms = list(self._alarms)
        sent, waiting = alarms[: self._alarms_in_flight], alarms[self._alarms_in_flight :]
        unsafe = [alarm for alarm in waiting[:-1] if alarm.state_code == UNSAFE]
        self._alarms = deque(sent + unsafe[: MOST_ALARMS_WAITING // 4] + waiting[-1:])

    def _publish_one(self, client: MqttClient) -> bool:
        """False if there was nothing to publish."""
        if self._alarms_in_flight < len(self._alarms):
            self._unsent.pop("alarm", None)
            alarm = self._alarms[self._alarms_in_flight]
            self._alarms_in_flight += 1
            self._publish_standing(client, "alarm", msgspec.json.encode(alarm), self._alarm_answered)
            return True
        if self._unsent:
            leaf = "alarm" if "alarm" in self._unsent else next(iter(self._unsent))
            del self._unsent[leaf]
            if not ((self._doubt and leaf in _COUNT_TOPICS) or (self._is_guest and leaf == "config")):
                self._publish_standing(client, leaf, self._retained[leaf], partial(self._answered, leaf))
            return True
        if self._paused_until_s or (entry := self._next_verdict()) is None:
            return False
        number, payload, is_event = entry
        leaf = "event" if is_event else "verdict"
        self._verdicts_in_flight += 1
        done = partial(self._outbox_answered, leaf, number, len(payload))
        if self._doubt and not is_event:
            payload = _doubted(payload, self._doubt)
        client.publish(self._outbox_topics[leaf], payload, done=done)
        return True

    def _publish_standing(self, client: MqttClient, leaf: str, payload: bytes, done: Delivered) -> None:
        client.publish(site_topic(self._site_name, leaf), payload, retain=not self._is_guest, done=done)

    def _alarm_answered(self, refusal: str | None) -> None:
        self._alarms_in_flight -= 1
        self._alarms.popleft()
        self._answered("alarm", refusal)

    def _next_verdict(self) -> tuple[int, bytes, bool] | None:
        try:
            return self._outbox.take()
        except sqlite3.Error as error:
            self._paused_until_s = time.monotonic() + RETRY_REFUSED_S
            with suppress(OSError, sqlite3.Error):  # The next commit reports a disk that takes nothing.
                self._store.rebuild(error)
            self._on_outbox_change()
            return None

    def _outbox_answered(self, leaf: str, number: int, size: int, refusal: str | None) -> None:
        """A refused event holds up nothing. It is dropped if the next verdict is taken, or waits with it."""
        self._verdicts_in_flight -= 1
        if not refusal:
            self._take_out(number, size)
            while self._refused_events and leaf == "verdict":
                self._take_out(*self._refused_events.popitem())
                self._outbox.dropped_events += 1
        elif leaf == "event":
            self._refused_events[number] = size
        else:
            self._paused_until_s = time.monotonic() + RETRY_REFUSED_S
        self._answered(leaf, refusal)

    def _take_out(self, number: int, size: int) -> None:
        if self._outbox.delivered(number, size):
            self._on_outbox_change()

    def _answered(self, leaf: str, refusal: str | None) -> None:
        topic = site_topic(self._site_name, leaf)
        self._faults.report(
            f"publish_{leaf}", refusal and f"the broker refused a publish to {topic}: {refusal}"
        )
        if refusal and leaf in self._retained:
            self._refused.add(leaf)
            self._retry_at_s = time.monotonic() + RETRY_REFUSED_S
        self._wake()

    def _wake(self) -> None:
        client = self.client
        while client and client.has_room and self._publish_one(client):
            pass


def _doubted(payload: bytes, doubt: str) -> bytes:
    """A verdict from before the broker could be asked about earlier stores may still say `safe`."""
    verdict = msgspec.json.decode(payload)
    if verdict["state_code"] != SAFE:
        return payload
    verdict.update(state=STATES[UNKNOWN], state_code=UNKNOWN, reasons=[doubt, *verdict["reasons"]])
    return msgspec.json.encode(verdict)
