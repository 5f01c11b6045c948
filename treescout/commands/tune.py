"""`treescout tune`."""

import csv
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from training.detector.settings import NETWORKS, Settings
from treescout.commands.options import FOLDER, SHARE
from treescout.commands.train_options import (
    FLAGS,
    POSITIVE,
    settings_from,
    training_options,
    training_progress,
)

if TYPE_CHECKING:
    from training.tuning.thresholds import OperatingPoint

FIGURES = ("nms_iou", "threshold", "precision", "recall", "f1")
# The black-pine paper's confidences: sixteen, from 0.05.
PRINTED_THRESHOLDS = [round(0.05 * count, 2) for count in range(1, 17)]

out_folder = click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder for the checkpoints. The same command goes on from what it holds.",
)


@click.group()
def tune() -> None:
    """Choose a detector's settings on validation images. Tables go to standard output as CSV."""


@tune.command()
@click.argument("model")
@click.argument("val", nargs=-1, required=True, type=FOLDER)
@click.option("--balance", is_flag=True, help="Make precision and recall equal, in place of the best F1.")
@click.option("--recall", type=SHARE, help="Find at least this share of the trees, as precisely as possible.")
@click.option(
    "--match-iou", type=SHARE, help="The overlap at which a box is right; 0 for any. As in training."
)
@click.option(
    "--class", "classes", multiple=True, help="Count this class alone, where rightly named. Repeat it."
)
@click.option("--gsd", "image_gsd_m", type=POSITIVE, help="Metres a pixel in aerial folders that state none.")
@click.option("--out", type=click.Path(path_type=Path), help="Write a copy of MODEL with these thresholds.")
def thresholds(
    model: str,
    val: tuple[Path, ...],
    balance: bool,
    recall: float | None,
    classes: tuple[str, ...],
    out: Path | None,
    **given: Any,
) -> None:
    """Search the NMS overlap by confidence grid of a checkpoint, model folder or bundled model."""
    from edge.errors import InputError
    from training.evaluation.metrics import THRESHOLDS
    from training.tuning.thresholds import NMS_IOUS, open_tunable, read_validation_for, search_grid

    if balance and recall is not None:
        raise click.UsageError("give --balance or --recall, not both")
    if out and out.exists():
        raise InputError(out, "already exists: choose another --out")
    tunable = open_tunable(model)
    settings = replace(tunable.settings, **{key: value for key, value in given.items() if value is not None})
    numbers = {name.lower(): number for number, name in enumerate(tunable.class_names)}
    if unknown := [name for name in classes if name.lower() not in numbers]:
        raise click.UsageError(f"{model} has no class {unknown[0]}, only {', '.join(tunable.class_names)}")
    sets = tunable.candidates(read_validation_for(tunable, val, settings), settings)
    grid = search_grid(sets, settings.match_iou, sorted({numbers[name.lower()] for name in classes}))
    _check_found(grid.best_f1())
    if balance:
        choice = grid.balanced()
    elif recall is not None:
        choice = grid.with_recall(recall)
    else:
        choice = grid.best_f1()
    columns = [THRESHOLDS.tolist().index(threshold) for threshold in PRINTED_THRESHOLDS]
    _print_row(FIGURES)
    for row in range(len(NMS_IOUS)):
        for column in columns:
            _print_row(vars(grid.at(row, column)).values())
    click.echo(f"Best: {_describe(choice)}", err=True)
    if out:
        tunable.write_copy(out, choice)
    click.echo(f"Saved {out}." if out else "To use them, add --out.", err=True)


@tune.command("box-size")
@click.option(
    "--try", "sizes", multiple=True, required=True, type=POSITIVE, metavar="METRES", help="Repeat it."
)
@out_folder
@training_options
def box_size(sizes: tuple[float, ...], data: Any, val: Any, out: Path, **options: Any) -> None:
    """Find the best side for equal squares around point labels.

    Boxes match on any overlap, unless --match-iou is given.
    """
    if click.get_current_context().get_parameter_source("match_iou") is click.core.ParameterSource.DEFAULT:
        options["match_iou"] = 0.0
    settings = settings_from(options)
    _compare(data, val, out, {f"box-{size:g}m": replace(settings, box_m=size) for size in sizes})


@tune.command("model-size")
@click.option(
    "--try",
    "networks",
    multiple=True,
    type=click.Choice(NETWORKS),
    default=("treescout", "yolov5n", "yolov5s"),
    show_default=True,
    help="Repeat it.",
)
@out_folder
@training_options
def model_size(networks: tuple[str, ...], data: Any, val: Any, out: Path, **options: Any) -> None:
    """Find the best network."""
    if options["start"]:
        raise click.UsageError("--start fixes the network, so there is none to choose")
    settings = settings_from(options)
    _compare(data, val, out, {name: replace(settings, network=name) for name in networks})


@tune.command()
@click.option("--trials", default=24, show_default=True, type=click.IntRange(min=1), help="Trainings in all.")
@click.option(
    "--population", default=6, show_default=True, type=click.IntRange(min=2), help="In a generation."
)
@out_folder
@training_options
def evolve(trials: int, population: int, data: Any, val: Any, out: Path, **options: Any) -> None:
    """Evolve the learning rate, loss weights and augmentation, starting from the options given."""
    from training.detector.data import read_data
    from training.tuning import search

    settings = settings_from(options)
    chosen = read_data(data, val, settings)
    individuals: list[search.Individual] = []
    with training_progress() as show:
        for each in search.evolve(chosen, out, settings, trials, population, show):
            if not individuals:
                _print_row(["trial", "fitness", *search.GENES])
            individuals.append(each)
            _print_row([each.number, each.fitness, *(each.genes[name] for name in search.GENES)])
    best = max(individuals, key=lambda each: each.fitness)
    flags = " ".join(f"{FLAGS[name]} {value:.3g}" for name, value in best.genes.items())
    click.echo(
        f"Best: {best.checkpoint}, fitness {best.fitness:.3f} from {individuals[0].fitness:.3f}: {flags}",
        err=True,
    )


def _compare(data: Any, val: Any, out: Path, variants: Mapping[str, Settings]) -> None:
    from training.tuning.search import Candidate, sweep

    candidates: list[Candidate] = []
    with training_progress() as show:
        for each in sweep(data, val, out, variants, show):
            if not candidates:
                _print_row(["candidate", "parameters", *FIGURES, "map50"])
            candidates.append(each)
            _print_row([each.name, each.parameters, *vars(each.choice).values(), each.map50])
    best = max(candidates, key=lambda each: each.choice.f1)
    _check_found(best.choice)
    click.echo(f"Best: {best.checkpoint}, with {_describe(best.choice)}", err=True)


def _check_found(best: "OperatingPoint") -> None:
    if not best.f1:
        raise click.ClickException(
            "no labelled tree was found at any threshold: train longer, or check --gsd"
        )


def _describe(choice: "OperatingPoint") -> str:
    return (
        f"threshold {choice.threshold:.2f} and NMS overlap {choice.nms_iou:.2f}: "
        f"precision {choice.precision:.3f}, recall {choice.recall:.3f}, F1 {choice.f1:.3f}"
    )


def _print_row(cells: Iterable[Any]) -> None:
    rounded = (f"{cell:.4g}" if isinstance(cell, float) else cell for cell in cells)
    csv.writer(sys.stdout, lineterminator="\n").writerow(rounded)
    sys.stdout.flush()
