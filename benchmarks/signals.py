"""The signals, sites and frames that the benchmarks run on."""

from itertools import cycle

import numpy as np

from spanwatch import Block, encode_frame
from tests.support.sites import gauge, rated, site_text

STEPS_PER_MICROSTRAIN = 50
KINDS = ("white", "narrow-band", "ADC-rounded")


def signal(kind, samples, channels=1, seed=0):
    """Samples x channels, with an RMS of about 40 microstrain."""
    noise = np.random.default_rng(seed).normal(size=(samples + 255, channels))
    if kind == "white":
        return 40 * noise[:samples]
    ringing = np.exp(-np.arange(256) / 60) * np.sin(np.arange(256) / 4)
    ringing *= 40 / np.linalg.norm(ringing)
    narrow = np.column_stack([np.convolve(column, ringing, "valid") for column in noise.T])
    return narrow if kind == "narrow-band" else 2 * np.round(narrow / 2 + noise[:samples])


def strain_site_text(channels, window, rate_hz=100, tables=""):
    """A member on each channel, loaded so that beta is near 5 and the network has to run."""
    gauges = [gauge(f"sg{index}", scale=1 / STEPS_PER_MICROSTRAIN) for index in range(channels)]
    members = [
        rated(
            f"m{index}", strain=f"sg{index}", resistance_cov=0.15, permanent_stress_mpa=100, detail="AASHTO-C"
        )
        for index in range(channels)
    ]
    return site_text(*gauges, *members, tables, window=window, rate_hz=rate_hz)


def readings(kind, samples, channels):
    """As a 16-bit converter gives them."""
    return np.round(STEPS_PER_MICROSTRAIN * signal(kind, samples, channels)).astype(np.int16)


def endless_windows(kind, channels, window):
    """Blocks that follow on for ever. Their samples repeat only after 200,000 on each channel."""
    windows = max(200_000 // window, 4)
    for index, samples in enumerate(cycle(np.split(readings(kind, windows * window, channels), windows))):
        yield Block(samples, index * window, 1, 1.8e9 + index * window / 100)


def endless_frames(kind, channels, window):
    return map(encode_frame, endless_windows(kind, channels, window))


def write_recording(path, samples):
    """As `.npy`, or as CSV with a column of seconds."""
    if path.suffix == ".npy":
        np.save(path, samples)
    else:
        import pandas as pd

        names = [f"sg{index}" for index in range(samples.shape[1])]
        pd.DataFrame(samples, pd.Index(np.arange(len(samples)) / 100, name="time"), names).to_csv(path)
