"""`spanwatch predict`."""

from pathlib import Path
from typing import Any, get_args

import click

from edge_runtime.models.manifest import EngineName
from firmware_bridge.files.csv_output import csv_header, csv_rows
from spanwatch.cli.table_options import EXISTING_FILE, layout_options, say
from spanwatch.predict import predict_table
from trainer.strength.table import Layout


@click.command()
@click.argument("bundle", type=EXISTING_FILE)
@click.argument("table", type=EXISTING_FILE)
@layout_options
@click.option("--engine", type=click.Choice(get_args(EngineName)), default="litert")
def command(bundle: Path, table: Path, engine: EngineName, **layout: Any) -> None:
    """Print TABLE as CSV, with BUNDLE's predictions, their 90 % intervals and a domain flag added."""
    predicted = predict_table(bundle, table, Layout(**layout), engine)
    for content in (csv_header(predicted.headers), csv_rows(predicted.columns)):
        click.echo(content, nl=False)  # UTF-8, whatever the terminal's encoding
    for warning in predicted.warnings:
        say(f"{table}: {warning}")
