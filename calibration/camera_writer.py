"""Changing some keys of one camera in camera.toml, and nothing else in the file."""

import shutil
from collections.abc import Mapping, MutableMapping
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from edge.errors import InputError
from edge.files.atomic import written_whole
from edge.files.toml import plain_key, read_toml_text
from edge.geometry.camera import Camera, parse_rig

PIXEL_DECIMALS = 3  # both are a hundred times finer than any calibration
DISTORTION_DECIMALS = 7


def lens_keys(camera: Camera) -> dict[str, object]:
    """All of a lens and none of its mount, so that no key of an earlier lens outlives it."""
    return {
        "width": camera.width,
        "height": camera.height,
        **{key: round(getattr(camera, key), PIXEL_DECIMALS) for key in ("fx", "fy", "cx", "cy")},
        "model": camera.model,
        "distortion": [round(term, DISTORTION_DECIMALS) for term in camera.distortion],
    }


def update_camera(path: Path, keys: Mapping[str, object], name: str = "") -> None:
    """Sets `keys`, such as `{"mount": {"yaw": 3.0}}`, at the top level or in `[cameras.NAME]`.

    The file is left as it was unless the result is a valid camera file.
    """
    try:
        document = tomlkit.parse(read_toml_text(path) if path.exists() else "")
    except TOMLKitError as error:
        raise InputError(path, f"not valid TOML: {error}") from error
    _set(path, _camera_table(path, document, name), keys)
    text = tomlkit.dumps(document)
    parse_rig(path, text)
    try:
        with written_whole(path.resolve()) as partial:
            partial.write_bytes(text.encode())
            if path.exists():
                shutil.copymode(path, partial)
    except OSError as error:
        raise InputError(path, f"cannot be written: {error.strerror}") from error


def _camera_table(path: Path, document: MutableMapping[str, Any], name: str) -> MutableMapping[str, Any]:
    if not name and _spelling(document, "cameras") not in document:
        return document
    cameras = _table(path, document, _spelling(document, "cameras"))
    if not name and len(cameras) != 1:
        raise InputError(path, f"it has cameras {', '.join(cameras)}: say which with --name")
    return _table(path, cameras, name or next(iter(cameras)))


def _set(path: Path, table: MutableMapping[str, Any], keys: Mapping[str, object]) -> None:
    for key, value in keys.items():
        if isinstance(value, Mapping):
            _set(path, _table(path, table, _spelling(table, key)), value)
        else:
            table[_spelling(table, key)] = value


def _spelling(table: Mapping[str, Any], key: str) -> str:
    """The reader takes several spellings, so the user's own is the one to replace."""
    return next((own for own in table if plain_key(own) == key), key)


def _table(path: Path, parent: MutableMapping[str, Any], key: str) -> MutableMapping[str, Any]:
    if key not in parent:
        parent[key] = tomlkit.inline_table() if isinstance(parent, InlineTable) else tomlkit.table()
    table = parent[key]
    if not isinstance(table, MutableMapping):
        raise InputError(path, f"{key}: should be a table")
    return table
