"""`spanwatch inspect`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from spanwatch.cli.text_table import text_table

if TYPE_CHECKING:
    from firmware_bridge.files.summary import FileSummary


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.6g}"


@click.command()
@click.argument(
    "files",
    metavar="FILE...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
)
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object for each file, not a table.")
def command(files: tuple[Path, ...], as_json: bool) -> None:
    """List the channels of each logger FILE, in its own units, and its rate."""
    import msgspec

    from firmware_bridge.files.summary import inspect_file

    for place, summary in enumerate(map(inspect_file, files)):
        if place:
            click.echo()
        if as_json:
            click.echo(msgspec.json.format(msgspec.json.encode(summary)))
        else:
            _print_table(summary)


def _print_table(summary: "FileSummary") -> None:
    rate = f"{summary.rate_hz:g} Hz" if summary.rate_hz else "rate not given"
    click.echo(f"{summary.file}: {rate}" + (f", from {summary.start}" if summary.start else ""))
    rows = []
    for channel in summary.channels:
        figures = map(_figure, (channel.min, channel.max, channel.rate_hz))
        name = "".join(sign if sign.isprintable() else " " for sign in channel.name)
        rows.append([name, channel.unit or "-", str(channel.samples), str(channel.missing), *figures])
    click.echo(text_table(["channel", "unit", "samples", "missing", "min", "max", "rate_hz"], rows, 2))
    for note in summary.notes:
        click.echo(f"note: {note}")
