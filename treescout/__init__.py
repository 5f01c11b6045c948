"""TreeScout: one pass of a drone or survey vehicle becomes a tree inventory."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from edge.detect import Box, Detected, detect
    from edge.errors import InputError, TreeScoutError
    from edge.log.summary import Summary
    from edge.log.trees import Tree
    from office.drawings import Drawn
    from office.geotiffs import MosaicFiles
    from treescout.api import draw, locate, mosaic, read_photo, read_trees, run

__all__ = [
    "Box",
    "Detected",
    "Drawn",
    "InputError",
    "MosaicFiles",
    "Summary",
    "Tree",
    "TreeScoutError",
    "detect",
    "draw",
    "locate",
    "mosaic",
    "read_photo",
    "read_trees",
    "run",
]

_MODULES = {
    "Box": "edge.detect",
    "Detected": "edge.detect",
    "detect": "edge.detect",
    "Drawn": "office.drawings",
    "MosaicFiles": "office.geotiffs",
    "InputError": "edge.errors",
    "TreeScoutError": "edge.errors",
}


def __getattr__(name: str) -> object:
    """Names load on first use, so that `treescout --help` does not wait for NumPy."""
    if name not in __all__:
        raise AttributeError(f"module 'treescout' has no attribute {name!r}")
    return getattr(import_module(_MODULES.get(name, "treescout.api")), name)


def __dir__() -> list[str]:
    return __all__
