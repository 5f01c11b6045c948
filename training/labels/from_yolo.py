"""YOLO labels, in the layouts of Ultralytics, Roboflow, Darknet and LabelImg, and as `labels` writes them."""

from pathlib import Path

import numpy as np
import yaml

from edge.errors import InputError
from training.labels.canvas import size_of
from training.labels.image_files import split_of
from training.labels.scene import Labels, Scene, trees_of
from training.yolo import CLASSES_NAME, read_class_names, read_folder


def read_yolo(source: Path, images: Path | None) -> Labels:
    parts = (
        [source]
        if images or (source / "images").is_dir()
        else sorted(p.parent for p in source.glob("*/images"))
    )
    labels = Labels([])
    for part in parts or [source]:
        pictures = images or (part / "images" if parts else part)
        texts = part / "labels" if (part / "labels").is_dir() else part
        folder = read_folder(part, (pictures, texts), _class_names([part, texts, source]))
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


def _class_names(folders: list[Path]) -> list[str] | None:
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
