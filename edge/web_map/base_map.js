"use strict";

const CLOSEST_ZOOM = 23;

// An empty map with a scale bar. Longitudes run on past 180°, since a survey may cross that meridian.
function baseMap(id, options = {}) {
  const crs = { ...L.CRS.EPSG3857, infinite: true, wrapLng: null };
  const fixed = { crs, maxZoom: CLOSEST_ZOOM, zoomSnap: 0.25, preferCanvas: true, fadeAnimation: false };
  const map = L.map(id, { ...fixed, ...options });
  map.attributionControl.setPrefix("Leaflet");
  L.control.scale({ imperial: false }).addTo(map);
  return map;
}

// The survey's mosaic. `addressOf(zoom, x, y)` gives a tile's URL, or nothing where there is no tile.
// Give `maxNativeZoom` among the options, and closer views enlarge the tiles of that zoom.
function mosaicLayer(addressOf, options) {
  const layer = L.tileLayer("", { maxZoom: CLOSEST_ZOOM, errorTileUrl: L.Util.emptyImageUrl, ...options });
  layer.getTileUrl = ({ x, y, z }) => addressOf(z, L.Util.wrapNum(x, [0, 2 ** z]), y) ?? L.Util.emptyImageUrl;
  return layer;
}
