"""What holds for every public name."""

import inspect

import pytest

import spanwatch


@pytest.mark.parametrize("name", [name for name in dir(spanwatch) if name.islower()])
def test_a_public_function_that_takes_a_path_takes_it_as_text_too(name):
    annotations = inspect.get_annotations(getattr(spanwatch, name))
    annotations.pop("return", None)
    assert [key for key, kind in annotations.items() if "Path" in str(kind) and "str" not in str(kind)] == []
