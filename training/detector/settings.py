"""Everything that decides how a detector is trained, apart from its data."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

# The command line reads the defaults here, and `--help` should not wait for pydantic.
if TYPE_CHECKING:
    from edge.inference.manifest import View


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
    pretrained: bool = True
    steps: int = 4000
    batch: int = 8
    crop_px: int = 256
    """Holds a 20 m crown with ground around it."""
    learning_rate: float = 1.5e-3
    seed: int = 0
