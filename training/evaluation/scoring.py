"""`treescout evaluate`: chooses what to score, and writes the scores as JSON or as tables of text."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from os import PathLike, fspath
from pathlib import Path

from edge.files.atomic import refuse_occupied, written_whole
from edge.log.database import is_sqlite
from training.evaluation.against_inventory import PositionScores, against_inventory
from training.evaluation.against_labels import BoxScores, against_labels
from training.evaluation.metrics import Figures, Interval
from training.labels.options import EvaluateOptions, checked


def evaluate(
    subject: str | PathLike[str],
    truth: str | PathLike[str],
    *,
    out: str | PathLike[str] | None = None,
    progress: Callable[[int, int], None] | None = None,
    **options: object,
) -> BoxScores | PositionScores:
    """Scores a model or a detections.csv against labels, or a log against a field inventory.

    The keywords are the command's options.
    """
    chosen, path, folder = checked(EvaluateOptions, options), Path(subject), Path(out) if out else None
    if folder:
        from training.evaluation import plots  # before the work, in case Matplotlib is missing

        refuse_occupied(folder)
    if path.suffix.lower() in (".csv", ".db"):
        path.stat()
    scores: BoxScores | PositionScores
    if path.is_file() and is_sqlite(path):
        scores = against_inventory(path, Path(truth), chosen)
        figures = plots.position_plots(scores) if folder else {}
    else:
        name = subject if isinstance(subject, str) else fspath(path.absolute())
        scores, rankings = against_labels(name, Path(truth), chosen, progress or (lambda done, total: None))
        figures = plots.box_plots(scores, rankings) if folder else {}
    if folder:
        with written_whole(folder / "scores.json") as partial:
            partial.write_text(as_json(scores), "utf-8")
        for name, figure in figures.items():
            with written_whole(folder / f"{name}.png") as partial:
                figure.savefig(partial, dpi=120)
    return scores


def as_json(scores: BoxScores | PositionScores) -> str:
    return json.dumps(asdict(scores), indent=2, ensure_ascii=False)


def as_tables(scores: BoxScores | PositionScores) -> str:
    return _box_tables(scores) if isinstance(scores, BoxScores) else _position_tables(scores)


def _box_tables(scores: BoxScores) -> str:
    whole = scores.any_class
    overlap = f"IoU {scores.iou:g}" if scores.iou else "any overlap"
    rows = [["Class", "Trees", "Boxes", "Precision", "Recall", "F1", "95% interval", "AP50", "AP50-95"]]
    rows += [_row(name, figures) for name, figures in scores.classes.items()]
    intervals = f"AP50 of any class {_interval(scores.any_class_ap50_interval)}"
    if scores.mean_ap50_interval:
        mean = {name: f"{value:.3f}" for name, value in scores.mean.items()}
        rows.append(
            ["mean", "", "", mean["precision"], mean["recall"], mean["f1"], "", mean["ap50"], mean["ap50_95"]]
        )
        intervals += f", mean AP50 {_interval(scores.mean_ap50_interval)}"
    rows.append(_row("any class", whole))
    names = list(scores.classes) or ["tree"]
    matrix = [
        [name, *map(str, counts)] for name, counts in zip([*names, "no tree"], scores.confusion, strict=True)
    ]
    matrix[-1][-1] = ""
    parts = [
        f"Pictures: {scores.pictures:,}. Boxes scoring {whole.threshold:g} or more, matched at {overlap}.",
        _aligned(rows),
        f"95% intervals over the pictures: {intervals}." if scores.pictures > 1 else "",
        _aligned([["Labelled \\ found", *names, "missed"], *matrix]),
    ]
    return "\n\n".join(filter(None, parts))


def _position_tables(scores: PositionScores) -> str:
    rows = [["Within", "Near a field tree", "Pairs", "Precision", "Recall", "F1"]]
    for each in scores.table:
        shares = (f"{share:.3f}" for share in (each.precision, each.recall, each.f1))
        rows.append([f"{each.distance_m:g} m", f"{each.near:.1%}", f"{each.pairs:,}", *shares])
    parts = [f"Trees: {scores.logged:,} logged, {scores.in_field:,} in the field.", _aligned(rows)]
    if scores.median_error_m is not None:
        parts.append(
            f"Pairs within {scores.within_m:g} m: a median of {scores.median_error_m:.2f} m apart, "
            f"and {scores.inside_error_m:.0%} within their error_m."
        )
    if scores.health:
        grades = [[grade, *map(str, said.values())] for grade, said in scores.health.items()]
        parts.append(_aligned([["Field \\ log", *next(iter(scores.health.values()))], *grades]))
    return "\n\n".join(parts)


def _row(name: str, figures: Figures) -> list[str]:
    counts = [name, f"{figures.trees:,}", f"{figures.boxes:,}"]
    if not figures.trees:
        return counts + ["-"] * 6
    shares = [f"{share:.3f}" for share in (figures.precision, figures.recall, figures.f1)]
    return [*counts, *shares, _interval(figures.f1_interval), f"{figures.ap50:.3f}", f"{figures.ap50_95:.3f}"]


def _interval(interval: Interval) -> str:
    return "{:.3f}-{:.3f}".format(*interval)


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]).rstrip() for row in rows
    )
