"""Damage decisions from a user's own network, one for each window."""

from pathlib import Path

import numpy as np

from edge_runtime.checks.vibration.damage import FAULTY, TOO_QUIET, DamageJudge
from edge_runtime.models.bundle import Bundle
from edge_runtime.models.converted import INPUT
from edge_runtime.models.damage.classifier import softmax
from edge_runtime.models.site_network import OUTPUT, details_for_site, gate_features, level, signature
from edge_runtime.models.window_inputs import InputMaker
from edge_runtime.signals.window import Window
from edge_runtime.site.site import Site
from firmware_bridge.errors import SpanwatchError


class NetworkJudge(DamageJudge):
    def __init__(self, site: Site, bundle: Bundle, path: Path) -> None:
        details = details_for_site(bundle, site, path)
        if details.classes is None:
            raise SpanwatchError(
                f"{path}: this bundle has no classes. Convert the model with --classes, or name the bundle "
                'in a [[derived]] table with method = "model"'
            )
        super().__init__(
            site, bundle, details.classes.scenarios, details.classes.gate, False, site.window / site.rate_hz
        )
        self.channel_names = details.takes.names
        self._classes, self._maker = details.classes, InputMaker(details.takes)
        self._rows = [site.channel_index(name) for name in self.channel_names]
        self._rate_hz = site.rate_hz

    def see(self, window: Window) -> bool:
        state, fresh = self.state, window.length - window.fresh_from
        # Overlapping windows would confirm a class three times over from one passing oddity.
        state.unjudged += fresh
        if state.unjudged < self._maker.takes.window or window.length < self._maker.takes.window:
            return False
        state.quiet_s += state.unjudged / self._rate_hz
        state.unjudged = 0
        is_faulty = window.faults[self._rows].any()
        inputs = None if is_faulty else self._maker.inputs(window.values[self._rows], with_spectra=True)
        if inputs is None:
            state.obstacle = FAULTY
        elif level(self._maker) < self._classes.quiet_level:
            state.obstacle = TOO_QUIET
        else:
            state.obstacle = None
            self._decide(self.model.predict({INPUT: self._maker.row(inputs)})[OUTPUT])
        return True

    def _decide(self, logits: np.ndarray) -> None:
        features = gate_features(logits, signature(self._maker)[None])
        chances = softmax(logits / self._classes.softmax_temperature)
        classes, confidences = self._classes.gate.admit(features, chances)
        # Far from its training, a network may say anything, so the signature is also asked alone.
        alone = np.where(np.arange(features.shape[1]) < logits.shape[1], np.nan, features[0])
        self._record(int(classes[0]), float(confidences[0]), features[0], alone)
