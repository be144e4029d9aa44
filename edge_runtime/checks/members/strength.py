"""The strength of every member of a site, window by window."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from edge_runtime.checks.members.cases import Combined, OneGauge, member_cases
from edge_runtime.checks.members.demand_kernel import GaugeDemands
from edge_runtime.checks.members.interaction_kernel import Interaction
from edge_runtime.checks.members.judge_kernel import TOP_BETA, Judge
from edge_runtime.mechanics.reliability.margin_kernel import LOADS, Margins
from edge_runtime.mechanics.reliability.resistance_law import WIDTH
from edge_runtime.models.bundle import Bundle
from edge_runtime.models.dual_head import SHIPPED_BUNDLE, DualHead
from edge_runtime.models.families import MEMBER_TABLE, RELIABILITY
from edge_runtime.signals.window import Window
from edge_runtime.site.site import Site
from firmware_bridge.errors import SpanwatchError

if TYPE_CHECKING:
    from edge_runtime.models.member_table.live import TableAssessor

PERMANENT, PERMANENT_SD, LIVE, LIVE_COV, TARGET = range(len(LOADS))


class StrengthAssessor:
    """Its arrays and lists follow the site's members and are reused. Not thread-safe."""

    def __init__(self, site: Site, use_network: bool = True, as_gauged: bool = False) -> None:
        """`as_gauged` takes an inferred strain for a measured one, with no error of its own."""
        self.site = site
        self._live_covs = [member.live_cov if as_gauged else member.load_cov for member in site.members]
        try:
            self.cases = [member_cases(member) for member in site.members]
        except SpanwatchError as error:
            raise SpanwatchError(f"{site.path.name}: {error}") from None
        counts = [cases.case_count if isinstance(cases, Combined) else 2 for cases in self.cases]
        self._first_cases = np.cumsum([0, *counts])
        self._rows = [slice(*self._first_cases[i : i + 2].tolist()) for i in range(len(counts))]
        self.margins = Margins(np.zeros((sum(counts), WIDTH)), np.zeros((sum(counts), len(LOADS))))
        self.margins.loads[:, LIVE_COV] = np.repeat(self._live_covs, counts)
        self.margins.loads[:, TARGET] = site.target_beta

        self.dcr, self.peak_stress_mpa, self.capacity_mpa = np.full((3, len(counts)), np.nan)
        self.governs: list[str | None] = [None] * len(counts)
        self.resistance_factors = np.ones(len(counts))
        self.bundle_hashes: dict[str, str] = {}
        self.model_bytes = 0
        self._table: TableAssessor | None = None
        self._gauges = self._new_gauge_demands()
        self._combined = {
            index: Interaction(site, index, cases, self._rows[index].start, self)
            for index, cases in enumerate(self.cases)
            if isinstance(cases, Combined)
        }
        self._judge = self._new_judge(self._load_models() if use_network and counts else None)
        self.beta, self.pf, self.source = self._judge.beta, self._judge.pf, self._judge.source
        self.set_resistance_factors(self.resistance_factors)

    @property
    def reads_samples(self) -> bool:
        """False if a window's extremes are all that it needs."""
        return bool(self._combined or self._table)

    def assess(self, window: Window) -> None:
        """Fills every array. A member with no good sample gets NaN, and no source."""
        self._gauges.load(window.extremes)
        for index, interaction in self._combined.items():
            interaction.load(window.values, window.length)
            self._judge.forget(self._rows[index].start, self._rows[index].stop)
        self._judge.judge()
        if self._table is not None:
            self._table.refine(window, self, self.resistance_factors)

    def check_overload(self, window: Window) -> None:
        """Fills all but `beta`, `pf` and `source`."""
        self._gauges.load(window.extremes)
        for interaction in self._combined.values():
            interaction.check(window.values, window.length)

    def set_resistance_factors(self, factors: NDArray[np.float64]) -> None:
        """What is left of each member's resistance after confirmed damage."""
        self.resistance_factors[:] = np.maximum(factors, 1e-6)
        for index, (member, cases) in enumerate(zip(self.site.members, self.cases, strict=True)):
            if isinstance(cases, OneGauge):
                rows, permanent = self._rows[index], cases.permanent * member.permanent_bias
                self.margins.laws[rows] = cases.laws
                self.margins.laws[rows, 0] += np.log(self.resistance_factors[index])
                self.margins.loads[rows, PERMANENT] = permanent
                self.margins.loads[rows, PERMANENT_SD] = np.abs(permanent) * member.permanent_cov
        self._judge.forget(0, len(self.margins.loads))

    def beta_under(self, index: int, live_mpa: NDArray[np.float64], live_cov: NDArray[np.float64]) -> float:
        """The solver's beta for a member with one gauge, under these positive and negative live stresses."""
        loads = self.margins.loads[self._rows[index]].copy()
        loads[:, LIVE], loads[:, LIVE_COV] = live_mpa * self.site.members[index].live_bias, live_cov
        beta = Margins(self.margins.laws[self._rows[index]], loads).solve_all().min()
        return float(np.clip(beta, -TOP_BETA, TOP_BETA))

    def permanent_at_gauges(self, index: int) -> list[float]:
        """The permanent stress in MPa at each of a member's gauges."""
        cases = self.cases[index]
        return (
            cases.permanent_at_gauges_mpa if isinstance(cases, Combined) else cases.permanent[:1]
        ).tolist()

    def _load_models(self) -> DualHead | None:
        """A model trained on the user's own table refines the solver's answer, so needs no dual head."""
        models = self.site.models
        bundle = Bundle.load(models.reliability or SHIPPED_BUNDLE)
        self.bundle_hashes[RELIABILITY] = bundle.sha256
        if bundle.family == MEMBER_TABLE:
            from edge_runtime.models.member_table.live import TableAssessor

            self._table = TableAssessor(self.site, bundle)
            self.model_bytes = self._table.model_bytes
            return None
        network = DualHead(Bundle.load(bundle.path, RELIABILITY), models.engine, models.provider)
        self.model_bytes = network.model.size_bytes
        return network

    def _new_judge(self, network: DualHead | None) -> Judge:
        covs = np.array([[member.permanent_cov for member in self.site.members], self._live_covs])
        in_domain = network.knows(*covs) if network else np.zeros(covs.shape[1])
        series = {index: interaction.solve for index, interaction in self._combined.items()}
        return Judge(self.margins, self._first_cases, in_domain, network, series)

    def _new_gauge_demands(self) -> GaugeDemands:
        places, constants, limit_states = [], [], []
        for index, (member, cases) in enumerate(zip(self.site.members, self.cases, strict=True)):
            if isinstance(cases, OneGauge):
                places.append((index, self.site.channel_index(member.gauges[0]), self._rows[index].start))
                stresses = (member.mpa_per_microstrain, member.permanent_stress_mpa, *cases.design_mpa)
                constants.append((*stresses, member.live_bias))
                limit_states.append(cases.governs)
        return GaugeDemands(places, constants, limit_states, self)
