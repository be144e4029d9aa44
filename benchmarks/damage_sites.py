"""Three simulated bridges with accelerometers alone, each set up as a user would: a baseline, then a twin."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from edge_runtime.site.site import Site
from tests.support import four_girder_bridge, other_bridge
from trainer.baseline.recordings import learn_site_baseline
from trainer.damage.from_twin import twin_source
from trainer.damage.train import train_damage
from trainer.twin import demo_bridge

RECORD_S = 600
BEAM_SITE = """name = "mill-lane"
rate_hz = 100
channel = [
  {name = "acc1", kind = "acceleration", unit = "m/s2", position_m = 8.0},
  {name = "acc2", kind = "acceleration", unit = "m/s2", position_m = 17.0},
  {name = "acc3", kind = "acceleration", unit = "m/s2", position_m = 42.0},
  {name = "deck", kind = "temperature", unit = "degC"},
]
twin = {spans_m = [30.0, 30.0], mass_kg_per_m = 3000, ei_knm2 = 6.0e6}
scenario = [
  {name = "healthy"},
  {name = "cracked", stiffness_loss = 0.10, zones_m = [[10.5, 13.5]], unsafe = true},
]
"""
HEALTHY = Site.from_toml(BEAM_SITE).scenarios[0]


class Bridge(NamedTuple):
    write_site: Callable
    healthy: Callable
    """Takes a generator and the deck's degC, and gives `RECORD_S` of samples."""
    degc: tuple[float, float]
    baseline_hours: int


def _write_beam_site(folder):
    (folder / "site.toml").write_text(BEAM_SITE)
    return folder / "site.toml"


def _demo(rng, degc):
    return demo_bridge.simulate("DS-0", RECORD_S, temperature_degc=degc, seed=rng.integers(2**62))[:, 2:]


def _other(rng, degc):
    return other_bridge.record(rng, HEALTHY, RECORD_S, degc, gauges_m=())


def _four_girders(rng, degc):
    return four_girder_bridge.record(rng, "DS-0", RECORD_S, degc)


BRIDGES = {
    "guide": Bridge(_write_beam_site, _demo, (6.0, 17.5), 4),
    "other-beam": Bridge(_write_beam_site, _other, (-9.0, 34.0), 24),
    "four-girders": Bridge(four_girder_bridge.write_site, _four_girders, (-9.0, 34.0), 24),
}


def commission(bridge, folder, rng):
    """The site, with its baseline learned and its classifier trained."""
    path = bridge.write_site(folder)
    temperatures = np.linspace(*bridge.degc, bridge.baseline_hours * 3600 // RECORD_S)
    np.save(folder / "healthy.npy", np.vstack([bridge.healthy(rng, degc) for degc in temperatures]))
    learn_site_baseline(Site.load(path), [folder / "healthy.npy"])
    train_damage(twin_source(Site.load(path)), folder / "damage.bundle")
    path.write_text(f'{path.read_text()}\n[models]\ndamage = "damage.bundle"\n')
    return Site.load(path)
