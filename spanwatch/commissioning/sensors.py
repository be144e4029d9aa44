"""The sensors in some recordings: what each measures, on which node, and its zero."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from edge_runtime.signals.quality_gate import SLOW_HOLD_S
from edge_runtime.site.node import SLOW_NODE_HZ
from firmware_bridge.block import MAX_CHANNELS, ChannelSpec
from firmware_bridge.errors import SpanwatchError
from firmware_bridge.files.columns import column_from
from firmware_bridge.files.summary import ChannelSummary, inspect_file
from firmware_bridge.units import CHANNEL_KINDS, Unit, parse_unit, unit_origin
from spanwatch.commissioning import suspects
from spanwatch.commissioning.rest_level import RestLevel, ThermalFit, rest_level, thermal_fit
from spanwatch.commissioning.survey import ColumnSurvey, survey_columns

GOOD_FIT = 0.5
"""The least R squared at which a slope against temperature is worth applying."""
_ASSUMED_RATE_HZ = 100.0
_SAME_RATE = 0.01
_LONGEST_BURST_S = 300.0
# Words in a column's name that settle a unit which two kinds share, such as mm/m.
_TILT_WORDS = re.compile("tilt|inc|slope|rot|neig", re.IGNORECASE)
_WEATHER_WORDS = re.compile(r"wind|gust|humid|feucht|(?<![a-z])(rh|rain)", re.IGNORECASE)
_NOT_A_SENSOR = re.compile(
    r":valid$|^(batt|record$|index$|(sample|row|seq)(_?(no|id|number))?$)", re.IGNORECASE
)


@dataclass(eq=False)
class Sensor:
    name: str
    column: str
    files: dict[Path, ChannelSummary]
    rate_hz: float | None
    """Of the rows of its files."""
    unit: Unit | None
    stated_unit: str
    survey: ColumnSurvey | None = None
    rest: RestLevel | None = None
    fit: ThermalFit | None = None
    thermometer: "Sensor | None" = None
    """The one that `fit` is against."""
    host: "Sensor | None" = None
    """The first sensor of its node."""
    is_slow: bool = False
    notes: list[str] = field(default_factory=list)

    @property
    def kind(self) -> str | None:
        return self.unit.kind if self.unit else None

    @property
    def samples(self) -> int:
        return sum(each.samples for each in self.files.values())

    @property
    def filled_share(self) -> float:
        return self.samples / sum(each.samples + each.missing for each in self.files.values())

    @property
    def own_rate_hz(self) -> float:
        return (self.rate_hz or _ASSUMED_RATE_HZ) * self.filled_share

    @property
    def looks_triggered(self) -> bool:
        """Whether it was recorded in short bursts, with longer pauses between them."""
        if self.survey is None or self.survey.pauses < 2 or self.own_rate_hz < SLOW_NODE_HZ:
            return False
        recorded_s = self.survey.samples / self.own_rate_hz
        return recorded_s < min(self.survey.duration_s / 3, _LONGEST_BURST_S * (self.survey.pauses + 1))

    @property
    def is_compensated(self) -> bool:
        """Whether the site file can take its slope."""
        is_good = self.kind == "strain" and self.fit is not None and self.fit.r_squared >= GOOD_FIT
        return is_good and self.thermometer is not None and self.thermometer.host is self.host


def identifier(text: str, fallback: str, taken: Iterable[str] = ()) -> str:
    """A name that suits a site, a node or a channel, and is not among those `taken`."""
    name = stem = re.sub(r"[\W_]+", "-", text.casefold()).strip("-")[:48].strip("-") or fallback
    copies, taken = 1, set(taken)
    while name in taken:
        copies += 1
        name = f"{stem}-{copies}"
    return name


def find_sensors(files: Sequence[Path]) -> tuple[list[Sensor], list[str]]:
    """The sensors, each with its node, and the columns that hold no reading at all."""
    by_column: dict[str, dict[Path, ChannelSummary]] = {}
    for path in files:
        for channel in inspect_file(path).channels:
            if not _NOT_A_SENSOR.search(channel.name):
                by_column.setdefault(channel.name, {})[path] = channel
    sensors: list[Sensor] = []
    for column, summaries in by_column.items():
        if (longest := max(summaries.values(), key=lambda each: each.samples)).samples:
            name = identifier(column_from(column).name, "channel", (each.name for each in sensors))
            rate_hz = longest.rate_hz and _rounded_rate_hz(longest.rate_hz)
            sensors.append(Sensor(name, column, summaries, rate_hz, _unit_of(longest), longest.unit or ""))
    if not 0 < len(sensors) <= MAX_CHANNELS:
        raise SpanwatchError(f"{files[0]}: it has {len(sensors)} channels; a site has 1 to {MAX_CHANNELS}.")
    _survey(sensors)
    _fit_temperature(sensors)
    _note_suspects(sensors)
    _share_out(sensors)
    return sensors, [column for column in by_column if all(each.column != column for each in sensors)]


def main_sensor(sensors: Iterable[Sensor]) -> Sensor:
    """Its node times the verdicts. It is a strain gauge if there is one."""
    return max(sensors, key=lambda each: (each.kind == "strain", each.kind != "temperature", each.samples))


def _unit_of(channel: ChannelSummary) -> Unit | None:
    spelling = channel.unit or ""
    unit = (parse_unit(spelling, "tilt") if _TILT_WORDS.search(channel.name) else None) or parse_unit(
        spelling
    )
    if (
        spelling
        and _WEATHER_WORDS.search(channel.name)
        and (unit is None or unit.kind in ("velocity", "tilt") or unit.name == "%")
    ):
        return Unit("other", spelling, 1.0)
    is_usable = unit and unit.kind in CHANNEL_KINDS and unit.name != "%"  # humidity, more often than strain
    return unit if is_usable else None


def _rounded_rate_hz(rate_hz: float) -> float:
    """The round figure that a logger was set to, if the measured one is within its clock's error."""
    candidates = (float(round(rate_hz)), 1 / max(round(1 / rate_hz), 1), float(f"{rate_hz:.3g}"), rate_hz)
    return next(rate for rate in candidates if abs(rate - rate_hz) <= 5e-4 * rate_hz)


def _survey(sensors: list[Sensor]) -> None:
    sources: dict[tuple[tuple[Path, ...], float | None], list[Sensor]] = {}
    for sensor in sensors:
        sources.setdefault((tuple(sensor.files), sensor.rate_hz), []).append(sensor)
    for (files, rate_hz), group in sources.items():
        fullest = max(each.filled_share for each in group)
        for sensor in group:
            sensor.is_slow = sensor.filled_share < min(1 / 3, fullest / 2)
        specs = [ChannelSpec(each.name, each.column, each.stated_unit, each.is_slow) for each in group]
        try:
            surveys = survey_columns(
                files, specs, rate_hz or _ASSUMED_RATE_HZ, [each.own_rate_hz for each in group]
            )
        except SpanwatchError as error:
            group[0].notes.append(f"its files cannot be replayed as they are: {error}")
            continue
        for sensor, survey in zip(group, surveys, strict=True):
            sensor.survey, sensor.rest = survey, rest_level(survey)
            if sensor.rest and (not rate_hz or suspects.is_dead(survey)):
                sensor.rest = sensor.rest._replace(is_sure=False)


def _fit_temperature(sensors: list[Sensor]) -> None:
    """Each sensor of a level takes the thermometer that explains it best."""
    for sensor in (
        each for each in sensors if each.kind in ("strain", "displacement", "tilt", "force", None)
    ):
        for other in sensors:
            if not (sensor.survey and other.survey and other.unit and other.kind == "temperature"):
                continue
            if sensor.survey.is_dated != other.survey.is_dated:
                continue
            pieces, unit = other.survey.pieces, other.unit
            degc = (pieces["mean"] - unit_origin(unit.name, unit.kind)) * unit.base_per_unit
            fit = thermal_fit(sensor.survey, pieces["time_s"], degc)
            if fit and (sensor.fit is None or fit.r_squared > sensor.fit.r_squared):
                sensor.fit, sensor.thermometer = fit, other


def _note_suspects(sensors: list[Sensor]) -> None:
    loads = {
        each: suspects.loads(each.survey, each.unit.base_per_unit)
        for each in sensors
        if each.survey and each.unit and each.kind == "strain" and not suspects.is_dead(each.survey)
    }
    for sensor in sensors:
        if sensor.survey and (sensor.kind not in ("temperature", "other") or suspects.is_dead(sensor.survey)):
            sensor.notes += suspects.sensor_notes(sensor.survey)
        if sensor in loads:
            sensor.notes += suspects.gauge_notes(loads[sensor], max(map(max, loads.values())))


def _share_out(sensors: list[Sensor]) -> None:
    """Each rate or slow logger is a node, but a slower thermometer joins the gauges, to correct them."""
    main = main_sensor(each for each in sensors if not each.is_slow)
    hosts = [main]
    for sensor in sorted(sensors, key=lambda each: each.is_slow):
        host = next(
            (each for each in hosts if _shares_rate(each, sensor) and not _reads_apart(each, sensor)), None
        )
        if host is not main and _may_join(sensor, main, sensors):
            host, sensor.is_slow = main, True
        if host is None:
            hosts.append(host := sensor)
            sensor.is_slow = False
        sensor.host = host


def _shares_rate(one: Sensor, other: Sensor) -> bool:
    if one.rate_hz and other.rate_hz:
        return math.isclose(one.rate_hz, other.rate_hz, rel_tol=_SAME_RATE)
    return one.rate_hz == other.rate_hz


def _reads_apart(one: Sensor, other: Sensor) -> bool:
    """Two slow loggers at the same rate show as files whose readings fall at different moments."""
    if one.files.keys() & other.files.keys() or (one.rate_hz or math.inf) >= SLOW_NODE_HZ:
        return False
    times_s = [set(each.survey.pieces["time_s"]) for each in (one, other) if each.survey]
    return len(times_s) == 2 and 2 * len(times_s[0] & times_s[1]) < min(map(len, times_s))


def _may_join(sensor: Sensor, main: Sensor, sensors: list[Sensor]) -> bool:
    if sensor.kind != "temperature":
        return False
    is_alone = all(each.kind == "temperature" for each in sensors if each.files.keys() & sensor.files.keys())
    is_used = any(
        each.kind == "strain" and each.thermometer is sensor and each.fit and each.fit.r_squared >= GOOD_FIT
        for each in sensors
    )
    is_in_time = not sensor.rate_hz or 1 / SLOW_HOLD_S <= sensor.rate_hz < (main.rate_hz or math.inf)
    return is_in_time and (is_alone or is_used)
