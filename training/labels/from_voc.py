"""Pascal VOC: one XML file for each picture."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from edge.errors import InputError
from edge.telemetry import cells
from training.labels.image_files import ImageFiles, split_of
from training.labels.scene import Labels, Scene, trees_of
from training.labels.stated_size import fit_to

EDGES = ("xmin", "ymin", "xmax", "ymax")


def read_voc(source: Path, files: Sequence[Path], images: Path | None) -> Labels:
    pictures, scenes = ImageFiles(source, images), []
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
        xyxy = np.array([[_number(file, each, f"bndbox/{edge}") for edge in EDGES] for each in objects])
        names = [(each.findtext("name") or "").strip() for each in objects]
        difficult = [(each.findtext("difficult") or "").strip().lower() in ("1", "true") for each in objects]
        trees = trees_of(xyxy, names, difficult)
        if path and root.findtext("size/width"):
            fit_to(trees, (_number(file, root, "size/width"), _number(file, root, "size/height")), path, file)
        scenes.append(Scene(name, path, trees, file, split=split_of(inside)))
    return Labels(scenes)


def _number(file: Path, element: ElementTree.Element, tag: str) -> float:
    text = element.findtext(tag) or ""
    try:
        value = cells.number(text, ".")
    except ValueError as error:
        raise InputError(file, f"{tag} {text[:60]!r} {error}") from error
    if not np.isfinite(value):
        raise InputError(file, f"an <{element.tag}> has no {tag}")
    return value
