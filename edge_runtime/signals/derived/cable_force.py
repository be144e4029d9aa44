"""The tension of a stay cable, from the harmonics of its vibration."""

import math
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge_runtime.signals.derived.filter import band_pass
from edge_runtime.signals.derived.harmonics import fit_harmonics, spectral_peaks
from edge_runtime.signals.derived.method import WindowMethod
from edge_runtime.signals.window import FAINT, FLAT, LOOPED, MIXED, RATE, Window
from edge_runtime.site.derived import CableForce
from edge_runtime.site.site import Site

# Waves run along a cable at the root of its stress over its density: 230 m/s in steel at 400 MPa.
_WAVE_SPEEDS_M_S = (30.0, 500.0)
_USUAL_WAVE_SPEED_M_S = 220.0
_KEPT_RATE_HZ_M = 10_000.0  # over the length: some ninety samples in a usual first period
_KEPT_S_PER_M, _LEAST_KEPT_S, _MOST_KEPT = 1.2, 60.0, 16_384
_ESTIMATES_A_RECORD = 12
_WIDEST_ERROR = 0.0035  # one standard error, as a share of the force
_MISLEADING = FLAT | FAINT | LOOPED | RATE | MIXED


class _State(msgspec.Struct):
    memory: list[float]
    record: bytes
    skip: int
    waited: int
    force_kn: float


class CableTension(WindowMethod):
    """A window is too short to tell harmonics apart, so it keeps a longer record at a lower rate."""

    def __init__(self, site: Site, table: CableForce, saved: Any) -> None:
        self._table, self._row = table, site.channel_index(table.inputs[0])
        self._step = max(int(site.rate_hz * table.length_m / _KEPT_RATE_HZ_M), 1)
        self._rate_hz = site.rate_hz / self._step
        self._top_hz = self._rate_hz * (0.5 if self._step == 1 else 0.25)
        # Its lower edge takes out gravity and drift.
        self._cascade = band_pass(site, 0.5 * _USUAL_WAVE_SPEED_M_S / table.length_m, self._top_hz)
        kept_s = max(_KEPT_S_PER_M * table.length_m, _LEAST_KEPT_S)
        self._size = min(round(kept_s * self._rate_hz), _MOST_KEPT)
        self._memory, self._record = self._cascade.new_memory(), np.empty(0, np.float32)
        self._skip, self._waited, self._force_kn = 0, 0, math.nan
        if saved is not None:
            state = msgspec.convert(saved, _State)
            self._memory[:], self._record = state.memory, np.frombuffer(state.record, np.float32)
            self._skip, self._waited, self._force_kn = state.skip, state.waited, state.force_kn

    def value(self, inputs: NDArray[np.float64], window: Window) -> float:
        faults = window.faults[self._row]
        if faults & _MISLEADING or not window.continuous:
            self._memory[:], self._record, self._force_kn = 0, self._record[:0], math.nan
        if not faults & _MISLEADING:
            self._keep(inputs[0, window.fresh_from :].copy())
        if self._waited >= self._size / _ESTIMATES_A_RECORD and len(self._record) >= self._size / 3:
            self._waited, self._force_kn = 0, self._estimate_kn()
        return math.nan if faults else self._force_kn

    def state(self) -> _State:
        return _State(self._memory.tolist(), self._record.tobytes(), self._skip, self._waited, self._force_kn)

    def _keep(self, fresh: NDArray[np.float64]) -> None:
        self._cascade.run(fresh, self._memory)
        kept = fresh[self._skip :: self._step].astype(np.float32)
        self._skip = (self._skip - len(fresh)) % self._step
        self._record = np.concatenate([self._record, kept])[-self._size :]
        self._waited += len(kept)

    def _estimate_kn(self) -> float:
        """A beam in tension on pins has (f / n)^2 = T / (4 m L^2) + n^2 pi^2 EI / (4 m L^4)."""
        table = self._table
        if np.isnan(self._record).mean() > 0.3:
            return math.nan
        trip_m = 2 * table.length_m
        kn_per_hz2 = table.mass_kg_per_m * trip_m**2 / 1000
        peaks = spectral_peaks(
            np.nan_to_num(self._record), self._rate_hz, 1.4 * self._top_hz, _USUAL_WAVE_SPEED_M_S / trip_m
        )
        stiffness_hz2 = table.ei_knm2 and table.ei_knm2 * (math.pi / table.length_m) ** 2 / kn_per_hz2
        slowest, fastest = _WAVE_SPEEDS_M_S
        series = fit_harmonics(peaks, (slowest / trip_m, fastest / trip_m), stiffness_hz2)
        if series is None or series.error > _WIDEST_ERROR:
            return math.nan
        force_kn = series.string_hz2 * kn_per_hz2
        if table.ends == "fixed":  # Each end then keeps a length of sqrt(EI / T) from moving.
            still_share = 2 * math.sqrt(max(series.stiffness_hz2, 0) / series.string_hz2) / math.pi
            force_kn /= (1 + still_share) ** 2
        return force_kn
