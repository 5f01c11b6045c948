// The mosaic with every tree on it, and the handles that move and size one.

import { ask, byId } from "./parts.js";
import { isDropped, isDue } from "./trees.js";

const EQUATOR_M = 40_075_017;
const SHARPEST_ZOOM = 21; // the server enlarges the mosaic more smoothly than a browser
const FIRST_VIEW_M = 60; // across the map
const PLAIN_CROWN_M = 4; // for a tree whose width is unknown
const CROWN_M = [0.3, 80]; // as the server allows
const RING_PX = 4; // a crown with a smaller radius is a dot
const NEAR_PX = 12; // a click this near a small mark is on it
const HANDLES_PX = 60; // across a crown, for its two handles to be told apart
const YELLOW = "#ffe119";

const pixelsAMetre = (latitude, zoom) => (256 * 2 ** zoom) / EQUATOR_M / Math.cos((latitude * Math.PI) / 180);
const zoomFor = (latitude, metres, pixels) => Math.log2(pixels / metres / pixelsAMetre(latitude, 0));
export const crownOf = (tree) => tree?.crownM || PLAIN_CROWN_M;

export class TreeMap {
  // `onClick(place, tree)` has no tree where the click was on none. `onDrag(place, crownM)` ends a drag.
  constructor(trees, survey, { onClick, onDrag }) {
    Object.assign(this, { trees, colours: survey.colours, onDrag });
    const map = (this.map = baseMap("map", { keyboard: false, doubleClickZoom: false }));
    if (survey.mosaic) {
      const [west, south, east, north] = survey.mosaic;
      const bounds = L.latLngBounds([south, trees.near(west)], [north, trees.near(west) + east - west]);
      mosaicLayer((zoom, x, y) => `tile?zoom=${zoom}&x=${x}&y=${y}`, { maxNativeZoom: SHARPEST_ZOOM, bounds }).addTo(
        map,
      );
      map.fitBounds(bounds);
    } else {
      map.fitBounds(
        trees.all.map((tree) => tree.place),
        { maxZoom: 19 },
      );
      const options = { color: "#8b94a3", weight: 2, interactive: false };
      const coordsToLatLng = ([longitude, latitude]) => L.latLng(latitude, trees.near(longitude));
      ask("track").then((track) => L.geoJSON(track, { ...options, coordsToLatLng }).addTo(map), console.error);
    }
    this.marks = L.gridLayer({ maxZoom: map.getMaxZoom(), zIndex: 2 });
    this.marks.createTile = (tile) => this.#drawTile(tile);
    this.ring = L.circle([0, 0], { radius: 1, color: YELLOW, weight: 4, fill: false, interactive: false });
    this.centre = this.#handle("handle");
    this.rim = this.#handle("handle rim");
    this.marks.addTo(map);
    // A zoom button or the species field would keep the keys.
    byId("map").addEventListener("pointerup", () => setTimeout(() => document.activeElement.blur()));
    map.on("click", ({ latlng, originalEvent }) => originalEvent.detail < 2 && onClick(latlng, this.#treeAt(latlng)));
  }

  // With `follow`, the map goes to the tree.
  show(tree, { follow, movable }) {
    const { map, ring, centre, rim } = this;
    map.invalidateSize({ pan: false });
    this.marks.redraw();
    for (const layer of [ring, centre, rim]) layer.remove();
    if (!tree) return;
    if (follow || !this.zoomed || (movable && !map.getBounds().contains(tree.place))) {
      const zoom = this.zoomed ? map.getZoom() : zoomFor(tree.place.lat, FIRST_VIEW_M, map.getSize().x);
      map.setView(tree.place, zoom, { animate: false });
      this.zoomed = true;
    }
    const handlesApart = zoomFor(tree.place.lat, crownOf(tree), HANDLES_PX);
    if (movable && map.getZoom() < handlesApart - 0.5) map.setZoomAround(tree.place, handlesApart, { animate: false });
    ring
      .setRadius(crownOf(tree) / 2)
      .setLatLng(tree.place)
      .addTo(map);
    if (movable) {
      centre.setLatLng(tree.place).addTo(map);
      this.#placeRim();
      rim.addTo(map);
    }
  }

  // Returns whether they are now hidden.
  toggleMarks() {
    const hide = this.map.hasLayer(this.marks);
    this.map[hide ? "removeLayer" : "addLayer"](this.marks);
    return hide;
  }

  #handle(className) {
    const handle = L.marker([0, 0], {
      icon: L.divIcon({ className, iconSize: [20, 20] }),
      draggable: true,
      keyboard: false,
    });
    handle.on("drag", () => {
      const middle = this.centre.getLatLng();
      if (handle === this.centre) {
        this.ring.setLatLng(middle);
        this.#placeRim();
      } else {
        this.ring.setRadius(Math.min(Math.max(2 * middle.distanceTo(handle.getLatLng()), CROWN_M[0]), CROWN_M[1]) / 2);
      }
    });
    return handle.on("dragend", () => this.onDrag(this.ring.getLatLng(), 2 * this.ring.getRadius()));
  }

  #placeRim() {
    const middle = this.ring.getLatLng();
    this.rim.setLatLng([middle.lat, middle.toBounds(2 * this.ring.getRadius()).getEast()]);
  }

  // The nearest of the trees whose marks hold the place.
  #treeAt(place) {
    const zoom = this.map.getZoom();
    const { x, y } = this.map.project(place, 0);
    const away = (tree) => Math.hypot(tree.x - x, tree.y - y) * 2 ** zoom;
    const scale = pixelsAMetre(place.lat, zoom) / 2;
    const under = this.trees.all.filter(
      (tree) => away(tree) < Math.max(isDropped(tree) ? 0 : crownOf(tree) * scale, NEAR_PX),
    );
    return under.sort((a, b) => away(a) - away(b))[0];
  }

  #drawTile({ x, y, z }) {
    const canvas = document.createElement("canvas");
    canvas.width = canvas.height = 256 * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const scale = 2 ** z;
    const halfMetre = pixelsAMetre(this.map.unproject([256 * x, 256 * y], z).lat, z) / 2;
    const layers = { healthy: [], unrated: [], damaged: [], dead: [] }; // the sick are drawn on top
    for (const tree of this.trees.all) {
      const [left, top, radius] = [tree.x * scale - 256 * x, tree.y * scale - 256 * y, crownOf(tree) * halfMetre];
      const reach = 128 + radius + NEAR_PX;
      if (Math.abs(left - 128) < reach && Math.abs(top - 128) < reach)
        layers[tree.health].push({ tree, left, top, radius });
    }
    for (const [health, marks] of Object.entries(layers)) {
      pen.fillStyle = this.colours[health];
      for (const mark of marks) drawMark(pen, mark);
    }
    return canvas;
  }
}

// Everything has a white edge, since no colour shows on every ground.
function drawMark(pen, { tree, left, top, radius }) {
  if (radius < RING_PX) {
    const side = Math.max(radius, 1.5);
    if (!isDropped(tree)) pen.fillRect(left - side / 2, top - side / 2, side, side);
    return;
  }
  pen.beginPath();
  if (isDropped(tree)) {
    const [across, down] = tree.status === "merged" ? [4, 0] : [4, 4];
    for (const sign of [1, -1]) {
      pen.moveTo(left - across, top - sign * down);
      pen.lineTo(left + across, top + sign * down);
    }
  } else {
    pen.arc(left, top, radius, 0, 2 * Math.PI);
    if (!isDue(tree)) {
      pen.moveTo(left + 1.5, top);
      pen.arc(left, top, 1.5, 0, 2 * Math.PI);
    }
  }
  const width = tree.health === "healthy" ? 1.5 : 2.5;
  Object.assign(pen, { strokeStyle: "#fffb", lineWidth: width + 1.5 }).stroke();
  Object.assign(pen, { strokeStyle: isDropped(tree) ? "#b3261e" : pen.fillStyle, lineWidth: width }).stroke();
}

export function showHint(text, end) {
  byId("hint").hidden = !text;
  byId("hint-text").textContent = text ?? "";
  byId("hint-end").textContent = end ?? "";
  byId("map").classList.toggle("pointing", Boolean(text));
}
