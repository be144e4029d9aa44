"""The record that is committed, and the migrations between its versions."""

import msgspec

from edge_runtime.envelope import Format, Migration, Plain
from edge_runtime.messages.alarm import Ack
from edge_runtime.monitor.state import SNAPSHOT, lasting_findings
from edge_runtime.monitor.thinning import Withheld
from edge_runtime.store.session import Session

STORE_FAULT = "store"
"""The key under which damage to the store's own files is held."""


class InputPosition(msgspec.Struct):
    """MQTT input that came ahead of its turn."""

    early_payloads: list[bytes] = []


class SavedState(msgspec.Struct):
    commits: int = 0
    monitor: bytes | None = None
    position: InputPosition = msgspec.field(default_factory=InputPosition)
    held: dict[str, str] = {}
    """Faults that stand until they are acknowledged, by key."""
    damage_lost: bool = False
    """No good copy was left, so the Miner sums no longer hold the past."""
    gateway: str | None = None
    """The name of the process that last ran the site. Release 0.1.0 named the broker's session after it."""
    session: Session | None = None
    """None until the service has run the store. Release 0.1.0 ignores it, and drops it if it commits."""
    unlogged: list[bytes] = []
    """Audit records of what this state already shows, which may not have reached the log yet."""
    acks: list[Ack] = []
    """The latest, for the alarm. Release 0.1.0 ignores them."""
    node_positions: dict[str, InputPosition] = {}
    """As `position`, for each node but the main one."""
    withheld: Withheld | None = None
    """Of a site that thins its verdicts."""

    def position_of(self, node: str) -> InputPosition:
        return self.node_positions.setdefault(node, InputPosition()) if node else self.position


def _from_1_to_2(state: Plain) -> Plain:
    """Version 1, which release 0.1.0 wrote, could hold one fault."""
    fault = state.pop("fault")
    return state | {"held": {STORE_FAULT: fault} if fault else {}}


def _from_2_to_1(state: Plain) -> Plain:
    """What stands until `ack` and has no other place in version 1 goes into its one fault."""
    faults = list(state.pop("held").values())
    if state["monitor"]:
        faults += lasting_findings(state["monitor"])
        state["monitor"] = SNAPSHOT.reseal(state["monitor"], 1)
    state["fault"] = "; ".join(faults) or None
    return state


STORE = Format("the stored state", [Migration(_from_1_to_2, _from_2_to_1)], deflated_from=2)
