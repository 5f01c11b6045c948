"""The ground resolution of a georeferenced TIFF."""

import math

from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from edge.geometry.geodesy import WGS84
from edge.telemetry.photo_tags import PhotoTags

PROJECTED_KEY, GEOGRAPHIC_KEY = 3072, 2048  # GeoKeys whose value is an EPSG code


def geotiff_gsd_m(tags: PhotoTags) -> float | None:
    """Measured on the ellipsoid, since map units may be degrees, feet or Mercator's stretched metres."""
    scale, tie, directory = map(tags.numbers, ("ModelPixelScale", "ModelTiepoint", "GeoKeyDirectory"))
    keys = dict(zip(directory[4::4], directory[7::4], strict=False))
    code = keys.get(PROJECTED_KEY) or keys.get(GEOGRAPHIC_KEY)
    if not code or len(scale) < 2 or len(tie) < 6:
        return None
    x, y = tie[3:5]
    try:
        crs = CRS.from_epsg(int(code))
        to_degrees = Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True)
        corner = to_degrees.transform([x, x, x + scale[0]], [y - scale[1], y, y])
    except (ProjError, ValueError):
        return None
    gsd_m = math.sqrt(math.prod(WGS84.line_lengths(*corner)))
    return gsd_m if 0 < gsd_m < math.inf else None
