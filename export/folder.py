"""Adds a detector or a health network to a model folder, whole or not at all."""

import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal, TypeAlias

from edge.errors import InputError
from edge.inference.model_folder import MANIFEST_NAME, DetectorSpec, HealthSpec, Manifest, View, read_manifest

Part: TypeAlias = Literal["detector", "health"]

CARD_NAMES: dict[Part, str] = {"detector": "README.md", "health": "HEALTH.md"}


def part_of(spec: DetectorSpec | HealthSpec) -> Part:
    return "detector" if isinstance(spec, DetectorSpec) else "health"


def check_room(folder: Path, part: Part, view: View) -> Manifest:
    """The manifest that the part would join. Call it before slow work, to refuse early."""
    if (nearest := _nearest(folder)) != folder and not nearest.is_dir():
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
    """`last_check` is given the new files in a folder of their own, and may still raise."""
    part = part_of(spec)
    manifest = check_room(folder, part, view).model_copy(update={part: spec})
    files = {**contents, CARD_NAMES[part]: card.encode()}
    for name in files:
        if (folder / name).exists():
            raise InputError(folder / name, "already exists: move it away, or choose another --out")
    # The manifest goes last: until it arrives, the folder is the model that it was.
    files[MANIFEST_NAME] = manifest.to_bytes()

    with tempfile.TemporaryDirectory(dir=_nearest(folder), prefix=".") as scratch:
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


def _nearest(folder: Path) -> Path:
    """The folder if it exists, or else the nearest of its parents that does."""
    return next(each for each in (folder, *folder.parents) if each.exists())
