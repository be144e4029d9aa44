"""The options and the ending that the commands on member tables share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from firmware_bridge.extras import needs_extra
from spanwatch.cluster import open_executor, scheduler_option
from trainer.strength.table import Layout

if TYPE_CHECKING:
    from trainer.core.report import Report
    from trainer.strength.training import Options, Training

Command = Callable[..., None]
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
out_option = click.option(
    "--out", type=NEW_FILE, required=True, help="The bundle. Its report is written beside it."
)
series_memory_option = click.option(
    "--series-memory", is_flag=True, help="Keep the training rows in the bundle, to recognise their series."
)


def _pairs(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    if any("=" not in text for text in texts):
        raise click.BadParameter("write the model's column, an equals sign, then yours.")
    return {name.strip(): value.strip() for name, _, value in (text.partition("=") for text in texts)}


def with_options(options: Sequence[Any], command: Command) -> Command:
    for option in reversed(options):
        command = option(command)
    return command


def layout_options(command: Command) -> Command:
    """Adds `headers`, `constants` and `sheet`, the fields of a Layout."""
    pairs: dict[str, Any] = {"multiple": True, "callback": _pairs}
    options = [
        click.option(
            "--column", "headers", metavar='NAME="HEADER [UNIT]"', help="Read NAME from this column.", **pairs
        ),
        click.option("--set", "constants", metavar="NAME=VALUE", help="Give every row one value.", **pairs),
        click.option("--sheet", help="The worksheet, if a workbook has several."),
    ]
    return with_options(options, command)


def pop_layout(given: dict[str, Any]) -> Layout:
    return Layout(given.pop("headers"), given.pop("constants"), given.pop("sheet"))


def training_options(command: Command) -> Command:
    """Adds the keywords of `run_training`."""
    options = [
        out_option,
        layout_options,
        click.option("--keep-impossible", is_flag=True, help="Train on impossible rows too."),
        click.option("--folds", type=click.IntRange(2, 20), default=5, help="Folds of each split."),
        click.option(
            "--quick", is_flag=True, help="Skip the random split and the comparison models. Same bundle."
        ),
        click.option("--steps", type=click.IntRange(min=1), help="Training steps of each network."),
        click.option("--trials", type=click.IntRange(min=0), default=0, help="Trials of a Bayesian search."),
        click.option("--repeats", type=click.IntRange(min=1), default=5, help="Seeds for each trial."),
        click.option("--journal", type=NEW_FILE, help="Keep the search here, to resume it."),
        scheduler_option,
        click.option("--seed", type=click.IntRange(min=0), default=0, help="Seed of the folds and networks."),
    ]
    return with_options(options, command)


def run_training(train: Callable[[Path, "Options"], "Training"], out: Path, **given: Any) -> None:
    with needs_extra("train"):
        from trainer.strength.training import Options
        from trainer.strength.tuning import Tuning

    if not given["trials"] and (given["journal"] or given["scheduler"]):
        raise click.UsageError("--journal and --scheduler serve the search: give --trials too.")
    layout = pop_layout(given)
    with open_executor(given.pop("scheduler")) as executor:
        tuning = Tuning(given.pop("trials"), given.pop("repeats"), given.pop("journal"), executor)
        training = train(out, Options(layout=layout, tuning=tuning, say=say, **given))
    finish(training.report, out)


def say(text: str) -> None:
    click.echo(text, err=True)


def comma_separated(_context: click.Context, _option: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",")]


def finish(report: "Report", out: Path) -> None:
    with needs_extra("train"):
        from spanwatch.pages.report import write_report

    write_report(report, page := out.with_suffix(".html"))
    for name, fact in report.facts.items():
        click.echo(f"{name}: {fact}")
    click.echo(f"Wrote {out} and {page}")
