import pytest

from edge_runtime.site.site import Site
from firmware_bridge.errors import SpanwatchError
from tests.support.sites import gauge, rated, site_text


def test_defaults_and_paths_relative_to_the_file(write_site, tmp_path):
    site = Site.load(write_site(site_text(gauge(), rated(), '[models]\ndamage = "a/b.bundle"\n')))
    assert (site.hop, site.target_beta) == (256, 3.5)
    assert (site.state_dir, site.models.damage) == (tmp_path / "state", tmp_path / "a/b.bundle")


@pytest.mark.parametrize("name", ["A", "Brücke 7", "Bru\u0308cke", "सेतु-2", "永和桥"])
def test_a_name_may_be_in_any_script(name):
    assert Site.from_toml(site_text(name=name)).name == name


def test_a_line_that_may_hold_a_password_is_not_quoted():
    with pytest.raises(SpanwatchError, match="line 1") as caught:
        Site.from_toml("mqtt = mqtt://ann:hunter2@broker\n")
    assert "hunter2" not in str(caught.value)


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    text = site_text(gauge(column="DMS [µm/m]"), rated())
    path = tmp_path / "site.toml"
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert Site.load(path) == Site.from_toml(text, path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (site_text(windw=5), 'there is no key "windw". Did you mean "window"?'),
        (site_text(gauge(zeros=1)), 'channel "sg1": there is no key "zeros". Did you mean "zero"?'),
        (
            site_text(gauge(), rated(live_cv=0.1)),
            'member "girder": there is no key "live_cv". Did you mean "live_cov"',
        ),
        (site_text(gauge(), rated(target_beta=4)), "It belongs at the top of the file"),
        (site_text(gauge(), "[modles]\n"), 'Did you mean "models"?'),
        (site_text(gauge(), '[models]\nengine = "tf"\n'), "models: engine: 'tf' is not one of: litert, onnx"),
        (site_text(gauge(), "[models]\ndamage = 3\n"), "models: damage: expected a path"),
        (site_text(rate_hz="100"), "rate_hz: expected a number, not text in quotes"),
        (site_text(rate_hz=0), "rate_hz must be from"),
        (site_text(window=10**9), "window must be from"),
        (site_text(hop=257), "hop must be from 1 to 256"),
        (site_text(hop=0), "hop must be from 1 to 256"),
        (site_text(target_beta=-1), "target_beta must be from"),
        (site_text(band_edges_hz=[0, 80]), "band_edges_hz"),
        (
            site_text(gauge(zero="FILL IN"), rated(code="FILL IN")),
            'channel "sg1": zero\n  member "girder": code',
        ),
        (site_text(path="x"), 'there is no key "path"'),
        (site_text(gauge(), "zero = nan\n"), 'channel "sg1": zero must be a finite number'),
        (site_text(gauge(), "range = [0, inf]\n"), "range must be a finite number"),
        (site_text(gauge(range=[5, 1])), "range must be"),
        (site_text(gauge(scale=0)), "scale must not be 0"),
        (site_text(gauge(unit="g")), 'channel "sg1": unit: "g" is not a supported unit of strain'),
        (site_text(gauge(kind="strian")), 'Did you mean "strain"?'),
        (site_text(gauge(temperature="air")), "thermal_microstrain_per_degc is missing"),
        (site_text(gauge(slow=True)), "must not be slow"),
        (site_text(gauge(), gauge()), 'have the name "sg1"'),
        (
            site_text(gauge(), rated(strain="sg2")),
            'member "girder": strain: there is no channel "sg2". Did you mean',
        ),
        (site_text(gauge(kind="force", unit="kN"), rated()), "measures force, not strain"),
        (site_text(gauge(), rated(detail="EN-72")), 'member "girder": there is no detail "EN-72"'),
        (site_text('[[channel]]\nkind = "strain"\n'), "channel 1: name is missing"),
        (site_text(" "), "[[channel]]"),
        (site_text(gauge()).replace("[[channel]]", "[channel]"), "write [[channel]], in double brackets"),
        (site_text(gauge(), '[[input]]\nserial = "port"\n'), "write [input], in single brackets"),
        (site_text(gauge(), "[[member]]\nsection = {top_flange_width_mm = 300}\n"), "Unequal flanges"),
        (site_text(window=1024.0), "window: expected a whole number, with no decimal point"),
        (site_text(gauge(range=[1, 2, 3])), "range: expected a list of 2, not of 3"),
        (site_text(state_dir="~/state"), "state_dir: write the path in full"),
        ('name =\u00a0"span"\n', r'name =\xa0"span"'),
        ("", "name is missing"),
        ("name = north span\n", "not valid TOML"),
        ("a = " + "[" * 5000, "nested too deeply"),
        *(
            (site_text(name=name), "name must be")
            for name in ("a/b", "a+", "#", "..", "_gateway", "", "a\n", "a\\b")
        ),
    ],
)
def test_a_bad_site_file_names_the_key(write_site, text, message):
    with pytest.raises(SpanwatchError) as caught:
        Site.load(write_site(text))
    assert "site.toml: " in str(caught.value)
    assert message in str(caught.value)


@pytest.mark.parametrize(("content", "message"), [(b"\xff\xfe", "UTF-8"), (b"#" * 2**21, "at most 1 MiB")])
def test_a_file_that_is_no_site_file_is_refused(tmp_path, content, message):
    (tmp_path / "site.toml").write_bytes(content)
    with pytest.raises(SpanwatchError, match=message):
        Site.load(tmp_path / "site.toml")
