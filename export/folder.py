"""Writes model folders, and builds their TensorRT engines ahead of a survey.

A detector or a health network is added whole or not at all. Nothing here needs torch or the onnx package.
"""

import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal, TypeAlias

from edge.errors import InputError
from edge.geometry.pose import View
from edge.inference import engines, providers
from edge.inference.detector import Detector
from edge.inference.health import HealthRater
from edge.inference.model_folder import (
    MANIFEST_NAME,
    DetectorSpec,
    HealthSpec,
    Manifest,
    Model,
    read_manifest,
)

Part: TypeAlias = Literal["detector", "health"]

CARD_NAMES: dict[Part, str] = {"detector": "README.md", "health": "HEALTH.md"}


def part_of(spec: DetectorSpec | HealthSpec) -> Part:
    return "detector" if isinstance(spec, DetectorSpec) else "health"


def check_room(folder: Path, part: Part, view: View) -> Manifest:
    """Refuses a folder that cannot take this part, and otherwise returns the manifest that it would join."""
    if (nearest := _nearest_existing(folder)) != folder and not nearest.is_dir():
        raise InputError(nearest, "is a file, so it cannot hold a folder: choose another --out")
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return Manifest(view=view)
    if not (folder / MANIFEST_NAME).is_file():
        raise InputError(folder, "already exists and is not a model folder: choose another --out")
    manifest = read_manifest(folder)
    if getattr(manifest, part) is not None:
        raise InputError(folder, f"already holds a {part} network: choose another --out")
    if manifest.view != view:
        raise InputError(folder, f"holds a model for the {manifest.view} view, and this one is for {view}")
    return manifest


def add_part(
    folder: Path,
    view: View,
    spec: DetectorSpec | HealthSpec,
    contents: Mapping[str, bytes],
    card: str,
    last_check: Callable[[Path], None] = lambda staged: None,
) -> None:
    """Adds a network's files and card to the folder, creating it if need be.

    `last_check` is given the new files in a temporary folder. If it raises, nothing is added.
    """
    part = part_of(spec)
    manifest = check_room(folder, part, view).model_copy(update={part: spec})
    files = {**contents, CARD_NAMES[part]: card.encode()}
    for name in files:
        if (folder / name).exists():
            raise InputError(folder / name, "already exists: move it away, or choose another --out")
    # The manifest goes last: until it arrives, the folder is the model that it was.
    files[MANIFEST_NAME] = manifest.to_bytes()

    with tempfile.TemporaryDirectory(dir=_nearest_existing(folder), prefix=".") as scratch:
        staged = Path(scratch, "model")
        staged.mkdir()
        for name, content in files.items():
            with (staged / name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        last_check(staged)
        if folder.exists():
            for name in files:
                (staged / name).replace(folder / name)
        else:
            folder.parent.mkdir(parents=True, exist_ok=True)
            staged.rename(folder)


def _nearest_existing(folder: Path) -> Path:
    """The folder if it exists, or else the nearest of its parents that does."""
    return next(each for each in (folder, *folder.parents) if each.exists())


def build_engines(model: Model) -> list[str]:
    """Builds each network's engine anew, even one that failed before, and returns a line about each."""
    providers.require_provider("tensorrt")
    lines = []
    for name, spec, kind in (
        ("Detector", model.manifest.detector, Detector),
        ("Health", model.manifest.health, HealthRater),
    ):
        if spec:
            for variant in spec.variants.values():
                engines.forget(variant.sha256)
            session = kind(model, "tensorrt").session
            tested = "passed its self-test" if session.self_tested else "has no self-test"
            lines.append(
                f"{name} engine built in {engines.cache_folder()}, and {tested}: {session.description}"
            )
    return lines
