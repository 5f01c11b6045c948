"""The options that say how a detector is trained, for `train detector` and `tune`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from training.detector.settings import NETWORKS, Settings
from treescout.commands.options import FOLDER, SHARE, Finite

if TYPE_CHECKING:
    from training.detector.train import Progress
    from training.detector.validation import Scores

# A trained detector is already near where it should be, and the usual rate would make it forget.
FINE_TUNING_RATE = 5e-4


POSITIVE = Finite(min=0, min_open=True)

# The flag, the field of Settings, the type and the help.
SETTINGS: list[tuple[str, str, Any, str]] = [
    ("--view", "view", click.Choice(["aerial", "street"]), ""),
    ("--gsd", "image_gsd_m", POSITIVE, "Metres a pixel in aerial folders that state none."),
    ("--model-gsd", "gsd_m", POSITIVE, "Metres a pixel that the network sees."),
    ("--frame-px", "frame_px", click.IntRange(min=64), "Street frames get the area of a square this wide."),
    ("--single-class", "single_class", bool, "Treat every class as `tree`."),
    ("--only", "only_class", str, "Find this class alone; other trees are background."),
    ("--include", "include", str, "Use only images whose name or site fits this pattern, such as 'north*'."),
    ("--box-size", "box_m", POSITIVE, "Make every tree a square of this many metres around its point."),
    ("--match-iou", "match_iou", SHARE, "The overlap at which a validation box is right; 0 for any."),
    ("--network", "network", click.Choice(NETWORKS), ""),
    ("--pretrained/--no-pretrained", "pretrained", bool, "Start from general weights (a download)."),
    ("--start", "start", str, "Fine-tune this bundled model, model folder or checkpoint."),
    ("--teacher", "teacher", str, "Learn from this bundled model, model folder or checkpoint too."),
    ("--teacher-share", "teacher_share", SHARE, "Of the loss; the labels have the rest."),
    ("--freeze/--no-freeze", "freeze", bool, "Keep the first layers of a trained network as they are."),
    ("--steps", "steps", click.IntRange(min=1), ""),
    ("--minutes", "minutes", POSITIVE, "Fit the schedule into this time, if the steps would take longer."),
    ("--batch", "batch", click.IntRange(min=1), "Crops in each step."),
    ("--crop-px", "crop_px", click.IntRange(min=64), "A multiple of 32."),
    ("--learning-rate", "learning_rate", POSITIVE, f"With --start, {FINE_TUNING_RATE} unless given."),
    ("--weight-decay", "weight_decay", Finite(min=0), ""),
    ("--box-weight", "box_weight", POSITIVE, "Of the boxes in the loss."),
    ("--class-weight", "class_weight", POSITIVE, "Of the classes in the loss."),
    ("--balance", "balance", SHARE, "At 1, a rare class counts as much as a common one."),
    ("--keep-best", "keep_best", bool, "Keep the weights that validate best, not the last."),
    ("--scale", "scale", Finite(1, 4), "Crops are enlarged or shrunk by up to this factor."),
    ("--colour", "colour", Finite(0, 2), "The strength of changes of colour and focus."),
    ("--flip", "flip", SHARE, "The chance of each mirroring."),
    ("--mosaic", "mosaic", SHARE, "The chance that a crop is made of four images."),
    ("--mixup", "mixup", SHARE, "The chance that two crops are blended."),
    ("--seed", "seed", click.IntRange(min=0), ""),
    ("--device", "device", click.Choice(["auto", "cpu", "cuda"]), ""),
    ("--workers", "workers", click.IntRange(min=0), "Processes that draw crops: by default none on a CPU."),
]
FLAGS = {field: flag for flag, field, _, _ in SETTINGS}


def training_options(command: Callable[..., None]) -> Callable[..., None]:
    """DATA, --val, and an option for each of the settings."""
    for flag, field, kind, text in reversed(SETTINGS):
        how: dict[str, Any] = {"is_flag": True} if kind is bool else {"type": kind}
        default = getattr(Settings, field)
        command = click.option(flag, field, default=default, show_default=True, help=text, **how)(command)
    text = "Validate on this folder, not on the val part or the last tenth of DATA."
    command = click.option("--val", multiple=True, type=FOLDER, help=text)(command)
    return click.argument("data", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))(
        command
    )


def settings_from(options: dict[str, Any]) -> Settings:
    """What the user has not said follows the detector that is fine-tuned, if there is one."""
    if options["single_class"] and options["only_class"]:
        raise click.UsageError("give --single-class or --only, not both")
    if options["start"]:
        from training.detector.start import read_start

        source = click.get_current_context().get_parameter_source
        inherited = {**read_start(options["start"]).settings, "learning_rate": FINE_TUNING_RATE}
        options = options | {
            key: value for key, value in inherited.items() if source(key) is ParameterSource.DEFAULT
        }
    return Settings(**options)


def describe(scores: "Scores") -> str:
    trees, means = scores.trees, scores.class_means
    return (
        f"mAP50 {means['ap50']:.3f}, mAP50-95 {means['ap50_95']:.3f}, "
        f"F1 of trees {trees.f1:.3f} at score {trees.threshold:.2f}"
    )


@contextmanager
def training_progress() -> Iterator[Callable[[str, "Progress"], None]]:
    """A bar on a terminal, and everywhere a line at each checkpoint. The text names the run."""
    from rich.console import Console
    from rich.progress import Progress as Bar

    console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)
    with Bar(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Reading", total=1)

        def show(run: str, progress: "Progress") -> None:
            if progress.step == 1:
                bar.reset(task)
            bar.update(task, completed=progress.share, description=run or "Training")
            if progress.scores:
                console.print(
                    f"{run}{', ' if run else ''}step {progress.step} ({progress.share:.0%}): "
                    f"loss {progress.loss:.2f}, validation {describe(progress.scores)}"
                )

        yield show
