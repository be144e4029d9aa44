"""A site's verdicts and events on their way to its outbox: all, or as `verdict_every_s` thins them."""

from edge_runtime.messages.event import Event
from edge_runtime.messages.verdict import State, Verdict
from edge_runtime.monitor.thinning import Thinner, Withheld
from edge_runtime.service.committer import Committer
from edge_runtime.service.durable_monitor import DurableMonitor
from edge_runtime.service.pace import pace_of
from edge_runtime.service.publisher import Publisher


class Outlet:
    """After a kill, a period goes on from its last commit, so samples that come again change nothing."""

    def __init__(self, durable: DurableMonitor, publisher: Publisher, committer: Committer) -> None:
        self._durable, self._publisher, self._committer = durable, publisher, committer
        self._thinner: Thinner | None = None
        self._has_port = False

    def follow_site(self) -> None:
        state, views = self._durable.store.state, self._durable.views.values()
        main, every_s = next(iter(views)), pace_of(self._durable.site).verdict_every_s
        if every_s or state.withheld:
            state.withheld = state.withheld or Withheld()
            self._thinner = Thinner(main, every_s or 0.0, state.withheld, self._send_thinned)
            self._has_port = any(view.input and view.input.serial for view in views)
        if not every_s:
            self.close_period()
            self._thinner = state.withheld = None

    def verdict(self, verdict: Verdict) -> None:
        if self._thinner is None:
            self._publisher.verdict(verdict.state_code, verdict.to_json())
            self.take_events()
            return
        self.take_events()
        if self._thinner.add_verdict(verdict) and self._has_port:
            self._committer.soon()  # A port does not send again what a kill has lost.

    def take_events(self) -> None:
        """They must be in the outbox, or withheld, before the commit that covers their samples."""
        for event in self._durable.monitor.take_events():
            if self._thinner:
                self._thinner.add_event(event)
            else:
                self._publisher.event(event.to_json())

    def tick(self, now_s: float) -> None:
        if self._thinner:
            self._thinner.tick(now_s)

    def follow_alarm(self, state: State) -> None:
        if self._thinner:
            self._thinner.follow_alarm(state)

    def close_period(self) -> None:
        """Sends what is withheld. The next verdict goes at once."""
        if self._thinner:
            self._thinner.close_period()

    def _send_thinned(self, message: Verdict | Event) -> None:
        if isinstance(message, Verdict):
            self._publisher.verdict(message.state_code, message.to_json())
        else:
            self._publisher.event(message.to_json())
        self._committer.soon()
