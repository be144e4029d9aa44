import numpy as np

from edge_runtime.site.site import Site
from edge_runtime.store.captures import SENSOR, STRUCTURAL, Captures
from firmware_bridge.block import Block
from firmware_bridge.wire.frames import FrameDecoder
from tests.support.live_site import site_toml


def test_the_quota_holds_and_sensor_faults_never_evict_a_structural_alarm(write_site):
    settings = "capture_mb = 0.008\ncapture_before_s = 1\ncapture_after_s = 1"
    site = Site.load(write_site(site_toml("mqtt://127.0.0.1", service=settings)))
    captures, folder = Captures(site), site.state_dir / "captures" / "span"
    for second in range(60):
        captures.add(Block(np.zeros((100, 1)), 100 * second, 1))
        if second % 5 == 4:
            captures.start(STRUCTURAL if second in (9, 54) else SENSOR)
        assert sum(path.stat().st_size for path in folder.glob("*")) <= 0.008 * 2**20
    saved = [FrameDecoder().feed(path.read_bytes()) for path in sorted(folder.glob("*-structural.frames"))]
    assert [[block.first_sample for block in blocks] for blocks in saved] == [
        [800, 900, 1000],
        [5300, 5400, 5500],
    ]
    assert list(folder.glob("*-sensor.frames"))
