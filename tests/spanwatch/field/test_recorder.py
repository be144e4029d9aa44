import subprocess

from firmware_bridge.block import Block
from firmware_bridge.wire.frames import encode_frame
from tests.support import mosquitto
from tests.support.live_site import SPANWATCH, site_toml, traffic


def test_a_triggered_logger_is_recorded_past_its_first_train(tmp_path, write_site):
    with mosquitto.Mosquitto(tmp_path) as broker, mosquitto.Subscriber(broker, ["unused"]) as node:
        site = write_site(site_toml(broker.url, top="triggered = true"))
        command = [*SPANWATCH, "record", site, tmp_path / "trains.frames", "--seconds", "9"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as recorder:
            while "Ctrl-C" not in recorder.stderr.readline():
                assert recorder.poll() is None
            node.send(encode_frame(Block(traffic(300), 0, train, last=True)) for train in (1, 2, 3))
            assert "saved 900 samples" in recorder.stderr.read()
