"""Labels of any format, once read: pictures or mosaics, each with its trees."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import shapely
from numpy.typing import NDArray

from edge.arrays import Columns, Floats, Mask
from edge.geometry.geodesy import WGS84
from training.yolo import Description

Texts: TypeAlias = NDArray[Any]
UNNAMED = "tree"
RIM_POINTS = 48


@dataclass
class Trees(Columns):
    """In the pixels of the scene's own file."""

    xyxy: Floats
    """NaN for a point that has no box yet."""
    point: Floats
    """Where it stands: the point that was labelled, or its box's middle."""
    from_point: Mask
    name: Texts
    doubtful: Mask
    """Neither to be learnt or found, nor background."""
    site: Texts


def trees_of(
    xyxy: Floats, names: Sequence[str] | Texts, doubtful: Sequence[bool] | Mask | None = None
) -> Trees:
    """A box with no width and no height is a point. Corners may come in either order."""
    corners = np.sort(np.reshape(xyxy, (-1, 2, 2)).astype(float), axis=1)
    count, from_point = len(corners), (corners[:, 0] == corners[:, 1]).all(1)
    return Trees(
        xyxy=np.where(from_point[:, None], np.nan, corners.reshape(-1, 4)),
        point=corners.mean(1),
        from_point=from_point,
        name=np.array(names, object),
        doubtful=np.zeros(count, bool) if doubtful is None else np.array(doubtful, bool),
        site=np.full(count, "", object),
    )


def outlines(xyxy: Floats) -> NDArray[Any]:
    """The boxes as polygons."""
    return shapely.box(xyxy[:, 0], xyxy[:, 1], xyxy[:, 2], xyxy[:, 3])


def disc(longitude: float, latitude: float, radius_m: float) -> shapely.Polygon:
    """In longitude and latitude."""
    x, y, radii = np.outer([longitude, latitude, radius_m], np.ones(RIM_POINTS))
    azimuths_deg = np.linspace(0, 360, RIM_POINTS, endpoint=False)
    return shapely.Polygon(np.column_stack(WGS84.fwd(x, y, azimuths_deg, radii)[:2]))


@dataclass
class Scene:
    name: str
    """As the labels name it."""
    path: Path | None
    """None if the picture was not found."""
    trees: Trees
    source: Path
    """The file or folder of labels."""
    gsd_m: float | None = None
    """As the labels state it."""
    ground: shapely.Geometry | None = None
    """The labelled ground, in pixels, where not all of it is."""
    ignore_path: Path | None = None
    """The same, as a YOLO folder's mask."""
    mapped: bool = False
    """Its labels came from a map with no plots, which says nothing of where labelling stopped."""
    site: str = ""
    split: str = ""
    """Where the labels came already split."""


@dataclass
class Labels:
    scenes: list[Scene]
    class_names: list[str] = field(default_factory=list)
    """In their order, where the format has one."""
    description: Description = field(default_factory=Description)
    notes: list[str] = field(default_factory=list)
    """What was assumed or left out."""
    given_names: list[str] = field(default_factory=list)
    """The classes before `--rename`."""
