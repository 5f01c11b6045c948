"""Task-aligned assignment of cells to trees (Feng et al., TOOD, 2021), and the losses that follow.

No shape here depends on a value, so a GPU is never waited for.
"""

import torch
from torch import Tensor
from torch.nn import functional

from training.detector.batches import Batch
from training.detector.cells import Cells
from training.detector.data import OTHER_CLASS
from training.detector.settings import Settings

# A cell's target follows score ** SCORE_POWER * IoU ** IOU_POWER: mostly how well it boxes the tree.
SCORE_POWER = 0.5
IOU_POWER = 4
# A larger box has cells in proportion to its area, but their sum counts only in proportion to its side.
FULL_WEIGHT_SIDE_PX = 48
# Below this score, a teacher's box is not of a tree.
LEAST_TAUGHT_SCORE = 0.1
# A teacher has missed a labelled tree if no box on it has this score times overlap.
FOUND = 0.3
# Of the share of a teacher's features that the student's cannot explain.
FEATURE_WEIGHT = 4.0
RIDGE = 1e-3
TINY = 1e-20


def label_loss(cells: Cells, batch: Batch, settings: Settings, class_weights: Tensor) -> Tensor:
    xyxy, tree_logits, class_logits = (part.flatten(0, 1) for part in cells[:3])
    true_xyxy, true_class = batch.xyxy[batch.tree], batch.classes[batch.tree]
    iou, giou = _overlap(xyxy.index_select(0, batch.cell), true_xyxy)
    with torch.no_grad():
        # A cell in the middle of several trees learns the one that it boxes best.
        iou = iou * (iou == _largest(iou, batch.cell, len(xyxy))[batch.cell])
        alignment = tree_logits[batch.cell].sigmoid() ** SCORE_POWER * iou**IOU_POWER
        best_iou, best = (
            _largest(each, batch.tree, len(batch.xyxy))[batch.tree] for each in (iou, alignment)
        )
        pair_target = alignment / best.clamp(min=TINY) * best_iou
        target = _largest(pair_target, batch.cell, len(xyxy))
        weight = torch.where(target > 0, 1, batch.background_weight.flatten())

    trees = functional.binary_cross_entropy_with_logits(tree_logits, target, weight, reduction="sum")
    classes = functional.cross_entropy(
        class_logits.index_select(0, batch.cell),
        true_class,
        class_weights,
        ignore_index=OTHER_CLASS,
        reduction="none",
    )
    share = pair_target * _size_share(true_xyxy)
    on_trees = settings.box_weight * (1 - giou) + settings.class_weight * classes
    return _total(trees, target, on_trees, share, len(batch.images))


def trusted_cells(taught: Cells, batch: Batch) -> Tensor:
    """0 for the cells of labelled trees that the teacher missed, and 1 for all others."""
    xyxy, tree_logits = taught.xyxy.flatten(0, 1), taught.tree_logits.flatten()
    fit = tree_logits[batch.cell].sigmoid() * _overlap(xyxy[batch.cell], batch.xyxy[batch.tree])[0]
    missed = (_largest(fit, batch.tree, len(batch.xyxy)) < FOUND)[batch.tree]
    return 1 - _largest(missed.float(), batch.cell, len(xyxy)).view_as(taught.tree_logits)


def teacher_loss(cells: Cells, taught: Cells, settings: Settings, trusted: Tensor | None = None) -> Tensor:
    """Every trusted cell learns the teacher's answer, on unlabelled ground too."""
    target = taught.tree_logits.sigmoid()
    trees = functional.binary_cross_entropy_with_logits(cells.tree_logits, target, trusted, reduction="sum")
    share = target * (target >= LEAST_TAUGHT_SCORE) * _size_share(taught.xyxy)
    share = share if trusted is None else share * trusted
    on_trees = settings.box_weight * (1 - _overlap(cells.xyxy, taught.xyxy)[1])
    if taught.class_logits.shape[-1] > 1:
        agreement = taught.class_logits.softmax(dim=-1) * cells.class_logits.log_softmax(dim=-1)
        on_trees = on_trees - settings.class_weight * agreement.sum(dim=-1)
    answers = _total(trees, target, on_trees, share, len(target))
    return answers + FEATURE_WEIGHT * _unexplained(cells.features, taught.features)


def _total(trees: Tensor, target: Tensor, on_trees: Tensor, share: Tensor, crops: int) -> Tensor:
    return trees / target.sum().clamp(min=crops) + (on_trees * share).sum() / share.sum().clamp(min=crops)


def _unexplained(features: Tensor, taught: Tensor) -> Tensor:
    """The share of the teacher's variance left by the best linear map, which needs no weights to learn."""
    taught = functional.interpolate(taught.float(), features.shape[2:], mode="bilinear")
    own, theirs = (maps.float().permute(0, 2, 3, 1).flatten(0, 2) for maps in (features, taught))
    own, theirs = own - own.mean(dim=0), theirs - theirs.mean(dim=0)
    with torch.no_grad():
        gram = own.T @ own
        gram.diagonal().add_(RIDGE * gram.diagonal().mean() + RIDGE)
        mapping = torch.linalg.solve_ex(gram, own.T @ theirs).result
    return functional.mse_loss(own @ mapping, theirs) / theirs.square().mean().clamp(min=TINY)


def _largest(values: Tensor, owner: Tensor, owners: int) -> Tensor:
    return values.new_zeros(owners).scatter_reduce_(0, owner, values, "amax")


def _area(sides: Tensor) -> Tensor:
    return sides[..., 0] * sides[..., 1]


def _size_share(xyxy: Tensor) -> Tensor:
    return (FULL_WEIGHT_SIDE_PX / _area(xyxy[..., 2:] - xyxy[..., :2]).sqrt()).clamp(max=1)


def _overlap(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU, box by box."""
    low, high = torch.minimum(first, second), torch.maximum(first, second)
    shared = _area((low[..., 2:] - high[..., :2]).clamp(min=0))
    union = _area(first[..., 2:] - first[..., :2]) + _area(second[..., 2:] - second[..., :2]) - shared
    hull = _area(high[..., 2:] - low[..., :2]).clamp(min=TINY)
    iou = shared / union.clamp(min=TINY)
    return iou, iou - 1 + union / hull
