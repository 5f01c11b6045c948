"""Scores as pictures. Importing this needs the `office` extra."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from training.evaluation.against_inventory import PositionScores
from training.evaluation.against_labels import BoxScores
from training.evaluation.metrics import RECALL_LEVELS, Ranking

LEGEND_CLASSES = 12  # the commonest: more curves cannot be told apart


def box_plots(scores: BoxScores, rankings: Mapping[str, Ranking]) -> dict[str, Figure]:
    overlap = f"IoU {scores.iou:g}" if scores.iou else "any overlap"
    by_recall, by_recall_axes = _square("Recall", "Precision", f"Precision against recall, at {overlap}")
    by_score, by_score_axes = _square("Score threshold", "F1", f"F1 against threshold, at {overlap}")
    for name in sorted(rankings, key=lambda name: -rankings[name].trees.sum())[:LEGEND_CLASSES]:
        precision, curve = rankings[name].precision_by_recall(), rankings[name].curve()
        colour, best = "black" if name == "any class" else None, curve.f1.argmax()
        by_recall_axes.plot(
            RECALL_LEVELS, precision, color=colour, label=f"{_text(name)}: AP {precision.mean():.3f}"
        )
        label = f"{_text(name)}: {curve.f1[best]:.3f} at {curve.threshold[best]:g}"
        by_score_axes.plot(curve.threshold, curve.f1, color=colour, label=label)
    by_score_axes.axvline(scores.any_class.threshold, color="grey", linestyle=":", label="threshold used")
    by_recall_axes.legend()
    by_score_axes.legend()
    return {"precision-recall": by_recall, "f1": by_score, "confusion": _confusion(scores)}


def position_plots(scores: PositionScores) -> dict[str, Figure]:
    figure, axes = _square("Distance (m)", "Share", "Logged trees against the field's")
    distances_m = [each.distance_m for each in scores.table]
    for name, label in ("near", "near a field tree"), ("precision", "precision"), ("recall", "recall"):
        axes.plot(distances_m, [getattr(each, name) for each in scores.table], marker="o", label=label)
    axes.set_xlim(0, distances_m[-1] + 0.5)
    axes.legend()
    return {"distances": figure}


def _confusion(scores: BoxScores) -> Figure:
    counts, names = np.array(scores.confusion), list(map(_text, scores.classes)) or ["tree"]
    side = min(4 + 0.5 * len(counts), 30)
    figure = Figure((side, side), layout="constrained")
    axes = figure.add_subplot(xlabel="Found", ylabel="Labelled", title="Shaded by share of the row")
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set_xticks(range(len(counts)), [*names, "missed"], rotation=45, ha="right")
    axes.set_yticks(range(len(counts)), [*names, "no tree"])
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, f"{counts[row, column]:,}", ha="center", va="center", color=colour)
    return figure


def _square(across: str, up: str, title: str) -> tuple[Figure, Axes]:
    figure = Figure((7, 6), layout="constrained")
    axes = figure.add_subplot(xlabel=across, ylabel=up, title=title, xlim=(0, 1), ylim=(0, 1.02))
    axes.grid(alpha=0.3)
    return figure, axes


def _text(name: str) -> str:
    """Matplotlib would read what is between dollar signs as a formula."""
    return name.replace("$", r"\$")
