"""One site at work: blocks to verdicts, then captures, commits and the slower topics."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from zlib import crc32

from msgspec.structs import replace

from edge_runtime.messages.alarm import Alarm
from edge_runtime.messages.verdict import UNSAFE, Verdict
from edge_runtime.service.acknowledgement import answer_note, note_path
from edge_runtime.service.addresses import serial_address, site_topic
from edge_runtime.service.committer import COMMIT_AT_BYTES, Committer
from edge_runtime.service.device import clock_is_trusted, notify_systemd
from edge_runtime.service.durable_monitor import AckRequest, DurableMonitor
from edge_runtime.service.intake import Intake
from edge_runtime.service.meter import Meter
from edge_runtime.service.outlet import Outlet
from edge_runtime.service.ownership import Ownership
from edge_runtime.service.pace import pace_of
from edge_runtime.service.publisher import Publisher
from edge_runtime.service.stats_schedule import StatsSchedule
from edge_runtime.service.summary_schedule import SummarySchedule
from edge_runtime.service.workload import Job, Workload
from edge_runtime.signals.clock import Clock, iso_time
from edge_runtime.site.site import Site
from edge_runtime.store.captures import SENSOR, STRUCTURAL, Captures
from firmware_bridge.block import Block
from firmware_bridge.errors import SpanwatchError
from firmware_bridge.links.event_loop import EventLoop
from firmware_bridge.links.mqtt_client import Message
from firmware_bridge.log import log

_BYTES_PER_JOB = 1000  # What Python adds to each.


class SiteRunner:
    """Whatever goes wrong in here becomes this site's fault, and leaves the other sites running."""

    def __init__(self, loop: EventLoop, site: Site) -> None:
        self.durable = DurableMonitor(site)
        self.clock_trusted = clock_is_trusted()
        self.on_ack: Callable[[], object] = lambda: None
        self._workload = Workload(loop, self._between_slices)
        self._loop = loop
        self.intakes: dict[str, Intake] = {}
        """By node, in the order of the site's views."""
        self.committer = Committer(loop, self.durable, self._save_positions)
        self.ownership = Ownership(self.durable, self.committer)
        self._marker_topic = site_topic(site.name, "marker")
        self.publisher = Publisher(site.name, self.durable.store, self.durable.faults, self.committer.in_time)
        self._meter, self._summaries = Meter(), SummarySchedule(self.durable, self.publisher)
        self._stats, self._outlet = (
            StatsSchedule(self.durable),
            Outlet(self.durable, self.publisher, self.committer),
        )
        self._alarm: Alarm | None = None
        self._standing_alarm: Alarm | None = None
        self._gateway = self._status_topic = ""
        self._online = False
        self._follow_site()

    @property
    def site(self) -> Site:
        return self.durable.site

    def announce(self, gateway: str, status_topic: str) -> None:
        if (gateway, status_topic) != (self._gateway, self._status_topic):
            self._gateway, self._status_topic = gateway, status_topic
            self.durable.store.state.gateway = gateway
            self._publish_config()

    def forget_status(self) -> None:
        """The links are new, and the site is `online` once they are up."""
        self._online = False
        self.publisher.forget("status")
        self.input_changed()

    def follow_ownership(self) -> None:
        ownership = self.ownership
        self.publisher.follow_ownership(is_guest=ownership.is_guest, doubt=ownership.doubt)
        self._publish_config()
        self._follow_alarm(again=True)

    def change_site(self, site: Site) -> None:
        self._workload.finish()
        self._outlet.close_period()
        self.durable.change_site(site)
        self._follow_site()
        self._publish_config()
        self._summaries.publish()
        self.committer.soon(back_up=True)

    def receive_message(self, message: Message, judged: Callable[[], object]) -> None:
        self._workload.add(self._take_message(message, judged), len(message.payload) + _BYTES_PER_JOB)

    def input_changed(self) -> None:
        """One node whose link has failed does not keep the site from being online."""
        intakes = self.intakes.values()
        for intake in intakes:
            intake.mind_port()
        is_settled = all(intake.ready or intake.problems for intake in intakes)
        if is_settled and any(intake.ready for intake in intakes) and not self._online:
            self._online = True
            log.info("%s: ready for samples", self.site.name)
            self.publisher.retain("status", b"online")

    def tick(self, now: Clock) -> None:
        self.clock_trusted = now.trusted
        with self._contained():
            for intake in self.intakes.values():
                intake.tick()
                intake.unwatched.tick(
                    now.monotonic_s, is_open=intake.ready, is_busy=not self._workload.is_idle
                )
            self.input_changed()
            self.publisher.tick(now.monotonic_s)
            if self.durable.store.outbox.unsaved_bytes and not (
                self.publisher.client and self.publisher.client.connected
            ):
                self.committer.in_time()
            if self._workload.is_idle:
                self._workload.add(self._take_overdue(now), 0)
            if now.monotonic_s >= self._stats.look_at_s:
                self._look_at_stats(now.monotonic_s)

    def wind_down(self) -> None:
        """Stops taking samples and gives the last word on each topic. An unfinished window is kept."""
        with self._contained():
            for intake in self.intakes.values():
                intake.close()
            if any(map(serial_address, self.durable.views.values())):
                self._workload.finish()
            self._workload.abandon()  # The broker sends again what has not been judged.
            self._outlet.close_period()
            self._summaries.publish_news()
            self._publish_stats()

    def _follow_site(self) -> None:
        views, self._note_path = self.durable.views, note_path(self.site)
        self._captures = {node: Captures(view, len(views)) for node, view in views.items()}
        before = self.intakes
        self.intakes = {}
        for node, view in views.items():
            watch = self.ownership.session.watch_of(node)
            self.intakes[node] = before.get(node) or Intake(
                self._loop, self.durable, view, watch, self._take_block, self.input_changed
            )
        for gone in (each for node, each in before.items() if node not in views):
            gone.close()
            for kind in ("input", "samples"):
                gone.report(kind, None)
        for node, intake in self.intakes.items():
            intake.follow_site(views[node])
        self._by_topic = {each.topic: each for each in self.intakes.values() if not serial_address(each.view)}
        for part in (self._outlet, self._summaries, self._stats):
            part.follow_site()
        self._follow_alarm()

    def _save_positions(self) -> None:
        for intake in self.intakes.values():
            intake.resequencer.save()

    def _take_message(self, message: Message, judged: Callable[[], object]) -> Job:
        would_come_again = False
        if message.topic == self._marker_topic:
            for each in self.intakes.values():
                each.unwatched.hear(message.payload)
        elif intake := self._by_topic.get(message.topic):
            session = self.ownership.session
            if session.first_checksum is None and not message.retained:
                session.first_checksum = crc32(message.payload)
            try:
                for block in intake.receive(message):
                    would_come_again = message.receipt is not None and intake.can_take_again(block)
                    yield from self._judge(intake, block, message.received_s)
            except Exception as error:
                self._report_bug(error)
        judged()
        self.committer.at_leisure() if would_come_again else self.committer.in_time()

    def _take_overdue(self, now: Clock) -> Job:
        with self._contained():
            for intake in list(self.intakes.values()):
                for block in intake.overdue(now.monotonic_s):
                    yield from self._judge_and_commit(intake, block, now.monotonic_s)
            main, *others = self.intakes.values()
            for verdict in self.durable.monitor.tick(
                now, main.problems, {each.node: each.problems for each in others}
            ):
                if verdict.first_sample is not None:  # It had waited for another node.
                    self._publish_window(verdict)
                else:
                    self._publish(verdict)
                    self._summaries.publish_news()
                self.committer.in_time()
            self._follow_alarm()
            if self._note_path.exists():
                answer_note(self._note_path, self._acknowledge)
            self._outlet.tick(now.monotonic_s)
            self._summaries.tick(now.monotonic_s)

    def _take_block(self, intake: Intake, block: Block, arrived_s: float) -> None:
        if intake.node in self.intakes:
            job = self._judge_and_commit(intake, block, arrived_s)
            self._workload.add(job, block.samples.nbytes + _BYTES_PER_JOB)

    def _judge_and_commit(self, intake: Intake, block: Block, arrived_s: float) -> Job:
        yield from self._judge(intake, block, arrived_s)
        self.committer.in_time()

    def _judge(self, intake: Intake, block: Block, arrived_s: float) -> Job:
        monitor = self.durable.monitor
        node, now = intake.node, Clock(arrived_s, time.time(), self.clock_trusted)
        counts = monitor.node_counts(node) if intake.unwatched.is_catching_up else None
        try:
            verdicts = monitor.judge(block, now, node)
            try:
                verdict = next(verdicts, None)
            except SpanwatchError as error:
                intake.refuse(str(error))
                return
            if verdict:
                self._publish_window(verdict)
            self._capture(self._captures[node].add, block, now.utc_s)
            self._follow_samples_alarm()
            if counts is not None:
                intake.unwatched.take(block, counts, monitor.node_counts(node))
            for verdict in verdicts:
                self._publish_window(verdict)
                self._follow_samples_alarm()
                yield
            self._follow_samples_alarm()
            self._outlet.take_events()
            monitor.catch_up()
            if block.last:
                self._end_stream(intake)
        except Exception as error:
            self._report_bug(error)

    def _end_stream(self, intake: Intake) -> None:
        """A triggered logger ends one with each vehicle, and another node may with each message."""
        if intake is next(iter(self.intakes.values())) and not intake.view.triggered:
            self._outlet.close_period()
            self._summaries.publish()
        self.committer.soon()

    def _between_slices(self, loop_turns: bool) -> None:
        self.committer.in_time()
        if not loop_turns:
            notify_systemd("WATCHDOG=1")
            if self.durable.store.outbox.unsaved_bytes > 2 * COMMIT_AT_BYTES:
                self.committer.now()

    def _publish_window(self, verdict: Verdict) -> None:
        self._publish(verdict)
        self._meter.add(verdict.latency_ms or 0.0, self.durable.monitor.stage_ns)
        self._summaries.new_windows += 1
        self.committer.follow_window()

    def _publish(self, verdict: Verdict) -> None:
        self._outlet.verdict(verdict)
        self.durable.note_damage(verdict)

    def _follow_samples_alarm(self) -> None:
        if (alarm := self.durable.monitor.alarm) is not self._alarm:
            self._follow_alarm(alarm.time)

    def _follow_alarm(self, sample_time: str | None = None, *, again: bool = False) -> None:
        """A change that no samples brought, such as a start or an `ack`, is dated now."""
        before, alarm = self._alarm, self.durable.monitor.alarm
        if alarm is before and not again:
            return
        if before and alarm.state != before.state:
            self._outlet.follow_alarm(alarm.state)
        self._alarm, standing = alarm, self.ownership.with_earlier(alarm)
        standing = replace(standing, acks=self.durable.store.state.acks)
        if alarm is not before or standing != self._standing_alarm:
            self._standing_alarm = standing
            self.publisher.alarm(replace(standing, time=sample_time or iso_time(time.time())))
        if before is None:
            return
        latched, latched_before = alarm.latches, before.latches
        if latched != latched_before:
            self.committer.soon(back_up=True)
        elif (alarm.state_code, alarm.structural) != (before.state_code, before.structural):
            self.committer.in_time()  # A power cut may take the broker's copy of the samples too.
        turned_unsafe = before.state_code < alarm.state_code == UNSAFE
        if turned_unsafe or latched - latched_before or len(alarm.structural) > len(before.structural):
            log.warning("%s: %s: %s", self.site.name, alarm.state, "; ".join(alarm.structural))
            self._start_captures(STRUCTURAL)
        elif len(alarm.sensor_faults) > len(before.sensor_faults):
            self._start_captures(SENSOR)

    def _start_captures(self, kind: str) -> None:
        """On every node, so that the files can be replayed together."""
        for captures in self._captures.values():
            self._capture(captures.start, kind)

    def _capture(self, step: Callable[..., None], *arguments: object) -> None:
        try:
            step(*arguments)
        except OSError as error:
            self.durable.faults.report("capture", f"the samples around an alarm could not be saved: {error}")

    def _acknowledge(self, request: AckRequest) -> dict[str, Any]:
        self._outlet.close_period()
        record = self.durable.acknowledge(request, self.committer.now)
        self.ownership.follow_ack()
        self.on_ack()
        self.follow_ownership()
        self._summaries.publish()
        return record

    def _publish_config(self) -> None:
        config = self.durable.monitor.config()
        config.gateway, config.status_topic = self._gateway, self._status_topic
        config.store, config.site_file = self.ownership.config(), str(self.site.path)
        config.verdict_every_s = pace_of(self.site).verdict_every_s
        self.publisher.retain("config", config)

    def _look_at_stats(self, now_s: float) -> None:
        client = self.publisher.client
        if self._stats.is_due(now_s, self.intakes.values(), client.connections if client else 0):
            self._publish_stats()
        self.publisher.repeat_unretained()

    def _publish_stats(self) -> None:
        self.publisher.stats(self._meter.take_stats(self.durable, self.intakes.values()))
        self.durable.faults.report("capture", None)
        for intake in self.intakes.values():
            intake.report("samples", None)

    @contextmanager
    def _contained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._report_bug(error)

    def _report_bug(self, error: Exception) -> None:
        if "internal" not in self.durable.faults.standing:
            log.error("%s: internal error", self.site.name, exc_info=error)
            self.durable.report_fault("internal", f"internal error ({error!r}); `spanwatch ack` clears this")
