"""Task-aligned assignment of cells to trees (Feng et al., TOOD, 2021), and the loss that follows."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou, generalized_box_iou_loss

from training.detector.augment import Crop
from training.detector.network import STRIDE_PX, cell_centres

# A tree is learnt by this many of its cells, so that a large crown counts no more than a small one.
CELLS_A_TREE = 9
# Those cells lie in this middle share of the box's width and height, from where the whole crown is seen.
MIDDLE_SHARE = 0.6
# Cells are ranked by score ** SCORE_POWER * IoU ** IOU_POWER: mostly by how well they box the tree.
SCORE_POWER = 0.5
IOU_POWER = 4
# The tree term weighs 1; these bring the others to about its size.
BOX_WEIGHT = 2.5
CLASS_WEIGHT = 0.5


@torch.no_grad()
def assign(xyxy: Tensor, score: Tensor, centres: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    """For each cell of one image, the tree that it learns and its target score, which is 0 for none."""
    offset = (centres[None] - (truth[:, None, :2] + truth[:, None, 2:]) / 2).abs()
    reach = ((truth[:, None, 2:] - truth[:, None, :2]) * MIDDLE_SHARE / 2).clamp(min=STRIDE_PX / 2)
    iou = box_iou(truth, xyxy) * (offset <= reach).all(dim=-1)
    alignment = score**SCORE_POWER * iou**IOU_POWER
    chosen = alignment >= alignment.topk(CELLS_A_TREE, dim=1).values[:, -1:]
    tree = (iou * chosen).argmax(dim=0)
    chosen &= tree == torch.arange(len(truth), device=truth.device)[:, None]
    alignment, iou = alignment * chosen, iou * chosen
    target = alignment / alignment.amax(dim=1, keepdim=True).clamp(min=1e-20) * iou.amax(dim=1, keepdim=True)
    return tree, target.amax(dim=0)


def detection_loss(xyxy: Tensor, tree_logits: Tensor, class_logits: Tensor, crops: Sequence[Crop]) -> Tensor:
    device = xyxy.device
    rows, columns = (side // STRIDE_PX for side in crops[0].image.shape[:2])
    centres = cell_centres(rows, columns).to(device)
    target, weight = torch.zeros_like(tree_logits), torch.zeros_like(tree_logits)
    true_xyxy, true_class = torch.zeros_like(xyxy), torch.zeros_like(tree_logits, dtype=torch.long)
    for index, crop in enumerate(crops):
        at_centres = crop.background_weight[STRIDE_PX // 2 :: STRIDE_PX, STRIDE_PX // 2 :: STRIDE_PX]
        weight[index] = torch.from_numpy(at_centres.flatten())
        if len(crop.xyxy):
            truth = torch.from_numpy(crop.xyxy).to(device)
            tree, target[index] = assign(xyxy[index], tree_logits[index].sigmoid(), centres, truth)
            true_xyxy[index], true_class[index] = truth[tree], torch.from_numpy(crop.classes).to(device)[tree]

    on = target > 0
    weight[on] = 1
    trees = functional.binary_cross_entropy_with_logits(tree_logits, target, weight, reduction="sum")
    boxes: Tensor = generalized_box_iou_loss(xyxy[on], true_xyxy[on])
    classes = functional.cross_entropy(class_logits[on], true_class[on], reduction="none")
    on_trees = ((BOX_WEIGHT * boxes + CLASS_WEIGHT * classes) * target[on]).sum()
    return (trees + on_trees) / target.sum().clamp(min=len(crops))
