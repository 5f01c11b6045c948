"""Model folders: where they are found, and the schema of their manifest.json.

The manifest states everything about a folder's networks that must not be guessed from their files.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Final, Literal, TypeAlias, get_args

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError, model_validator

from edge.errors import InputError, first_fault
from edge.geometry.pose import View

MANIFEST_NAME = "manifest.json"
FORMAT: Final = 2
INPUT_NAME = "images"

Grade: TypeAlias = Literal["healthy", "damaged", "dead"]
GRADES: tuple[Grade, ...] = get_args(Grade)
Precision: TypeAlias = Literal["fp32", "fp16", "int8", "int8-tensorrt"]
Side: TypeAlias = Annotated[int, Field(ge=32, le=8192)]

BUNDLED_NAMES = ("aerial", "street", "larch")


class Section(BaseModel):
    """A part of the manifest. Unknown keys are refused."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Label(Section):
    """One of a network's classes, and the health grade and species that it means, if any."""

    name: str
    health: Grade | None = None
    species: str | None = None


class HashedFile(Section):
    """A file in the model folder, with the hash that proves it unchanged."""

    file: str
    sha256: str


class Parity(Section):
    """How an ONNX file differed from its source on the sample images, on the CPU that exported it."""

    trees: int
    """How many trees the source found, or how many crops it rated."""
    lost: int = 0
    gained: int = 0
    regraded: int = 0
    """Trees whose health grade or species changed."""
    shift_px: float = 0
    """The mean move of a box's edge."""
    shift_share: float = 0
    """The same, as a share of the box's side."""
    speed_up: float


class Variant(HashedFile):
    """One ONNX file of a network."""

    parity: Parity | None = None
    self_test: HashedFile | None = None


class DetectorSpec(Section):
    """A detector, and the scale at which it expects to see trees."""

    variants: dict[Precision, Variant] = Field(min_length=1)
    labels: list[Label] = Field(min_length=1)
    layout: Literal["treescout"] = "treescout"
    """Three outputs with a row for each cell: xyxy in pixels, tree score, and class probabilities."""
    pixels: Literal["bgr-uint8-nhwc"] = "bgr-uint8-nhwc"
    size_multiple_px: int = Field(gt=0, le=128)
    pad_value: int = Field(ge=0, le=255)
    gsd_m: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """Aerial: images are scaled to this many metres a pixel."""
    frame_px: int | None = Field(default=None, gt=0)
    """Street: frames are scaled until the square root of their area is this."""
    threshold: float = Field(ge=0, le=1)
    """The score with the best mean F1 over the validation sets."""
    recall: dict[str, Annotated[float, Field(ge=0, le=1)]] | None = None
    """The share of trees that it found in each test, in pictures new to it. Reports quote it."""
    nms_iou: float = Field(gt=0, le=1)
    nms_by_class: bool = False
    """The network's own tool keeps a box of each class on one crown."""
    tile_px: tuple[Side, Side] | None = None
    """The width and height of the largest input. Pictures are centred in it, and street frames fill it."""
    smallest_tile_px: tuple[Side, Side] | None = None
    """Smaller pictures are padded to this. It equals `tile_px` where the input has one size."""

    def frame_px_for(self, size: tuple[int, int]) -> float:
        """The square root of the area to which a street frame of this width and height is scaled."""
        assert self.frame_px
        if not self.tile_px:
            return self.frame_px
        return min(self.tile_px[0] / size[0], self.tile_px[1] / size[1]) * math.sqrt(size[0] * size[1])

    @model_validator(mode="after")
    def _has_one_scale(self) -> "DetectorSpec":
        if (self.gsd_m is None) == (self.frame_px is None):
            raise ValueError("needs either gsd_m or frame_px")
        return self


class HealthSpec(Section):
    """One branch of a Siamese network: square crops in, embeddings out.

    `references` holds unit embeddings for each label's name. A label's probability falls with the
    squared distance to its nearest reference, by a factor of e for each `temperature`.
    """

    variants: dict[Precision, Variant] = Field(min_length=1)
    labels: list[Label]
    """Empty in a network that only embeds, for `teach`."""
    crop_px: int = Field(gt=0)
    crown_share: float = Field(default=1, gt=0, le=1)
    """The top share of each box that the network sees."""
    temperature: float = Field(gt=0, allow_inf_nan=False)
    species_temperature: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """The temperature for labels that name only a species, which compete among themselves."""
    references: dict[str, list[Annotated[list[FiniteFloat], Field(min_length=1)]]]
    """A reference that is shorter than the embedding is compared with the embedding's first numbers."""
    rehearsal: HashedFile | None = None
    """Embeddings of some training crops, as a NumPy file. `teach` keeps the model from forgetting them."""
    needs_colour: bool = False
    """Its grades were learnt in colour only, so it gives none in a monochrome picture."""

    @model_validator(mode="after")
    def _references_fit_labels(self) -> "HealthSpec":
        for label in self.labels:
            if not self.references.get(label.name):
                raise ValueError(f"label {label.name} has no references")
            if len({len(row) for row in self.references[label.name]}) > 1:
                raise ValueError(f"the references of {label.name} differ in length")
        return self


class Manifest(Section):
    """The whole of manifest.json. Formats 1 and 2 are both read, and the newest is written."""

    format: Literal[1, 2] = FORMAT
    view: View
    detector: DetectorSpec | None = None
    health: HealthSpec | None = None

    def to_bytes(self) -> bytes:
        newest = self.model_copy(update={"format": FORMAT})
        return newest.model_dump_json(indent=2, exclude_none=True).encode() + b"\n"


def named_files(spec: DetectorSpec | HealthSpec) -> set[str]:
    """The files of a model folder that this network needs."""
    variants = spec.variants.values()
    self_tests = [variant.self_test for variant in variants]
    rehearsal = spec.rehearsal if isinstance(spec, HealthSpec) else None
    return {each.file for each in (*variants, *self_tests, rehearsal) if each}


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST_NAME
    if not path.is_file():
        raise InputError(folder, f"not a model folder: it has no {MANIFEST_NAME}")
    try:
        return Manifest.model_validate_json(path.read_text("utf-8-sig", "replace"))
    except ValidationError as error:
        raise InputError(path, first_fault(error)) from error


@dataclass(frozen=True)
class Model:
    """A model folder and its manifest."""

    name: str
    folder: Path
    manifest: Manifest


def find_model(name_or_folder: str | Path) -> Model:
    """Opens a bundled model by its name, or a folder by its path, such as `./aerial`."""
    if isinstance(name_or_folder, str) and name_or_folder in BUNDLED_NAMES:
        folder = _bundled_folder() / name_or_folder
    else:
        folder = Path(name_or_folder)
    if not folder.is_dir():
        raise InputError(folder, f"not a model folder, nor a bundled model ({', '.join(BUNDLED_NAMES)})")
    return Model(folder.resolve().name, folder, read_manifest(folder))


def _bundled_folder() -> Path:
    packages = Path(__file__).resolve().parents[2]
    installed = packages / "treescout-models"
    return installed if installed.is_dir() else packages / "models"
