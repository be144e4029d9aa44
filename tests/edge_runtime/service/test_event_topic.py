import json

import pytest

from spanwatch import Monitor, Site
from tests.support.live_site import RunningService, frames, site_toml
from tests.support.mosquitto import Mosquitto, Subscriber
from tests.support.sites import blocks_of, fed, quiet, with_load


def test_the_service_publishes_the_events_of_a_monitor(broker, heard, write_site):
    path = write_site(site_toml(broker.url))
    samples = with_load(with_load(quiet(2048), 400, 120), 1200, 200).astype("float32")
    monitor = Monitor(Site.load(path))
    fed(monitor, blocks_of(samples, 128))
    expected = [json.loads(event.to_json()) for event in monitor.take_events()]
    with RunningService(path) as service:
        service.wait_online(heard)
        heard.send(frames(samples))
        heard.wait("spanwatch/span/event", lambda event: event["id"] == expected[1]["id"])
    assert [event | {"time": None} for event in heard.json("spanwatch/span/event")] == expected


@pytest.mark.parametrize("takes_verdicts", [True, False])
def test_refused_events_are_counted_as_dropped_or_wait_with_the_verdicts(
    tmp_path, write_site, takes_verdicts
):
    leaves = ["samples", "stats", "status", "alarm", "config", "fatigue", *["verdict"] * takes_verdicts]
    (rules := tmp_path / "rules").write_text("".join(f"topic spanwatch/span/{leaf}\n" for leaf in leaves))
    samples = with_load(with_load(quiet(2048), 400, 120), 1200, 200).astype("float32")
    with (
        Mosquitto(tmp_path, f"allow_anonymous true\nacl_file {rules}") as broker,
        Subscriber(broker) as heard,
        RunningService(write_site(site_toml(broker.url, service="stats_every_s = 0.2"))) as service,
    ):
        service.wait_online(heard)
        heard.send(frames(samples))
        waiting = 0 if takes_verdicts else 32 + 2
        stats = heard.wait(
            "spanwatch/span/stats", lambda stats: (stats["windows"], stats["outbox"]) == (32, waiting)
        )
        assert stats["counts"]["dropped_events"] == 2 * takes_verdicts
        assert "Not authorized" in stats["faults"]["publish_event" if takes_verdicts else "publish_verdict"]
        if not takes_verdicts:
            rules.write_text("topic spanwatch/#\n")
            broker.reload()
        assert [each["first_sample"] for each in heard.verdicts(32)] == list(range(0, 2048, 64))
        assert len(heard.json("spanwatch/span/event")) == 2 - 2 * takes_verdicts
