"""What became of modes that the tracker cannot find, although the structure is shaken hard enough.

A mode may merely have gone quiet, which says nothing. So a change takes a resonance that is no known mode.
"""

import numpy as np

from edge_runtime.health.identification import identify
from edge_runtime.health.peaks import mac
from edge_runtime.health.spectra import Spectra
from edge_runtime.health.stored import Flags, Floats
from edge_runtime.health.tracking import MIN_DAMPING, SAME_SHAPE_MAC, KnownModes

SAME_FREQUENCY = 0.03
"""In ln of frequency, besides the peak's own width."""
MOVED_RATIOS = (0.25, 1.6)


class Strangers:
    """The resonances in `spectra` that are no known mode. `usual_hz` is where those should be now."""

    def __init__(self, known: KnownModes, usual_hz: Floats, spectra: Spectra) -> None:
        # SSI passes over most pure tones as machines, which is right unless the modes themselves are that sharp.
        found = identify(spectra) or (identify(spectra, "fdd") if known.damping.max() <= MIN_DAMPING else [])
        shapes = np.reshape([mode.shape for mode in found], (len(found), len(spectra.usable)))
        ratios = np.array([mode.frequency_hz for mode in found]) / usual_hz[:, None]
        alike = mac(known.shapes * spectra.usable, shapes / known.channel_scales) > SAME_SHAPE_MAC
        near = np.abs(np.log(ratios)) < SAME_FREQUENCY + known.damping[:, None]
        strange = ~(alike & near).any(axis=0)
        heirs = strange & ~(alike & near).any(axis=1, keepdims=True)
        self.count = int(strange.sum())
        self.reshaped: Flags = np.any(heirs & near, axis=1)
        """By known mode: it is absent, and a stranger has its frequency."""
        self.moved: Flags = np.any(heirs & alike & (MOVED_RATIOS[0] < ratios) & (ratios < MOVED_RATIOS[1]), 1)
        """It is absent, and a stranger has its shape."""
