"""Reads a modal model from the `.npz` or MAT file that a finite-element program wrote."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.io import loadmat

from edge_runtime.site.channel import Channel
from firmware_bridge.arrays import Floats
from firmware_bridge.errors import SpanwatchError, did_you_mean
from firmware_bridge.files.library_errors import library_errors
from trainer.twin.modal_model import SIMULATED_KINDS, STATIONS, ModalModel, modal_influence

AXES = {
    "frequency_hz": ("modes",),
    "lane_m": ("stations",),
    "shapes": ("channels", "modes"),
    "lane_shapes": ("lanes", "stations", "modes"),
    "lane_influence": ("lanes", "stations", "channels"),
    "dead_load": ("channels",),
}
OPTIONAL = ("lane_influence", "dead_load")
MIN_STATIONS = 5
LOWEST_HZ = 0.01


def read_model(path: Path, channels: Sequence[Channel]) -> tuple[ModalModel, set[str]]:
    """The model with a row for each of these channels, and the optional arrays that its file has."""
    stored = _load(path)
    try:
        names, arrays = _checked(stored)
        return _for_channels(names, arrays, channels), arrays.keys() & OPTIONAL
    except (ValueError, SystemError) as error:  # NumPy raises the second for text that is not Unicode.
        raise SpanwatchError(f"{path}: {error}") from None


def _load(path: Path) -> dict[str, np.ndarray]:
    if not path.is_file():
        raise SpanwatchError(f"{path}: there is no such model file")
    if path.suffix.lower() == ".mat":
        with library_errors(path, "a MAT file of version 7 or older (save it with -v7)"):
            return loadmat(path)
    if not zipfile.is_zipfile(path):
        raise SpanwatchError(f"{path}: a model is a .npz file from numpy.savez, or a .mat file")
    with library_errors(path, "a .npz file of plain numbers and text"), np.load(path) as archive:
        return {name: archive[name] for name in archive.files}


def _checked(stored: dict[str, np.ndarray]) -> tuple[list[str], dict[str, Floats]]:
    known = ["channels", *AXES]
    for name in known:
        # A misspelt optional array would be left out unnoticed.
        hint = did_you_mean(name, stored.keys() - known)
        if name not in stored and (name not in OPTIONAL or hint):
            raise ValueError(f'it has no array "{name}".{hint}')
    # MATLAB pads the rows of a text matrix, and wraps each cell in an array.
    names = ["".join(np.ravel(each).astype(str)).strip() for each in np.ravel(stored["channels"])]
    if len(set(names)) < len(names):
        raise ValueError("channels has a name twice")
    sizes, arrays = {"channels": len(names)}, {}
    for name, axes in AXES.items():
        if name not in stored:
            continue
        array = np.asarray(stored[name])
        if array.dtype.kind not in "iuf" or not np.isfinite(array).all() or not array.size:
            raise ValueError(f"{name} must hold real, finite numbers")
        # MATLAB has no vectors, and drops a last axis of length 1.
        shape = (array.size,) if len(axes) == 1 else (*array.shape, 1)[: max(array.ndim, len(axes))]
        wanted = [sizes.setdefault(axis, size) for axis, size in zip(axes, shape, strict=False)]
        if len(shape) != len(axes) or list(shape) != wanted:
            counts = " and ".join(f"{sizes[axis]} {axis}" for axis in axes if axis != "lanes")
            raise ValueError(f"{name} must be {' x '.join(axes)}, with {counts}, but is {array.shape}")
        arrays[name] = array.reshape(shape).astype(float)
    if arrays["frequency_hz"].min() < LOWEST_HZ:
        raise ValueError(f"frequency_hz must be at least {LOWEST_HZ}. Leave out the modes of a rigid body")
    if sizes["stations"] < MIN_STATIONS or np.diff(arrays["lane_m"]).min() <= 0:
        raise ValueError(
            f"lane_m must rise through {MIN_STATIONS} stations or more. It is the distance travelled, so for "
            "a lane that runs the other way, reverse its row of lane_shapes"
        )
    return names, arrays


def _for_channels(names: list[str], arrays: dict[str, Floats], channels: Sequence[Channel]) -> ModalModel:
    picks = np.zeros((len(names), len(channels)))
    for column, channel in enumerate(channels):
        if channel.kind in SIMULATED_KINDS and not channel.slow:
            if channel.name not in names:
                raise ValueError(f'channels lacks "{channel.name}".{did_you_mean(channel.name, names)}')
            picks[names.index(channel.name), column] = 1
    lane_m, frequency_hz = arrays["lane_m"], arrays["frequency_hz"]

    def along_lanes(values: Floats) -> Floats:
        return make_interp_spline(lane_m, values, 1, axis=1)(np.linspace(lane_m[0], lane_m[-1], STATIONS))

    shapes, lane_shapes = picks.T @ arrays["shapes"], along_lanes(arrays["lane_shapes"])
    return ModalModel(
        frequency_hz=frequency_hz,
        kinds=[channel.kind for channel in channels],
        shapes=shapes,
        length_m=float(np.ptp(lane_m)),
        lane_shapes=lane_shapes,
        lane_influence=along_lanes(arrays["lane_influence"] @ picks)
        if "lane_influence" in arrays
        else modal_influence(frequency_hz, shapes, lane_shapes),
        dead_load=arrays.get("dead_load", np.zeros(len(names))) @ picks,
    ).keep(np.argsort(frequency_hz).tolist())
