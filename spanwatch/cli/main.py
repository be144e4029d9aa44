"""The `spanwatch` command. A command's module is imported only when it runs, so `--help` is quick."""

import os
from importlib import import_module
from typing import Any

import click

from firmware_bridge.errors import SpanwatchError

# Each entry is the `command` of the module spanwatch.cli.<group>_<name>.
COMMANDS = {
    "demo": "Watch a simulated bridge go from healthy to overloaded.",
    "init": "Draft a site file from recordings.",
    "inspect": "List the channels and rate of logger files.",
    "check": "Validate a site file and this device.",
    "replay": "Turn recordings into verdicts, one JSON line each.",
    "campaign": "Assess many sites' archives, or a long one in parts.",
    "run": "Monitor sites and publish verdicts over MQTT.",
    "ack": "Acknowledge a latched alarm, which clears it.",
    "send": "Play a file as a sensor node would.",
    "record": "Save a site's live samples to a file.",
    "modes": "Find natural frequencies, damping and mode shapes.",
    "baseline": "Learn a structure's healthy behaviour.",
    "watch": "Keep the history, notify people and serve a dashboard.",
    "report": "Write a site's report from the history.",
    "forget": "Take a site off the history's list.",
    "predict": "Add a bundle's predictions to a table.",
    "convert": "Turn a checkpoint or your own model into a bundle.",
    "kit": "Build an offline installer for a Pi or Jetson.",
    "downgrade": "Rewrite stored state for an earlier release.",
    "bench": "Measure latency, throughput and memory on this device.",
}
# Their matrices are small, so BLAS threads would only cost memory and spin.
ONE_THREAD_COMMANDS = ("run", "replay", "baseline", "modes", "predict")
TRAIN_COMMANDS = {
    "reliability": "The dual-head network: safe or unsafe, beta and capacity.",
    "damage": "A damage classifier for one structure.",
    "cfst": "Concrete-filled steel tubes, bare or wrapped in FRP.",
    "ecc": "Beams strengthened with ECC or FRP.",
    "rc-beam": "Least-cost reinforced concrete beams.",
    "table": "Any table of tests.",
}
DESIGN_COMMANDS = {
    "steel": "The lightest steel section that passes the code and a target beta.",
    "rc-beam": "The cheapest reinforced concrete section that passes ACI 318.",
}


class LazyGroup(click.Group):
    """Commands found by name, whose user errors end in one line and no traceback."""

    def __init__(self, name: str, summaries: dict[str, str], module_prefix: str, **options: Any) -> None:
        super().__init__(name, **options)
        self.summaries = summaries
        self.module_prefix = module_prefix

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.summaries, *self.commands]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.summaries:
            return self.commands.get(cmd_name)
        if cmd_name in ONE_THREAD_COMMANDS:
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        return import_module(f"spanwatch.cli.{self.module_prefix}{cmd_name.replace('-', '_')}").command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups = [(name, group.help or "") for name, group in self.commands.items()]
        with formatter.section("Commands"):
            formatter.write_dl([*self.summaries.items(), *groups])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when a reader such as `head` has had enough
        except (SpanwatchError, OSError) as error:
            from firmware_bridge.log import printable

            raise click.ClickException("\n".join(map(printable, str(error).split("\n")))) from error


main = LazyGroup(
    "spanwatch",
    COMMANDS,
    "",
    help="Structural health monitoring: sensor samples in, safe / unsafe / unknown out.",
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
click.version_option(package_name="spanwatch")(main)
main.add_command(LazyGroup("train", TRAIN_COMMANDS, "train_", help="Train a model and write its bundle."))
main.add_command(LazyGroup("design", DESIGN_COMMANDS, "design_", help="Size a member."))
