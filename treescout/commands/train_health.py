"""`treescout train health`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from training.health.settings import Settings
from treescout.commands.options import FILE, FOLDER
from treescout.commands.train_extra import train_extra

GRADE = click.Choice(["healthy", "damaged", "dead"])
# A line in a log file about four times a minute, on one core.
STEPS_BETWEEN_LINES = 100


def assignments(
    convert_key: Callable[[str], Any], convert_value: Callable[[str], Any]
) -> Callable[[click.Context, click.Parameter, tuple[str, ...]], dict[Any, Any]]:
    """A callback that turns an option's KEY=VALUE arguments into a dictionary."""

    def parse(_: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[Any, Any]:
        parts = [text.rpartition("=") for text in given]
        if not all(key for key, _, _ in parts):
            raise click.BadParameter(f"expected {option.metavar}")
        return {convert_key(key): convert_value(value) for key, _, value in parts}

    return parse


@click.command(context_settings={"show_default": True})
@click.argument("data", nargs=-1, required=True, type=FOLDER)
@click.option("--val", multiple=True, type=FOLDER, help="Validate on this folder, not on 15% of DATA.")
@click.option("--out", default="health.pt", type=FILE, help="The checkpoint.")
@click.option("--view", default=Settings.view, type=click.Choice(["aerial", "street"]))
@click.option(
    "--grade",
    "grades",
    multiple=True,
    callback=assignments(str, GRADE),
    metavar="CLASS=GRADE",
    help="The grade of a class that is not named healthy, damaged or dead.",
)
@click.option(
    "--repeat",
    "repeats",
    multiple=True,
    callback=assignments(FOLDER, click.FLOAT),
    metavar="FOLDER=FACTOR",
    help="Draw this class folder more often: more of its trees are found, with more false alarms.",
)
@click.option("--pretrained/--no-pretrained", default=True, help="Start from ImageNet weights (a download).")
@click.option("--steps", default=Settings.steps, type=click.IntRange(min=1))
@click.option("--batch", default=Settings.batch, type=click.IntRange(min=4), help="Crops in each step.")
@click.option("--learning-rate", default=Settings.learning_rate, type=click.FloatRange(min=0, min_open=True))
@click.option("--seed", default=Settings.seed, type=click.IntRange(min=0))
def health(data: tuple[Path, ...], val: tuple[Path, ...], out: Path, **options: Any) -> None:
    """Train a Siamese health network on folders of crown crops.

    Each DATA folder has a sub-folder for each class. Crops known only to be one of several classes go in a
    sub-folder that names them all, such as damaged+dead.
    """
    from rich.console import Console
    from rich.progress import Progress

    with train_extra():
        from training.health.train import train_health

    settings = Settings(**options)
    console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Training", total=settings.steps)

        def show(step: int, loss: float) -> None:
            bar.update(task, completed=step)
            if step % STEPS_BETWEEN_LINES == 0:
                console.print(f"step {step}/{settings.steps}: loss {loss:.2f}")

        tallies = train_health(data, val, out, settings, show)
    for tally in tallies:
        console.print(f"{tally.name}: {tally.right} of {tally.crops} validation crops right")
    if not val:
        console.print("Validated on the last of each class. For an honest figure, give --val another site.")
    console.print(f"Saved {out}. Next: treescout export {out} --out FOLDER")
