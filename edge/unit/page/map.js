// The map: the mosaic, the ground covered, the gaps, the route and the trees. page.css has their colours.

import { askLog, byId, coordinates, element, number, press, pressed } from "./parts.js";

const MOSAIC_ZOOM = 20; // as on the unit
const NEAR_ZOOM = 18;
const TREE_ZOOM = 19.5;
const ROOM_PX = 28; // around the site, so that it can grow for a while before the map has to move
const CROWDED = 400; // trees in view, past which their marks shrink
const DRAWING_ORDER = ["unrated", "healthy", "damaged", "dead"];

const map = baseMap("map", { preferCanvas: false, minZoom: 3 });
map.createPane("under").style.zIndex = 100; // the mosaic's pane is at 200

// With no clipping or smoothing, a line from a place to itself is drawn as a dot.
const line = (className) => L.polyline([], { className, interactive: false, noClip: true, smoothFactor: 0 }).addTo(map);
const area = (className, options) => L.polygon([], { className, interactive: false, ...options }).addTo(map);
const dots = (places) => places.map((place) => [place, place]);

const covered = [area("covered", { pane: "under" }), area("covered-edge")];
const route = line("route");
const [gapAreas, gapLines] = [area("gap-area"), line("gap-line")];
const marks = DRAWING_ORDER.map((health) => [health, [line(`rim ${health}`), line(`mark ${health}`)]]);
const unit = [line("rim unit"), line("mark unit")];

let mosaic = null;
let version = null;
let shapes = null;
let gapNumber = -1;
let moving = false;
export let position = null;

// A survey may cross the 180th meridian, so longitudes are kept near the first one.
function onMap([latitude, longitude]) {
  const middle = shapes?.origin[1] ?? longitude;
  return L.latLng(latitude, L.Util.wrapNum(longitude, [middle - 180, middle + 180]));
}

const hasView = () => map.getZoom() !== undefined;

function follow(button) {
  for (const id of ["site", "near"]) press(id, id === button);
  if (button) map.closePopup();
}

// Moves the map as the pressed button says. Any other move is the user's, and lets go of the button.
function frame(afresh = false) {
  const site = L.latLngBounds(position ? [position] : []);
  for (const layer of [covered[0], route, gapAreas]) if (!layer.isEmpty()) site.extend(layer.getBounds());
  moving = true;
  if (pressed("near") && position) map.setView(position, NEAR_ZOOM, { animate: false });
  if (pressed("site") && site.isValid() && (afresh || !hasView() || !map.getBounds().contains(site))) {
    map.fitBounds(site, { animate: false, maxZoom: NEAR_ZOOM, padding: [ROOM_PX, ROOM_PX] });
  }
  moving = false;
}

export function pointAt(place, title, zoom = TREE_ZOOM) {
  const at = onMap(place);
  const label = element("div", "");
  label.append(element("b", title), element("div", coordinates(at)));
  follow(null);
  map.setView(at, zoom, { animate: false }).openPopup(label, at, { closeButton: false });
  byId("ground").scrollIntoView({ block: "end" });
}

export function showPosition(place) {
  position = place && onMap(place);
  for (const layer of unit) layer.setLatLngs(position ? dots([position]) : []);
  frame();
}

export async function showGround() {
  const ground = await askLog("map.json");
  if (!ground?.trees) return;
  for (const [health, count] of Object.entries(ground.trees)) byId(health).textContent = number(count);
  Object.assign(byId("coverage"), { textContent: ground.coverage, className: ground.gaps ? "gaps" : "" });
  byId("next-gap").hidden = !ground.gaps;
  if (!ground.shapes) return;
  shapes = ground.shapes;
  for (const layer of covered) layer.setLatLngs(shapes.covered);
  route.setLatLngs(shapes.route);
  gapAreas.setLatLngs(shapes.gaps.filter((gap) => gap.area).map((gap) => gap.lines));
  gapLines.setLatLngs(shapes.gaps.filter((gap) => !gap.area).flatMap((gap) => gap.lines));
  frame();
}

// A new version's tiles take the old ones' place only once they have come, so the map never blinks.
export async function showMosaic() {
  const latest = (await askLog("mosaic.json"))?.version;
  if (!latest || latest === version || mosaic?.isLoading()) return;
  const old = mosaic;
  const addressOf = (zoom, x, y) => `tile.webp?${new URLSearchParams({ zoom, x, y, version: latest })}`;
  version = latest;
  // With a stand-in for its missing tiles, Leaflet would never count the layer as loaded.
  mosaic = mosaicLayer(addressOf, { maxNativeZoom: MOSAIC_ZOOM, errorTileUrl: "" });
  mosaic.once("load", () => old?.remove()).addTo(map);
}

export async function showTrees() {
  if (!hasView()) return;
  const view = map.getBounds();
  const [west, south, east, north] = view.pad(0.1).toBBoxString().split(",");
  const trees = await askLog("trees.json", { west, south, east, north });
  if (!trees || !map.getBounds().intersects(view)) return;
  byId("map").classList.toggle("crowded", Object.values(trees).flat().length > CROWDED);
  for (const [health, layers] of marks) for (const layer of layers) layer.setLatLngs(dots(trees[health]));
}

map.on("movestart", () => moving || follow(null));
map.on("moveend", () => moving || showTrees());
for (const id of ["site", "near"]) {
  byId(id).onclick = () => {
    follow(id);
    frame(true);
    showTrees();
  };
}
byId("next-gap").onclick = () => {
  gapNumber = (gapNumber + 1) % shapes.gaps.length;
  const bounds = L.latLngBounds(shapes.gaps[gapNumber].lines.flat());
  const { lat, lng } = bounds.getCenter();
  const zoom = Math.min(map.getBoundsZoom(bounds.pad(0.3)), NEAR_ZOOM);
  pointAt([lat, lng], `Gap ${gapNumber + 1} of ${shapes.gaps.length}`, zoom);
};
