"""A real Mosquitto, the real command and headless Chromium. Tests share them, and each has its own sites."""

import json
import shlex
import subprocess
import sys
import time

import pytest

from edge_runtime.signals.clock import iso_time
from tests.support import mosquitto
from tests.support.browser import PHONE, open_page
from tests.support.live_site import RunningService, frames, overloaded, site_toml, traffic
from tests.support.payloads import alarm, config, overload_alarm, publish, stats, verdict
from tests.support.recipients import SECRET, write_recipients
from tests.support.watching import fetch, watching

MARKUP = "<img src=x onerror=\"document.body.id='ran'\"><a href='http:x'>link<b>"
PATIENT = {"hop": 100_000}
CUT_OFF = """() => [...document.querySelectorAll("main :not(.chart *)")].filter((each) => {
  const box = each.parentNode.closest("section, li") ?? document.body;
  const scrolls = each.clientWidth && each.scrollWidth > each.clientWidth + 1 && !each.matches("input");
  return scrolls || each.getBoundingClientRect().right > box.getBoundingClientRect().right + 1;
}).map((each) => each.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def browser_page():
    with open_page() as page:
        yield page


@pytest.fixture
def page(browser_page):
    yield browser_page
    browser_page.goto("about:blank")
    browser_page.set_viewport_size({"width": 1280, "height": 900})
    browser_page.problems.clear()
    browser_page.requested.clear()


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with mosquitto.Mosquitto(tmp_path_factory.mktemp("broker")) as running:
        yield running


@pytest.fixture(scope="module")
def device(broker):
    with mosquitto.Subscriber(broker, ["spanwatch/span/#"]) as client:
        yield client


@pytest.fixture(scope="module")
def server(broker, tmp_path_factory):
    history = tmp_path_factory.mktemp("office") / "history.sqlite"
    with watching(broker, "--history", history, "--prometheus") as process:
        process.history = history
        yield process


@pytest.fixture
def show(page, device, server):
    """Publishes (topic, payload) pairs, and opens their site's page once the last has arrived."""

    def publish_and_open(*messages, choices=""):
        for topic, payload in messages:
            publish(device, topic, payload)
        site = payload["site"]
        if topic in ("verdict", "alarm"):
            address, sign = f"{server.url}api/view?site={site}", payload.get("id") or payload["time"]
            mosquitto.wait_for(lambda: sign.encode() in fetch(address).read(), "the last message")
        page.goto(f"{server.url}#site={site}{choices}")
        page.wait_for_selector(f'#summary h1:text-is("{site}")')

    return publish_and_open


def ago(seconds):
    return iso_time(time.time() - seconds)


def clock(moment):
    return moment[:19].replace("T", " ")


def text_with(page, selector, words):
    return page.wait_for_selector(
        f"{selector}:has-text({json.dumps(words, ensure_ascii=False)})"
    ).inner_text()


def shown_as(page, state, site="north-span"):
    return page.wait_for_selector(f'li:has(> a[data-site="{site}"][data-state="{state}"])').inner_text()


def plotted(page, panel, what):
    page.wait_for_selector(f"#{panel} .main-svg")
    return page.eval_on_selector(f"#{panel} .chart", f"(chart) => {what}")


def loaded(site, dcr, **fields):
    payload = verdict(site, "unsafe" if dcr > 1 else "safe", dcr=dcr, **fields)
    payload["members"]["girder"]["dcr"] = dcr
    return payload


def fatigue(site, member="girder", **fields):
    count = {"detail": "EN-71", "miner": 0.01, "prior_miner": None, "fatigue_beta": 6.0, "cycles": 12}
    count |= {"half_cycles": 0, "max_range_mpa": 9.0, "range_edges_mpa": [0, 5, 10], "residue_mpa": []}
    count |= {"mean_edges_mpa": [-30, -10, 10, 30], "matrix": [[0, 10, 0], [0, 2, 0]]} | fields
    year = {"counted_since": None, "counted_s": 365.25 * 86400, "coverage": 1.0}
    return {"schema": 1, "site": site, "time": None, "members": {member: count}} | year


def modes(site, frequency_hz, temperature_degc, age_s=0):
    mode = {
        "id": 1,
        "frequency_hz": frequency_hz,
        "damping": 0.012,
        "shape": {},
        "fdd_hz": None,
        "stability": 1,
    }
    common = {"schema": 1, "site": site, "time": ago(age_s), "averaged_s": 120}
    return common | {"temperature_degc": temperature_degc, "modes": [mode]}


def twelve_members(site):
    """The last sags too far, and each is weaker than the one before."""
    sagging = "cross-girder-at-pier-11: deflection is above the limit of 20 mm"
    payload = verdict(site, "unsafe", reasons=[sagging])
    sound = payload["members"]["girder"] | {"state": "safe"}
    members = {f"cross-girder-at-pier-{each}": sound | {"beta": 8 - each / 4} for each in range(12)}
    members["cross-girder-at-pier-11"] |= {"state": "unsafe", "deflection_mm": 25.3}
    return payload | {"members": members}


def test_old_samples_are_never_green_on_the_page_or_in_prometheus(page, device, server):
    publish(device, "config", config("recorded", **PATIENT))
    publish(device, "verdict", verdict("recorded", time=ago(90 * 86400), clock_trusted=True))
    page.goto(f"{server.url}#find=recorded")
    text = shown_as(page, "stale", "recorded")
    assert "Its samples are old" in text and "90 days ago" in text and "SAFE" not in text
    assert b'spanwatch_state_code{site="recorded"} 1.0' in fetch(f"{server.url}metrics").read()
    publish(device, "verdict", verdict("recorded"))
    assert "✓ SAFE" in shown_as(page, "safe", "recorded")

    for status in ("offline", "online"):
        device.publish("spanwatch/recorded/status", status)
    publish(
        device, "verdict", verdict("recorded", beta=7.77)
    )  # As the service dates samples that were queued.
    mosquitto.wait_for(lambda: b"7.77" in fetch(f"{server.url}api/view").read())
    page.reload()
    assert "Waiting for fresh samples" in shown_as(page, "stale", "recorded")


def test_each_overload_has_its_own_time_and_is_listed_once(page, show):
    first, second = ago(70), ago(10)
    show(
        ("verdict", loaded("twice", 1.02, time=first)),
        ("alarm", overload_alarm("twice", 1.02, first)),
        ("verdict", loaded("twice", 1.42, time=second)),
        ("alarm", overload_alarm("twice", 1.42, first, peak_time=second)),
    )
    assert clock(second) in text_with(page, "#problems", "1.42")
    assert page.locator("#problems [data-state=unsafe]").count() == 1
    assert clock(second) in text_with(page, "#log tr", "1.42")
    assert clock(first) in text_with(page, "#log tr", "1.02")
    assert page.locator("#log tr:has-text('times its design resistance')").count() == 2


def test_latched_sites_are_worst_first_with_their_peaks(page, device, server):
    moment = ago(3000)
    for site, dcr in (("latched-a", 1.02), ("latched-b", 1.85), ("latched-c", 1.07)):
        publish(device, "alarm", overload_alarm(site, dcr, moment))
        publish(device, "verdict", verdict(site, "unsafe", beta=8.0))
    page.goto(f"{server.url}#find=latched")
    shown_as(page, "unsafe", "latched-c")
    assert page.locator("#sites a").all_inner_texts() == ["latched-b", "latched-c", "latched-a"]
    text = shown_as(page, "unsafe", "latched-b")
    assert "1.85 times" in text and clock(moment) in text and "8.00" not in text
    assert not any("plotly" in url for url in page.requested)


def test_earlier_fatigue_a_low_yearly_beta_and_a_hot_board_are_shown(page, show):
    beta = {"estimate": 3.1, "low": 2.8, "high": 3.4}
    member = {"days": 30, "fatigue_life_years": None, "beta": beta, "reference_years": 1}
    show(
        ("config", config("worn", **PATIENT)),
        ("fatigue", fatigue("worn", miner=0.6, prior_miner=0.6)),
        ("outlook", {"schema": 1, "site": "worn", "time": None, "members": {"girder": member}}),
        ("verdict", verdict("worn")),
        ("stats", stats("worn", soc_temperature_degc=84.0)),
    )
    problems = text_with(page, "#problems", "84 °C")
    assert "heaviest load" in problems and "3.10" in problems
    assert "60 %" in page.inner_text("#fatigue") and "no damage yet" not in page.inner_text("#fatigue")
    assert plotted(page, "matrix", "chart.layout.xaxis.range") == [-10, 10]
    assert "DS-0 is the healthy state" in page.inner_text("#damage")
    assert "dcr is the load over the design resistance" in page.inner_text("#members")


def test_the_member_and_the_alarm_tell_one_story(page, device, show):
    show(("config", config("story", **PATIENT)), ("verdict", verdict("story")))
    publish(device, "alarm", overload_alarm("story", ongoing=True))
    text_with(page, "#problems", "is overloaded now")
    assert "UNSAFE" in page.inner_text("#members") and "✓" not in page.inner_text("#members")
    publish(device, "verdict", verdict("story", "unsafe", reasons=overload_alarm()["structural"]))
    publish(device, "alarm", alarm("story", "safe", []))
    text_with(page, "#problems", "Nothing needs to be done")
    assert "UNSAFE" not in page.inner_text("#members") + page.inner_text("#summary")


def test_the_weakest_of_twelve_members_is_first_with_its_cause(page, show):
    show(("verdict", twelve_members("twelve")))
    assert "25.3 mm" in page.inner_text("#problems")
    rows = page.locator("#members tbody tr").all_inner_texts()
    assert [row.split()[0].rpartition("-")[2] for row in rows] == [f"{each}" for each in range(11, -1, -1)]
    assert "deflection is above the limit of 20 mm. It deflects by 25.3 mm" in rows[0]


def test_the_modes_are_the_current_ones_and_none_vanishes(page, show):
    found = [(3.9, 5.0, 7200), (3.88, None, 3600), (3.41, 9.0, 0)]
    show(("verdict", verdict("cracked")), *(("modes", modes("cracked", *each)) for each in found))
    assert "damping 1.2 %" in text_with(page, "#modes li", "3.41 Hz")
    page.wait_for_function("() => document.querySelector('#modes .chart')?.data?.[0].y.length === 3")
    page.select_option("#choose-axis", "temperature")
    text_with(page, "#modes", "over time only: 1")
    assert plotted(page, "modes", "chart.data[0].x") == [5, 9]


def test_an_offline_unsafe_site_outlasts_broker_and_dashboard_until_it_is_removed(page, tmp_path):
    dead = {"url": f"json://127.0.0.1:{mosquitto.free_port()}/{SECRET}", "sites": ["north-span", "nort"]}
    options = ("--history", tmp_path / "history.sqlite")
    with mosquitto.Mosquitto(tmp_path) as broker:
        with mosquitto.Subscriber(broker, ["unused"]) as device, watching(broker, *options) as server:
            publish(device, "alarm", overload_alarm(time=ago(0), ongoing=True))
            publish(device, "verdict", verdict("sound"))
            device.publish("spanwatch/north-span/status", "offline", retain=True)
            page.goto(server.url)
            shown_as(page, "safe", "sound")
            broker.stop()
            assert "lost the broker" in shown_as(page, "stale", "sound")
        text_with(page, "#notice", "Nothing here is current")
        broker.start()
        with watching(broker, *options, "--notify", write_recipients(tmp_path / "to.toml", dead)) as server:
            page.goto(server.url)
            text = shown_as(page, "stale")
            assert "▲ UNSAFE" in text and "offline" in text and "was overloaded" in text
            assert 'No site named "nort"' in text_with(page, "#undelivered", "not reaching recipient 1")
            assert SECRET not in page.content()
            remove = [sys.executable, "-m", "spanwatch", "forget", options[1], "north-span"]
            subprocess.run(remove, check=True)
            page.wait_for_selector('a[data-site="north-span"]', state="detached")
            page.click("a[data-site=sound]")
            assert "Not current" in text_with(page, "#members", "was safe")


def test_the_log_has_outages_and_all_changes_but_not_a_restart(page, device, show):
    changes = [
        alarm("logged", "unknown", [], sensor_faults=[f"sg{each}: flat"], time=ago(900 - each))
        for each in range(40)
    ]
    latched, restarted = overload_alarm("logged", time=ago(500)), ago(100)
    show(
        ("verdict", verdict("logged", time=ago(3600))),
        *(("alarm", each) for each in (*changes, latched, latched | {"time": restarted})),
        ("verdict", verdict("logged", "unsafe")),
    )
    page.click("#more-log")
    text_with(page, "#log", "No samples were judged for 60 min")
    assert page.locator("#log tr:has-text(': flat')").count() == 40
    assert clock(restarted) not in page.inner_text("#log")


def test_the_advised_ack_works_after_the_node_died_in_an_overload(page, broker, device, server, tmp_path):
    (site := tmp_path / "my site.toml").write_text("silence_after_s = 1\n" + site_toml(broker.url))
    with RunningService(site) as service:
        service.wait_online(device)
        device.send(frames(overloaded(traffic(640), window=3), rows=16)[:14])
        device.wait(
            "spanwatch/span/alarm", lambda said: any(not each["ongoing"] for each in said["overloads"])
        )
        page.goto(f"{server.url}#site=span")
        text_with(page, "#problems", "was overloaded")
        command = shlex.split(page.inner_text("#problems code"))
        subprocess.run([sys.executable, "-m", *command, "--note", MARKUP], check=True)
        page.wait_for_selector("#problems:not(:has-text('overload'))")
        assert page.get_attribute("#summary", "data-state") in ("unknown", "stale")
        assert MARKUP in text_with(page, "#log tr", "Note:")


def test_nothing_is_cut_on_a_phone_and_text_stays_text(page, device, server, show):
    page.set_viewport_size(PHONE)
    spectrum = {
        "schema": 1,
        "site": MARKUP,
        "time": None,
        "frequency_hz": [0, 1, 2],
        "channels": {MARKUP: [1, 2, 3]},
    }
    counted = fatigue(MARKUP, MARKUP, detail=MARKUP)
    publish(device, "fatigue", counted | {"good_s": {MARKUP: counted["counted_s"] / 3}})
    publish(device, "spectrum", spectrum)
    publish(device, "alarm", alarm(MARKUP, "unknown", [MARKUP]))
    publish(device, "verdict", verdict(MARKUP, "unknown", reasons=[MARKUP], member=MARKUP))
    page.goto(f"{server.url}#find=")
    link = page.wait_for_selector("a[data-site^='<img'][data-state=unknown]")
    assert page.evaluate(CUT_OFF) == []
    link.click()
    assert plotted(page, "spectrum", "chart.querySelector('.legendtext').textContent") == MARKUP
    assert page.inner_text("#summary h1") == MARKUP and "33 (rough)" in page.inner_text("#fatigue")
    assert page.locator("main img, #site a:not(#back, #report)").count() == 0
    assert page.evaluate(CUT_OFF) == []
    show(("verdict", twelve_members("twelve-on-a-phone")))
    assert page.evaluate(CUT_OFF) == []
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    assert all(url.startswith((server.url, "data:")) for url in page.requested)
    assert page.problems == []


def test_search_choices_scroll_focus_and_selection_outlast_updates_back_and_reload(page, device, server):
    publish(device, "verdict", twelve_members("kept"))
    page.goto(server.url)
    page.fill("#filter", "no such")
    text_with(page, "#overview", 'No site has "no such" in its name')
    page.fill("#filter", "kep")
    page.press("#site-kept", "Enter")
    page.select_option("#choose-margin", "dcr")
    page.focus("#choose-margin")
    page.wait_for_selector("#beta .main-svg")
    page.evaluate(
        "getSelection().selectAllChildren(document.querySelector('#members td b')), scrollTo(0, 700)"
    )
    publish(device, "verdict", twelve_members("kept") | {"beta": 4.44})
    text_with(page, "#summary", "4.44")
    assert page.evaluate("getSelection().toString()") == "cross-girder-at-pier-11"
    page.reload()
    page.wait_for_function("() => scrollY === 700 && document.activeElement.id === 'choose-margin'")
    assert page.input_value("#choose-margin") == "dcr"
    page.go_back()
    page.wait_for_function("() => document.activeElement.id === 'site-kept'")
    assert page.input_value("#filter") == "kep"


def test_a_trend_has_its_levels_its_period_and_its_temperature_beside_events_and_nodes(page, show):
    limit = {"of": "value", "amber": [-2, 2], "red": [-5, 4], "hold_s": 0}
    tilt = {"kind": "tilt", "unit": "mrad", "slow": True, "limits": [limit], "node": "pier"}
    channels = {"deck": {"kind": "temperature", "unit": "degC", "slow": True}, "tilt": tilt}
    node = {"rate_hz": 1, "window": 1, "hop": 1, "band_edges_hz": [], "link": "mqtt", "silence_after_s": 3}
    health = {"silent": True, "last_sample_time": "2026-03-05T00:00:00Z", "coverage": 0.5, "counts": {}}

    def reading(day, **values):
        read = dict.fromkeys(("rms", "crest", "dominant_hz", "entropy"))
        read = {name: read | {"min": each, "mean": each, "max": each} for name, each in values.items()}
        moment = f"2026-03-0{day}T12:00:00Z"
        return "verdict", verdict("leaning", time=moment, channels=read, warnings=["tilt: past amber"])

    event = {"schema": 1, "site": "leaning", "id": "1", "time": "2026-03-02T09:00:00Z", "first_sample": 0}
    event |= {"duration_s": 3.1, "speed_m_s": 20.0, "members": {}}
    event |= {"channels": {"sg1": {"peak": -171.2, "range": 205.0, "dynamic_factor": 1.08}}}
    show(
        ("config", config("leaning", channels=channels, nodes={"pier": node}, **PATIENT)),
        ("event", event),
        ("stats", stats("leaning", nodes={"pier": health})),
        *(reading(day, deck=2.0 * day, tilt=day / 2) for day in range(1, 6)),
        ("verdict", verdict("leaning", warnings=["tilt: past amber"])),
        choices="&period=dates&from=2026-03-02&to=2026-03-04",
    )
    assert "-171" in text_with(page, "#events", "72 km/h")
    assert "tilt" in text_with(page, "#nodes tr", "SILENT")
    page.wait_for_function(
        "() => document.querySelector('#trend .chart')?.data?.[1].y.filter(Boolean).length === 3"
    )
    assert plotted(page, "trend", "chart.layout.shapes.map((each) => each.y0)") == [-2, 2, -5, 4]
    page.select_option("#choose-against", "deck")
    page.wait_for_selector("#trend .xtitle:has-text('deck (degC)')")
    assert plotted(page, "trend", "[chart.data[1].x, chart.data[1].y]") == [[4, 6, 8], [1, 1.5, 2]]
    assert page.problems == []
    page.set_viewport_size(PHONE)
    page.wait_for_function(f"() => ({CUT_OFF})().length === 0")
    page.goto(page.eval_on_selector("#report", "(link) => link.href"))
    report = page.inner_text("body")
    assert "2026-03-04" in report and "2026-03-05 12" not in report and "2026-03-01 12" not in report
    assert page.problems == []
