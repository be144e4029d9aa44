"""The method, and everything else that the figures rest on."""

from collections.abc import Iterator

from spanwatch.history.assumptions import Assumptions, Keys
from spanwatch.history.period import HOUR_S, Period
from spanwatch.history.sections.scope import Scope
from trainer.core.report import Note, Panel, Table

METHOD = """\
A gauge shows only the change since its zero. Live stress is E x (reading - zero) x scale, less any thermal \
term, times stress_factor. The permanent stress is the site file's figure, and is not measured.
dcr is unfactored permanent plus measured stress over the design resistance. It is not a load rating.
Pf is the probability that a member's strength is exceeded at the load measured in one window, and \
beta = -Phi^-1(Pf). They are not yearly figures, and say nothing of loads that did not occur.
Cycles are counted by ASTM E1049 rainflow, with the residue as half cycles. Miner's sum uses the detail's \
design S-N curve, with stress times detail_factor. A member with several gauges shows its most damaged one.
Missing samples and spikes are left out, never filled in. So are any cycles in the time not covered."""
IN_PARTS = """
The archive was judged in {parts} parts. Cycles and damage add up exactly, and nothing in one part bears on \
the state of another. Windows and modes start afresh with each part."""
FROM_CONFIG = """
The assumptions below are those that the site last published. Its site file has the others. Shear, \
torsion, connections, bearings and composite action are not checked, and `spanwatch check` lists whatever \
else is left out for each member."""


def panels(scope: Scope) -> Iterator[Panel]:
    later = scope.site.hourly.during(Assumptions, Period(scope.period.start_s))
    replayed = [(time_s, each) for time_s, each in later if each.since_s < scope.period.end_s]
    method = METHOD
    if replayed and replayed[-1][0] > scope.span.end_s - HOUR_S:
        assumed = replayed[-1][1]
        method += IN_PARTS.format(parts=assumed.parts) if assumed.parts > 1 else ""
    elif scope.config:
        assumed, method = Assumptions.of(scope.config), method + FROM_CONFIG
    else:
        assumed = Assumptions(0.0, {}, {}, {}, [])
    yield Note("Method", method.replace("\n", "\n\n"))
    if assumed.not_checked:
        yield Table("Not checked", ["Member", "Not checked"], list(assumed.not_checked.items()))
    if assumed.members:
        yield _side_by_side("Member assumptions", assumed.members)
    yield _side_by_side("Channel assumptions", assumed.channels)
    yield Table("Site assumptions", ["Key", "Value"], list(assumed.site.items()))
    sources = [*assumed.sources, *(source for _, each in replayed for source in each.sources)]
    yield Table("Sources", ["What", "Which"], list(dict.fromkeys(sources)))


def _side_by_side(title: str, keys_by_name: dict[str, Keys]) -> Table:
    keys = dict.fromkeys(key for values in keys_by_name.values() for key in values if key != "name")
    rows = [[key, *(values.get(key) for values in keys_by_name.values())] for key in keys]
    return Table(title, ["Key", *keys_by_name], rows)
