"""`spanwatch replay`."""

import sys
from pathlib import Path

import click

from spanwatch.cluster import open_executor, scheduler_option


@click.command()
@click.argument("site_file", metavar="SITE", type=click.Path(path_type=Path))
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--report", type=click.Path(path_type=Path), help="Also write an assessment report, as HTML.")
@click.option(
    "--tables", type=click.Path(path_type=Path), help="Also write its tables, as CSV in this folder."
)
@click.option("--topic", default="verdict", help="Print this topic, such as event, in place of verdicts.")
@click.option("--history", type=click.Path(path_type=Path), help="Also add the results to this history.")
@scheduler_option
def command(
    site_file: Path,
    files: tuple[Path, ...],
    report: Path | None,
    tables: Path | None,
    topic: str,
    history: Path | None,
    scheduler: str | None,
) -> None:
    """Turn recordings into verdicts, one JSON line each.

    The files are one stream. The site's baseline is used, and its live state is left alone.
    """
    from edge_runtime.messages.json_kernel import to_json
    from edge_runtime.site.site import Site
    from spanwatch.replay import replay_topic

    site, stdout = Site.load(site_file), sys.stdout.buffer
    is_campaign = report or tables or history or scheduler
    if topic != "verdict" or not is_campaign:
        for message in replay_topic(site, files, topic):
            stdout.write(to_json(message) + b"\n")
    if is_campaign:
        from spanwatch.campaign.remote import replay_to_lines
        from spanwatch.campaign.report import prepare_outputs, write_campaign
        from spanwatch.history.history import History

        prepare_outputs(report, tables)
        with open_executor(scheduler) as executor:
            campaign = replay_to_lines(site, files, stdout.write if topic == "verdict" else len, executor)
        if history:
            with History(history) as kept:
                kept.absorb(campaign.history, site.name)
        if report or tables:
            write_campaign(campaign, report, tables)
    stdout.flush()
