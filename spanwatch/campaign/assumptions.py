"""Everything that a campaign's figures rest on, defaults included."""

from importlib.metadata import distributions

from edge_runtime.models.baseline.paths import baseline_path
from edge_runtime.site.member import Member
from spanwatch.campaign.record import Campaign
from spanwatch.design.member_description import describe_members
from spanwatch.history.assumptions import Assumptions, bundle_sources, flattened

_NOT_SETTINGS = {"name", "path", "state_dir", "input", "output", "service", "channels", "members", "twin"}
_RATED_PREFIXES = (
    "code",
    "strain",
    "inferred",
    "stand_in",
    "e_mpa",
    "stress_",
    "action",
    "resistance_",
    "design_",
    "live_",
    "deflection",
)
_PERMANENT_KEYS = ("permanent_stress_mpa", "permanent_bias", "permanent_cov")
_FATIGUE_PREFIXES = ("detail", "prior_miner", "gamma_mf", "gamma_ff", "fatigue_", "miner_")


def assumptions_of(campaign: Campaign) -> Assumptions:
    site, baseline = campaign.site, baseline_path(campaign.site)
    sources = [
        ("Spanwatch", next((each.version for each in distributions(name="spanwatch")), "from source")),
        ("site file", site.path.name),
        ("baseline", baseline.name if baseline.exists() else "none"),
        *bundle_sources(campaign.bundles),
        *(("recording", path.name) for path in campaign.files),
    ]
    described = describe_members(site) if site.members else {}
    return Assumptions(
        campaign.since_s or 0.0,
        {key: value for key, value in flattened(site) if key.partition(".")[0] not in _NOT_SETTINGS},
        {each.name: _used_keys(each) for each in site.members},
        {each.name: dict(flattened(each)) for each in site.channels},
        sources,
        {name: ", ".join(each.not_checked) for name, each in described.items()},
        campaign.parts,
    )


def _used_keys(member: Member) -> dict[str, str]:
    """A default that has no bearing on this member is no assumption."""

    def bears(key: str) -> bool:
        if key.startswith(_FATIGUE_PREFIXES):
            return member.detail is not None
        if key.startswith(("cm_", "permanent_m")) and member.action != "combined":
            return False
        if key.startswith(("cm_", "gamma_m")):
            return member.code == "en1993"
        return member.code != "rated" or key.startswith(_RATED_PREFIXES + _PERMANENT_KEYS)

    return {key: value for key, value in flattened(member) if bears(key)}
