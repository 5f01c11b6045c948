"""Task-aligned assignment of cells to trees (Feng et al., TOOD, 2021), and the loss that follows."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_area, box_iou, generalized_box_iou_loss

from training.detector.augment import Crop
from training.detector.network import STRIDE_PX, cell_centres

# A tree is learnt by every cell in this middle share of its box's width and height. Taking only the best
# few, as TOOD does, leaves a large tree's many like cells unsure which are meant, and its score low.
MIDDLE_SHARE = 0.6
# A cell's target follows score ** SCORE_POWER * IoU ** IOU_POWER: mostly how well it boxes the tree.
SCORE_POWER = 0.5
IOU_POWER = 4
# A larger box has cells in proportion to its area, but their sum counts only in proportion to its side.
FULL_WEIGHT_SIDE_PX = 48
# The tree term weighs 1; these bring the others to about its size.
BOX_WEIGHT = 2.5
CLASS_WEIGHT = 0.5


@torch.no_grad()
def assign(xyxy: Tensor, score: Tensor, centres: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    """For each cell of one image, the tree that it learns and its target score, which is 0 for none."""
    offset = (centres[None] - (truth[:, None, :2] + truth[:, None, 2:]) / 2).abs()
    reach = ((truth[:, None, 2:] - truth[:, None, :2]) * MIDDLE_SHARE / 2).clamp(min=STRIDE_PX / 2)
    iou = box_iou(truth, xyxy) * (offset <= reach).all(dim=-1)
    tree = iou.argmax(dim=0)
    iou = iou * (tree == torch.arange(len(truth), device=truth.device)[:, None])
    alignment = score**SCORE_POWER * iou**IOU_POWER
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
    share = target[on] * (FULL_WEIGHT_SIDE_PX / box_area(true_xyxy[on]).sqrt()).clamp(max=1)
    on_trees = ((BOX_WEIGHT * boxes + CLASS_WEIGHT * classes) * share).sum()
    loss: Tensor = trees / target.sum().clamp(min=len(crops)) + on_trees / share.sum().clamp(min=len(crops))
    return loss
