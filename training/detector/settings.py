"""Everything that decides how a detector is trained, apart from its data."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

# The command line reads the defaults here, and `--help` should not wait for pydantic.
if TYPE_CHECKING:
    from edge.geometry.pose import View

NETWORKS = ("treescout", "slim", "large", *(f"yolov5{size}" for size in "nsmlx"), "yolov4-p5", "dinov2")
# The settings that make a network what it is, whatever its weights.
SHAPING = ("view", "gsd_m", "frame_px", "network")
# Those that do not change what is learnt.
HOW_RUN = ("device", "workers")


@dataclass(frozen=True)
class Settings:
    view: "View" = "aerial"
    gsd_m: float = 0.12
    """Aerial: metres a pixel for the network. A 2 m crown is then two output cells wide."""
    image_gsd_m: float | None = None
    """Aerial: metres a pixel in folders that do not state their own."""
    frame_px: int = 384
    """Street: the square root of a frame's area for the network. A near tree then fits its field of view."""

    single_class: bool = False
    only_class: str | None = None
    """Trees of the other classes are background."""
    include: str | None = None
    """A pattern: only images whose name or group fits it are used."""
    box_m: float | None = None
    """Every tree becomes a square this wide around its point."""
    match_iou: float = 0.5
    """The overlap at which a validation box is right. 0 is any overlap."""

    network: str = "treescout"
    pretrained: bool = True
    start: str | None = None
    """The model or checkpoint to fine-tune."""
    teacher: str | None = None
    """A checkpoint whose answers are learnt as well as the labels."""
    teacher_share: float = 0.6
    """Of the loss; the labels have the rest."""
    freeze: bool = True
    """Keeps the first layers of a trained network as they are, which saves a CPU a third of its work."""

    steps: int = 4000
    minutes: float | None = None
    batch: int = 8
    crop_px: int = 256
    """Holds a 20 m crown with ground around it."""
    learning_rate: float = 1.5e-3
    weight_decay: float = 0.05
    box_weight: float = 2.5
    class_weight: float = 0.5
    """The tree term of the loss weighs 1; these two bring the others to about its size."""
    balance: float = 0.0
    """From 0, where every tree counts the same in the class term, to 1, where every class does."""
    keep_best: bool = False
    """Keeps the weights with the best validation fitness, not the last."""

    scale: float = 1.6
    """Crops are scaled by between its inverse and it."""
    colour: float = 1.0
    """The strength of the changes of colour. Grades that differ in colour need less than trees do."""
    flip: float = 0.5
    mosaic: float = 0.3
    mixup: float = 0.05
    """The chances of these three."""

    seed: int = 0
    device: str = "auto"
    workers: int | None = None
    """Processes that draw crops. A GPU needs all that there are cores for, and a CPU none."""
