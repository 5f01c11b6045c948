"""The `treescout` command."""

import atexit
import gc
import sys
from typing import Any

import click

from edge.addresses import holds_camera, without_passwords
from treescout.commands.batch import batch
from treescout.commands.calibrate import calibrate
from treescout.commands.check import check
from treescout.commands.demo import demo
from treescout.commands.detect import detect
from treescout.commands.evaluate import evaluate
from treescout.commands.export import export
from treescout.commands.labels import labels
from treescout.commands.locate import locate
from treescout.commands.office import compare, merge, offload, report, review, trees
from treescout.commands.panoramax import panoramax
from treescout.commands.pictures import draw, mosaic
from treescout.commands.run import run
from treescout.commands.service import service
from treescout.commands.status import status
from treescout.commands.teach import teach
from treescout.commands.track import track
from treescout.commands.train import train
from treescout.commands.tune import tune

# The packages that each optional extra installs, so that a missing one is explained in one line.
EXTRAS = {
    "office": {"jinja2", "matplotlib", "python_calamine"},
    "cluster": {"dask", "distributed"},
    "train": {"optuna", "safetensors", "timm", "torch", "torchvision"},
}


class Commands(click.Group):
    """Turns every fault that the user can mend into one line and a non-zero exit."""

    def resolve_command(
        self, context: click.Context, arguments: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Refuses a camera's address that would be taken for a file's name, password and all."""
        if arguments[0] not in ("run", "check") and any(map(holds_camera, arguments)):
            raise click.UsageError("only `treescout run` and `treescout check` take a live camera's address")
        return super().resolve_command(context, arguments)

    def invoke(self, context: click.Context) -> Any:
        from edge.errors import TreeScoutError, system_fault

        try:
            return super().invoke(context)
        except click.ClickException as error:  # which repeats a value that click has refused
            message = without_passwords(error.format_message())
            if message == error.format_message():
                raise
            if isinstance(error, click.UsageError):
                raise click.UsageError(message, error.ctx) from None
            raise click.ClickException(message) from None
        except ModuleNotFoundError as error:
            package = (error.name or "").partition(".")[0]
            for extra, packages in EXTRAS.items():
                if package in packages:
                    fix = f"install the {extra} extra, pip install 'treescout[{extra}]'"
                    raise click.ClickException(f"this command needs {package}: {fix}") from error
            raise
        except TreeScoutError as error:
            raise click.ClickException(str(error)) from error
        except MemoryError as error:
            raise click.ClickException("out of memory: close other programs, or give less at once") from error
        except BrokenPipeError:
            raise  # click ends quietly when a pager closes
        except OSError as error:
            raise click.ClickException(system_fault(error)) from error


@click.group(cls=Commands)
@click.version_option(package_name="treescout")
def main() -> None:
    """Turn one pass of a drone or survey vehicle into a tree inventory."""


@atexit.register
def _skip_final_collection() -> None:
    """Collecting garbage at exit takes a fifth of a second. Only torch's objects need it."""
    if "torch" not in sys.modules:
        gc.freeze()


for commands in (
    (run, locate, detect, track, demo, calibrate, panoramax),
    (check, status, service, offload),
    (merge, compare, trees, mosaic, draw, report, review, batch),
    (labels, train, teach, tune, evaluate, export),
):
    for command in commands:
        main.add_command(command)
