"""`--area` for flights and drives: every frame helps to solve the poses, but only trees inside are logged.

Most runs have no area, and start sooner without shapely and GDAL, so those are imported only for one.
"""

import sqlite3
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from edge.arrays import Mask
from edge.errors import InputError
from edge.mapping.landmarks import Landmarks
from edge.telemetry.track import Track

if TYPE_CHECKING:
    import shapely

REACH_DEG = 0.01  # 1 km to the north, and no less than 300 m to the east wherever trees grow
_SEEN_WITH_NO_AREA = """SELECT DISTINCT landmark
    FROM members CROSS JOIN sightings USING (sighting) CROSS JOIN frames USING (frame)
    WHERE landmark IN ({}) AND survey NOT IN (SELECT survey FROM areas)"""


def area_near(path: Path, recording: Path, track: Track) -> bytes:
    """The file's polygons around a recording's track, as WKB. Refuses a recording that is nowhere near."""
    import shapely

    from edge.files.gis import read_area

    parts = shapely.get_parts(read_area(path))
    near = parts[
        shapely.dwithin(parts, shapely.multipoints(np.c_[track.longitude, track.latitude]), REACH_DEG)
    ]
    if not len(near):
        raise InputError(recording, f"lies outside --area: check the coordinate system of {path.name}")
    return shapely.to_wkb(shapely.union_all(near))


def read_areas(database: sqlite3.Connection) -> dict[int, "shapely.Geometry"]:
    """By survey number, for the surveys that have one."""
    if not (rows := database.execute("SELECT survey, outline FROM areas").fetchall()):
        return {}
    import shapely

    return {survey: shapely.from_wkb(outline) for survey, outline in rows}


def set_aside(database: sqlite3.Connection, areas: dict[int, "shapely.Geometry"], trees: Landmarks) -> Mask:
    """Which trees lie in none of the log's areas, and were seen only by surveys that have one."""
    import shapely

    outside: Mask = np.isin(trees.survey, list(areas))
    for outline in areas.values():
        shapely.prepare(outline)
        outside &= ~shapely.intersects_xy(outline, trees.longitude, trees.latitude)
    landmarks = trees.landmark.astype(int)
    wanted = database.execute(_SEEN_WITH_NO_AREA.format(",".join(map(str, landmarks[outside]))))
    outside &= ~np.isin(landmarks, [each for (each,) in wanted])
    rows = zip(landmarks[outside].tolist(), *trees.positions[outside].T.tolist(), strict=True)
    database.executemany("INSERT OR REPLACE INTO trees_outside VALUES (?,?,?)", rows)
    return outside
