"""`treescout train health`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from training.health.settings import LossName, NetworkName, Settings
from treescout.commands.options import FILE, FOLDER, SHARE
from treescout.commands.train_options import POSITIVE

if TYPE_CHECKING:
    from training.loop import Learner

GRADE = click.Choice(["healthy", "damaged", "dead"])
SOURCE = click.Path(exists=True, path_type=Path)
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


grades = click.option(
    "--grade",
    "grades",
    multiple=True,
    callback=assignments(str, click.Choice([*GRADE.choices, "unrated"])),
    metavar="CLASS=GRADE",
    help="The grade of a class that is not named healthy, damaged or dead; unrated for one that is no tree.",
)
species = click.option(
    "--species",
    multiple=True,
    callback=assignments(str, str),
    metavar="CLASS=SPECIES",
    help="The species that a class means.",
)


@click.command(context_settings={"show_default": True})
@click.argument("data", nargs=-1, required=True, type=SOURCE)
@click.option("--val", multiple=True, type=SOURCE, help="Validate on this, not on a part of DATA.")
@click.option("--out", default="health.pt", type=FILE, help="The checkpoint.")
@click.option("--resume", is_flag=True, help="Continue from the checkpoint at --out.")
@click.option("--view", type=click.Choice(["aerial", "street"]), help="[default: aerial, or a log's view]")
@grades
@click.option(
    "--repeat",
    "repeats",
    multiple=True,
    callback=assignments(FOLDER, click.FLOAT),
    metavar="FOLDER=FACTOR",
    help="Draw this class folder more often: more of its trees are found, with more false alarms.",
)
@click.option(
    "--favour",
    "favours",
    multiple=True,
    callback=assignments(FOLDER, click.FLOAT),
    metavar="FOLDER=FACTOR",
    help="Give doubtful crowns this folder's class more readily, without drawing it more often.",
)
@click.option("--network", default=Settings.network, type=click.Choice(get_args(NetworkName)))
@click.option(
    "--pretrained/--no-pretrained",
    default=True,
    help="Start from ImageNet weights (a download). There are none for six-conv and alexnet.",
)
@click.option("--start", type=FILE, help="Fine-tune this health checkpoint.")
@click.option("--freeze", is_flag=True, help="Train only the layers after the convolutions.")
@click.option(
    "--loss",
    default=Settings.loss,
    type=click.Choice(get_args(LossName)),
    help="margin is the eucalyptus paper's contrastive loss.",
)
@click.option(
    "--disguise",
    default=Settings.disguise,
    type=SHARE,
    metavar="SHARE",
    help="Make this share of the crops look like another camera's. Raise it to survey with other cameras.",
)
@click.option("--optimiser", default=Settings.optimiser, type=click.Choice(["adamw", "sgd"]))
@click.option("--steps", default=Settings.steps, type=click.IntRange(min=1))
@click.option("--minutes", type=POSITIVE, help="End after this long, if the steps take longer.")
@click.option("--batch", default=Settings.batch, type=click.IntRange(4, 8192), help="Crops in each step.")
@click.option("--learning-rate", type=POSITIVE, help="[default: one that suits the network and optimiser]")
@click.option("--seed", default=Settings.seed, type=click.IntRange(0, 2**32))
@click.option("--device", default=Settings.device, type=click.Choice(["auto", "cpu", "cuda"]))
def health(data: tuple[Path, ...], val: tuple[Path, ...], out: Path, resume: bool, **options: Any) -> None:
    """Train a Siamese health network on folders of crown crops, or on reviewed logs.

    Each DATA folder has a sub-folder for each class. Crops known only to be one of several classes go in a
    sub-folder that names them all, such as damaged+dead.
    """
    from rich.console import Console
    from rich.progress import Progress

    from training.detector.train import curves_path
    from training.health.examples import find_examples
    from training.health.train import train_health

    settings = Settings(**options)
    console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Training", total=1)

        def show(learner: "Learner") -> None:
            bar.update(task, completed=learner.progress)
            if learner.step % STEPS_BETWEEN_LINES == 0:
                console.print(f"step {learner.step}/{settings.steps}: loss {learner.losses[-1][1]:.2f}")

        tallies = train_health(find_examples(data), find_examples(val), out, settings, show, resume)
    for tally in tallies:
        console.print(f"{tally.name}: {tally.right} of {tally.crops} validation crops right")
    if not val:
        console.print("Validated on a part of each class. For an honest figure, give --val another site.")
    console.print(f"Saved {out} and {curves_path(out)}. Next: treescout export {out} --out FOLDER")
