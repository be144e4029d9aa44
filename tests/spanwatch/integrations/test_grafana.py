"""The Grafana dashboard's queries on a real InfluxDB.

Telegraf itself is not run: `flattened` does what its manual says of the JSON parser.
"""

import json
import os
import subprocess
import time
from datetime import datetime
from pathlib import Path
from urllib.error import URLError
from urllib.parse import urlencode

import msgspec
import pytest

from edge_runtime.messages.stats import Latency, Stats
from edge_runtime.signals.clock import iso_time
from tests.support import mosquitto
from tests.support.payloads import verdict
from tests.support.programs import installed
from tests.support.watching import fetch

FOLDER = Path(__file__).parents[3] / "integrations"
TELEGRAF = msgspec.toml.decode((FOLDER / "telegraf" / "spanwatch-to-influxdb.conf").read_text())
DASHBOARD = json.loads((FOLDER / "grafana" / "spanwatch-influxdb-dashboard.json").read_text())
MACROS = {"${site:regex}": "north\\-span", "$timeFilter": "time > now() - 6h", "$__interval": "1m"}
MACROS["$stale_after"] = DASHBOARD["templating"]["list"][2]["current"]["value"]


def flattened(value, key=""):
    if isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flattened(inner, f"{key}_{name}" if key else name)
    else:
        yield key, value


def line_protocol(topic, payload):
    (plugin,) = (each for each in TELEGRAF["inputs"]["mqtt_consumer"] if each["topics"][0].endswith(topic))
    values = dict(flattened(payload))
    tags = [f"{key}={values[key]}" for key in plugin["tag_keys"]]
    fields = [f"{key}={float(value)}" for key, value in values.items() if type(value) in (int, float)]
    fields += [
        f"{key}={json.dumps(values[key])}" for key in plugin.get("json_string_fields", []) if key in values
    ]
    time_s = msgspec.convert(values[plugin["json_time_key"]], datetime).timestamp()
    return f"{','.join([plugin['name_override'], *tags])} {','.join(fields)} {round(time_s * 1e9)}"


@pytest.fixture
def influxdb(tmp_path):
    address = f"127.0.0.1:{mosquitto.free_port()}"
    settings = {"HTTP_BIND_ADDRESS": address, "BIND_ADDRESS": f"127.0.0.1:{mosquitto.free_port()}"}
    settings |= {f"{name}_DIR": str(tmp_path / name) for name in ("META", "DATA", "DATA_WAL")}
    settings |= {"REPORTING_DISABLED": "true"}
    environment = os.environ | {f"INFLUXDB_{key}": value for key, value in settings.items()}

    def answers():
        try:
            return fetch(f"http://{address}/ping").status == 204
        except URLError:
            return False

    with subprocess.Popen(
        [installed("influxd"), "-config", os.devnull], env=environment, stderr=subprocess.DEVNULL
    ) as server:
        try:
            mosquitto.wait_for(answers, "InfluxDB")
            yield f"http://{address}"
        finally:
            server.kill()


def test_every_query_finds_what_telegraf_is_set_to_store(influxdb):
    database = TELEGRAF["outputs"]["influxdb"][0]["database"]

    def query(text):
        for macro, value in MACROS.items():
            text = text.replace(macro, value)
        (result,) = json.load(fetch(f"{influxdb}/query", urlencode({"db": database, "q": text}).encode()))[
            "results"
        ]
        assert "error" not in result, (text, result)
        return result.get("series")

    query(f"CREATE DATABASE {database}")
    now = iso_time(time.time() - 1)
    stats = dict.fromkeys(Stats.__struct_fields__, 1) | {"site": "north-span", "time": now}
    stats["latency_ms"] = dict.fromkeys(Latency.__struct_fields__, 1)
    unsafe = verdict(state="unsafe", reasons=["girder: overload"], warnings=["sg1: drift"], time=now)
    points = [line_protocol("verdict", unsafe), line_protocol("stats", stats)]
    fetch(f"{influxdb}/write?db={database}", "\n".join(points).encode())

    queries = [target["query"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
    for text in [*queries, DASHBOARD["templating"]["list"][1]["query"]]:
        series = query(text)
        assert series and None not in series[0]["values"][0], text
