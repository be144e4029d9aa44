"""Follows the README and every guide from top to bottom, block by block, as `reader.py` describes."""

import os
import re
import shlex
import shutil
import threading
import tty
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from spanwatch import Block, encode_frame
from tests.manual import pages
from tests.manual.pages import GUIDES, blocks
from tests.manual.reader import Reader, shows
from tests.support.mosquitto import Mosquitto, free_port

FOLLOWED = ["README.md", *GUIDES, "docs/reference/python-api.md"]

# Pages that tell the reader to go on with another page's files.
STARTS_FROM = {
    "README.md": "docs/guides/monitor.md",
    "docs/reference/python-api.md": "docs/guides/monitor.md",
    "docs/guides/operate.md": "docs/guides/monitor.md",
    "docs/guides/deploy.md": "docs/guides/operate.md",
    "docs/guides/fleets.md": "docs/guides/operate.md",
}

# By page and the start of the block. test_pages.py still checks their options against the command line.
NOT_RUN = {
    ("README.md", "make test"): "it is this suite",
    ("README.md", "python3 -m venv"): "it needs a package index; tests/platforms/test_install.py does it",
    (
        "docs/guides/deploy.md",
        "sudo apt install",
    ): "it needs root; tests/platforms/test_arm_kits.py builds kits",
    ("docs/guides/deploy.md", "tar -xzf"): "it needs the device and root; test_arm_kits.py emulates both",
    (
        "docs/guides/deploy.md",
        "spanwatch kit site.toml --target pi-bookworm --card",
    ): "it needs a flashed card",
    ("docs/guides/listening.md", "scrape_configs:"): "it is part of a Prometheus server's own file",
    ("docs/guides/sensor-node.md", "SpanwatchSender<"): "it needs a board; test_sensor_node.py emulates one",
}

# Added to these commands: the least work that each allows, and its default port, which a free one replaces.
EXTRA_OPTIONS = {
    "spanwatch bench": "--runs 20",
    "spanwatch demo": "--pace 10000",
    "spanwatch train cfst": "--quick --folds 2 --steps 20",
    "spanwatch train table": "--quick --folds 2 --steps 20",
    "spanwatch train damage": "--runs 20 --folds 2",
    "spanwatch train rc-beam": "--every 400 --epochs 2 --max-width-mm 5000",
    "spanwatch train reliability": "--steps 50 --folds 0",
    "spanwatch watch": "--port 8050",
    "mosquitto_sub": "-p 1883",
    "dask scheduler": "--port 8786 --dashboard-address 127.0.0.1:0",
    "dask worker": "--dashboard-address 127.0.0.1:0",
}
FEW_EPOCHS = Path(__file__).with_name("few_epochs.py")


def adapted(block, stand_ins):
    text = block.text.replace("make demo", "spanwatch demo")
    if block.language == "sh":
        text = text.replace("\\\n", "")
        for command, options in EXTRA_OPTIONS.items():
            text = re.sub(rf"^{command}\b[^#|\n]*", rf"\g<0> {options} ", text, flags=re.MULTILINE)
        text = text.replace("spanwatch train damage", f"python {shlex.quote(str(FEW_EPOCHS))} train damage")
    named = re.compile(rf"(?<![\w.])({'|'.join(stand_ins)})(?!\w)")
    return replace(block, text=named.sub(lambda found: str(stand_ins[found[0]]), text))


def is_listed(page, block):
    return any(page == listed and block.text.startswith(start) for listed, start in NOT_RUN)


@contextmanager
def sensor_node():
    """A pty on which one unloaded gauge is sent, faster than real time, to whoever opens it."""
    node, port = os.openpty()
    tty.setraw(port)
    os.set_blocking(node, False)
    stopped = threading.Event()

    def send():
        counts = np.array([[5119], [5121]] * 50, np.int32)
        for first_sample in count(0, len(counts)):
            if stopped.wait(0.05):
                return
            with suppress(BlockingIOError):
                os.write(node, encode_frame(Block(counts, first_sample, 1)))

    sender = threading.Thread(target=send)
    sender.start()
    try:
        yield os.ttyname(port)
    finally:
        stopped.set()
        sender.join()
        os.close(node)
        os.close(port)


@pytest.fixture(scope="module")
def follow(tmp_path_factory):
    """Follows a page, once, and gives the folder that its reader is left with."""
    folders = {}

    def follow_page(page):
        if page in folders:
            return folders[page]
        folder = tmp_path_factory.mktemp("manual") / "work"
        if page in STARTS_FROM:
            shutil.copytree(follow_page(STARTS_FROM[page]), folder)
        folder.mkdir(exist_ok=True)
        with pytest.MonkeyPatch.context() as patch, sensor_node() as port, Reader() as reader:
            patch.chdir(folder)
            stand_ins = {"1883": broker.port, "8050": free_port(), "8786": free_port(), "/dev/ttyACM0": port}
            for block in blocks(page):
                if not is_listed(page, block):
                    reader.follow(adapted(block, stand_ins))
        folders[page] = folder
        return folder

    with Mosquitto(tmp_path_factory.mktemp("broker")) as broker:
        yield follow_page


@pytest.mark.parametrize("page", FOLLOWED)
def test_a_reader_can_follow(page, follow):
    assert blocks(page)
    follow(page)


@pytest.mark.parametrize(("page", "start"), NOT_RUN)
def test_each_exception_names_one_block(page, start):
    assert sum(block.text.startswith(start) for block in blocks(page)) == 1


@pytest.mark.parametrize(
    ("language", "marks", "text"),
    [
        ("console", {}, "$ true"),
        ("sh", {"skip": ""}, "true"),
        ("sh", {}, "false | cat\ntrue"),
        ("text", {}, "x"),
    ],
)
def test_a_block_that_is_unknown_or_wrong_fails(language, marks, text, tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    with pytest.raises((AssertionError, pytest.fail.Exception)), Reader() as reader:
        reader.follow(pages.Block("page.md:1", language, marks, text))


@pytest.mark.parametrize(
    ("shown", "is_shown"),
    [
        ("safe 1.0 ms\nunsafe 2.7", True),
        ("unsafe ...", True),
        ("unsafe 2.7\nsafe 1.0 ms", False),
        ("safe 2.7", False),
        ("unsafe 2.", False),
    ],
)
def test_shown_output_must_be_whole_lines_in_order(shown, is_shown):
    assert shows(shown, "safe 10.25 ms\nunknown\nunsafe 2.7\n") == is_shown
