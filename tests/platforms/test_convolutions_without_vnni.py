"""An x86 without VNNI sums pairs of signed products in 16 bits, which full-sized weights would overflow."""

import os
import sys

import numpy as np
import pytest

from tests.support.programs import run
from trainer.core.export import export_bundle
from trainer.core.loop import Recipe, fit
from trainer.core.network import Network

pytestmark = [pytest.mark.platform, pytest.mark.timeout(600)]
PREDICT = """import sys, numpy
from edge_runtime.models.bundle import Bundle
outputs = Bundle.load(sys.argv[1]).model("onnx").predict({"x": numpy.load(sys.argv[2])})
numpy.savez(sys.argv[3], **outputs)
"""


def test_convolutions_of_the_largest_weights_and_inputs_do_not_overflow(tmp_path):
    network, rows = Network(), np.random.default_rng(0).choice([0.0, 1.0], (200, 1536), p=[0.2, 0.8])
    x = network.input("x", 1536)
    # Channels, filters and groups: plain ones, joined ones, grouped ones and depthwise ones.
    for shape in ((32, 32, 1), (4, 16, 1), (3, 5, 1), (32, 8, 2), (32, 64, 32), (32, 32, 32), (6, 6, 6)):
        channels, filters, groups = shape
        ones = np.ones((filters, 5, channels // groups))
        network.output(
            str(shape), network.conv1d(x, channels, filters, 5, padding=2, groups=groups, weights=ones)
        )
    fit(network, None, {"x": rows}, recipe=Recipe(epochs=0, qat_epochs=0))
    bundle = export_bundle(network, tmp_path / "a.bundle", "test", {"x": rows})
    np.save(tmp_path / "rows.npy", rows)
    haswell = ["qemu-x86_64-static", "-cpu", "Haswell", sys.executable, "-c", PREDICT]
    environment = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}
    run(*haswell, bundle.path, tmp_path / "rows.npy", tmp_path / "outputs.npz", env=environment)
    for name, expected in bundle.model("onnx").predict({"x": rows}).items():
        np.testing.assert_array_equal(np.load(tmp_path / "outputs.npz")[name], expected, name)
