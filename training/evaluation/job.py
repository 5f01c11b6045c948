"""`treescout evaluate`."""

import json
from collections.abc import Callable
from dataclasses import asdict
from os import PathLike, fspath
from pathlib import Path

from edge.files.atomic import written_whole
from edge.log.identity import is_sqlite
from training.evaluation.against_inventory import PositionScores, against_inventory
from training.evaluation.against_labels import BoxScores, against_labels
from training.evaluation.options import Evaluating
from training.labels.options import checked
from training.new_folder import refuse_occupied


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
    chosen, path, folder = checked(Evaluating, options), Path(subject), Path(out) if out else None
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
