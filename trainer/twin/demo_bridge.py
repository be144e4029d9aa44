"""The bridge of `spanwatch demo`: its site file, and samples of it in any state."""

import json
from functools import cache
from pathlib import Path

import numpy as np

from edge_runtime.site.site import Site
from firmware_bridge.arrays import Singles
from trainer.twin.conditions import Vehicle, draw_conditions
from trainer.twin.simulator import Simulator
from trainer.twin.site_twin import twin_of

SITE_PATH = Path(__file__).with_name("demo-bridge.toml")
BUNDLE_PATH = Path(__file__).with_name("demo-bridge.bundle")
ABNORMAL_LOAD_KN = 2800.0
CRAWL_M_S = 6.0


def site_text() -> str:
    """The site file with its shipped classifier. The caller appends `[input]` and `[output]`."""
    bundle = json.dumps(str(BUNDLE_PATH), ensure_ascii=False)
    return f"{SITE_PATH.read_text(encoding='utf-8')}\n[models]\ndamage = {bundle}\n"


def simulate(
    state: str, duration_s: float, *, overload: bool = False, temperature_degc: float = 14.0, seed: int = 0
) -> Singles:
    """Simulates the demo bridge under random traffic, and gives samples x channels in the site's units.

    Args:
        state: The damage state, from "DS-0", which is healthy, to "DS-4".
        duration_s: The length of the record. It has 100 samples a second.
        overload: Whether an abnormal load crosses. It enters a quarter of the way through, and takes 13 s.
        temperature_degc: The deck's temperature.
        seed: Fixes the traffic and the noise.
    """
    simulator, rng = _simulator(state), np.random.default_rng(seed)
    conditions = draw_conditions(simulator.twin, simulator.model, duration_s, rng)
    conditions.temperature_degc = temperature_degc
    if overload:
        conditions.vehicles.append(Vehicle(duration_s / 4, ABNORMAL_LOAD_KN, CRAWL_M_S, 8, 1.5))
    return np.ascontiguousarray(simulator.run(conditions, rng).T)


@cache
def _simulator(state: str) -> Simulator:
    site = Site.load(SITE_PATH)
    scenario = {scenario.name: scenario for scenario in site.scenarios}[state]
    return Simulator(twin_of(site), site.rate_hz, scenario)
