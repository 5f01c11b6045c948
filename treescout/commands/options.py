"""Options that several commands share."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource


class Finite(click.FloatRange):
    """A range that also refuses NaN, which passes a plain one."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value} is not a finite number", param, ctx)


Decorator = Callable[[Callable[..., None]], Callable[..., None]]

SHARE = Finite(0, 1)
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
sensitivity = click.option(
    "--sensitivity",
    type=click.Choice(["low", "normal", "high"], case_sensitive=False),
    default="normal",
    help="high misses fewer sick trees and raises more false alarms; low flags only clear cases.",
)
season = click.option(
    "--season",
    type=click.Choice(["auto", "leaf-on", "leaf-off"], case_sensitive=False),
    default="auto",
    help="With the leaves off, discoloured and bare trees stay unrated. auto goes by the place and date.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, for a script.")


def together(*options: Decorator) -> Decorator:
    """One decorator that adds these options to a command, in this order."""

    def add(command: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            command = option(command)
        return command

    return add


# The options that `run` and `check` both take.
of_a_survey = together(
    click.option("--log", type=FILE, help="The survey's log: made, or added to.  [default: survey.db]"),
    camera,
    click.option(
        "--model", metavar="NAME|FOLDER", help="By default aerial or street, from the camera's pitch."
    ),
    pitch,
    facing,
    click.option(
        "--fov", type=float, metavar="DEG", help="The horizontal field of view, where no lens is known."
    ),
    terrain,
    click.option(
        "--clock-offset",
        type=float,
        metavar="SECONDS",
        help="Added to the camera's clock to get the telemetry's, where the files do not show it.",
    ),
    season,
    sensitivity,
    click.option("--every-frame", is_flag=True, help="Detect on every frame, not only on keyframes."),
    provider,
    click.option(
        "--keep-frames",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="FOLDER",
        help="Live: save the frames that are used, with their poses, for running again.",
    ),
)


def typed(chosen: dict[str, Any]) -> dict[str, Any]:
    """Only the options that the user typed: defaults must not override a unit.toml."""
    origin = click.get_current_context().get_parameter_source
    return {name: value for name, value in chosen.items() if origin(name) is not ParameterSource.DEFAULT}
