"""Who is told what, on a clock that the test moves."""

import random

import pytest

from spanwatch.fleet.problems import LEVELS
from spanwatch.notify.recipients import Recipient, RecipientTable
from spanwatch.notify.told import Told
from tests.support.listener import Listener
from tests.support.payloads import alarm, config, overload_alarm, verdict

FLAT, LOW_BETA = "sg1: flat, it does not change", "girder: beta is under the target of 3.5"


class Duty(Listener):
    """One recipient of one site, which starts out safe."""

    def __init__(self, level="unknown"):
        super().__init__()
        self.recipient = Recipient(RecipientTable("json://127.0.0.1:9/", level), [])
        self.told, self.sent = Told(), []
        self.hear("config", config(site_file="/srv/north.toml"))
        self.says("safe")

    def wait(self, seconds):
        row = super().wait(seconds)
        if news := self.told.review(row, self.recipient, self.now.utc_s):
            self.sent.append(news)
        return row

    def says(self, state, structural=(), faults=(), warnings=(), for_s=10):
        words = {"sensor_faults": [*faults], "warnings": [*warnings], "time": self.time()}
        self.hear("alarm", alarm(state=state, structural=structural, **words))
        self.goes_on(for_s, state=state, reasons=[*structural, *faults], warnings=[*warnings])

    def goes_on(self, for_s, **fields):
        for _ in range(for_s // 10):
            self.judge(10, **fields)

    def titles(self):
        titles, self.sent = [each.title.replace("north-span ", "") for each in self.sent], []
        return titles


def test_a_message_says_which_site_what_when_how_large_and_what_to_do():
    duty = Duty()
    duty.hear("alarm", overload_alarm(time="2027-01-15T07:59:00.000Z", peak_time="2027-01-15T08:00:05.000Z"))
    (news,) = duty.sent
    assert (news.title, news.is_urgent) == ("north-span is UNSAFE", True)
    assert news.body.splitlines()[2:5] == [
        "girder: was overloaded",
        "When: 2027-01-15 08:00:05 UTC",
        "How large: The load reached 1.42 times its design resistance.",
    ]
    assert "What to do: Have an engineer inspect it" in news.body
    assert news.body.endswith("spanwatch ack /srv/north.toml")


@pytest.mark.parametrize(
    ("level", "expected"),
    [
        ("warning", ["is safe, with a warning", "is in an unknown state", "is UNSAFE", "Recovered: is safe"]),
        ("unknown", ["is in an unknown state", "is UNSAFE", "Recovered: is safe"]),
        ("unsafe", ["is UNSAFE", "Recovered: is safe"]),
    ],
)
def test_each_level_hears_of_itself_and_worse(level, expected):
    duty = Duty(level)
    duty.says("safe", warnings=["tilt: past its amber level"])
    duty.says("unknown", faults=[FLAT])
    duty.says("unsafe", [LOW_BETA])
    duty.says("safe")
    assert duty.titles() == expected


def test_going_from_unsafe_to_unknown_is_no_recovery():
    duty = Duty("unsafe")
    duty.says("unsafe", [LOW_BETA])
    duty.says("unknown", faults=[FLAT])
    assert duty.titles() == ["is UNSAFE", "Update: is in an unknown state"]


@pytest.mark.parametrize(("has_will", "told_after_s"), [(True, 21), (False, 51)])
def test_a_dead_device_is_told_once_and_so_is_its_return(has_will, told_after_s):
    duty = Duty()
    duty.status(online=not has_will)
    duty.wait(told_after_s - 1)
    assert duty.titles() == []
    duty.wait(1)
    assert duty.titles() == ["has gone silent"]
    duty.wait(86_400)
    duty.status(online=True)
    duty.says("unknown", for_s=0)
    assert duty.titles() == []
    duty.says("safe")
    assert duty.titles() == ["Recovered: is safe"]


def test_a_restart_or_reload_of_the_service_is_no_news():
    duty = Duty("warning")
    duty.status(online=False)
    duty.wait(5)
    for _ in ("restart", "reload"):
        duty.status(online=True)
        duty.says("unknown", for_s=0)
        duty.judge(11)
        duty.says("safe")
    assert duty.titles() == []


def test_an_unsafe_is_recalled_each_hour_until_it_is_acknowledged_even_in_silence():
    duty = Duty("unsafe")
    duty.hear("alarm", overload_alarm())
    duty.goes_on(3700, state="unsafe")
    assert duty.titles() == ["is UNSAFE", "Reminder: is UNSAFE"]
    duty.wait(60)
    duty.wait(3600)
    assert duty.titles() == ["has gone silent while UNSAFE", "Reminder: has gone silent while UNSAFE"]
    duty.says("safe", for_s=7300)
    assert duty.titles() == ["Recovered: is safe"]


def test_one_overload_is_one_message_until_it_grows_or_comes_again():
    duty = Duty()
    overloaded = verdict(
        state="unsafe", reasons=["girder: overload, dcr is above 1", LOW_BETA], time=duty.time()
    )
    overloaded["members"]["girder"]["dcr"] = 1.02
    duty.hear("verdict", overloaded)
    for dcr in (1.02, 1.05, 1.42):
        duty.hear("alarm", overload_alarm(dcr=dcr))
    duty.says("unsafe", ["damage class DS-3 is confirmed"])
    duty.hear("alarm", overload_alarm(dcr=1.01))
    sizes = [word for each in duty.sent for word in ("1.02", "1.05", "1.42", "1.01") if word in each.body]
    assert sizes == ["1.02", "1.42", "1.01"] and all(each.is_urgent for each in duty.sent)


@pytest.mark.parametrize("standing", [[], [LOW_BETA]])
def test_a_red_level_is_news_each_time_that_it_comes_back_after_an_ack(standing):
    duty = Duty()
    red = "sg1: the reading went above its red limit of 200 microstrain, and that has not been acknowledged"
    for _ in range(6):
        duty.says("unsafe", [red, *standing], for_s=30)
        duty.says("unsafe" if standing else "safe", standing)
    assert sum(each.is_urgent and red in each.body for each in duty.sent) == 6


@pytest.mark.parametrize("standing", [[], [LOW_BETA]])
def test_a_flapping_sensor_gives_a_digest_and_an_unsafe_still_goes_at_once(standing):
    duty = Duty()
    for flap in range(50):
        duty.says("unsafe" if standing else "unknown", standing, [f"sg{flap % 7}: flat"])
        duty.says("unsafe" if standing else "safe", standing)
    assert len(duty.sent) <= 10
    (digest,) = (each for each in duty.sent if each.title.startswith("Digest"))
    assert " x sg6: flat" in digest.body
    duty.hear("alarm", overload_alarm())
    assert duty.sent[-1].is_urgent and "1.42" in duty.sent[-1].body


@pytest.mark.parametrize("seed", range(5))
def test_what_was_last_sent_is_never_better_than_the_truth_and_comes_right_in_the_end(seed):
    duty, chance = Duty("warning"), random.Random(seed)
    states = {
        "safe": ("safe",),
        "warning": ("safe", [], [], ["sg1: drift"]),
        "unknown": ("unknown", [], [FLAT]),
        "unsafe": ("unsafe", [LOW_BETA]),
    }
    tones = ["success", "info", "warning", "failure"]
    duty.says(*states["unsafe"])
    for level in chance.choices(LEVELS, k=100):
        duty.says(*states[level], for_s=chance.choice([10, 60]))
        assert tones.index(duty.sent[-1].tone) >= LEVELS.index(level)
    duty.says("safe", for_s=910)
    assert duty.sent[-1].tone == "success"
