"""The commands that turn a log into pictures: mosaic and draw."""

from pathlib import Path

import click

import treescout
from edge.wording import counted
from treescout.commands import options
from treescout.commands.reporting import progress_bar

PATH = click.Path(path_type=Path)


@click.command()
@click.argument("log", type=options.FILE)
@click.option(
    "--out", type=options.FILE, help="A .tif. By default LOG's name with -mosaic.tif, in this folder."
)
@click.option("--surface", type=options.FILE, help="A .tif for the heights of the crowns, roofs and ground.")
@click.option("--crs", metavar="CRS", help="Such as EPSG:27700. By default, the local UTM zone.")
def mosaic(log: Path, out: Path | None, surface: Path | None, crs: str | None) -> None:
    """Write the picture of the ground that a flight's log holds, as a GeoTIFF."""
    with progress_bar("blocks") as progress:
        made = treescout.mosaic(log, out, surface=surface, crs=crs, progress=progress)
    for warning in made.warnings:
        click.echo(f"Warning: {warning}", err=True)
    pixels = "{:,} by {:,} pixels".format(*made.size)
    click.echo(f"Mosaic:  {made.out}, {made.hectares:,.1f} ha in {pixels}, {made.crs}", err=True)
    if made.surface:
        click.echo(f"Surface: {made.surface}, in metres above {made.surface_datum}", err=True)


@click.command()
@click.argument("log", type=options.FILE)
@click.option(
    "--out", type=PATH, metavar="FOLDER", help="New or empty. By default LOG's name with -pictures."
)
@click.option("--source", type=PATH, help="The photos, video or card, if they have moved; or kept frames.")
def draw(log: Path, out: Path | None, source: Path | None) -> None:
    """Mark a log's trees on the photos or video frames that it was made from."""
    with progress_bar("pictures") as progress:
        drawn = treescout.draw(log, out, source=source, progress=progress)
    lines = [f"Warning: {fault}" for fault in drawn.faults]
    pictures, trees = counted(len(drawn.pictures), "picture"), counted(drawn.trees, "tree")
    click.echo("\n".join([*lines, f"Drawn: {trees} on {pictures}, in {drawn.out}"]), err=True)
