import json
import threading

import pytest

from edge_runtime.messages.alarm import Alarm
from edge_runtime.messages.verdict import Verdict
from firmware_bridge.errors import SpanwatchError
from firmware_bridge.links.broker import Broker
from spanwatch.subscriber import Status, Subscriber, Unreadable, decode
from tests.support import mosquitto, payloads
from tests.support.payloads import publish, verdict


@pytest.fixture
def broker(tmp_path):
    with mosquitto.Mosquitto(tmp_path) as running:
        yield running


@pytest.fixture
def device(broker):
    with mosquitto.Subscriber(broker, ["unused"]) as client:
        yield client


def test_verdicts_come_typed_and_once(broker, device):
    first, second = verdict(), verdict(state="unsafe", beta=2.0)
    with Subscriber(broker.url) as subscriber:
        for payload in (first, first, second, first, second, verdict(id="last")):
            publish(device, "verdict", payload)
        heard = [subscriber.receive(60) for _ in range(3)]
    assert [each.id for each in heard] == [first["id"], second["id"], "last"]
    assert heard[1].members["girder"].beta == 2.0
    assert heard[0].damage.class_name == "DS-0"


def test_a_window_that_is_judged_worse_is_no_repeat(broker, device):
    with Subscriber(broker.url) as subscriber:
        for state in ("safe", "unsafe"):
            publish(device, "verdict", verdict(state=state, id="same"))
        assert [subscriber.receive(60).state for _ in range(2)] == ["safe", "unsafe"]


def test_bad_payloads_are_skipped_and_logged(broker, device, caplog):
    with Subscriber(broker.url) as subscriber:
        device.publish("spanwatch/north-span/verdict", b"{")
        publish(device, "verdict", verdict(id="good"))
        assert next(iter(subscriber)).id == "good"
    assert "spanwatch/north-span/verdict" in caplog.text


def test_messages_that_are_passed_over_do_not_put_off_the_timeout(broker, device):
    stopped = threading.Event()

    def chatter():
        for _ in range(1000):
            if stopped.wait(0.02):
                return
            publish(device, "stats", payloads.stats())

    thread = threading.Thread(target=chatter)
    with Subscriber(broker.url, Alarm) as alarms:
        thread.start()
        heard, was_chattering = alarms.receive(0.5), thread.is_alive()
        stopped.set()
        thread.join()
    assert (heard, was_chattering) == (None, True)


def test_other_kinds_of_one_site(broker, device):
    publish(device, "alarm", payloads.alarm("other"))
    publish(device, "alarm", payloads.alarm())
    with Subscriber(broker.url, Alarm, Status, site="north-span") as subscriber:
        alarm = subscriber.receive(60)
        assert (alarm.site, alarm.state, subscriber.retained) == ("north-span", "unsafe", True)
        device.publish("spanwatch/_gateway/pi/status", "offline")
        assert subscriber.receive(60) == Status(None, "spanwatch/_gateway/pi/status", online=False)
        assert not subscriber.retained


def test_a_session_keeps_what_was_missed_or_left_unhandled(broker, device):
    with pytest.raises(RuntimeError), Subscriber(broker.url, session="logger") as subscriber:
        for name in ("handled", "crashed"):
            publish(device, "verdict", verdict(id=name))
        for each in subscriber:
            if each.id == "crashed":
                raise RuntimeError
    publish(device, "verdict", verdict(id="missed"))
    with Subscriber(broker.url, session="logger") as subscriber:
        assert [subscriber.receive(60).id for _ in range(2)] == ["crashed", "missed"]


def test_a_site_that_is_asked_for_by_name_gives_its_alarm_once(broker, device):
    publish(device, "alarm", payloads.alarm())
    with Subscriber(broker.url, Alarm, Verdict) as subscriber:
        subscriber.expect("north-span")
        assert subscriber.receive(60).state == "unsafe"
        publish(device, "verdict", verdict(id="next"))
        assert subscriber.receive(60).id == "next"


def test_deeper_topics_are_a_dotted_sites_only_if_the_payload_says_so(broker, device):
    with Subscriber(broker.url, Verdict, Status, Unreadable) as subscriber:
        device.publish("spanwatch/bridged/north-span/verdict", json.dumps(verdict()))
        device.publish("spanwatch/north-span/samples/status", b"\x01\x02")
        device.publish("spanwatch/_gateway/pi/status", "online")
        device.publish("spanwatch/pier/2/verdict", json.dumps(verdict("pier.2")))
        assert subscriber.receive(60) == Status(None, "spanwatch/_gateway/pi/status", online=True)
        assert subscriber.receive(60).site == "pier.2"


@pytest.mark.parametrize("session", [None, "logger"])
def test_the_client_id_can_be_set(broker, session):
    with Subscriber(Broker.parse(broker.url, client_id="control-room"), session=session):
        assert " as control-room (" in (broker.folder / "log").read_text()


@pytest.mark.parametrize(
    ("payload", "problem"),
    [
        (b"\xff\xfe", "malformed"),
        (b"[]", "Expected `object`"),
        (json.dumps(verdict(schema=2)).encode(), "newer Spanwatch"),
        (json.dumps(verdict("elsewhere")).encode(), "another site"),
        (json.dumps(verdict() | {"state": "fine"}).encode(), "state"),
    ],
)
def test_a_payload_that_does_not_fit_says_why(payload, problem):
    message = decode("spanwatch/north-span/verdict", payload)
    assert isinstance(message, Unreadable) and problem in message.problem


def test_fields_from_a_later_release_are_ignored():
    assert isinstance(payloads.typed("verdict", verdict(added_later=1)), Verdict)


def test_mistakes_are_named_before_any_waiting():
    nobody = f"mqtt://127.0.0.1:{mosquitto.free_port()}"
    with pytest.raises(SpanwatchError, match="refused"):
        Subscriber(nobody)
    with pytest.raises(SpanwatchError, match="not the name of a site"):
        Subscriber(nobody, site="north/#")
    with pytest.raises(SpanwatchError, match="one or more of Verdict"):
        Subscriber(nobody, "verdict")
