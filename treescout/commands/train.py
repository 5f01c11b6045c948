"""`treescout train`."""

from pathlib import Path
from typing import Any

import click

from training.detector.settings import Settings
from treescout.commands.options import FILE, FOLDER
from treescout.commands.train_extra import train_extra
from treescout.commands.train_health import health

POSITIVE = click.FloatRange(min=0, min_open=True)


@click.group()
def train() -> None:
    """Train a network on your own labels."""


train.add_command(health)


@train.command(context_settings={"show_default": True})
@click.argument("data", nargs=-1, required=True, type=FOLDER)
@click.option("--val", multiple=True, type=FOLDER, help="Validate on this folder, not on a tenth of DATA.")
@click.option("--out", default="detector.pt", type=FILE, help="The checkpoint.")
@click.option("--resume", is_flag=True, help="Continue from the checkpoint at --out.")
@click.option("--view", default=Settings.view, type=click.Choice(["aerial", "street"]))
@click.option("--gsd", "image_gsd_m", type=POSITIVE, metavar="METRES", help="Pixel size of aerial images.")
@click.option(
    "--model-gsd", "gsd_m", default=Settings.gsd_m, type=POSITIVE, help="Pixel size that the network sees."
)
@click.option(
    "--frame-px",
    default=Settings.frame_px,
    type=click.IntRange(min=64),
    help="Street frames are scaled to the area of a square this wide.",
)
@click.option("--single-class", is_flag=True, help="Treat every class as `tree`.")
@click.option("--pretrained/--no-pretrained", default=True, help="Start from ImageNet weights (a download).")
@click.option("--steps", default=Settings.steps, type=click.IntRange(min=1))
@click.option("--batch", default=Settings.batch, type=click.IntRange(min=1), help="Crops in each step.")
@click.option("--crop-px", default=Settings.crop_px, type=click.IntRange(min=64), help="A multiple of 32.")
@click.option("--learning-rate", default=Settings.learning_rate, type=POSITIVE)
@click.option("--seed", default=Settings.seed, type=click.IntRange(min=0))
def detector(data: tuple[Path, ...], val: tuple[Path, ...], out: Path, resume: bool, **options: Any) -> None:
    """Train a tree detector on folders of images with YOLO-format labels."""
    from rich.console import Console
    from rich.progress import Progress

    with train_extra():
        from training.detector.train import train_detector

    settings = Settings(**options)
    console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Training", total=settings.steps)
        for progress in train_detector(data, val, out, settings, resume):
            bar.update(task, completed=progress.step)
            if figures := progress.figures:
                console.print(
                    f"step {progress.step}/{settings.steps}: loss {progress.loss:.2f}, validation AP50 "
                    f"{figures.average_precision:.3f}, F1 {figures.f1:.3f} at score {figures.threshold:.2f}"
                )
    if not val:
        console.print(
            "Validated on the last tenth of the images. For an honest figure, give --val another site."
        )
    console.print(f"Saved {out}. Next: treescout export {out} --out FOLDER")
