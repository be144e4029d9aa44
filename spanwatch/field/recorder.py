"""`spanwatch record`: a site's live samples, saved as they come."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from edge_runtime.monitor.lineup import PAUSE_S
from edge_runtime.service.addresses import (
    csv_channels,
    input_broker,
    payload_decoder,
    required_input,
    samples_topic,
    serial_address,
)
from edge_runtime.site.site import Site
from firmware_bridge.block import Block
from firmware_bridge.errors import SpanwatchError
from firmware_bridge.links.event_loop import EventLoop
from firmware_bridge.links.mqtt_client import Message, MqttClient
from firmware_bridge.links.serial_link import SerialLink
from firmware_bridge.log import log
from firmware_bridge.wire.frames import split_block
from firmware_bridge.wire.recording import RecordingEncoder, path_for_node


def record(site: Site, path: str | os.PathLike[str], *, seconds: float | None = None) -> int:
    """Saves what each of a site's nodes sends, and returns the number of samples saved.

    It ends early at KeyboardInterrupt, or at the end of the main node's stream unless that node is triggered.

    Args:
        site: Gives the links to listen to.
        path: A new file, whose name ends in `.frames`. Each `[[node]]` gets one beside it, so that
            `monday.frames` goes with `monday.stay.frames`.
        seconds: How many seconds of samples to save. By default there is no limit.
    """
    path = Path(path)
    if seconds is not None and not seconds > 0:
        raise SpanwatchError(f"seconds must be above 0, not {seconds}")
    if path.suffix != ".frames":
        raise SpanwatchError(f"{path}: the name of a recording ends in .frames")
    views = site.views()
    paths = {node: path_for_node(path, node) for node in views}
    for taken in filter(Path.exists, paths.values()):
        raise SpanwatchError(f"{taken} exists already; choose another name")
    recordings, links = [], []
    with EventLoop() as loop, ExitStack() as opened:
        for node, view in views.items():
            recordings.append(
                opened.enter_context(closing(_Recording(view, paths[node], seconds, len(views))))
            )
            links.append(opened.enter_context(closing(_listen(loop, view, recordings[-1].add))))
        log.info("recording %s to %s; Ctrl-C ends it", site.name, ", ".join(map(str, paths.values())))
        with suppress(KeyboardInterrupt):
            loop.run_until(lambda: recordings[0].finished)
            loop.run_until(lambda: all(each.finished for each in recordings), PAUSE_S)
    lacks = []
    for recording, link, own_path in zip(recordings, links, paths.values(), strict=True):
        hint = link.decoder.problem if isinstance(link, SerialLink) else None
        if not recording.rows:
            lacks.append(f"no samples came{f' ({hint})' if hint else ''}, so {own_path} was not written")
    if len(lacks) == len(recordings):
        raise SpanwatchError("; ".join(lacks))
    for lack in lacks:
        log.warning("%s", lack)
    return sum(recording.rows for recording in recordings)


class _Recording:
    def __init__(self, site: Site, path: Path, seconds: float | None, nodes: int) -> None:
        self.rows = 0
        self.finished = False
        self._site, self._path = site, path
        self._encoder = RecordingEncoder(site.rate_hz, has_others=nodes > 1)
        self._most_rows = max(round(min(seconds or 1e12, 1e12) * site.rate_hz), 1)
        self._file = path.open("xb")

    def add(self, block: Block) -> None:
        if self.finished:
            return
        if (channels := block.samples.shape[1]) != len(self._site.channels):
            log.warning("skipped a block of %d channels; the site has %d", channels, len(self._site.channels))
            return
        if len(block.samples) > (room := self._most_rows - self.rows):
            block = next(split_block(block, room, self._site.rate_hz))
        self._file.write(self._encoder.encode(block, time.time()))
        self._file.flush()
        self.rows += len(block.samples)
        self.finished = (block.last and not self._site.triggered) or self.rows >= self._most_rows

    def close(self) -> None:
        self._file.close()
        if not self.rows:
            self._path.unlink()


def _listen(loop: EventLoop, site: Site, on_block: Callable[[Block], None]) -> MqttClient | SerialLink:
    """A link that is ready. It has no session, so a running service is not disturbed."""
    decode = payload_decoder(site)

    def on_message(message: Message) -> None:
        if not message.retained:
            try:
                on_block(decode(message.payload))
            except SpanwatchError as error:
                log.warning("skipped a message: %s", error)

    if broker := input_broker(site):
        client = MqttClient(loop, broker, topics=[samples_topic(site)], on_message=on_message)
        client.wait_until_ready()
        return client
    address, baud = serial_address(site) or "", required_input(site).baud
    link = SerialLink(loop, address, baud, csv_channels(site), lambda block, _: on_block(block))
    loop.run_until(lambda: link.ready or link.problem)
    if link.problem:
        raise SpanwatchError(link.problem)
    return link
