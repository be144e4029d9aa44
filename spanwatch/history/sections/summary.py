"""What the report opens with: the finding and its cause, in words for the structure's owner."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter

from edge_runtime.messages.outlook import Outlook
from edge_runtime.messages.verdict import STATES
from spanwatch.history.episodes import SIMULATED, TOUCH_S, Episode
from spanwatch.history.peaks import Peak
from spanwatch.history.period import DAY_S
from spanwatch.history.sections.fatigue import coverage, least_good_s, lives_years
from spanwatch.history.sections.scope import Scope, duration, inside_s, overlaps, when

_MOST_CAUSES = 6
_MOST_STATES = 50
"""The causes are those of so many episodes, the first of the gravest state."""


def facts(scope: Scope) -> dict[str, str]:
    states = scope.site.episodes.during(scope.period, "state", "silence")
    unsafe, unknown = ([each for each in states if each.text == state] for state in ("unsafe", "unknown"))
    if not unsafe and _are_pauses(scope, unknown):
        unknown = []
    safe_s = sum(inside_s(each, scope.span) for each in states if each.text == "safe")
    share = _percent((safe_s + scope.paused_s) / max(scope.span.end_s - scope.span.start_s, 1e-3))
    if unsafe:
        first_s = max(unsafe[0].start_s, scope.span.start_s)
        finding = f"UNSAFE, first at {when(first_s)}. Have an engineer inspect the structure."
    elif not safe_s:
        finding = "UNKNOWN. Nothing could be assessed."
    elif unknown:
        finding = f"SAFE for {share} of the period, and UNKNOWN for the rest. Nothing unsafe was measured."
    elif any(each.text == "unknown" for each in states) or scope.outages:
        finding = f"SAFE whenever it was measured: {share} of the period. Nothing is known of the pauses."
    elif scope.paused_s:
        finding = "SAFE. Every check passed on everything that triggered the logger."
    else:
        finding = "SAFE. Every check passed throughout the period."
    cause = _cause(scope, (unsafe or unknown or states)[:_MOST_STATES])
    found = {"Finding": finding, "Cause": cause}
    if warnings := [f"{text}." for text in dict.fromkeys(each.text for each in scope.warnings)]:
        found["Warnings"] = "\n".join(_first_few(warnings))
    if inferred := _inferred_members(scope):
        found["Members with no gauge"] = "\n".join(inferred)
    return found | (_members(scope) if scope.members else {}) | _extent(scope, states)


def _inferred_members(scope: Scope) -> list[str]:
    return [
        f"The stress of {name} is inferred from other sensors, to within about {each.inferred_cov:.0%}."
        + " Its model was trained on a simulation, not on this structure." * each.simulation_trained
        for name, each in (scope.config.members.items() if scope.config else ())
        if each.inferred_cov is not None
    ]


def _first_few(sentences: list[str]) -> list[str]:
    more = len(sentences) - _MOST_CAUSES
    return sentences[:_MOST_CAUSES] + [f"The alarm log has {more} more."] * (more > 0)


def _are_pauses(scope: Scope, unknown: list[Episode]) -> bool:
    """Whether all that was ever wrong is that the logger recorded nothing, on any channel."""
    if any(each.kind == "silence" for each in unknown):
        return False
    starts_s, ends_s = [each.start_s for each in unknown], [each.end_s for each in unknown]
    missing: list[set[str]] = [set() for _ in unknown]
    for each in scope.reasons + scope.warnings:
        subject, _, text = each.text.partition(": ")
        first, last = (
            bisect_right(ends_s, each.start_s + TOUCH_S),
            bisect_left(starts_s, each.end_s - TOUCH_S),
        )
        if subject == "gap" or text.startswith("gap"):
            for subjects in missing[first:last]:
                subjects.add(subject)
        elif each.kind == "reason" and first < last:
            return False
    channels = scope.config.channels.items() if scope.config else ()
    sampled = {name for name, each in channels if not (each.slow or each.method or each.node)}
    return all("gap" in subjects or (sampled and sampled <= subjects) for subjects in missing)


def _cause(scope: Scope, states: list[Episode]) -> str:
    """The structure's own reasons come first, so that faulty sensors cannot crowd them out."""
    found = [each for each in scope.reasons if any(overlaps(each, state) for state in states)]
    found.sort(key=lambda each: not any(abs(each.start_s - state.start_s) < 1e-2 for state in states))
    reasons = list(dict.fromkeys(each.text for each in found))
    plain = {reason: _in_plain_words(scope, reason) for reason in reasons}
    causes = [*filter(None, plain.values())]
    for reason in reasons:
        is_told = reason.endswith("has not been acknowledged") and any(
            each.startswith(f"{reason.partition(': ')[0]}: overload") for each in reasons
        )
        causes += [] if plain[reason] or is_told else [f"{reason}."]
    causes = _first_few(causes)
    classes = scope.site.episodes.during(scope.period, "class")
    simulated = {each.text.removesuffix(SIMULATED) for each in classes if each.text.endswith(SIMULATED)}
    if any(name in reason for name in simulated for reason in reasons):
        causes.append("The damage class comes from a model trained on a simulation, not on this structure.")
    return "\n".join(causes) or "No verdict gave a fault or an alarm."


def _in_plain_words(scope: Scope, reason: str) -> str | None:
    """None for a reason that needs no figure, or whose figure the period does not hold."""
    member, _, text = reason.partition(": ")
    limit, peaks, period = text.rpartition(" of ")[2], scope.site.peaks, scope.period
    if text.startswith("overload") and (peak := peaks.worst("dcr", period).get(member)):
        return f"{member} was overloaded: it reached {_share_used(scope, peak)}."
    if text.startswith("beta is under the target of") and (peak := peaks.worst("beta", period).get(member)):
        return (
            f"{member} had too small a margin against failure: its safety index (beta) fell to "
            f"{peak.figures.beta:.2f}, and should be at least {limit}."
        )
    if text.startswith("deflection is") and (peak := peaks.worst("deflection_mm", period).get(member)):
        return f"{member} bent too far: by {peak.figures.deflection_mm:.4g} mm, where {limit} is allowed."
    if text.startswith("fatigue_beta is") and (peak := peaks.worst("fatigue_beta", period).get(member)):
        return (
            f"{member} is too likely to crack from repeated loads: its fatigue safety index fell to "
            f"{peak.figures.fatigue_beta:.2f}, and should be at least {limit}."
        )
    wear = scope.wear[0].members.get(member) if scope.wear else None
    if text.startswith("fatigue, miner") and wear and wear.miner and wear.miner > 1:
        return f"{member} may crack from repeated loads: it has used {wear.miner:.1%} of its fatigue life."
    return None


def _share_used(scope: Scope, peak: Peak) -> str:
    return f"{'at least ' * scope.is_clipped(peak)}{peak.dcr:.1%} of its design resistance"


def _members(scope: Scope) -> dict[str, str]:
    found, peaks = {}, scope.site.peaks
    if peak := max(peaks.worst("dcr", scope.period).values(), key=lambda each: each.dcr, default=None):
        found["Governing member"] = (
            f"{peak.member}, which reached {_share_used(scope, peak)} ({peak.figures.governs}) "
            f"at {when(peak.time_s)}"
        )
    lives = [(years, name) for name, years in lives_years(scope).items() if years is not None]
    found["Shortest fatigue life"] = "Not known: too little was measured, or no cycle did damage"
    if scope.config and not any(each.detail for each in scope.config.members.values()):
        found["Shortest fatigue life"] = "Not assessed: no member has a fatigue detail"
    outlook = scope.outlook
    if lives:
        found["Shortest fatigue life"] = _life_in_words(scope, *min(lives), outlook)
    members = outlook.members.items() if outlook else ()
    betas = [(each.beta.estimate, name, each.reference_years) for name, each in members if each.beta]
    found["The year's beta"] = (
        "{:.2f}, at {}, over {:g} year(s). Higher is safer".format(*min(betas))
        if betas
        else "Not known: it takes 14 whole days of unbroken monitoring"
    )
    return found


def _life_in_words(scope: Scope, years: float, name: str, outlook: Outlook | None) -> str:
    """With the traffic that it assumes."""
    config, text = scope.config, f"{_years(years)} years, at {name}"
    per_day = config.members[name].events_per_day if config and name in config.members else None
    text += f", for {per_day:g} events a day" if per_day else ", if loading goes on as measured"
    if config and config.growth_per_year:
        text += f", with a growth of {100 * config.growth_per_year:g} % a year"
    life = outlook.members[name].fatigue_life_years if outlook and name in outlook.members else None
    if per_day and life and years:
        high = f"to {_years(life.high)} years" if life.high else "years or more"
        text += f". The scatter of the measured events gives a 90 % interval of {_years(life.low)} {high}"
    return text


def _years(years: float) -> str:
    return f"{years:,.0f}" if years >= 100 else f"{years:.3g}"


def _extent(scope: Scope, states: list[Episode]) -> dict[str, str]:
    windows, assessed = Counter[str](), Counter[str]()
    for each in states:
        windows[each.text] += scope.windows(each)
    for each in scope.site.episodes.during(scope.period, "assessed"):
        assessed[each.text] += scope.windows(each)
    total = windows.total()
    checks = (f"{check} ({count / max(total, 1):.1%} of windows)" for check, count in assessed.items())
    found = {
        "Period": f"{when(scope.span.start_s)} to {when(scope.span.end_s)}",
        "Windows": f"{total:,}: {', '.join(f'{windows[state]:,} {state}' for state in STATES)}",
        "Assessed": ", ".join(checks) or "nothing",
    }
    if events := scope.site.count_events(scope.period):
        days = scope.wear[1].counted_s / DAY_S if scope.wear else 0.0
        rate = f", or {events / days:,.1f} a day of measurement" if days >= 1 else ""
        found["Vehicles or trains"] = f"{events:,}{rate}"
    if scope.wear:
        gain = scope.wear[1]
        found["Coverage"] = (
            f"{_percent(coverage(scope))}: {duration(least_good_s(gain))} of good samples "
            f"in {duration(gain.elapsed_s)}"
        )
    return found


def _percent(share: float) -> str:
    """Only all of it may read as 100 %."""
    return f"{math.floor(1e4 * share + 1e-3) / 1e4:.2%}"
