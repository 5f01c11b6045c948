"""Logs with trees placed directly."""

import cv2
import numpy as np

from edge.geometry.geodesy import positions_at
from edge.log.database import writing

HOSTILE = "</script><img src=x onerror=alert(1)>&{{7*7}}"
JPEG = cv2.imencode(".jpg", np.full((20, 20, 3), 90, np.uint8))[1].tobytes()


def planted(log, trees, origin=(57.0, 12.0)):
    """A log of rows of east, north and health, named T0, T1 and so on."""
    positions = positions_at(origin, np.array([tree[:2] for tree in trees], float).reshape(-1, 2)).tolist()
    with writing(log) as database:
        database.executemany(
            "INSERT INTO mapped_trees (tree_id, latitude, longitude, error_m, health, views, landmark, photo)"
            " VALUES ('T' || ?1, ?2, ?3, 2, ?4, 3, ?1, ?1)",
            [(n, *positions[n], tree[2]) for n, tree in enumerate(trees)],
        )
        database.executemany("INSERT INTO photos VALUES (?,?)", [(n, JPEG) for n in range(len(trees))])
    return log
