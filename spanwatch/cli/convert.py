"""`spanwatch convert`."""

from pathlib import Path
from typing import Any

import click

from firmware_bridge.extras import needs_extra
from spanwatch.cli.table_options import EXISTING_FILE, NEW_FILE, comma_separated, finish

EXISTING = click.Path(exists=True, path_type=Path)


@click.command("convert")
@click.argument("model", type=EXISTING_FILE)
@click.argument("more_samples", metavar="", nargs=-1, type=EXISTING)
@click.option("--out", required=True, type=NEW_FILE, help="The bundle to write.")
@click.option(
    "--samples",
    metavar="PATH...",
    multiple=True,
    type=EXISTING,
    help="Typical inputs: a table of the input columns, or a .npy file. With --site, recordings or folders.",
)
@click.option("--site", type=EXISTING_FILE, help="Make a bundle that runs on this site's windows.")
@click.option(
    "--takes",
    type=click.Choice(["samples", "spectrum", "features"]),
    help="What the model reads of a window.",
)
@click.option(
    "--channels", metavar="A,B,...", callback=comma_separated, help="Default: all that are not slow."
)
@click.option(
    "--classes",
    metavar="A,B,...",
    callback=comma_separated,
    help="For a damage classifier: its classes, healthy first.",
)
@click.option(
    "--activation",
    help="For a state dict of Linear layers alone, the one between them: relu, tanh, sigmoid, silu, gelu, "
    "elu or leaky_relu.",
)
@click.option(
    "--module", metavar="FILE.py:NAME", help="For any other state dict: your class or function. It is run."
)
def command(
    model: Path,
    more_samples: tuple[Path, ...],
    out: Path,
    samples: tuple[Path, ...],
    site: Path | None,
    activation: str | None,
    module: str | None,
    **on_site: Any,
) -> None:
    """Turn MODEL into an INT8 bundle, and write a report beside it.

    MODEL is a torch state dict, a Keras file (.keras or .h5), an ONNX file or a Spanwatch checkpoint.
    """
    with needs_extra("train"):
        from edge_runtime.site.site import Site
        from trainer.core.checkpoint import is_checkpoint
        from trainer.importing.convert import convert_file, load_model
        from trainer.importing.for_site import convert_for_site
        from trainer.importing.report import conversion_report

    if site is None:
        if any(on_site.values()) or more_samples or len(samples) > 1:
            raise click.UsageError("--takes, --channels, --classes and several --samples need --site.")
        bundle = convert_file(model, out, samples[0] if samples else None, module, activation)
    elif not (samples and on_site["takes"]):
        raise click.UsageError("--site needs --takes, and recordings as --samples.")
    else:
        loaded = load_model(model, module, activation)
        bundle = convert_for_site(loaded, Site.load(site), [*samples, *more_samples], out, **on_site)
    if is_checkpoint(model):
        click.echo(f"Wrote {out}")
    else:
        finish(conversion_report(bundle), out)
    for name, parity in bundle.manifest.parity.items():
        click.echo(
            f"{name}: within one step of torch on {parity.within_one_step:.2%} of {parity.rows:,} inputs"
        )
