import pytest

from tests.support.fuzzing import fuzz


@pytest.mark.parametrize(
    ("reader", "inputs", "least_share"),
    [
        ("frames", 4000, 0.3),
        ("lines", 4000, 0.9),
        ("json", 4000, 0.1),
        ("makers_json", 1500, 0.1),
        (".csv", 60, 0.5),
        (".toa5", 60, 0.5),
        (".zip", 60, 0.3),
        ("site_file", 800, 0.04),
        ("bundle", 150, 0.15),
    ],
)
def test_no_input_crashes_or_hangs_a_reader(reader, inputs, least_share, tmp_path):
    accepted, failures = fuzz(reader, inputs, tmp_path)
    assert failures == {}
    assert accepted > least_share * inputs, "too few inputs reached what lies behind the reader"
