"""How much traffic the stretches hold, and how large it is on each channel."""

import numpy as np

from edge_runtime.models.window_inputs import Takes
from firmware_bridge.errors import SpanwatchError
from trainer.member_table.inferred.linear_fit import static_inputs
from trainer.member_table.inferred.model import Recordings
from trainer.member_table.inferred.stretches import Stretch, cut_into_windows

LEAST_STRETCHES, LEAST_LOADED_WINDOWS = 8, 30
LEAST_LOAD_MICROSTRAIN = 5.0
NOISE_RANGE_SD = 6.5
"""The range of a window of white noise, in its standard deviations."""
LOAD_OVER_NOISE = 2.0


def survey(member: str, takes: Takes, stretches: list[Stretch]) -> Recordings:
    """It raises if there is too little traffic to learn from, or if no input can show a standing load."""
    minutes = sum(each.shape[1] for each in stretches) / takes.rate_hz / 60
    if len(stretches) < LEAST_STRETCHES:
        raise SpanwatchError(
            f"the recordings hold only {minutes:.3g} minutes without a fault, which is too little to train "
            "and test on. Record an hour or more of traffic"
        )
    cuts = [
        each[:, cut] for each in stretches for cut in cut_into_windows(each.shape[1], *[takes.window] * 2)
    ]
    ranges = np.array([np.ptp(each, axis=1) for each in cuts])
    # Second differences leave little of a vehicle, and the quietest windows little of its vibration.
    roughness = [np.diff(each, 2).std(axis=1) / np.sqrt(6) for each in cuts if each.shape[1] > 8]
    noise = NOISE_RANGE_SD * np.quantile(roughness, 0.1, axis=0)
    loaded = ranges[ranges[:, -1] > max(LOAD_OVER_NOISE * noise[-1], LEAST_LOAD_MICROSTRAIN)]
    if len(loaded) < LEAST_LOADED_WINDOWS:
        raise SpanwatchError(
            f'in {minutes:.3g} minutes of recordings, the gauge of member "{member}" shows a load in '
            f"{len(loaded)} windows, and training needs {LEAST_LOADED_WINDOWS}. Record more traffic, or "
            "check that gauge's unit and scale"
        )
    usual_ranges = np.quantile(loaded, 0.9, axis=0)
    for channel, usual_range in zip(takes.channels, usual_ranges, strict=False):
        if not usual_range > 0:
            raise SpanwatchError(f'channel "{channel.name}" never moves. List the others in --channels')
    shows_traffic = usual_ranges[:-1] > LOAD_OVER_NOISE * noise[:-1]
    if not (shows_traffic & static_inputs(takes)).any():
        raise SpanwatchError(
            f'none of {", ".join(takes.names)} can show a load that crawls or stands on member "{member}", '
            "so such an overload would be called safe. Add a strain, displacement, tilt or force sensor "
            "that responds to the same traffic"
        )
    noise_amplitude = float(np.sqrt(np.mean((noise / usual_ranges) ** 2)))
    return Recordings(member, takes, usual_ranges.tolist(), noise_amplitude, len(loaded), stretches)
