import runpy
import subprocess
import sys
from pathlib import Path

from tests.support import mosquitto
from tests.support.payloads import publish, verdict

TESTS = Path(__file__).parents[1]
EXAMPLES = TESTS.parent / "examples"


def test_embedded_monitor():
    output = subprocess.check_output([sys.executable, EXAMPLES / "embedded_monitor.py"], text=True)
    lines = [line.split() for line in output.splitlines()]
    assert [line[0] for line in lines] == ["safe", "safe", "unsafe", "safe"]
    miners = [float(line[4]) for line in lines]
    assert miners == sorted(set(miners))


def test_subscriber(tmp_path):
    with mosquitto.Mosquitto(tmp_path) as broker, mosquitto.Subscriber(broker, ["unused"]) as device:
        command = [sys.executable, EXAMPLES / "subscriber.py", broker.url]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as example:
            try:
                assert example.stdout.readline() == "Listening\n"
                for state in ("safe", "safe", "unsafe"):
                    publish(device, "verdict", verdict(state=state))
                assert [example.stdout.readline().split()[2] for _ in range(2)] == ["safe", "unsafe"]
            finally:
                example.terminate()


def test_train_your_own_network(tmp_path, monkeypatch, capsys):
    folder = tmp_path / "new"
    monkeypatch.setattr("sys.argv", ["train", str(folder)])
    runpy.run_path(str(EXAMPLES / "train_your_own_network.py"))
    assert float(capsys.readouterr().out.split()[-2]) < 2
    assert sorted(file.name for file in folder.iterdir()) == ["column.bundle", "column.html"]


def test_every_example_is_named_by_a_test():
    all_tests = "".join(path.read_text(encoding="utf-8") for path in TESTS.rglob("test_*.py"))
    assert [path.name for path in EXAMPLES.glob("*.py") if path.name not in all_tests] == []
