"""What the site file says of each channel, as the arrays that the quality gate reads."""

import math

import numpy as np
from numpy.typing import NDArray

from edge_runtime.site.site import Site

_STEEL_MPA_PER_MICROSTRAIN = 0.2
_ABSURD_VALUE = 1e12  # in base units: no sensor reads this, and its square still fits float32
_POSSIBLE = {"strain": (-20_000.0, 20_000.0), "temperature": (-100.0, 1500.0)}
_ELASTIC_MICROSTRAIN = 4000.0  # past the yield of structural steels, and the crushing of concrete
_FAINTEST_MICROSTRAIN = 0.01  # a real gauge's noise is larger than this
_RESOLVING_HZ = 30.0  # below this, a passing load may fit between two samples
_STEP_DEGC, _SLOW_STEP_DEGC, _DEGC_PER_S = 5.0, 10.0, 1 / 60
_FIRST_FROM_ZERO_DEGC = 60.0
_RESTFUL_KINDS = ("displacement", "force", "tilt", "other")
_LEEWAY_DEGC = 40.0
_STILL_UNDER_LOAD_S, _STILL_S, _SLOW_STILL_S = 600.0, 18 * 3600.0, 48 * 3600.0


def mpa_per_microstrain(site: Site) -> NDArray[np.float64]:
    """For each strain channel that of its most sensitive member, or else of steel if it is a gauge.

    It is NaN for the others.
    """
    factors = np.full(len(site.all_channels), np.nan)
    for index, channel in enumerate(site.all_channels):
        if channel.kind == "strain":
            used = (
                abs(member.mpa_per_microstrain) for member in site.members if channel.name in member.gauges
            )
            factors[index] = max(
                used, default=_STEEL_MPA_PER_MICROSTRAIN if index < len(site.channels) else np.nan
            )
    return factors


class GateLimits:
    """An entry for each channel. Levels and changes are readings, before calibration; times are samples."""

    def __init__(self, site: Site) -> None:
        channels = site.channels
        self.rate_hz = site.rate_hz
        self.longest_gap = site.max_gap_s * site.rate_hz + 1e-9
        self.zero = np.array([channel.base_zero for channel in channels], float)
        self.gain = np.array([channel.base_per_reading for channel in channels], float)
        self.is_slow = np.array([channel.slow for channel in channels], np.uint8)
        self.is_strain = np.array([channel.kind == "strain" for channel in channels], np.uint8)
        self.is_thermometer = np.array([channel.kind == "temperature" for channel in channels], np.uint8)
        self.weight = (1 - self.is_slow) / (1 - self.is_slow).sum()
        """Its share of a window's coverage."""
        self._set_levels(site)
        self._set_changes(site)
        self._set_stillness(site)
        self._set_compensation(site)

    def _set_levels(self, site: Site) -> None:
        ranges = np.array([channel.range or (-math.inf, math.inf) for channel in site.channels], float).T
        values = [_POSSIBLE.get(channel.kind, (-_ABSURD_VALUE, _ABSURD_VALUE)) for channel in site.channels]
        possible = np.sort(self.zero + np.array(values).T / self.gain, axis=0)
        self.lowest, self.highest = np.maximum(ranges[0], possible[0]), np.minimum(ranges[1], possible[1])
        may_leap = (self.is_slow | self.is_thermometer) | (site.rate_hz < _RESOLVING_HZ)
        self.reachable = np.ascontiguousarray(np.where(may_leap, possible, np.nan))
        """The lowest and highest that may be real after any jump, whatever the `range`. NaN if none is."""
        self.elastic = np.where(self.is_strain, _ELASTIC_MICROSTRAIN / np.abs(self.gain), np.inf)

    def _set_changes(self, site: Site) -> None:
        size = np.abs(self.gain)
        spike_microstrain = site.spike_mpa / mpa_per_microstrain(site)[: len(size)]
        self.spike = np.where(self.is_strain, spike_microstrain / size, np.inf)
        at_rate = self.spike * np.where(self.is_slow, np.inf, _RESOLVING_HZ / site.rate_hz)
        step_degc = np.where(self.is_slow, _SLOW_STEP_DEGC, _STEP_DEGC) + _DEGC_PER_S / site.rate_hz
        self.jump = np.where(
            self.is_thermometer, step_degc / size, np.maximum(self.spike, np.minimum(at_rate, self.elastic))
        )
        """The largest change between two samples that is believed with no further proof."""

    def _set_stillness(self, site: Site) -> None:
        self.faintest = self.is_strain * _FAINTEST_MICROSTRAIN / np.abs(self.gain)
        members_use = {at for member in site.members for at in site.channels_used_by(member)}
        self.is_restful = np.array(
            [each.kind in _RESTFUL_KINDS and at not in members_use for at, each in enumerate(site.channels)],
            np.uint8,
        )
        """It may hardly move, whatever loads pass, as a crack gauge or the tiltmeter of a pier does."""
        self.may_stop = np.array([channel.kind == "other" for channel in site.channels], np.uint8)
        """It may be lively and then stay at one value, as wind does at 0 and humidity at 100 %."""
        still_s = site.flat_after_s or np.where(self.is_restful, _SLOW_STILL_S, _STILL_S)
        self.longest_still = site.rate_hz * np.where(self.is_slow, _SLOW_STILL_S, still_s)
        self.longest_still_under_load = site.rate_hz * (site.flat_after_s or _STILL_UNDER_LOAD_S)

    def _set_compensation(self, site: Site) -> None:
        channels = site.channels
        self.thermal = np.array([channel.thermal_microstrain_per_degc or 0 for channel in channels], float)
        self.zero_degc = np.array([channel.zero_degc or 0 for channel in channels], float)
        self.temperature_of = np.full(len(channels), -1, np.intp)
        self.first_degc = np.tile([[-np.inf], [np.inf]], len(channels))
        """The lowest and highest temperature that is believed as a thermometer's first."""
        self.leeway_degc = np.full(len(channels), _LEEWAY_DEGC)
        """How much further a thermometer may step if it compensates no gauge, and so can hide no stress."""
        for index, channel in enumerate(channels):
            if channel.temperature:
                source = self.temperature_of[index] = site.channel_index(channel.temperature)
                self.leeway_degc[source] = 0
                self.first_degc[:, source] = self.zero_degc[index] + _FIRST_FROM_ZERO_DEGC * np.array([-1, 1])
