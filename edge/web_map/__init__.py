"""What the maps of the unit, the report and the review share: Leaflet, a base map, and the mosaic's tiles."""

from pathlib import Path

import cv2

from edge.arrays import Image
from edge.log.mosaic import LogMosaic

FOLDER = Path(__file__).parent
SCRIPTS = (FOLDER / "leaflet/leaflet.js", FOLDER / "base_map.js")
STYLE = FOLDER / "leaflet/leaflet.css"
LICENCE = FOLDER / "leaflet/LICENSE"

TILE_QUALITY = 75


def webp_tile(mosaic: LogMosaic, zoom: int, x: int, y: int) -> bytes | None:
    """A web map's tile, transparent where no survey shows the ground. None if it shows none."""
    return webp(mosaic.web_tile(zoom, x, y))


def webp(tile: Image) -> bytes | None:
    """None if it is wholly transparent."""
    if not tile[..., 3].any():
        return None
    return cv2.imencode(".webp", tile, (cv2.IMWRITE_WEBP_QUALITY, TILE_QUALITY))[1].tobytes()
