"""Options that several commands share."""

from pathlib import Path

import click

FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)

camera = click.option("--camera", type=FILE, help="The lens and its mount, as a camera.toml.")
pitch = click.option("--pitch", type=float, metavar="DEG", help="0 at the horizon, -90 straight down.")
facing = click.option(
    "--facing",
    type=float,
    metavar="DEG",
    help="Clockwise from the direction of travel, where no yaw is logged.",
)
terrain = click.option("--terrain", type=FILE, help="A GeoTIFF of the ground, for aerial tree heights.")
provider = click.option(
    "--provider",
    type=click.Choice(["auto", "cpu", "cuda", "tensorrt"]),
    default="auto",
    help="What runs the networks.",
)
