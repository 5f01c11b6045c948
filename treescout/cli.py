"""The `treescout` command."""

from typing import Any

import click

from treescout.commands.calibrate import calibrate
from treescout.commands.calibrate_mount import mount
from treescout.commands.demo import demo
from treescout.commands.detect import detect
from treescout.commands.export import export
from treescout.commands.locate import locate
from treescout.commands.run import run
from treescout.commands.track import track
from treescout.commands.train import train


class Commands(click.Group):
    """Turns every fault that the user can mend into one line and a non-zero exit."""

    def invoke(self, context: click.Context) -> Any:
        from edge.errors import TreeScoutError

        try:
            return super().invoke(context)
        except TreeScoutError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise  # click ends quietly when a pager closes
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            raise click.ClickException(cause) from error


@click.group(cls=Commands)
@click.version_option(package_name="treescout")
def main() -> None:
    """Turn one pass of a drone or survey vehicle into a tree inventory."""


main.add_command(train)
main.add_command(export)


main.add_command(run)
main.add_command(locate)
main.add_command(detect)
main.add_command(track)
main.add_command(calibrate)
calibrate.add_command(mount)
main.add_command(demo)
