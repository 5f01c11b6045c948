"""Names for a demo's log and map that no file has, so that synthetic trees never reach a real survey."""

import itertools
import os
from pathlib import Path

from edge.errors import InputError


def fresh_log(kind: str, wanted: Path | None) -> Path:
    if wanted is None:
        return _numbered(Path(f"demo-{kind}.db"), also=".png")
    if os.path.lexists(wanted):
        raise InputError(wanted, "already exists, and the demo's synthetic trees go only into a new log")
    return wanted


def fresh_picture(log: Path) -> Path:
    return _numbered(log.with_suffix(".png"), also=".png")


def _numbered(path: Path, also: str) -> Path:
    """The first of NAME, NAME-2 and so on that is free both as it is and with the suffix `also`."""
    names = itertools.chain(
        [path], (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    )
    return next(name for name in names if not any(map(os.path.lexists, (name, name.with_suffix(also)))))
