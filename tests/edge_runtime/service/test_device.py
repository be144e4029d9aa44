import subprocess
import sys

import pytest

SCRIPT = """
import numpy as np
from edge_runtime.service import device

samples = np.random.default_rng(0).normal(size=(64, 64))
before = np.linalg.svd(samples)[1], device.resident_mb(), device.allocated_mb()
device.release_start_up_pages()
assert device.resident_mb() < before[1] - 3 and device.allocated_mb() > before[2] - 0.5
assert (np.linalg.svd(samples)[1] == before[0]).all()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_libraries_work_as_before_once_their_pages_are_released():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
