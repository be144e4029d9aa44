import subprocess
import sys

import numpy as np
import pytest
from msgspec.structs import replace

from edge_runtime.models.bundle import Bundle
from edge_runtime.models.strength.cfst import CFST
from edge_runtime.models.strength.model import MemberModel
from edge_runtime.models.strength.resistance import resistance_from_bundle
from edge_runtime.models.strength.series import gaps, resemblance
from edge_runtime.models.strength.strengthened_beams import ECC
from edge_runtime.monitor.monitor import Monitor
from edge_runtime.site.site import Site
from firmware_bridge.errors import SpanwatchError
from firmware_bridge.files.table import read_table
from spanwatch.design.member_description import describe_members
from tests.support.member_tables import (
    COLUMN,
    predicted_rows,
    spanwatch,
    true_load_kn,
    tube_bundle,
    tube_tests,
    write_rows,
)
from trainer.strength.table import Layout, read_values, with_remembered

LOAD = "predicted_peak_load_kn"
SITE = """
name = "pier"
rate_hz = 100
window = 256
[[channel]]
name = "sg"
kind = "strain"
unit = "microstrain"
[[member]]
name = "column"
code = "rated"
strain = "sg"
e_mpa = 210000
permanent_stress_mpa = -100
resistance_bundle = "{bundle}"
resistance_inputs = {{ depth_mm = {depth}, wall_mm = 4, length_mm = 500, fy_mpa = 350, fc_mpa = 40 }}
"""


def predicted(tmp_path, rows, *options):
    return predicted_rows(tube_bundle(), write_rows(tmp_path / "later.csv", rows), *options)


def test_later_studies_are_predicted_and_mostly_inside_their_intervals(tmp_path):
    tests = tube_tests(40, 3, seed=1)
    rows = predicted(tmp_path, tests)
    assert (
        np.mean(
            [abs(float(row[LOAD]) / true_load_kn(test) - 1) for row, test in zip(rows, tests, strict=True)]
        )
        < 0.05
    )
    inside = [
        float(r["low90_peak_load_kn"]) <= float(r["peak_load_kn"]) <= float(r["high90_peak_load_kn"])
        for r in rows
    ]
    assert 0.8 <= np.mean(inside) < 1
    assert rows[0]["simulation_trained"] == "ultimate_displacement_mm ductility energy_knm"


@pytest.mark.parametrize(
    ("row", "options"),
    [
        ({"D (cm)": 15, "t [mm]": 4, "L (m)": 0.5, "f_y (N/mm2)": 350, "fc' [GPa]": 0.04}, []),
        ({"Depth": 150, "wall_cm": 0.4, "length_m": 0.5, "FY_MPA": 350, "fc_kpa": 40e3, "shape": "CHS"}, []),
        ({"size": 15, "t": 4, "L": 500, "fy": 350}, ["--column", "depth_mm=size [cm]", "--set", "fc_mpa=40"]),
        (COLUMN | {"width_mm": 0, "E": 210_000}, []),
        ({"D": 150, "t": 4, "span_m": 0.5, "fy": 350, "fc": 40}, ["--column", "length_mm=span_m"]),
        (COLUMN | {"study": "=cmd()", "peak_load_kn": "not tested", LOAD: 1}, ["--engine", "onnx"]),
    ],
)
def test_a_table_as_people_save_it_gives_the_same_answer(tmp_path, row, options):
    (found,) = predicted(tmp_path, [row], *options)
    assert float(found[LOAD]) == pytest.approx(
        MemberModel.load(tube_bundle()).predict(**COLUMN).value["peak_load_kn"][0], 5e-3
    )
    assert found["outside_domain"] == "0" and not found.get("study", "").startswith("=")


@pytest.mark.parametrize(
    ("change", "note", "has_number"),
    [
        ({"depth_mm": 900}, "beyond the training rows in depth_mm", True),
        ({"depth_mm": 105, "length_mm": 800}, "length / width", True),
        ({"shape": "square", "width_mm": 150}, "shape", True),
        ({"frp_layers": 2, "frp_e_mpa": 230}, "looks like GPa", True),
        ({"fy_mpa": 3e5}, "fy_mpa is outside", True),
        ({"fc_mpa": 1e-9, "depth_mm": 1e11}, "outside", True),
        ({"wall_mm": 80}, "no room for a core", False),
        ({"fc_mpa": ""}, "fc_mpa is missing", False),
        ({"length_mm": -1}, "length_mm is not above 0", False),
        ({"frp_e_mpa": 230e3}, "frp_thickness_mm is missing", False),
        ({"eccentricity_mm": 20}, "eccentric", False),
        ({"e (mm)": 20}, "eccentric", False),
        ({"e_cm": 2}, "eccentric", False),
    ],
)
def test_a_strange_row_is_flagged_and_leaves_the_others_alone(tmp_path, change, note, has_number):
    usual, strange = predicted(tmp_path, [COLUMN, COLUMN | change])
    assert (usual["outside_domain"], strange["outside_domain"]) == ("0", "1")
    assert note in strange["prediction_note"] and bool(strange[LOAD]) == has_number


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ({"depth_mm": 150, "wall_mm": 4}, [], "no column for length_mm, fy_mpa, fc_mpa"),
        (COLUMN | {"shape": "oval"}, [], 'line 2: "oval" is not one of circular, rectangular'),
        (COLUMN, ["--column", "dept=depth_mm"], 'Did you mean "depth_mm"'),
        (COLUMN, ["--column", "fy_mpa=depth_mm"], "must be in MPa, not mm. It is read as fy_mpa"),
        (COLUMN | {"wall_mm": 0}, [], "no row can be predicted; line 2"),
    ],
)
def test_a_table_that_cannot_be_read_is_refused_with_the_cause(tmp_path, row, options, message):
    result = spanwatch("predict", tube_bundle(), write_rows(tmp_path / "bad.csv", [row]), *options)
    assert result.exit_code == 1 and message in result.stderr and not result.stdout


def test_letter_case_tells_the_bars_strength_from_the_beams(tmp_path):
    beam = dict.fromkeys(
        ["b", "h", "l_0", "f_c", "f_t", "A_s", "f_y", "d_t", "s_t", "f_t,ECC", "f_c,ECC", "t"], 1
    )

    def read(**more):
        return read_values(read_table(write_rows(tmp_path / "a.csv", [beam | more])), ECC, Layout(), True)

    values = read(F_u=45, f_u=600)
    assert (values["moment_knm"][0], values["fu_mpa"][0], values["ecc_top_mm"][0]) == (45, 600, 0)
    assert read(f_u=600, **{"t\u2032": 20})["ecc_top_mm"][0] == 20
    assert np.isnan(read(f_u=600)["moment_knm"][0])
    assert read(Fu=600, M_u=45)["fu_mpa"][0] == 600
    with pytest.raises(SpanwatchError, match='"F_u" could be fu_mpa or moment_knm'):
        read(F_u=45)


@pytest.mark.parametrize(
    ("lengths", "expected_mm"), [({"h": 150, "L": 500}, 500), ({"H": 450, "L": 500}, 450)]
)
def test_a_remembered_header_does_not_capture_another_column(tmp_path, lengths, expected_mm):
    table = read_table(write_rows(tmp_path / "a.csv", [{"D": 150, "t": 4, "fy": 350, "fc": 40, **lengths}]))
    layout = with_remembered(Layout(), {"length_mm": "H"}, table, CFST)
    assert read_values(table, CFST, layout)["length_mm"][0] == expected_mm


@pytest.mark.parametrize("width", [1, 12, 13, 60])
def test_resemblance_is_the_least_gap_to_a_series(width):
    random = np.random.default_rng(width)
    specimens = random.normal(size=(9, width))
    rows = np.vstack([specimens[:2], random.normal(size=(35, width))])
    measures = resemblance(rows, specimens, [0, 1, 5])
    for place, series in enumerate(np.split(specimens, [1, 5])):
        gap = gaps(rows[:, None], series)
        each, overall = gap.min(axis=1), gap.mean(axis=2).min(axis=1)
        expected = np.column_stack([each, np.exp(-each), overall, np.exp(-overall)])
        assert measures[:-2, place] == pytest.approx(expected.T, abs=1e-3)


def test_a_known_series_gets_its_own_offset_back_only_from_a_series_memory(tmp_path):
    tests, bundle = tube_tests(), tmp_path / "a.bundle"
    table = write_rows(tmp_path / "a.csv", tests)
    options = ["--quick", "--folds", 2, "--steps", 120, "--series-memory"]
    assert "holds the training rows" in spanwatch("train", "cfst", table, "--out", bundle, *options).stdout
    columns = {name: np.array([test[name] for test in tests]) for name in (*COLUMN, "peak_load_kn")}
    tested = columns.pop("peak_load_kn")
    recalled, alone = (MemberModel.load(path).predict(**columns).value for path in (bundle, tube_bundle()))
    assert np.abs(recalled["peak_load_kn"] / tested - 1).mean() < 0.025
    assert np.abs(alone["peak_load_kn"] / tested - 1).mean() > 0.035
    assert Bundle.load(bundle).manifest.metrics == Bundle.load(tube_bundle()).manifest.metrics


def test_predict_needs_only_the_slim_install(tmp_path):
    heavy = ["torch", "scipy", "pandas", "sklearn", "onnxruntime"]
    script = f"import sys; sys.modules.update(dict.fromkeys({heavy})); import spanwatch.__main__"
    table = write_rows(tmp_path / "one.csv", [COLUMN])
    done = subprocess.run(
        [sys.executable, "-c", script, "predict", tube_bundle(), table], capture_output=True, text=True
    )
    assert LOAD in done.stdout, done.stderr


def test_a_rated_member_takes_its_resistance_from_the_bundle(write_site):
    site = Site.load(write_site(SITE.format(bundle=tube_bundle(), depth=150)))
    mean_mpa, cov = resistance_from_bundle(site.members[0])
    stiffness_n = 210e3 * np.pi * (75**2 - 71**2) + 33_346 * np.pi * 71**2
    assert mean_mpa == pytest.approx(210e3 * true_load_kn(COLUMN) * 1e3 / stiffness_n, rel=0.08)
    assert 0.03 < cov < 0.15
    annex_c_mpa = mean_mpa * np.exp(-0.8 * 3.8 * cov)  # the code's short form, for a small CoV
    assert describe_members(site)["column"].capacity_mpa == pytest.approx(annex_c_mpa, rel=0.01)
    wave = np.abs(np.sin(np.arange(256) / 20))[:, None]
    light, heavy = (Monitor(site).feed(-microstrain * wave)[0] for microstrain in (100, 1200))
    assert (light.state, heavy.state) == ("safe", "unsafe") and heavy.pf > 1e-3


def test_a_rated_member_outside_the_domain_is_refused(write_site):
    with pytest.raises(SpanwatchError, match=r'member "column".*does not cover.*depth_mm'):
        Monitor(Site.load(write_site(SITE.format(bundle=tube_bundle(), depth=900))))


def test_a_rated_member_is_refused_a_doubtful_input(write_site):
    text = SITE.format(bundle=tube_bundle(), depth='150, fc_specimen = "cube"')
    with pytest.raises(SpanwatchError, match="taken as a cylinder strength"):
        resistance_from_bundle(Site.load(write_site(text)).members[0])


def test_a_model_never_scored_by_study_does_not_set_a_small_scatter(write_site, monkeypatch):
    member = Site.load(write_site(SITE.format(bundle=tube_bundle(), depth=150))).members[0]
    model = MemberModel.load(tube_bundle())
    unproven = MemberModel(model.family, replace(model.metadata, by_study=False), model.engine)
    monkeypatch.setattr(MemberModel, "load", lambda path: unproven)
    assert resistance_from_bundle(member)[1] == 0.2
