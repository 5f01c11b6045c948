"""COCO's JSON."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from pydantic import BaseModel, FiniteFloat, ValidationError

from edge.errors import InputError, first_fault
from edge.telemetry.blocks import refuse_huge
from training.labels.image_files import ImageFiles, split_of
from training.labels.scene import Labels, Scene, trees_of
from training.labels.stated_size import fit_to


class _Image(BaseModel):
    id: int | str
    file_name: str
    width: FiniteFloat = 0
    height: FiniteFloat = 0


class _Category(BaseModel):
    id: int | str
    name: str


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int | str
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    iscrowd: bool = False


class _Coco(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def is_coco(path: Path) -> bool:
    """GeoJSON may have the same suffix."""
    if path.suffix.lower() != ".json":
        return False
    refuse_huge(path)
    return b'"annotations"' in path.read_bytes()


def read_coco(path: Path, source: Path, images: Path | None) -> Labels:
    """`source` is the file itself, or the folder that it was found in."""
    try:
        coco = _Coco.model_validate_json(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        raise InputError(path, f"not COCO labels: {first_fault(error)}") from error
    names = {each.id: each.name.strip() for each in coco.categories}
    known, boxes = {image.id for image in coco.images}, defaultdict(list)
    for each in coco.annotations:
        if each.category_id not in names or each.image_id not in known:
            cause = f"category {each.category_id!r} of image {each.image_id!r}, and they are not both listed"
            raise InputError(path, f"an annotation is for {cause}")
        boxes[each.image_id].append(each)
    pictures, scenes = ImageFiles(path, images), []
    split = split_of(path.relative_to(source)) if source.is_dir() else ""
    for image in coco.images:
        own, picture = boxes[image.id], pictures.find(image.file_name)
        xywh = np.reshape([each.bbox for each in own], (-1, 2, 2))
        trees = trees_of(
            xywh.cumsum(1), [names[each.category_id] for each in own], [each.iscrowd for each in own]
        )
        if picture:
            fit_to(trees, (image.width, image.height), picture, path)
        scenes.append(Scene(image.file_name, picture, trees, path, split=split))
    used = {each.category_id for each in coco.annotations}  # Roboflow lists the project itself as a category
    return Labels(scenes, [name for number, name in names.items() if number in used])
