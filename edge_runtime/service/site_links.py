"""One site's connections, and what each does before it is made: look, decide, and find former sessions."""

import os
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from zlib import crc32

from edge_runtime.service.addresses import input_broker, output_broker, samples_topic, site_topic
from edge_runtime.service.connection import Connection
from edge_runtime.service.handover import Handovers, Share
from edge_runtime.service.intake import Intake
from edge_runtime.service.lookout import Lookout
from edge_runtime.service.ownership import Retained
from edge_runtime.service.pace import pace_of
from edge_runtime.service.site_runner import SiteRunner
from edge_runtime.service.unwatched import new_marker
from edge_runtime.site.site import Site
from edge_runtime.store.session import FormerSession, SharedSession
from firmware_bridge.errors import SpanwatchError
from firmware_bridge.links.broker import Broker
from firmware_bridge.links.event_loop import EventLoop
from firmware_bridge.links.mqtt_client import Message
from firmware_bridge.links.mqtt_dial import SESSION_EXPIRY_S, Will
from firmware_bridge.log import log

RETAINED_LAG_S = 0.1
"""A clustered broker may send a retained message after its later answers."""
MOST_HANG_UPS = 3
"""Some brokers hang up on a request that the user may not make. After this many, none is made."""
SIGNS_OF_LIFE = ("verdict", "stats")


class Wiring(NamedTuple):
    """Equal for two versions of a site file that the same connections can serve."""

    sources: dict[str, tuple[Broker, str] | None]
    """Each node's broker and topic, or None for one on a serial port."""
    target: Broker
    keepalive_s: int


def wiring(site: Site) -> Wiring:
    """Nodes that have one broker and user share a connection, with the output too."""
    views, target = site.views(), output_broker(site)
    brokers = {node: input_broker(view) for node, view in views.items()}
    by_login = {target.login: target}
    for broker in filter(None, brokers.values()):
        if broker.login not in by_login or broker.mqtt_version != "auto":
            by_login[broker.login] = broker
    sources = {
        node: (by_login[broker.login], samples_topic(views[node])) if broker else None
        for node, broker in brokers.items()
    }
    return Wiring(sources, by_login[target.login], pace_of(site).keepalive_s)


class SiteLinks:
    """`on_change` is called when `is_deciding`, `rival` or the site's ownership may have changed."""

    def __init__(
        self,
        loop: EventLoop,
        runner: SiteRunner,
        handovers: Handovers,
        on_change: Callable[[], object],
        *,
        is_only_site: bool,
    ) -> None:
        self.wiring = sources, target, self._keepalive_s = wiring(runner.site)
        self.is_deciding = True
        """The first look at the output's broker has neither ended nor failed."""
        self.rival: str | None = None
        """Why the site must not run here."""
        self._loop, self._runner, self._handovers, self._on_change = loop, runner, handovers, on_change
        self._ownership, self._session = runner.ownership, runner.ownership.session
        self._topic = partial(site_topic, runner.site.name)
        self._was_alone = is_only_site
        self._lookouts: dict[Connection, Lookout] = {}
        self._hang_ups: dict[Connection, int] = {}
        self._early_markers: dict[Connection, bytes] = {}
        self._is_closed = self._is_draining = self._has_drained = False
        self.output = self._connection(target)
        self.inputs: dict[Connection, dict[str, str]] = {}
        """The nodes that each connection reads, with their topics."""
        by_broker = {target: self.output}
        for node, source in sources.items():
            runner.intakes[node].client = None
            if source:
                broker, topic = source
                connection = by_broker[broker] = by_broker.get(broker) or self._connection(broker)
                self.inputs.setdefault(connection, {})[node] = topic
                runner.intakes[node].client = connection.client
        main_source = next(iter(sources.values()))
        self.input = (
            by_broker[main_source[0]] if main_source else self.output if self.output in self.inputs else None
        )
        """The one that has the store's own session, and takes over any former one."""
        runner.publisher.client = self.output.client
        runner.committer.on_durable = self._acknowledge_committed
        runner.on_ack = self._follow_ack
        runner.forget_status()

    @property
    def connections(self) -> set[Connection]:
        return {self.output, *self.inputs}

    def stop_reading(self) -> None:
        self._is_closed = True
        for lookout in self._lookouts.values():
            lookout.close()
        for connection in self.inputs:
            connection.pause()

    def close(self) -> None:
        self.stop_reading()
        for connection in self.connections:
            connection.client.close()

    def _acknowledge_committed(self) -> None:
        for connection in self.inputs:
            connection.receipts.acknowledge_committed()

    def _intakes(self, connection: Connection) -> list[Intake]:
        intakes = self._runner.intakes
        return [intakes[node] for node in self.inputs.get(connection, ()) if node in intakes]

    def _session_name(self, connection: Connection) -> str:
        """Two spellings of one broker must not take each other's session."""
        if connection is self.input:
            return self._session.name
        first_node = next(iter(self.inputs.get(connection, ())), None)
        return (
            f"{self._session.name}-{'out' if first_node is None else format(crc32(first_node.encode()), 'x')}"
        )

    def _connection(self, broker: Broker) -> Connection:
        return Connection(
            self._loop,
            broker,
            self._runner,
            before_dial=self._look,
            on_connect=self._connected,
            on_subscribed=self._subscribed,
            keepalive_s=self._keepalive_s,
        )

    def _look(self, connection: Connection) -> None:
        """Each time, since another store may have taken the site over while the link was down."""
        if self._is_closed:
            return
        if connection is not self.output and (self.is_deciding or self._ownership.is_copy):
            self._loop.call_later(0.05, partial(self._look, connection))
            return
        if lookout := self._lookouts.pop(connection, None):
            lookout.close()
        connection.client.session = connection.client.session or self._session.name
        if self._hang_ups.get(connection, 0) >= MOST_HANG_UPS:
            self._settle({}) if connection is self.output else self._prepare(connection)
            return
        go_on = self._read_retained if connection is self.output else partial(self._prepare, connection)
        fail = partial(self._look_failed, connection)
        try:
            self._lookouts[connection] = Lookout(
                self._loop, connection.client.broker, go_on, fail, self._keepalive_s
            )
        except SpanwatchError as error:  # Its password or certificate has gone since the start.
            fail(str(error))

    def _look_failed(self, connection: Connection, reason: str) -> None:
        lookout = self._lookouts.pop(connection, None)
        if lookout and lookout.client.connections and reason == "the connection was lost":
            self._hang_ups[connection] = self._hang_ups.get(connection, 0) + 1
        connection.client.give_up_attempt(reason)
        if connection is self.output and self.is_deciding:
            self.is_deciding = False
            self._on_change()

    def _read_retained(self) -> None:
        lookout, name = self._lookouts[self.output], self._runner.site.name

        def later(delay_s: float, step: Callable[[], object]) -> None:
            self._loop.call_later(delay_s, lambda: lookout.client.connected and step())

        def settle() -> None:
            self._settle(lookout.latest)

        def look_closer() -> None:
            found = Retained(name, lookout.latest)
            if found.is_online and found.gateway_topic:
                lookout.look([found.gateway_topic], wait_for_life)
            else:
                wait_for_life()

        def wait_for_life() -> None:
            if not Retained(name, lookout.latest).is_online:
                settle()
                return
            # `online` also stays when a power cut takes the broker with the service, and no will is sent.
            patience_s = min(1.2 * max(pace_of(self._runner.site).stats_every_s, 10), 90)
            log.warning("%s: it is online already; listening %.0f s for another service", name, patience_s)
            lookout.on_news = partial(
                self._mind_rival, [self._topic(leaf) for leaf in (*SIGNS_OF_LIFE, "config")]
            )
            lookout.look([self._topic(leaf) for leaf in SIGNS_OF_LIFE], lambda: later(patience_s, settle))

        def looked() -> None:
            if self._ownership.is_named_by(Retained(name, lookout.latest)):
                settle()
            else:
                later(RETAINED_LAG_S, look_closer)

        lookout.look([self._topic(leaf) for leaf in Retained.LEAVES], looked)

    def _mind_rival(self, topics: list[str], message: Message) -> None:
        if message.topic in topics and message.payload and not message.retained:
            site = self._runner.site
            self.rival = (
                f'site "{site.name}" is already running: another service, with another store than the one in '
                f"{site.state_dir}, publishes it on {self.output.client.broker}. For a trial, change its name"
            )
            self.close()
            self._on_change()

    def _settle(self, latest: dict[str, bytes]) -> None:
        ownership, session = self._ownership, self._session
        found = Retained(self._runner.site.name, latest)
        if found.config and not found.store:
            self._was_alone = found.gateway_topic is None
        before = (session.name, session.former, ownership.is_copy)
        ownership.settle(found)
        self.is_deciding = False
        self._runner.follow_ownership()
        self._on_change()
        if before != (session.name, session.former, ownership.is_copy):
            self._has_drained = False
            for connection in self.inputs.keys() - {self.output}:
                connection.client.reconnect()
        self._prepare(self.output)

    def _prepare(self, connection: Connection) -> None:
        former = self._session.former if connection is self.input else None
        lookout = self._lookouts.get(connection)
        if connection not in self.inputs or self._ownership.is_copy:
            self._dial(connection, [])
        elif former and former.name is None and former.gateway and not self._ownership.is_guest:
            found = partial(self._found_former, connection, lookout)
            self._handovers.find(connection.client.broker, former.gateway, found)
        elif lookout:
            marker = new_marker()
            lookout.post(self._topic("marker"), marker, partial(self._posted, connection, marker))
        else:
            self._posted(connection, b"", False)

    def _found_former(
        self, connection: Connection, lookout: Lookout | None, name: str | Exception | None
    ) -> None:
        session = self._session
        if self._is_closed or lookout is not self._lookouts.get(connection) or session.former is None:
            return
        if isinstance(name, Exception):
            if lookout:
                self._lookouts.pop(connection).close()
            connection.client.give_up_attempt(str(name))
            return
        if name is None:
            log.warning("%s: the broker has no session from 0.1.0 for it", self._runner.site.name)
            session.former = None
        elif self._was_alone and session.upgraded:
            session.name, session.former = name, None  # A rollback then finds it too.
        else:
            session.former.name = name
        self._runner.committer.now()
        self._runner.follow_ownership()
        self._prepare(connection)

    def _posted(self, connection: Connection, marker: bytes, came_back: bool) -> None:
        topics = list(self.inputs[connection].values())
        self._early_markers.pop(connection, None)
        if came_back:
            self._early_markers[connection] = marker
            topics.append(self._topic("marker"))
        self._dial(connection, topics)

    def _dial(self, connection: Connection, topics: list[str]) -> None:
        client, ownership = connection.client, self._ownership
        if lookout := self._lookouts.get(connection):
            client.version, self._hang_ups[connection] = lookout.client.version, 0
            self._lookouts.pop(connection).close()
        client.topics, client.session = topics, self._session_name(connection)
        if ownership.is_copy:
            client.session = f"spanwatch-{os.urandom(6).hex()}"
        if connection is self.output:
            client.will = Will(self._topic("status"), "offline", retain=ownership.is_owner)
        for intake in self._intakes(connection):
            intake.client = client if topics else None
        if self._awaits_former(connection):
            connection.pause()
        client.dial()

    def _pending_former(self) -> FormerSession | None:
        former = self._session.former
        return (
            former if former and former.name and not (self._has_drained or self._ownership.is_guest) else None
        )

    def _awaits_former(self, connection: Connection) -> bool:
        return connection is self.input and self._pending_former() is not None

    def _connected(self, connection: Connection, session_present: bool) -> None:
        client, config = connection.client, self._topic("config")
        if connection is self.output:
            self._runner.publisher.start_over(client.connections > 1 and not session_present)
            connection.listeners.clear()
            if self._ownership.is_guest:  # The owner publishes its config as soon as it is back.
                connection.listeners[config] = partial(self._mind_rival, [config])
                client.listen([config], lambda: None)
        for intake in self._intakes(connection) if client.topics else ():
            has_marker = session_present and self._session.watch_of(intake.node).has_marker
            intake.unwatched.come_back(self._early_markers.get(connection) if has_marker else None)
            if not session_present and not self._awaits_former(connection):
                intake.unwatched.find_no_session()

    def _subscribed(self, connection: Connection) -> None:
        client, marker = connection.client, self._topic("marker")
        if connection in self.inputs and client.topics and not self._is_closed:
            for node in self.inputs[connection]:
                watch = self._session.watch_of(node)
                watch.has_session = True
                watch.has_marker = marker in client.topics and marker not in client.refused_topics
            if connection is self.input and not self._is_draining and not client.refused_topics:
                self._drain(connection)
            if not self._awaits_former(connection):
                self._ask_for_end_of_backlog(connection)
        self._runner.input_changed()

    def _ask_for_end_of_backlog(self, connection: Connection) -> None:
        post = partial(connection.client.publish, self._topic("marker"))
        for intake in self._intakes(connection):
            intake.unwatched.await_backlog(post if self._session.watch_of(intake.node).has_marker else None)

    def _drain(self, connection: Connection) -> None:
        former, shared, runner = self._pending_former(), self._session.shared, self._runner
        name = former.name if former else shared.name if shared and not self._has_drained else None
        if name is None or self._ownership.is_guest:
            return

        def done(is_whole: bool) -> None:
            self._is_draining, self._has_drained = False, True
            if self._is_closed:
                return
            if former and self._session.upgraded and shared is None:
                self._session.shared = SharedSession(name, time.time() + SESSION_EXPIRY_S)
            if shared and time.time() > shared.until_s:
                self._session.shared = self._session.former = None
            elif is_whole:
                self._session.former = None
            runner.committer.soon(back_up=True)
            if former:
                connection.resume()
                self._ask_for_end_of_backlog(connection)

        def can_commit() -> bool:
            return not self._is_closed and "disk" not in runner.durable.faults.standing

        self._is_draining = True
        until_checksum = former.until_checksum if former else None
        for place, topic in enumerate(self.inputs[connection].values()):
            then = (lambda _: None) if place else done  # They end together.
            share = Share(topic, runner, can_commit, then, former is not None, until_checksum)
            self._handovers.drain(connection.client.broker, name, share)

    def _follow_ack(self) -> None:
        if self._ownership.is_guest and not self._ownership.doubt:
            self.output.client.reconnect()
