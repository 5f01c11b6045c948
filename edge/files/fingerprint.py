"""Keys from files' content, so that a renamed or copied recording is still recognised."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

KEY_CHARACTERS = 24  # 96 bits: no collision among all the frames ever logged
SAMPLE_BYTES = 65_536  # holds a photo's metadata, or enough of its compressed pixels to be unique
BLOCK_BYTES = 1 << 20


def key_of(parts: Iterable[bytes]) -> str:
    """A short hash of the parts, one after another."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:KEY_CHARACTERS]


def whole_key(path: Path) -> str:
    with path.open("rb") as file:
        return key_of(iter(lambda: file.read(BLOCK_BYTES), b""))


def sampled_key(path: Path) -> str:
    """From the size and the start, middle and end."""
    size = path.stat().st_size
    parts = [str(size).encode()]
    with path.open("rb") as file:
        for start in (0, size // 2, max(size - SAMPLE_BYTES, 0)):
            file.seek(start)
            parts.append(file.read(SAMPLE_BYTES))
    return key_of(parts)


def opening_key(path: Path) -> str:
    """From the start alone, which a copy that was cut short shares with the whole."""
    with path.open("rb") as file:
        return key_of([file.read(BLOCK_BYTES)])
