"""Training sets on disk: folders of images with YOLO-format boxes, their pictures and their class names."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from edge.arrays import Floats, Image, Ints, Mask
from edge.errors import InputError, first_fault
from edge.files.cells import folded, unguarded
from edge.files.tables import MAX_TITLE_LINES, find_columns, read_rows
from edge.files.text import encoding_of
from edge.files.toml import parse_toml
from edge.inference.scaling import Size
from edge.sources.media import PHOTO_SUFFIXES
from edge.sources.photos import DecodedPhoto
from edge.telemetry.photo_tags import read_tags

DESCRIPTION_NAME = "dataset.toml"
CLASSES_NAME = "classes.txt"
GROUPS_NAME = "groups.csv"
GROUP_HEADINGS = {
    "image": ("image", "file", "filename", "image_path", "photo"),
    "group": ("group", "site", "block"),
}
SPLITS = ("train", "val", "test")

# Labelling tools round, so a box may pass the edge a little; further than this it is in other units.
LARGEST_FRACTION = 1.01


class Description(BaseModel):
    """dataset.toml: what the images and labels do not say about themselves."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    gsd_m: float | None = Field(default=None, gt=0)
    background_weight: float = Field(default=1.0, ge=0, le=1)
    """How far unboxed ground is trusted to hold no tree."""
    repeat: float = Field(default=1.0, gt=0)
    """How often these images are drawn, against their share of all the pixels."""
    credit: str = ""
    """Source, licence and who labelled it, for the model card."""


@dataclass(frozen=True)
class LabelledFile:
    """One image and its boxes."""

    path: Path
    xyxy: Floats
    """As fractions of the image's width and height."""
    classes: Ints
    ignore_path: Path | None = None
    """A picture that is white where the ground is unlabelled."""
    group: str = ""
    """The site or block, if known. Images of different groups show different ground."""
    points: Floats | None = None
    """Where boxes were made from points: those points, as fractions."""

    @property
    def centres(self) -> Floats:
        """Each tree's point. It is not the middle of a box that was cropped at the image's edge."""
        return (self.xyxy[:, :2] + self.xyxy[:, 2:]) / 2 if self.points is None else self.points

    def ignored(self, size: Size) -> Mask | None:
        """True on unlabelled ground, for the image at that size. None where all of it is labelled."""
        if self.ignore_path is None:
            return None
        white = read_picture(self.ignore_path)[..., 0]
        return cv2.resize(white, size, interpolation=cv2.INTER_NEAREST_EXACT) > 127


@dataclass(frozen=True)
class LabelledFolder:
    """One YOLO folder."""

    path: Path
    description: Description
    class_names: list[str]
    files: list[LabelledFile]


def read_folder(
    folder: Path, layout: tuple[Path, Path] | None = None, class_names: list[str] | None = None
) -> LabelledFolder:
    """Reads a YOLO folder. An image with no label file, like one with an empty file, holds no trees.

    For sets that other tools wrote, `layout` gives the folders of images and of labels, and `class_names` the
    classes.
    """
    images, labels = layout or (folder / "images", folder / "labels")
    if not (images.is_dir() and labels.is_dir()):
        raise InputError(folder, "not a YOLO folder: it needs images/ and labels/; see `treescout labels`")
    class_names = class_names or read_class_names(folder / CLASSES_NAME)
    names = [path.relative_to(images) for path in list_images(images)]
    if not any((labels / name.with_suffix(".txt")).is_file() for name in names):
        raise InputError(labels, "no file here is named after an image, as a.txt is after a.jpg")
    groups = _read_groups(folder / GROUPS_NAME, names)
    files = []
    for name in names:
        xyxy, classes = _read_boxes(labels / name.with_suffix(".txt"), len(class_names))
        ignore = folder / "ignore" / name.with_suffix(".png")
        points = _read_points(folder / "points" / name.with_suffix(".txt"), len(xyxy))
        group = groups.get(name, "")
        files.append(
            LabelledFile(images / name, xyxy, classes, ignore if ignore.is_file() else None, group, points)
        )
    return LabelledFolder(folder, _read_description(folder / DESCRIPTION_NAME), class_names, files)


def _read_groups(path: Path, images: list[Path]) -> dict[Path, str]:
    """Each listed image's site. Without a header, a row is an image's name first and its site last."""
    if not path.is_file():
        return {}
    named = {name.as_posix().casefold(): name for name in images}

    def image_of(cell: str) -> Path | None:
        name = unguarded(cell).replace("\\", "/")
        return exact.get(name) or named.get(name.casefold().removeprefix("images/"))

    exact = {name.as_posix(): name for name in images}
    rows = read_rows(path, lambda cells: len(find_columns(cells, GROUP_HEADINGS)) + any(map(image_of, cells)))
    headers = (find_columns(cells, GROUP_HEADINGS) for cells in rows[:MAX_TITLE_LINES])
    columns = next((each for each in headers if len(each) == 2), {"image": 0, "group": -1})
    groups: dict[Path, str] = {}
    for cells in rows:
        if len(cells) > max(*columns.values(), 1) and (image := image_of(cells[columns["image"]])):
            site = cells[columns["group"]] if columns["group"] >= 0 else next(filter(None, cells[:0:-1]), "")
            if groups.setdefault(image, site) != site:
                raise InputError(path, f"{image.as_posix()} is in two groups, {groups[image]} and {site}")
    if len(rows) > 1 and not groups:
        raise InputError(
            path, f"no row has an image's name and then its group, such as {images[0].as_posix()},north"
        )
    return groups


def read_splits(folder: Path) -> dict[str, LabelledFolder]:
    """The train, val and test parts that `treescout labels` wrote. A plain folder is all `train`."""
    parts = {name: folder / name for name in SPLITS if (folder / name / "images").is_dir()}
    return {name: read_folder(path) for name, path in (parts or {"train": folder}).items()}


def list_images(folder: Path) -> list[Path]:
    paths = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in PHOTO_SUFFIXES and not path.name.startswith(".")
    )
    if not paths:
        raise InputError(folder, "holds no images")
    return paths


def _read_text(path: Path) -> str:
    """A missing file reads as empty."""
    if not path.is_file():
        return ""
    data = path.read_bytes()
    return data.decode(encoding_of(path, data)).removeprefix("\ufeff")


def _read_description(path: Path) -> Description:
    try:
        return Description.model_validate(parse_toml(path, _read_text(path)))
    except ValidationError as error:
        raise InputError(path, first_fault(error)) from error


def read_class_names(path: Path) -> list[str]:
    names = [line.strip() for line in _read_text(path).rstrip().splitlines()]
    if "" in names:
        raise InputError(path, f"line {names.index('') + 1}: a class has no name")
    return names or ["tree"]


def _read_boxes(path: Path, class_count: int) -> tuple[Floats, Ints]:
    rows = []
    for number, line in enumerate(_read_text(path).splitlines(), start=1):
        if line.strip():
            try:
                rows.append(_parse_row(line, class_count))
            except ValueError as error:
                raise InputError(path, f"line {number}: {error}") from error
    table = np.array(rows, np.float32).reshape(-1, 5)
    centre, half = table[:, 1:3], table[:, 3:] / 2
    return np.hstack([centre - half, centre + half]).clip(0, 1), table[:, 0].astype(int)


def _read_points(path: Path, count: int) -> Floats | None:
    if not (words := _read_text(path).split()):
        return None
    try:
        return np.array(words, np.float32).reshape(count, 2)
    except ValueError as error:
        raise InputError(
            path, f"should hold `x y` for each of the {count} boxes: mend or delete it"
        ) from error


def _parse_row(line: str, class_count: int) -> list[float]:
    fields = line.split()
    if len(fields) != 5 and not (len(fields) >= 7 and len(fields) % 2):
        raise ValueError(f"expected `class x y width height`, found {len(fields)} values")
    row = [float(field) for field in fields]
    if row[0] not in range(class_count):
        raise ValueError(f"class {fields[0]} is not named: list the classes, one a line, in {CLASSES_NAME}")
    if not all(math.isfinite(value) and 0 <= value <= LARGEST_FRACTION for value in row[1:]):
        raise ValueError("x, y, width and height must be fractions of the image, from 0 to 1")
    if len(row) > 5:  # an outline, as segmentation sets have
        corners = np.reshape(row[1:], (-1, 2))
        return [row[0], *(corners.min(0) + corners.max(0)) / 2, *np.ptp(corners, axis=0)]
    return row


def read_picture(path: Path) -> Image:
    """A whole picture, upright and at its own size. A damaged file is refused."""
    size = read_tags(path).size
    return DecodedPhoto(path, size, 2 * size[0]).colour(size)


def rescale(image: Image, x_factor: float, y_factor: float) -> Image:
    size = max(1, round(image.shape[1] * x_factor)), max(1, round(image.shape[0] * y_factor))
    shrinking = x_factor * y_factor < 1
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def squares(points: Floats, side: float | Floats) -> Floats:
    """A square box around each point. `side` is one length, or one for each point."""
    half = np.reshape(side, (-1, 1)) / 2
    return np.hstack([points - half, points + half])


def with_squares(folder: LabelledFolder, side_px: float) -> LabelledFolder:
    """The folder with every box replaced by a square around the tree's point, as in the black-pine paper."""
    files = []
    for file in folder.files:
        size = np.array(read_tags(file.path).size)
        xyxy = (squares(file.centres * size, side_px) / np.tile(size, 2)).clip(0, 1).astype(np.float32)
        files.append(replace(file, xyxy=xyxy, points=file.centres))
    return replace(folder, files=files)


def plain(name: str) -> str:
    """The form in which names of classes and sites are compared.

    Names that differ only in letter case, spacing, hyphens or a last full stop are one name.
    """
    return re.sub(r"[\s_]+|(?<=\w)-(?=\w)|(?<=\w)\.$", "", folded(name))
