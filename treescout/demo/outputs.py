"""Names for a demo's log and map that no file has, so that synthetic trees never reach a real survey."""

import os
from pathlib import Path

from edge.errors import InputError
from edge.free_names import free_name


def fresh_log(kind: str, wanted: Path | None) -> Path:
    if wanted is None:
        return free_name(Path(f"demo-{kind}.db"), also=".png")
    if os.path.lexists(wanted):
        raise InputError(wanted, "already exists, and the demo's synthetic trees go only into a new log")
    return wanted


def fresh_picture(log: Path) -> Path:
    return free_name(log.with_suffix(".png"), also=".png")
