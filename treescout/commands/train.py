"""`treescout train`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from treescout.commands.options import FILE, FOLDER
from treescout.commands.train_health import health
from treescout.commands.train_options import describe, settings_from, training_options, training_progress


@click.group()
def train() -> None:
    """Train a network on your own labels."""


train.add_command(health)


@train.command()
@click.option("--out", default="detector.pt", show_default=True, type=FILE, help="The checkpoint.")
@click.option("--resume", is_flag=True, help="Continue from the checkpoint at --out.")
@click.option(
    "--folds", type=click.IntRange(min=2), help="Cross-validate, and keep the folds as an ensemble."
)
@training_options
def detector(
    data: tuple[Path, ...], val: tuple[Path, ...], out: Path, resume: bool, folds: int | None, **options: Any
) -> None:
    """Train a tree detector on YOLO folders, such as `treescout labels` writes, or on reviewed logs."""
    from training.detector.data import read_data, read_folds
    from training.detector.ensemble import train_folds
    from training.detector.train import curves_path, train_detector
    from training.labels.convert import logs_as_folders

    if folds and val:
        raise click.UsageError("--folds validates on each part of DATA in turn: leave out --val")
    settings = settings_from(options)
    with logs_as_folders(data) as (data, notes), training_progress() as show:
        for note in notes:
            click.echo(f"Note: {note}", err=True)
        if folds:
            parts = read_folds(data, settings, folds)
            scores = train_folds(parts, out, settings, resume, lambda fold, now: show(f"fold {fold}", now))
            lines = [f"Out of fold: {describe(scores)}"]
        else:
            chosen = read_data(data, val, settings)
            scores = train_detector(chosen, out, settings, resume, partial(show, ""))
            lines = [f"Kept: {describe(scores)}. Curves: {curves_path(out)}"]
            if chosen.validation[0].path == chosen.training[0].path:
                lines.append(
                    "Validated on the last of the images. For an honest figure, give --val another site."
                )
    then = f"treescout export {out} --out FOLDER"
    if settings.network == "dinov2":
        then = f"treescout train detector DATA --teacher {out}"
    click.echo("\n".join([*lines, f"Saved {out}. Next: {then}"]), err=True)


@train.command()
@click.argument("checkpoints", nargs=-1, required=True, type=FILE)
@click.option("--val", multiple=True, required=True, type=FOLDER, help="Choose the threshold on this folder.")
@click.option("--out", default="ensemble.pt", show_default=True, type=FILE, help="The checkpoint.")
def ensemble(checkpoints: tuple[Path, ...], val: tuple[Path, ...], out: Path) -> None:
    """Join detector checkpoints of one network and scale, so that they export as one model."""
    from training.detector.ensemble import join_checkpoints

    scores = join_checkpoints(checkpoints, val, out)
    click.echo(f"{describe(scores)}\nSaved {out}. Next: treescout export {out} --out FOLDER", err=True)
