"""`spanwatch check`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from spanwatch.design.member_description import MemberDescription


@click.command()
@click.argument("site_file", metavar="SITE", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(site_file: Path, as_json: bool) -> None:
    """Validate a site file and this device, and show what each member can take.

    An absent port or broker is only a warning, so that a site can be checked at a desk.
    """
    import msgspec

    from edge_runtime.site.site import Site
    from spanwatch.check import check_site

    result = check_site(Site.load(site_file))
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(result)))
    else:
        click.echo(f"Site {result.site}, target beta {result.target_beta:g}")
        for name, member in result.members.items():
            click.echo(f"\nMember {name}")
            for label, text in _rows(member):
                click.echo(f"  {label:<20}{text}")
        if result.limits:
            click.echo("\n  ".join(["\nLimits", *result.limits]))
        for note in result.notes:
            click.echo(f"\n{note}")
        click.echo("\nDevice")
        for probe in result.device:
            mark = "ok" if probe.ok else "ERROR" if probe.fatal else "warning"
            click.echo(f"  {mark:<9}{probe.name}: {probe.detail}")
    if not result.ok:
        raise click.ClickException("; ".join(probe.detail for probe in result.device if probe.fatal))


def _rows(member: "MemberDescription") -> list[tuple[str, str]]:
    resistances = (
        (member.design_tension_kn, "design tension", "kN"),
        (member.design_compression_kn, "design compression", "kN"),
        (member.design_moment_knm, "design moment", "kN m"),
        (member.design_minor_moment_knm, "design minor moment", "kN m"),
        (member.capacity_mpa, "capacity", f"MPa ({member.governs})"),
        (member.fatigue_strength_mpa, "fatigue strength", "MPa at 2 million cycles"),
        (member.fatigue_cut_off_mpa, "fatigue cut-off", "MPa"),
        (member.inferred_cov and 100 * member.inferred_cov, "inferred stress", "% error, with no gauge"),
    )
    limit = f"at a live stress of {member.unsafe_live_mpa:+.1f} MPa"
    factors = ", ".join(f"{name} {value:.4g}" for name, value in member.partial_factors.items())
    return [
        *((label, f"{value:,.1f} {unit}") for value, label, unit in resistances if value is not None),
        ("partial factors", factors),
        ("at rest", f"beta {member.beta_at_rest:.2f}, dcr {member.dcr_at_rest:.2f}"),
        ("unsafe", limit if member.unsafe_live_mpa else "ALREADY, under its permanent stress alone"),
        ("not checked", ", ".join(member.not_checked)),
    ]
