"""manifest.json: everything about a model folder that must not be guessed from its files."""

from pathlib import Path
from typing import Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from edge.errors import InputError, first_fault

MANIFEST_NAME = "manifest.json"

Grade: TypeAlias = Literal["healthy", "damaged", "dead"]
Precision: TypeAlias = Literal["fp32", "int8"]
View: TypeAlias = Literal["aerial", "street"]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Label(Section):
    """One of a network's classes, and the health grade that it means, if any."""

    name: str
    health: Grade | None = None


class Variant(Section):
    """One ONNX file of a network."""

    file: str
    sha256: str


class DetectorSpec(Section):
    variants: dict[Precision, Variant] = Field(min_length=1)
    labels: list[Label] = Field(min_length=1)


class HealthSpec(Section):
    variants: dict[Precision, Variant] = Field(min_length=1)
    labels: list[Label] = Field(min_length=1)


class Manifest(Section):
    format: Literal[1] = 1
    view: View
    detector: DetectorSpec | None = None
    health: HealthSpec | None = None


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST_NAME
    if not path.is_file():
        raise InputError(folder, f"not a model folder: it has no {MANIFEST_NAME}")
    try:
        return Manifest.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(path, first_fault(error)) from error
