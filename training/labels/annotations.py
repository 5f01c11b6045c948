"""Reads the files of labelling tools: COCO, Pascal VOC and YOLO.

The pictures that they name have seldom stayed where the tool saw them, and may have been resized or turned
since. This module finds them, and fits the boxes to them.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import takewhile
from operator import eq
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

import numpy as np
import yaml
from pydantic import BaseModel, FiniteFloat, ValidationError

from edge.arrays import Floats
from edge.errors import InputError, first_fault
from edge.files.cells import folded, parse_number
from edge.files.text import refuse_huge
from edge.sources.media import PHOTO_SUFFIXES
from edge.telemetry.photo_tags import read_tags
from training.datasets import CLASSES_NAME, read_class_names, read_folder
from training.labels.scene import Labels, Scene, Trees, size_of, trees_of

SPLIT_FOLDERS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
PICTURE_FOLDERS = ("images", "JPEGImages")

SAME_SHAPE = 0.02  # of the aspect ratio: a picture that differs more was not merely resized
# The EXIF orientations that swap the axes, and whether each first reverses the stored x and y.
SIDEWAYS = {5: (False, False), 6: (False, True), 7: (True, True), 8: (True, False)}

VOC_EDGES = ("xmin", "ymin", "xmax", "ymax")


class PathMatcher:
    """Matches a path to the known one that ends most like it, whatever its slashes, case and suffix."""

    def __init__(self, known: Iterable[str]) -> None:
        self._by_stem: dict[str, list[tuple[str, list[str], str]]] = defaultdict(list)
        for name in known:
            parts, suffix = _path_parts(name)
            self._by_stem[parts[0]].append((name, parts, suffix))

    def closest(self, name: str) -> list[str]:
        """The best matches. There is more than one only if nothing tells them apart."""
        parts, suffix = _path_parts(name)
        fits = {}
        for known, known_parts, known_suffix in self._by_stem.get(parts[0], []):
            shared_parts = len(list(takewhile(bool, map(eq, parts, known_parts))))
            fits[known] = shared_parts, suffix == known_suffix, -len(known_parts)
        best = max(fits.values(), default=None)
        return [known for known, fit in fits.items() if fit == best]


class ImageFinder:
    """Finds pictures by the names that labels give, in `images` or in the usual places near the labels."""

    def __init__(self, source: Path, images: Path | None) -> None:
        self._source = source
        home = source.resolve() if source.is_dir() else source.resolve().parent
        # COCO keeps annotations/instances_val2017.json beside val2017/.
        part = source.stem.rpartition("_")[2].strip(".") or "images"
        beside = [home / part, *(home.parent / name for name in (f"images/{part}", *PICTURE_FOLDERS, part))]
        self._folders = [images] if images else [home, home / "images", *beside]  # any may be a link

    def find(self, name: str) -> Path | None:
        for folder in self._folders:
            if (folder / name).is_file():
                return folder / name
        found = self._names.closest(name)
        if len(found) > 1:
            raise InputError(self._source, f"{name} could be {found[0]} or {found[1]}: see --images")
        return Path(found[0]) if found else None

    @cached_property
    def _names(self) -> PathMatcher:
        files = (path for folder in self._folders for path in folder.rglob("*"))
        return PathMatcher({str(path) for path in files if path.suffix.lower() in PHOTO_SUFFIXES})


def split_of(path: Path) -> str:
    """The split that a path inside a data set is named after, if any."""
    words = [*path.parts[:-1], path.stem.rpartition("_")[2] if path.suffix == ".json" else ""]
    return next(filter(None, (SPLIT_FOLDERS.get(word.casefold().rstrip("0123456789")) for word in words)), "")


def _path_parts(name: str) -> tuple[list[str], str]:
    """A path's stem followed by its folders, innermost first, and its suffix if that is a picture's."""
    path = PurePosixPath(folded(name.strip()).replace("\\", "/"))
    suffix = path.suffix if path.suffix in PHOTO_SUFFIXES else ""
    return [path.name.removesuffix(suffix), *path.parts[-2::-1]], suffix


def _fit_to_picture(trees: Trees, labelled_size: tuple[float, float], picture: Path, source: Path) -> None:
    """Moves the boxes of a picture that was resized since, or was labelled by a tool that ignores EXIF."""
    if not all(labelled_size):
        return
    width, height = size_of(picture)
    swapped = width != height and labelled_size == (height, width)
    if swapped and (turn := read_tags(picture).exif.get("Orientation")) in SIDEWAYS:
        _set_upright(trees, labelled_size, turn)
        return
    factor = np.array([width, height]) / labelled_size
    if abs(factor[0] / factor[1] - 1) > SAME_SHAPE:
        sizes = "{:g}×{:g}, but upright it is {}×{}".format(*labelled_size, width, height)
        raise InputError(source, f"{picture.name} was labelled at {sizes}: it has been turned or cropped")
    trees.xyxy, trees.point = trees.xyxy * np.tile(factor, 2), trees.point * factor


def _set_upright(trees: Trees, stored_size: tuple[float, float], orientation: int) -> None:
    def moved(points: Floats) -> Floats:
        return np.where(SIDEWAYS[orientation], np.subtract(stored_size, points), points)[..., ::-1]

    trees.point = moved(trees.point)
    trees.xyxy = np.sort(moved(trees.xyxy.reshape(-1, 2, 2)), axis=1).reshape(-1, 4)


class _CocoImage(BaseModel):
    id: int | str
    file_name: str
    width: FiniteFloat = 0
    height: FiniteFloat = 0


class _CocoCategory(BaseModel):
    id: int | str
    name: str


class _CocoAnnotation(BaseModel):
    image_id: int | str
    category_id: int | str
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    iscrowd: bool = False


class _Coco(BaseModel):
    images: list[_CocoImage]
    annotations: list[_CocoAnnotation]
    categories: list[_CocoCategory]


def is_coco(path: Path) -> bool:
    """Whether the file holds COCO labels. GeoJSON may have the same suffix."""
    if path.suffix.lower() != ".json":
        return False
    refuse_huge(path)
    return b'"annotations"' in path.read_bytes()


def read_coco(path: Path, source: Path, images: Path | None) -> Labels:
    """Reads COCO's JSON. `source` is the file itself, or the folder in which it was found."""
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
    pictures, scenes = ImageFinder(path, images), []
    split = split_of(path.relative_to(source)) if source.is_dir() else ""
    for image in coco.images:
        own, picture = boxes[image.id], pictures.find(image.file_name)
        xywh = np.reshape([each.bbox for each in own], (-1, 2, 2))
        trees = trees_of(
            xywh.cumsum(1), [names[each.category_id] for each in own], [each.iscrowd for each in own]
        )
        if picture:
            _fit_to_picture(trees, (image.width, image.height), picture, path)
        scenes.append(Scene(image.file_name, picture, trees, path, split=split))
    used = {each.category_id for each in coco.annotations}  # Roboflow lists the project itself as a category
    return Labels(scenes, [name for number, name in names.items() if number in used])


def read_voc(source: Path, files: Sequence[Path], images: Path | None) -> Labels:
    """Reads Pascal VOC, which has one XML file for each picture."""
    pictures, scenes = ImageFinder(source, images), []
    for file in files:
        try:
            root = ElementTree.parse(file).getroot()
        except (ElementTree.ParseError, ValueError, LookupError) as error:  # the last two, of encodings
            raise InputError(file, f"not XML: {error}") from error
        if root.tag != "annotation":
            continue  # such as GDAL's .aux.xml beside a picture
        inside = file.relative_to(source) if source.is_dir() else Path(file.name)
        # People rename a picture with its XML file, and leave the name inside as it was.
        own = inside.with_suffix("").as_posix()
        stated = (root.findtext("filename") or own).strip()
        path = pictures.find(own)
        name, path = (own + path.suffix, path) if path else (stated, pictures.find(stated))
        objects = root.findall("object")
        xyxy = np.array(
            [[_voc_number(file, each, f"bndbox/{edge}") for edge in VOC_EDGES] for each in objects]
        )
        names = [(each.findtext("name") or "").strip() for each in objects]
        difficult = [(each.findtext("difficult") or "").strip().lower() in ("1", "true") for each in objects]
        trees = trees_of(xyxy, names, difficult)
        if path and root.findtext("size/width"):
            _fit_to_picture(
                trees,
                (_voc_number(file, root, "size/width"), _voc_number(file, root, "size/height")),
                path,
                file,
            )
        scenes.append(Scene(name, path, trees, file, split=split_of(inside)))
    return Labels(scenes)


def _voc_number(file: Path, element: ElementTree.Element, tag: str) -> float:
    text = element.findtext(tag) or ""
    try:
        value = parse_number(text, ".")
    except ValueError as error:
        raise InputError(file, f"{tag} {text[:60]!r} {error}") from error
    if not np.isfinite(value):
        raise InputError(file, f"an <{element.tag}> has no {tag}")
    return value


def read_yolo(source: Path, images: Path | None) -> Labels:
    """Reads the layouts of Ultralytics, Roboflow, Darknet and LabelImg, and what `labels` writes."""
    if images or (source / "images").is_dir():
        parts = [source]
    else:
        parts = sorted(path.parent for path in source.glob("*/images"))
    labels = Labels([])
    for part in parts or [source]:
        pictures = images or (part / "images" if parts else part)
        texts = part / "labels" if (part / "labels").is_dir() else part
        folder = read_folder(part, (pictures, texts), _yolo_class_names([part, texts, source]))
        labels.class_names += folder.class_names
        labels.description = folder.description
        for file in folder.files:
            size = np.array(size_of(file.path))
            trees = trees_of(file.xyxy * np.tile(size, 2), np.array(folder.class_names, object)[file.classes])
            trees.point, kept = file.centres * size, ~trees.from_point
            trees.from_point[:] = file.points is not None
            name = file.path.relative_to(pictures)
            scene = Scene(name.as_posix(), file.path, trees[kept], source, folder.description.gsd_m)
            scene.ignore_path, scene.site = file.ignore_path, file.group
            scene.split = split_of(part.relative_to(source) / name)
            labels.scenes.append(scene)
    return labels


def _yolo_class_names(folders: list[Path]) -> list[str] | None:
    for folder in folders:
        for path in [*folder.glob(CLASSES_NAME), *folder.glob("*.names")]:
            return read_class_names(path)
        for path in sorted(folder.glob("*.y*ml")):
            if names := _names_in_yaml(path):
                return names
    return None


def _names_in_yaml(path: Path) -> list[str] | None:
    try:
        content = yaml.load(path.read_bytes(), yaml.BaseLoader)  # all as text: a class may be `no` or `01`
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(path, f"not YAML: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict) or not (names := content.get("names")):
        return None
    if isinstance(names, dict):
        names = [names.get(str(number)) for number in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(name, str) and name for name in names):
        raise InputError(path, "`names` should list the classes' names, or number them from 0")
    return names
