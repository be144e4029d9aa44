"""`spanwatch campaign`."""

import sys
from pathlib import Path

import click

from spanwatch.cluster import open_executor, scheduler_option


@click.command()
@click.argument("sites", nargs=-1, required=True, type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--files",
    "patterns",
    multiple=True,
    required=True,
    metavar="PATTERN",
    help="Recordings, from each site file's folder, such as 'archive/{site}/*.csv'. May be repeated.",
)
@click.option(
    "--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="Folder for the reports."
)
@click.option("--part-mb", default=1024.0, type=click.FloatRange(0), help="MiB of files that make one task.")
@scheduler_option
def command(
    sites: tuple[Path, ...], patterns: tuple[str, ...], out: Path, part_mb: float, scheduler: str | None
) -> None:
    """Write a report and its tables for each of SITES, and print a line of CSV for each.

    Archives are cut into parts of whole files, whose cycles add up exactly.
    """
    from firmware_bridge.files.csv_output import write_table
    from spanwatch.campaign.fleet import SUMMARY_COLUMNS, report_fleet

    with open_executor(scheduler) as executor:
        rows, errors = report_fleet(sites, patterns, out, executor, part_mb)
    write_table(sys.stdout, SUMMARY_COLUMNS, rows)
    if errors:
        raise click.ClickException("\n".join(errors))
