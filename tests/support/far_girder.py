"""Gauges and accelerometers on the four-girder bridge, under traffic in which every vehicle is known."""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from edge_runtime.monitor.monitor import Monitor
from edge_runtime.site.site import Site
from tests.support.four_girder_bridge import ALONG_M, RATE_HZ, SPAN_M, STEP_M, modes, under_lane
from tests.support.sites import gauge, rated, site_text, toml_keys

FINE, DEPTH_M = 4, 0.75
SENSORS = {
    **{f"sg{girder + 1}": (girder, 15.0) for girder in range(4)},
    "a1": (0, 9.0),
    "a2": (0, 18.0),
    "a3": (3, 12.0),
    "a4": (3, 22.5),
}
"""The girder and the place of each. The far girder's temporary gauge is sg4."""
HEAVIEST_KN, PERMANENT_MPA = 420, 80
LORRY, CAR = ((0, 0.25), (3.8, 0.35), (9.5, 0.4)), ((0, 0.5), (2.7, 0.5))


class Vehicle(NamedTuple):
    enters_s: float
    weight_kn: float
    lane: int
    speed_m_s: float = 20.0
    parks_s: float = 0.0
    """How long it stands at midspan."""


def traffic(rng, duration_s, per_minute=4):
    def vehicle():
        weight_kn = rng.triangular(80, 250, HEAVIEST_KN) if rng.random() < 0.3 else rng.uniform(10, 30)
        speed_m_s = np.clip(rng.normal(20, 4), 10, 30)
        return Vehicle(rng.uniform(0, duration_s), weight_kn, int(rng.integers(2)), speed_m_s)

    return [vehicle() for _ in range(rng.poisson(per_minute * duration_s / 60))]


def _at(shapes, name):
    girder, place_m = SENSORS[name]
    node = round(place_m / STEP_M)
    if name.startswith("a"):
        return shapes[girder, node]
    return -1e6 * DEPTH_M * np.diff(shapes[girder, node - 1 : node + 2], 2, axis=0)[0] / STEP_M**2


def design_model(names):
    """The arrays of a model file, 4 % too stiff."""
    natural, shapes = modes("DS-0", as_built=False)
    return {
        "frequency_hz": natural / (2 * np.pi),
        "channels": list(names),
        "shapes": np.array([_at(shapes, name) for name in names]),
        "lane_m": ALONG_M,
        "lane_shapes": np.array([under_lane(shapes, lane) for lane in (0, 1)]),
    }


def record(rng, names, duration_s, vehicles, degc=20.0):
    """Samples x the named sensors, with their noise."""
    natural, shapes = modes("DS-0", as_built=True)
    natural, rate_hz = natural * np.sqrt(1 - 0.0025 * (degc - 20)), RATE_HZ * FINE
    forces = 2.0 * rng.standard_normal((len(natural), round(duration_s * rate_hz)))
    for vehicle in vehicles:
        times_s = np.arange(int(((SPAN_M + 10) / vehicle.speed_m_s + vehicle.parks_s) * rate_hz)) / rate_hz
        parked_s = np.clip(times_s - (SPAN_M / 2 + 5) / vehicle.speed_m_s, 0, vehicle.parks_s)
        front_m = vehicle.speed_m_s * (times_s - parked_s)
        pace = np.gradient(front_m) * rate_hz / 20
        path = under_lane(shapes, vehicle.lane, rng.normal(0, 0.25))
        bounce = 0.03 * np.sin(2 * np.pi * rng.uniform(1.5, 3.5) * times_s + rng.uniform(0, 7))
        during = forces[:, int(vehicle.enters_s * rate_hz) :][:, : len(times_s)]
        for behind_m, share in LORRY if vehicle.weight_kn > 50 else CAR:
            rough = lfilter([0.04], [1, -0.7], rng.standard_normal(len(times_s)))
            per_newton = np.array([np.interp(front_m - behind_m, ALONG_M, each, 0, 0) for each in path.T])
            wheel_n = 1e3 * vehicle.weight_kn * share * (1 + pace * (bounce + rough))
            during += (per_newton * wheel_n)[:, : during.shape[1]]
    for row, omega in zip(forces, natural, strict=True):
        radius = np.exp(-(0.2 + 0.7e-4 * omega**2) / rate_hz)
        poles = np.array([1, -2 * radius * np.cos(omega / rate_hz), radius**2])
        row[:] = lfilter([0, poles.sum() / omega**2], poles, row)
    heard = natural < 2 * np.pi * 0.45 * RATE_HZ
    columns = []
    for name in names:
        if name.startswith("a"):
            motion = np.diff(_at(shapes, name) * heard @ forces, 2, prepend=0, append=0) * rate_hz**2
            columns.append(motion[::FINE] + rng.normal(0.02, 0.002, len(motion) // FINE))
        else:
            strain = _at(shapes, name) @ forces[:, ::FINE]
            columns.append(strain + rng.normal(0, 0.5, len(strain)))
    return np.column_stack(columns)


def far_girder_site(names, *tables, member=None, **keys):
    """The text of a site whose one member is the far girder. It is overloaded at 400 microstrain."""
    channels = [
        "[[channel]]\n" + toml_keys({"name": name, "kind": "acceleration", "unit": "m/s2"})
        if name.startswith("a")
        else gauge(name)
        for name in names
    ]
    strength = {"resistance_mpa": 240, "design_resistance_mpa": 160, "detail": "EN-36"}
    source = {"strain": "sg4"} if "sg4" in names else {"strain": None, "inferred": "girder-4.bundle"}
    far = rated("girder-4", **strength | source | (member or {}))
    return site_text(*channels, far, *tables, **{"rate_hz": RATE_HZ, "window": 1024} | keys)


def site_pair(folder, names, *tables, **keys):
    """The site with its temporary gauge as the last channel, and the text of the same site without it."""
    path = folder / "gauged.toml"
    path.write_text(far_girder_site([*names, "sg4"], *tables, **keys))
    return Site.load(path), far_girder_site(names, *tables, **keys)


def judged(site, samples):
    """The far girder's verdicts. A site with no temporary gauge is not given the last column."""
    monitor = Monitor(site)
    verdicts = monitor.feed(samples[:, : len(site.channels)]) + monitor.flush()
    return [each.members["girder-4"] for each in verdicts]


def peak_errors(gauged, inferred):
    """As shares of the largest quarter of the gauge's live peaks. A window with no answer counts as 1."""
    true, estimate = (
        np.array([each.peak_stress_mpa or np.nan for each in verdicts]) - PERMANENT_MPA
        for verdicts in (gauged, inferred)
    )
    return np.nan_to_num(np.abs(estimate / true - 1), nan=1)[true >= np.nanquantile(true, 0.75)]
