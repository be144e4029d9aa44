"""`spanwatch train reliability`."""

from pathlib import Path
from typing import Any

import click

from firmware_bridge.extras import needs_extra
from spanwatch.cli.table_options import EXISTING_FILE, NEW_FILE, comma_separated, finish
from spanwatch.cluster import open_executor, scheduler_option

_GENERATED, _TABLE, _SITE = "generated members", "a TABLE", "a SITE and --member"
_ONLY_FOR = {
    "members": (_GENERATED,),
    **dict.fromkeys(("ignore", "no_autoencoder"), (_TABLE,)),
    **dict.fromkeys(("trials", "journal", "folds", "target_beta", "scheduler"), (_GENERATED, _TABLE)),
    **dict.fromkeys(("member", "recordings", "channels", "simulated"), (_SITE,)),
}


@click.command()
@click.argument("path", metavar="[TABLE|SITE]", required=False, type=EXISTING_FILE)
@click.argument("more_recordings", metavar="", nargs=-1, type=EXISTING_FILE)
@click.option("--out", required=True, type=NEW_FILE, help="The bundle to write.")
@click.option("--member", metavar="NAME", help="The member of SITE whose temporary gauge is to be replaced.")
@click.option(
    "--recordings", metavar="FILE...", multiple=True, type=EXISTING_FILE, help="Of SITE. Default: its twin."
)
@click.option(
    "--channels", metavar="A,B,...", callback=comma_separated, help="Those that stay. Default: all others."
)
@click.option("--simulated", is_flag=True, help="Mark the bundle: a simulator made the --recordings.")
@click.option(
    "--members", type=click.IntRange(1_000, 5_000_000), help="To generate, without TABLE.  [default: 200000]"
)
@click.option(
    "--steps", type=click.IntRange(10), help="Of training.  [default: 40000; 2000 with TABLE; 5000 with SITE]"
)
@click.option("--trials", type=click.IntRange(0), help="Of the search.  [default: 12; 0 with TABLE]")
@click.option("--journal", type=NEW_FILE, help="Keeps the search's trials, so that it can be resumed.")
@click.option(
    "--folds", default=5, type=click.IntRange(0, 100), help="0 skips validation by folds and ablation."
)
@click.option(
    "--target-beta", default=3.5, type=click.FloatRange(1, 7), help="What safe means in the scores."
)
@click.option("--ignore", multiple=True, metavar="COLUMN", help="A column of TABLE that is no input.")
@click.option("--no-autoencoder", is_flag=True, help="Leave it out of TABLE's features.")
@click.option("--checkpoint", type=NEW_FILE, help="Also write the network for `spanwatch convert`.")
@click.option("--seed", default=0, type=click.IntRange(0, 2**31))
@scheduler_option
def command(path: Path | None, more_recordings: tuple[Path, ...], out: Path, **options: Any) -> None:
    """Train the dual-head network: on generated members, on a TABLE of your own labelled ones, or for a
    --member of SITE that is to have no gauge.

    The report is written beside the bundle, as HTML.
    """
    is_site = path is not None and (options["member"] is not None or path.suffix.lower() == ".toml")
    source = _SITE if is_site else _TABLE if path else _GENERATED
    given = _options_for(source, options)
    if more_recordings and not given.get("recordings"):
        raise click.UsageError("Only one TABLE or SITE can be given. Put --recordings before recordings.")
    if given.get("folds") == 1:
        raise click.UsageError("--folds must be 0, or at least 2")
    written = [out, out.with_suffix(".html"), given.get("journal"), given.get("checkpoint")]
    files = [each.resolve() for each in (path, *written) if each]
    if len(set(files)) < len(files):
        raise click.UsageError(
            "TABLE, --out, its .html report, --journal and --checkpoint must be different files"
        )
    with needs_extra("train"):
        from edge_runtime.site.site import Site
        from trainer.member_table.inferred.train import train_inferred_member
        from trainer.member_table.train import train_member_table
        from trainer.reliability.train import train_reliability

    for each in files:
        each.parent.mkdir(parents=True, exist_ok=True)
    with open_executor(given.pop("scheduler", None)) as executor:
        if path is None:
            report = train_reliability(out, executor=executor, **given)
        elif is_site:
            given["recordings"] += more_recordings
            report = train_inferred_member(Site.load(path), out=out, **given)
        else:
            given |= {"autoencoder": not given.pop("no_autoencoder"), "ablation": given["folds"] > 0}
            report = train_member_table(path, out, executor=executor, **given)
    finish(report, out)


def _options_for(source: str, options: dict[str, Any]) -> dict[str, Any]:
    """Those that apply. One that was typed and would be ignored is an error."""
    context = click.get_current_context()
    foreign = {name for name, sources in _ONLY_FOR.items() if source not in sources}
    for name in sorted(foreign):
        if options[name] and context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE:
            raise click.UsageError(f"--{name.replace('_', '-')} is for {' or '.join(_ONLY_FOR[name])}")
    if source == _SITE and options["member"] is None:
        raise click.UsageError("A SITE needs --member, with the name of the member that is to have no gauge")
    return {name: value for name, value in options.items() if value is not None and name not in foreign}
