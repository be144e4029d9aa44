"""A span of four girders under a slab, with torsion and a lane each way. It shares no code with the twin.

It is a finite-difference grillage with lumped masses, integrated in time. As built, its girders differ, one
parapet is heavier and its bearings yield. Its design model knows none of that, and is 4 % too stiff.
"""

from functools import cache

import numpy as np
from scipy.linalg import eigh
from scipy.signal import lfilter

RATE_HZ, FINE = 100, 2
SPAN_M, NODES, GIRDERS, SPACING_M = 30.0, 41, 4, 2.8
STEP_M = SPAN_M / (NODES - 1)
ALONG_M, ACROSS_M = np.arange(NODES) * STEP_M, np.arange(GIRDERS) * SPACING_M
GIRDER_NM2, SLAB_NM, TWIST_NM, KG_PER_M = 5.5e9, 6e7, 1.2e8, 2400.0
LANES_M = (2.3, 6.1)
MODES = 12
ACCELEROMETERS = {"a1": (0, 9.0), "a2": (0, 18.0), "a3": (3, 12.0), "a4": (3, 22.5)}
"""The girder and the place of each."""
STATES = {
    "DS-0": (),
    "DS-1": ((0, 12.0, 0.2),),
    "DS-2": ((0, 12.0, 0.4),),
    "DS-3": ((0, 12.0, 0.4), (1, 12.0, 0.4)),
    "DS-4": ((0, 12.0, 0.6), (1, 12.0, 0.4), (3, 19.5, 0.4)),
}
"""Each crack's girder, its place, and the share of stiffness lost over 3 m."""


@cache
def modes(state, as_built):
    """Natural frequencies in rad/s, and shapes as girders x nodes x modes."""
    softness = np.ones((GIRDERS, NODES - 2))
    for girder, place_m, loss in STATES[state]:
        inside = np.clip((1.5 - np.abs(ALONG_M[1:-1] - place_m)) / STEP_M + 0.5, 0, 1)
        softness[girder] += inside * loss / (1 - loss)
    girder_nm2 = GIRDER_NM2 * np.array([1.02, 0.98, 1.01, 0.99] if as_built else [1] * 4)[:, None] / softness

    def energy(across, along, rigidity):
        rows = np.kron(np.diff(np.eye(GIRDERS), across, axis=0), np.diff(np.eye(NODES), along, axis=0))
        rows = rows / (SPACING_M**across * STEP_M**along)
        return rows.T @ (rows * np.reshape(rigidity, (-1, 1))) * STEP_M

    stiffness = energy(0, 2, girder_nm2) + SPACING_M * (energy(2, 0, SLAB_NM) + energy(1, 1, TWIST_NM))
    bearings_n_per_m = np.zeros((GIRDERS, NODES))
    bearings_n_per_m[:, [0, -1]] = 3e9 if as_built else 1e12
    stiffness = (stiffness + np.diag(bearings_n_per_m.ravel())) * (1.0 if as_built else 1.04)
    kg_per_m = KG_PER_M * np.array([1.1, 1, 1, 1.13 if as_built else 1.1])
    mass_kg = np.outer(kg_per_m, np.r_[0.5, np.ones(NODES - 2), 0.5] * STEP_M)
    squares, shapes = eigh(stiffness, np.diag(mass_kg.ravel()), subset_by_index=(0, MODES - 1))
    return np.sqrt(squares), shapes.reshape(GIRDERS, NODES, MODES)


def under_lane(shapes, lane, offset_m=0.0):
    """Nodes x modes, in the direction of travel."""
    shares = np.maximum(0, 1 - np.abs(LANES_M[lane] + offset_m - ACROSS_M) / SPACING_M)
    return np.einsum("g,gnm->nm", shares, shapes)[:: -1 if lane else 1]


def at_accelerometers(shapes):
    return np.array([shapes[girder, round(place_m / STEP_M)] for girder, place_m in ACCELEROMETERS.values()])


def design_model(state):
    """The arrays of a model file."""
    natural, shapes = modes(state, as_built=False)
    return {
        "frequency_hz": natural / (2 * np.pi),
        "channels": list(ACCELEROMETERS),
        "shapes": at_accelerometers(shapes),
        "lane_m": ALONG_M,
        "lane_shapes": np.array([under_lane(shapes, lane) for lane in (0, 1)]),
    }


def write_site(folder, states=tuple(STATES)):
    """Writes a site file and its design models. Only DS-1 is not unsafe, and it gives `unknown`."""
    text = f'name = "four-girders"\nrate_hz = {RATE_HZ}\n'
    for name in ACCELEROMETERS:
        text += f'[[channel]]\nname = "{name}"\nkind = "acceleration"\nunit = "m/s2"\n'
    text += '[[channel]]\nname = "deck"\nkind = "temperature"\nunit = "degC"\n'
    for state in states:
        np.savez(folder / f"{state}.npz", **design_model(state))
        text += f'[[scenario]]\nname = "{state}"\nmodel = "{state}.npz"\n' + "unsafe = true\n" * (
            state > "DS-1"
        )
    (folder / "site.toml").write_text(text)
    return folder / "site.toml"


def record(rng, state, duration_s, degc):
    """Samples x (accelerometers, the thermometer) of the bridge as built, under traffic of its own."""
    natural, shapes = modes(state, as_built=True)
    rate_hz, samples = RATE_HZ * FINE, round(duration_s * RATE_HZ) * FINE
    heard = np.flatnonzero(natural < 2 * np.pi * 0.45 * RATE_HZ)
    natural, shapes = (
        natural[heard] * np.sqrt(1 - 0.0025 * (degc - 20) + 0.015 * max(0, -degc)),
        shapes[..., heard],
    )
    forces = 2.0 * rng.standard_normal((len(heard), samples), np.float32)
    second_lane_share = rng.uniform(0.2, 0.8)
    for _ in range(rng.poisson(rng.uniform(3, 9) * duration_s / 60)):
        lorry, speed, start = rng.random() < 0.3, np.clip(rng.normal(20, 4), 10, 30), rng.integers(samples)
        weight_n = 1e3 * (rng.triangular(80, 250, 420) if lorry else rng.uniform(10, 30))
        times_s = np.arange(int(SPAN_M / speed * rate_hz)) / rate_hz
        path = under_lane(shapes, int(rng.random() < second_lane_share), rng.normal(0, 0.25))
        part, left = np.modf(speed * times_s / STEP_M)
        per_newton = path.T[:, left.astype(int)] + np.diff(path.T)[:, left.astype(int)] * part
        bounce = 0.03 * np.sin(2 * np.pi * rng.uniform(1.5, 3.5) * times_s + rng.uniform(0, 7))
        for behind_m, share in ((0, 0.25), (3.8, 0.35), (9.5, 0.4)) if lorry else ((0, 0.5), (2.7, 0.5)):
            rough = lfilter([0.04], [1, -0.5], rng.standard_normal(len(times_s)))
            during = forces[:, start + int(behind_m / speed * rate_hz) :][:, : len(times_s)]
            during += (per_newton * weight_n * share * (1 + bounce + rough))[:, : during.shape[1]]
    damping = rng.uniform(0.8, 1.2) * (0.2 / natural + 0.7e-4 * natural)
    for row, turn, ratio in zip(forces, natural / rate_hz, damping, strict=True):
        radius = np.exp(-ratio * turn)
        row[:] = lfilter([1, -2, 1], [1, -2 * radius * np.cos(turn), radius**2], row)
    values = at_accelerometers(shapes) @ forces[:, ::FINE]
    values += 0.04 * values.std(axis=1, keepdims=True) * rng.standard_normal(values.shape, np.float32)
    thermometer = degc + rng.normal(0, 0.3) + rng.normal(0, 0.05, values.shape[1])
    return np.vstack([values, thermometer]).T.astype(np.float32, order="C")
