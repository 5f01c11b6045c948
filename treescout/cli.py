"""The `treescout` command."""

import atexit
import gc
import sys
from typing import Any

import click

from treescout.commands.batch import batch
from treescout.commands.calibrate import calibrate
from treescout.commands.check import check
from treescout.commands.compare import compare
from treescout.commands.demo import demo
from treescout.commands.detect import detect
from treescout.commands.evaluate import evaluate
from treescout.commands.export import export
from treescout.commands.extras import extras
from treescout.commands.labels import labels
from treescout.commands.locate import locate
from treescout.commands.merge import merge
from treescout.commands.offload import offload
from treescout.commands.panoramax import panoramax
from treescout.commands.report import report
from treescout.commands.review import review
from treescout.commands.run import run
from treescout.commands.service import service
from treescout.commands.status import status
from treescout.commands.teach import teach
from treescout.commands.track import track
from treescout.commands.train import train
from treescout.commands.trees import trees
from treescout.commands.tune import tune


class Commands(click.Group):
    """Turns every fault that the user can mend into one line and a non-zero exit."""

    def invoke(self, context: click.Context) -> Any:
        from edge.errors import TreeScoutError

        try:
            with extras():
                return super().invoke(context)
        except TreeScoutError as error:
            raise click.ClickException(str(error)) from error
        except MemoryError as error:
            raise click.ClickException("out of memory: close other programs, or give less at once") from error
        except BrokenPipeError:
            raise  # click ends quietly when a pager closes
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            raise click.ClickException(cause) from error


@click.group(cls=Commands)
@click.version_option(package_name="treescout")
def main() -> None:
    """Turn one pass of a drone or survey vehicle into a tree inventory."""


@atexit.register
def _leave_garbage() -> None:
    """Collecting the libraries' objects would add a fifth of a second. Torch's complain if they are left."""
    if "torch" not in sys.modules:
        gc.freeze()


for commands in (
    (run, locate, detect, track, demo, calibrate, panoramax),
    (check, status, service, offload),
    (merge, compare, trees, report, review, batch),
    (labels, train, teach, tune, evaluate, export),
):
    for command in commands:
        main.add_command(command)
