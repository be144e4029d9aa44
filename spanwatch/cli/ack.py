"""`spanwatch ack`."""

import logging
from pathlib import Path

import click


@click.command("ack")
@click.argument("site_path", type=click.Path(path_type=Path), metavar="SITE")
@click.option("--discard-cycles", is_flag=True, help="The event was false: take its fatigue damage back out.")
@click.option(
    "--restart-fatigue", is_flag=True, help="The stored state was lost: count on from the site's prior_miner."
)
@click.option("--note", help="Kept in the audit log, such as what the inspection found.")
def command(site_path: Path, discard_cycles: bool, restart_fatigue: bool, note: str | None) -> None:
    """Clear what is latched at SITE, such as an overload or a red level, and print the audit record.

    Works whether or not the service is running. It is refused while an overload or a red level lasts.
    """
    import json

    from edge_runtime.service.acknowledgement import acknowledge
    from edge_runtime.site.site import Site

    logging.basicConfig(level=logging.ERROR)
    site = Site.load(site_path)
    record = acknowledge(site, discard_cycles=discard_cycles, restart_fatigue=restart_fatigue, note=note)
    click.echo(json.dumps(record, indent=2))
