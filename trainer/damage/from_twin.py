"""Examples from a site's twin.

Each simulated feature is taken as its change from the same variant's healthy behaviour. The device takes
each measured one as its change from the baseline, so most of what the twin gets wrong cancels.
"""

from concurrent.futures import Executor

import msgspec
import numpy as np
from tqdm import tqdm

from edge_runtime.modal.intervals import plan_layout
from edge_runtime.models.baseline.baseline import Baseline, Reference, load_baseline
from edge_runtime.models.baseline.features import FeatureSet, Measurement, stack
from edge_runtime.models.damage.classifier import SignalRecipe
from edge_runtime.signals.medians import median_present
from edge_runtime.site.site import Site
from firmware_bridge.arrays import Floats
from firmware_bridge.errors import SpanwatchError
from trainer.baseline.learning import fit_reference
from trainer.core.report import Note, Panel, Table
from trainer.damage.examples import DECISION_INTERVALS, Examples, FixedSource, Origin, decide
from trainer.damage.simulation import VariantRuns, simulate_variant, twin_features
from trainer.twin.pairing import Measured, Pair
from trainer.twin.site_twin import twin_of
from trainer.twin.structure import SEVERITY_RANGE, Structure

DEFAULT_RUNS = 180
RUNS_PER_VARIANT, MIN_VARIANTS = 12, 5
MIN_RUNS = 20
UNTUNED = (
    "With no baseline the twin was not tuned, and healthy means the twin as written. For a real "
    "structure, run `spanwatch baseline` and train again."
)


def twin_source(
    site: Site, runs: int = DEFAULT_RUNS, seed: int = 0, executor: Executor | None = None
) -> FixedSource:
    """Simulates each of the site's scenarios on its twin, for `train_damage`.

    If the site has a baseline, the twin is first tuned to it, and the bundle will run only beside it.

    Args:
        site: A site with two or more scenarios, the healthy one first. Either each names a `model`, or the
            site's `[twin]` describes a beam.
        runs: About how many runs to simulate of each scenario, at least 20. They are spread over variants of
            the twin, and a variant is never on both sides of a split.
        seed: Fixes the variants, the traffic and the noise.
        executor: Simulates variants side by side. It does not change the result.
    """
    baseline = load_baseline(site, with_static=True)
    layout = baseline.reference.feature_set.layout if baseline else plan_layout(site)
    structure = twin_of(site, [site.channels[row] for row in layout.rows(site)])
    _check_scenarios(site, runs)
    pairs: list[Pair] = []
    panel: Panel = Note("The twin is not tuned", UNTUNED)
    if baseline:
        structure, pairs, changes = structure.tuned(_measured_modes(baseline))
        pairs = _dependable(pairs, baseline)
        panel = _tuning_panel(baseline, pairs, f"{changes}, damping {100 * structure.twin.damping:.2g} %.")
    if not layout.thermometers:
        structure.twin = msgspec.structs.replace(structure.twin, temperature_degc=(20.0, 20.0))
    feature_set = twin_features(structure, site.scenarios[0], layout, [pair.twin for pair in pairs] or None)
    measured = _simulate(site, structure, feature_set, runs, seed, executor)
    reference, residuals = _from_healthy(feature_set, measured)
    if baseline:
        examples = _anchored(residuals, feature_set.names([pair.measured for pair in pairs]), baseline, seed)
    else:
        quiet, typical = np.quantile(measured.conditions[..., -1], [0.002, 0.5]).tolist()
        signals = SignalRecipe(reference, [], DECISION_INTERVALS, quiet, typical)
        examples = _examples(_decisions(residuals), feature_set.names(), signals)
    variants, _, each = residuals.shape[:3]
    description = f"{variants * each} simulated runs of each class, split by variant of the twin"
    return FixedSource(examples, Origin(site.scenarios, description, True, panels=[panel]))


def _check_scenarios(site: Site, runs: int) -> None:
    if runs < MIN_RUNS:
        raise SpanwatchError(f"it takes at least {MIN_RUNS} runs of each class")
    damage = [
        (each.stiffness_loss, tuple(each.zones_m), each.prestress_loss, each.model) for each in site.scenarios
    ]
    if len(damage) < 2 or any(damage[0][:-1]):
        raise SpanwatchError(
            f"{site.path}: it takes two or more [[scenario]] tables, with the healthy one first"
        )
    for index, scenario in enumerate(site.scenarios):
        if (first := damage.index(damage[index])) < index:
            raise SpanwatchError(
                f'{site.path}: scenario "{scenario.name}" is the same as "{site.scenarios[first].name}"; '
                "give it its own model, or stiffness_loss, zones_m or prestress_loss"
            )


def _measured_modes(baseline: Baseline) -> Measured:
    modes, conditions = baseline.reference.feature_set.modes, baseline.mode_conditions
    degc = float(conditions[0]) if len(conditions) > 1 else 20.0
    return Measured(baseline.frequency_hz, modes.damping, modes.shapes * modes.channel_scales, degc)


def _dependable(pairs: list[Pair], baseline: Baseline) -> list[Pair]:
    """Leaves out the modes that went missing in ordinary traffic, as one may in frost. Half are always kept.

    The device makes no decision while a feature is missing, however well the twin shows it.
    """
    levels = baseline.mode_levels[[pair.measured for pair in pairs]]
    highest = max(baseline.mode_conditions[-1], np.sort(levels)[len(levels) // 2])
    return [pair for pair, level in zip(pairs, levels, strict=True) if level <= highest]


def _simulate(
    site: Site,
    structure: Structure,
    feature_set: FeatureSet,
    runs: int,
    seed: int,
    executor: Executor | None,
) -> Measurement:
    """Gives arrays of variants x classes x runs x intervals x values."""
    variants = max(MIN_VARIANTS, runs // RUNS_PER_VARIANT)
    jobs = [
        VariantRuns(structure, site.scenarios, feature_set, runs // variants, variant, variants, seed)
        for variant in range(variants)
    ]
    results = executor.map(simulate_variant, jobs) if executor else map(simulate_variant, jobs)
    return stack(list(tqdm(results, "simulating", variants, leave=False, disable=None)))


def _from_healthy(feature_set: FeatureSet, measured: Measurement) -> tuple[Reference, Floats]:
    """Gives the healthy reference of the twin itself, and each run's residuals from its own variant's."""
    variants, width = len(measured.features), measured.features.shape[-1]
    conditions = measured.conditions[:, 0].reshape(variants, -1, measured.conditions.shape[-1])
    healthy = measured.features[:, 0].reshape(variants, -1, width)
    offsets = np.zeros((variants, 1, width))
    for _ in range(3):
        rows = Measurement((healthy - offsets).reshape(-1, width), np.vstack(list(conditions)), np.empty(0))
        reference = fit_reference(feature_set, rows, smoothing=3.0)
        offsets = np.nan_to_num(median_present(healthy - reference.expectation.predict(conditions), 1)[0])[
            :, None
        ]
    residuals = reference.residuals(measured) - offsets[:, None, None]
    reference.expectation.coefficients[0] += offsets[0, 0]
    return reference, residuals


def _decisions(residuals: Floats) -> Floats:
    """The inputs of whole runs and of the start of every other run: variants x classes x rows x features."""
    early = residuals[:, :, ::2, : DECISION_INTERVALS // 2 + 1]
    early_decisions = decide(early, DECISION_INTERVALS)
    whole = decide(residuals, DECISION_INTERVALS)
    # The device makes no decision while a feature is missing, so such an early one is no example.
    return np.concatenate(
        [whole, np.where(np.isnan(early_decisions), whole[:, :, ::2], early_decisions)], axis=2
    )


def _examples(decisions: Floats, names: list[str], signals: SignalRecipe) -> Examples:
    groups, labels, _ = np.indices(decisions.shape[:3]).reshape(3, -1)
    return Examples(decisions.reshape(-1, len(names)), labels, groups, names, signals)


def _anchored(residuals: Floats, twin_names: list[str], baseline: Baseline, seed: int) -> Examples:
    """Gives the examples in the baseline's features, and more that add simulated damage to real scatter."""
    names, rng = baseline.reference.feature_set.names(), np.random.default_rng(seed)
    decisions = _decisions(residuals)
    simulated = np.full((*decisions.shape[:3], len(names)), np.nan)
    simulated[..., [names.index(name) for name in twin_names]] = decisions
    variants, classes, runs = residuals.shape[:3]
    signatures = median_present(simulated, axis=2)[0][:, :, None]
    signatures[:, 0] = 0 * signatures[:, 0]
    # The device classifies only while the structure is lively enough to show its features.
    real = baseline.healthy_residuals
    present = np.isfinite(real)
    real = real[present.sum(axis=1) >= np.median(present.sum(axis=1))]
    stretches = np.array_split(np.resize(real, (max(len(real), variants), len(names))), variants)
    scatter = np.array([each[rng.integers(len(each), size=(classes, runs))] for each in stretches])
    mixed = scatter + signatures * rng.uniform(*SEVERITY_RANGE, (variants, classes, runs, 1))
    quiet, typical = baseline.scatter.levels[0], float(baseline.mode_conditions[-1])
    signals = SignalRecipe(baseline.reference, [], DECISION_INTERVALS, quiet, typical)
    return _examples(np.concatenate([simulated, mixed], axis=2), names, signals)


def _tuning_panel(baseline: Baseline, pairs: list[Pair], caption: str) -> Panel:
    unused_hz = np.delete(baseline.frequency_hz, [pair.measured for pair in pairs])
    if len(unused_hz):
        listed = ", ".join(f"{hz:.3g}" for hz in unused_hz)
        caption += f" Left out, with no good partner or too often unseen: {listed} Hz."
    return Table(
        "The twin, tuned to the baseline",
        ["twin's mode", "measured, Hz", "twin, Hz", "MAC"],
        [[pair.twin + 1, pair.measured_hz, pair.twin_hz, pair.mac] for pair in pairs],
        caption=caption,
    )
