"""`spanwatch kit`."""

from pathlib import Path

import click

from spanwatch.kit.targets import TARGETS

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command()
@click.argument("site_file", metavar="SITE", type=click.Path(path_type=Path))
@click.option("--target", required=True, type=click.Choice(list(TARGETS)), help="The device and its system.")
@click.option(
    "--out", "-o", type=click.Path(path_type=Path), help="The archive. [default: NAME-TARGET.tar.gz]"
)
@click.option("--wheels", type=_FOLDER, help="Prebuilt wheels, used instead of compiling or downloading.")
@click.option("--card", type=_FOLDER, help="A flashed Pi card's boot partition, to install at first boot.")
def command(site_file: Path, target: str, out: Path | None, wheels: Path | None, card: Path | None) -> None:
    """Write one archive that installs SITE on a Raspberry Pi or Jetson, with no network."""
    from edge_runtime.site.site import Site
    from spanwatch.kit.build import FOLDER, build_kit, check_kit_extra
    from spanwatch.kit.card import check_card, prepare_card

    check_kit_extra()
    site = Site.load(site_file)
    if card and target == "jetson":
        raise click.UsageError("--card is for a Raspberry Pi. On a Jetson, run the kit's install.sh.")
    if card:
        check_card(card)
    click.echo(f"Building for {TARGETS[target].system}. The first kit takes a minute or two.", err=True)
    kit = build_kit(site, target, out, wheels)
    for note in kit.notes:
        click.echo(note, err=True)
    click.echo(f"Wrote {kit.path} ({kit.path.stat().st_size / 1e6:.0f} MB).")
    if card:
        prepare_card(kit.path, card)
        click.echo(f"The card at {card} installs it when it first boots.")
    else:
        click.echo(f"On the device: tar -xzf {kit.path.name} && sudo sh {FOLDER}/install.sh")
