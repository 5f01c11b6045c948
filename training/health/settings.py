"""What a user may choose when training health. Light to import, for the command's help."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:
    from edge.geometry.pose import View
    from edge.inference.verdicts import Health

NetworkName: TypeAlias = Literal["light", "six-conv", "vgg16", "resnet34", "alexnet"]
LossName: TypeAlias = Literal["neighbours", "margin"]


@dataclass(frozen=True)
class Settings:
    view: "View | None" = None
    """By default that of any log among the data, or else aerial."""
    grades: Mapping[str, "Health"] = field(default_factory=dict)
    """The grade of each class that is not named for one."""
    repeats: Mapping[Path, float] = field(default_factory=dict)
    """Class folders to draw more often, or less, by these factors."""
    favours: Mapping[Path, float] = field(default_factory=dict)
    """Class folders whose mistakes count for more, by these factors, when references are fitted."""
    network: NetworkName = "light"
    pretrained: bool = True
    start: Path | None = None
    """A health checkpoint to fine-tune, in place of ImageNet's weights."""
    freeze: bool = False
    """Train only the layers after the convolutions."""
    loss: LossName = "neighbours"
    disguise: float = 0.25
    """The share of crops that are varied as much as cameras differ. More costs accuracy on like crops."""
    optimiser: Literal["adamw", "sgd"] = "adamw"
    steps: int = 1000
    minutes: float | None = None
    """Ends the run sooner than `steps` would."""
    batch: int = 128
    """Some 8,000 pairs, in which even a rare class finds partners."""
    learning_rate: float | None = None
    seed: int = 0
    device: str = "auto"

    @property
    def peak_rate(self) -> float:
        """The large networks lose their pretraining, or diverge, at the rate that suits the light one."""
        if self.optimiser == "sgd":
            return self.learning_rate or 1e-3
        return self.learning_rate or (2e-3 if self.network == "light" or self.freeze else 2e-4)
