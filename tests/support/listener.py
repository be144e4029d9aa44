"""A `Fleet` on a clock that the test moves. Each step gives the worst site's row."""

from edge_runtime.signals.clock import iso_time
from spanwatch.fleet.fleet import Fleet
from spanwatch.fleet.freshness import Now
from spanwatch.subscriber import Status
from tests.support.payloads import typed, verdict


class Listener:
    def __init__(self, after_s=0.0):
        self.now = Now(0.0, 1.8e9 + after_s)
        self.fleet = Fleet(self.now)

    def time(self, age_s=0.0):
        return iso_time(self.now.utc_s - age_s)

    def wait(self, seconds):
        self.now = Now(self.now.monotonic_s + seconds, self.now.utc_s + seconds)
        return next(iter(self.fleet.rows(self.now)), None)

    def hear(self, topic, payload, retained=False):
        self.fleet.receive(typed(topic, payload), retained, self.now)
        return self.wait(0)

    def status(self, online):
        self.fleet.receive(Status("north-span", "spanwatch/north-span/status", online), False, self.now)
        return self.wait(0)

    def judge(self, after_s=0.0, age_s=0.0, **fields):
        """A verdict arrives `after_s` from now, for samples that are `age_s` old."""
        self.wait(after_s)
        return self.hear("verdict", verdict(time=self.time(age_s), **fields))
