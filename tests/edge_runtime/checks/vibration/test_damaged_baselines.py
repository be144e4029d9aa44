"""A baseline that was damaged or edited is refused by name. It never raises anything else, at any time."""

import copy
import json
import random
import shutil

import numpy as np
import pytest

from edge_runtime.models.baseline.baseline import Baseline, read_stored, write_stored
from spanwatch import Monitor, Site, SpanwatchError, read_features, score_table
from tests.support.released import RELEASED
from trainer.baseline.tables import TableBaseline

KINDS = {Baseline: "footbridge/state/footbridge.baseline", TableBaseline: "tables/table.baseline"}
STRANGERS = [None, True, "x", "", 0, -1, 1, 2, 0.5, 1e-300, 1e300, -1e300, 10**9, 10**400, [], {}, [[]], [1]]
EDITS = 300


def edited(document, chance):
    """A copy with one part replaced, dropped, doubled or wrapped. Each field is about as likely."""
    parent = document = copy.deepcopy(document)
    key = chance.choice([*document, *12 * ["content"]])
    while parent[key] and isinstance(parent[key], dict | list) and chance.random() < 0.9:
        parent = parent[key]
        key = chance.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        if isinstance(parent[key], list) and chance.random() < 0.35:
            break
    part, how = parent[key], chance.choice(["replace", "replace", "drop", "double", "wrap"])
    if how == "drop":
        del parent[key]
    elif how == "double" and isinstance(part, list | str | int | float):
        parent[key] = part * 2
    else:
        parent[key] = [part] if how == "wrap" else chance.choice(STRANGERS)
    return document


@pytest.fixture(params=KINDS, ids=lambda kind: kind.__name__)
def kind(request):
    return request.param


@pytest.fixture
def path(tmp_path, kind):
    (tmp_path / "state").mkdir()
    return shutil.copyfile(RELEASED / KINDS[kind], tmp_path / "state/footbridge.baseline")


@pytest.fixture
def use(tmp_path, kind, path):
    if kind is TableBaseline:
        table = read_features(RELEASED / "tables/features.csv").rows(60, 70)
        return lambda: score_table(read_stored(path, kind), table)
    text = (RELEASED / "footbridge/site.toml").read_text().partition("[models]")[0]
    site, samples = Site.from_toml(text, tmp_path / "site.toml"), np.load(RELEASED / "footbridge/later.npy")

    def watch():
        monitor = Monitor(site)
        monitor.feed(np.tile(samples, (5, 1)))
        return monitor.modes(), monitor.snapshot()

    return watch


# What an earlier test left open may be collected during this one.
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_an_edit_of_one_without_a_checksum_is_refused_or_harmless(path, use):
    document, chance, refusals = json.loads(path.read_text()), random.Random(0), []
    for _ in range(EDITS):
        path.write_text(json.dumps(edited(document, chance)))
        try:
            use()
        except SpanwatchError as error:
            refusals.append(str(error))
    assert len(refusals) > EDITS / 2
    assert [text for text in refusals if path.name not in text and "no numeric column" not in text] == []


def test_any_change_to_one_with_a_checksum_is_refused(kind, path, use):
    write_stored(path, read_stored(path, kind))
    whole, chance = path.read_bytes(), random.Random(0)
    document = json.loads(whole)
    path.write_text(json.dumps(document, indent=2, sort_keys=True))
    use()
    edits = (edited(document, chance) for _ in range(60))
    spoilt = [json.dumps(each).encode() for each in edits if each.get("content") != document["content"]]
    spoilt += [whole[: chance.randrange(len(whole))] for _ in range(10)] + [b"[" * 100_000, b"\xff" * 9]
    for content in spoilt:
        path.write_bytes(content)
        with pytest.raises(SpanwatchError, match=rf"{path.name}: this baseline cannot be read"):
            use()
