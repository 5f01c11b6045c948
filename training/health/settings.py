"""What a user may choose when training health. Light to import, for the command's help."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from edge.inference.manifest import Grade, View


@dataclass(frozen=True)
class Settings:
    view: "View" = "aerial"
    grades: Mapping[str, "Grade"] = field(default_factory=dict)
    """The grade of each class that is not named for one."""
    repeats: Mapping[Path, float] = field(default_factory=dict)
    """Class folders to draw more often, or less, by these factors."""
    pretrained: bool = True
    steps: int = 1000
    batch: int = 128
    """Some 8,000 pairs, in which even a rare class finds partners."""
    learning_rate: float = 2e-3
    seed: int = 0
