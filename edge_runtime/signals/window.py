"""One checked window of samples: what every assessment is given."""

from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from edge_runtime.site.site import Site

# Bits of Window.faults.
GAP, FLAT, CLIPPED, SPIKE, FAINT, RATE, MIXED, LOOPED = 1, 2, 4, 8, 16, 32, 64, 128
FAULT_NAMES = {
    GAP: "gap",
    FLAT: "flat",
    CLIPPED: "clipped",
    SPIKE: "spike",
    RATE: "rate",
    MIXED: "mixed",
    FAINT: "faint",
    LOOPED: "looped",
}


def fault_names(faults: bytes) -> list[str]:
    """Each kind that any channel has."""
    return [name for bit, name in FAULT_NAMES.items() if any(bits & bit for bits in faults)]


def fault_texts(site: Site) -> dict[int, str]:
    """What follows a channel's name in a reason.

    RATE is the node's fault, so its sentence stands alone, once. That of MIXED is `Window.doubt`.
    """
    too_long = f"gap, samples are missing for longer than {site.max_gap_s:g} s, or too many are missing"
    return {
        GAP: "gap, a reading is missing" if site.window == 1 else too_long,
        FLAT: "flat, the reading does not change, or has not yet shown life",
        CLIPPED: "clipped, the reading is at the end of its range",
        SPIKE: "spike, a reading is impossible or changed faster than a structure can",
        RATE: f"rate: samples come more than 1 % faster or slower than rate_hz = {site.rate_hz:g}",
        FAINT: "faint, the reading changes too little for a strain gauge, so check its unit and scale",
        LOOPED: "looped, the same readings come again and again, noise and all, as from a stuck buffer",
    }


class Stage(Enum):
    """What a Window's samples are. Only those of a closed window are counted."""

    CLOSED = auto()
    ARRIVING = auto()
    """The newest samples of a window that is still open."""
    LATE = auto()
    """Samples that are in no window: they came too late, or from another sender."""
    REPEATED = auto()
    """Samples under a counter that was seen before."""


class Window:
    """Rows follow the site's channels. The arrays are reused, so copy what must outlive the window.

    Values are calibrated (zero, scale and thermal term applied) and in the base unit of their kind:
    microstrain, m/s2, m/s, mm, kN, deg or degC.
    """

    def __init__(self, channels: int, size: int) -> None:
        self.stage = Stage.CLOSED
        self.values: NDArray[np.float64] = np.full((channels, size), np.nan)
        """NaN where a sample is missing, looped or a spike. Slow channels are held at their last reading."""
        self.extremes: NDArray[np.float64] = np.full((2, channels), np.nan)
        self.low, self.high = self.extremes
        """Of the good samples; NaN if there is none."""
        self.faults: NDArray[np.uint8] = np.zeros(channels, np.uint8)
        """CLIPPED means that a load rose into a limit. A jump to a limit is a SPIKE."""
        self.doubtful: NDArray[np.float64] = np.full((2, channels), np.nan)
        """The lowest and highest values that were rejected, yet that a structure could have given.

        NaN if there is none. It holds only for channels with the SPIKE bit. It is NaN while samples
        are arriving, since the next one may yet bear them out. On an inferred member's channel, it is how
        far the strain may have gone.
        """
        self.length = size
        """Columns in use; under the size only in a stream's last window."""
        self.fresh_from = 0
        """The first column that no earlier window held."""
        self.continuous = False
        """Column `fresh_from` directly follows the last column of the window before."""
        self.good_share = 1.0
        """The share of its samples that are good, slow channels apart."""
        self.coverage = 1.0
        """The same, but for a node that keeps restarting it also counts the time between the bursts."""
        self.skipped = 0
        """Samples lost since the window before, that no window stands for."""
        self.stream = ""
        self.position = 0
        """The node's counter at the first column, carried on past any wrap."""
        self.time_s: float | None = None
        """UTC of the last column."""
        self.clock_trusted = False
        self.measured_rate_hz: float | None = None
        """It holds only with the RATE bit."""
        self.doubt: str | None = None
        """Why these may not be all the samples that came."""
        self.notes: list[str] = []
