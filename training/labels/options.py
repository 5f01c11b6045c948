"""The options of `labels` and `evaluate`: how to read labels, and how to cut, split or score them."""

import re
from pathlib import Path
from typing import Literal, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator
from pyproj import CRS

from edge.detect import GSD_RANGE_M
from edge.errors import TreeScoutError, first_fault
from edge.files.gis import parse_crs
from edge.inference.session import Provider
from training.datasets import plain

Rule: TypeAlias = Literal["a", "b"]
Scale: TypeAlias = Literal["paloheina", "ruokolahti"]
Ground: TypeAlias = Literal["all", "near", "crowns"]


class LabelOptions(BaseModel):
    """How to read labels. Each field is the option of the same name."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    images: Path | None = None
    ortho: tuple[Path, ...] = ()
    crs: str | None = None
    layer: str | None = None
    class_column: str | None = None
    rename: tuple[str, ...] = ()
    gsd: float | None = Field(None, ge=GSD_RANGE_M[0], le=GSD_RANGE_M[1])
    box: str | None = None
    area: Path | None = None
    ground: Ground | None = None
    plots: Path | None = None
    plot_radius: float | None = Field(None, gt=0, le=500)
    declination: float = Field(0.0, ge=-180, le=180)
    rule: Rule | None = None
    scale: Scale | None = None

    @field_validator("box")
    @classmethod
    def _method_or_length(cls, box: str | None) -> str | None:
        length = re.fullmatch(r"(\d+\.?\d*) ?(m|px)?", box or "")
        if box not in (None, "image", "neighbours") and not (length and float(length[1])):
            raise ValueError("should be image, neighbours, or a side such as 3.2m or 112px")
        return box

    @field_validator("rename")
    @classmethod
    def _pairs(cls, pairs: tuple[str, ...]) -> tuple[str, ...]:
        if not all("=" in pair for pair in pairs):
            raise ValueError("should be OLD=NEW")
        return pairs

    @property
    def named_crs(self) -> CRS | None:
        return parse_crs(self.crs) if self.crs else None

    @property
    def new_names(self) -> dict[str, str]:
        """`--rename`, keyed by the plain form of the old name. An empty new name drops the class."""
        return {plain(old): new.strip() for old, new in (pair.split("=", 1) for pair in self.rename)}


class ConvertOptions(LabelOptions):
    """The further options of `treescout labels`."""

    model: str = "aerial"
    tile_px: int | None = Field(None, ge=64, le=4096)
    tile_gsd: float | None = Field(None, ge=GSD_RANGE_M[0], le=GSD_RANGE_M[1])
    overlap: float = Field(0.0, ge=0, le=0.75)
    block_m: float | None = Field(None, gt=0)
    black: bool = False
    sites: Path | None = None
    split: tuple[float, ...] | None = None
    val: tuple[str, ...] = ()
    test: tuple[str, ...] = ()
    seed: int = Field(0, ge=0)
    credit: str = ""

    @field_validator("split", mode="before")
    @classmethod
    def _shares(cls, split: object) -> object:
        if not isinstance(split, str):
            return split
        if not re.fullmatch(r"0*[1-9]\d*([,:/ ]+\d+){0,2}", split):
            raise ValueError("should be the shares of train, val and test, such as 70,15,15")
        return re.split(r"[,:/ ]+", split)


class EvaluateOptions(LabelOptions):
    """The further options of `treescout evaluate`."""

    iou: float = Field(0.5, ge=0, le=1)
    threshold: float | None = Field(None, ge=0, le=1)
    split: Literal["train", "val", "test", "all"] | None = None
    site: tuple[str, ...] = ()
    provider: Provider = "auto"
    within: float = Field(3.0, gt=0, le=50)


Options = TypeVar("Options", bound=LabelOptions)


def checked(kind: type[Options], options: dict[str, object]) -> Options:
    """Validates the options, and names the first bad one as the command line spells it."""
    try:
        return kind.model_validate(options)
    except ValidationError as error:
        option, _, cause = first_fault(error).partition(":")
        raise TreeScoutError(f"--{option.replace('_', '-')}:{cause}") from error
