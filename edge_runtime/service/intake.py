"""One node's way in: its serial port or its topic, to blocks, with counts of what was not one."""

from collections.abc import Callable, Iterator
from functools import partial

from edge_runtime.monitor.sensor_faults import on_node
from edge_runtime.service.addresses import (
    csv_channels,
    payload_decoder,
    required_input,
    samples_topic,
    serial_address,
)
from edge_runtime.service.durable_monitor import DurableMonitor
from edge_runtime.service.faults import node_key
from edge_runtime.service.resequencer import Resequencer
from edge_runtime.service.unwatched import Unwatched
from edge_runtime.site.site import Site
from edge_runtime.store.session import Watch
from firmware_bridge.block import Block
from firmware_bridge.errors import SpanwatchError
from firmware_bridge.links.event_loop import EventLoop
from firmware_bridge.links.mqtt_client import Message, MqttClient
from firmware_bridge.links.serial_link import SerialLink


class Intake:
    """Gives `on_block` itself, each block from the port, and its monotonic arrival time."""

    def __init__(
        self,
        loop: EventLoop,
        durable: DurableMonitor,
        view: Site,
        watch: Watch,
        on_block: Callable[["Intake", Block, float], object],
        on_change: Callable[[], object],
    ) -> None:
        self.node, self.view = view.node, view
        self.client: MqttClient | None = None
        self._decode = payload_decoder(view)
        self.resequencer = Resequencer(
            durable.store.state.position_of(view.node),
            lambda payload: self._decode(payload),
            lambda block: durable.monitor.lead(block, view.node),
        )
        self.unwatched = Unwatched(durable, view, watch)
        self.counts = {"refused_blocks": 0, "skipped_bytes": 0, "retained_blocks": 0, "reconnections": 0}
        self._loop, self._faults = loop, durable.faults
        self._on_block, self._on_change = on_block, on_change
        self._serial: SerialLink | None = None
        self._port_settings: tuple[str, int, int | None] | None = None
        self._serial_counted = (0, 0)
        self._port_was_open = False

    @property
    def problems(self) -> list[str]:
        """What is wrong with the link, or with what came over it."""
        keys = (node_key(key, self.node) for key in ("input", "samples"))
        return [self._faults.standing[key] for key in keys if key in self._faults.standing]

    @property
    def ready(self) -> bool:
        if self._serial:
            return self._serial.ready
        return bool(self.client and self.client.subscribed and self.topic not in self.client.refused_topics)

    def follow_site(self, view: Site) -> None:
        """The port is reopened only if its settings differ."""
        self.view = self.unwatched.view = view
        self._decode, self.topic = payload_decoder(view), samples_topic(view)
        self._is_dated_by_maker = bool(required_input(view).time)
        address = serial_address(view)
        settings = (address, required_input(view).baud, csv_channels(view)) if address else None
        if settings != self._port_settings:
            self.close()
            self._serial = (
                SerialLink(self._loop, *settings, partial(self._on_block, self), self._on_change)
                if settings
                else None
            )
            self._port_settings, self._serial_counted = settings, (0, 0)

    def mind_port(self) -> None:
        is_open = self._serial is not None and self._serial.ready
        if is_open and not self._port_was_open:
            self.unwatched.come_back()
        self._port_was_open = is_open

    def report(self, kind: str, text: str | None) -> None:
        self._faults.report(node_key(kind, self.node), text and on_node(self.view, text))

    def receive(self, message: Message) -> Iterator[Block]:
        """The blocks whose turn has come. Each must be judged before the next is asked for."""
        if message.retained:
            self.counts["retained_blocks"] += 1  # Old data, of any age.
            return
        try:
            yield from self.resequencer.offer(message.payload, message.received_s)
        except SpanwatchError as error:
            self.refuse(str(error))

    def can_take_again(self, block: Block) -> bool:
        """Whether a second copy would be known for a repeat. What catching up finds cannot be found again."""
        if self.unwatched.is_catching_up:
            return False
        return block.first_sample is not None or (block.time_s is not None and self._is_dated_by_maker)

    def refuse(self, problem: str) -> None:
        self.counts["refused_blocks"] += 1
        self.report("samples", f"samples were refused: {problem}")

    def overdue(self, now_s: float) -> Iterator[Block]:
        """As `receive`, for the blocks that have waited in vain."""
        if not self.ready:
            self.resequencer.wait_on(now_s)
        yield from self.resequencer.overdue(now_s)

    def tick(self) -> None:
        problem = None
        if self._serial:
            problem = self._serial.problem
            self._count_serial(self._serial)
        elif self.client:
            refusal = self.client.refused_topics.get(self.topic)
            problem = self.client.problem or (refusal and f"the broker refused the subscription: {refusal}")
            self.counts["reconnections"] = max(self.client.connections - 1, 0)
        self.report("input", problem)

    def close(self) -> None:
        if self._serial:
            self._serial.drain()
            self._count_serial(self._serial)
            self._serial.close()

    def _count_serial(self, link: SerialLink) -> None:
        decoder, (rejected, skipped_bytes) = link.decoder, self._serial_counted
        self.counts["refused_blocks"] += decoder.rejected - rejected
        self.counts["skipped_bytes"] += decoder.skipped_bytes - skipped_bytes
        self.counts["reconnections"] = max(link.openings - 1, 0)
        self._serial_counted = (decoder.rejected, decoder.skipped_bytes)
        if decoder.problem:
            self.report("samples", f"on the serial port, {decoder.problem}")
            decoder.problem = None
