const EQUATOR_M = 40075017;
const REACH_PX = 12; // of a click
const RING_PX = 4.5; // a crown with a smaller radius is drawn as a dot
const DOT_PX = 7; // the largest dot, for a crown of unknown width
const CROWDED = 2000; // more bold dots than this would hide one another from far out
const TREE_SPACING_M = 6; // in a usual forest
const NAMED_PX_A_METRE = 6; // from this close, the work list's trees show their numbers
const NAME_PX = 30; // how far such a number can reach beyond its crown
const NUMBERED = 20; // spots that are marked at any zoom; the rest only from close up
const CLOSE_ZOOM = 18;
const TREE_ZOOM = 20.5;

function trace(pen, shape, x, y, radius) {
  pen.beginPath();
  if (shape === "circle") return pen.arc(x, y, radius, 0, 2 * Math.PI);
  const half = 0.85 * radius;
  if (shape === "square") return pen.rect(x - half, y - half, 2 * half, 2 * half);
  if (shape === "diamond") {
    for (const [right, down] of [[1, 0], [0, 1], [-1, 0], [0, -1]]) pen.lineTo(x + right * radius, y + down * radius);
    return pen.closePath();
  }
  for (const down of [half, -half]) {
    pen.moveTo(x - half, y - down);
    pen.lineTo(x + half, y + down);
  }
}

// A crown is an outline, so that the tree shows through it. Its edging keeps it visible on any ground.
function paintSymbol(pen, { shape, colour, urgent, bright }, x, y, radius, ring, doubtful) {
  pen.fillStyle = bright && data.mosaic ? bright : colour;
  if (radius < 2) return pen.fillRect(x - radius, y - radius, 2 * radius, 2 * radius);
  const hollow = ring || shape === "cross" || doubtful;
  const width = !hollow ? 0 : urgent ? Math.min(radius / 2.2, 3.5) : 1.6;
  trace(pen, shape, x, y, radius);
  pen.lineWidth = width + (urgent ? 2.4 : 1);
  pen.strokeStyle = urgent ? "#fff" : "#00000070";
  pen.stroke();
  if (!hollow) return pen.fill();
  pen.lineWidth = width;
  pen.strokeStyle = pen.fillStyle;
  if (doubtful) pen.setLineDash([1.3 * width, 1.3 * width]);
  pen.stroke();
  if (doubtful) pen.setLineDash([]);
}

function paintName(pen, name, x, y) {
  Object.assign(pen, { font: "bold 12px sans-serif", textAlign: "center", fillStyle: "#ffffffe0" });
  const width = pen.measureText(name).width + 4;
  pen.fillRect(x - width / 2, y - 2, width, 14);
  pen.fillStyle = "#1d2420";
  pen.fillText(name, x, y + 9);
}

// From far out, a rare kind must still show, and a common one must not paint the whole forest in its colour.
function smallestDot(theme, { rows, urgent }, metre) {
  const largest = urgent ? 4 : 2;
  if (rows.length < CROWDED) return largest;
  const spacing = TREE_SPACING_M * metre * Math.sqrt(theme.ids.length / rows.length);
  return Math.min(Math.max(spacing / 5, 0.4), largest);
}

// One element a tree would freeze the page, so they are painted on tiles.
const Crowns = L.GridLayer.extend({
  theme: trees,

  createTile({ x: column, y: line, z: zoom }) {
    const { theme } = this;
    const side = this.getTileSize().x;
    const sharpness = Math.max(devicePixelRatio, 2);
    const tile = Object.assign(document.createElement("canvas"), { width: side * sharpness, height: side * sharpness });
    const pen = tile.getContext("2d");
    const scale = 2 ** zoom;
    const metre = scale * metreAtZoom0(this._map);
    const margin = (theme.widestCrown * metre) / 2 + NAME_PX;
    const box = [column, line, column + 1, line + 1].map((edge, n) => (edge * side + (n < 2 ? -1 : 1) * margin) / scale);
    pen.scale(sharpness, sharpness);
    const names = [];
    const kinds = theme.kinds.filter((kind) => kind.shown).reverse();
    for (const kind of kinds.sort((a, b) => a.urgent - b.urgent)) {
      const taken = new Uint8Array(side * side); // far out, thousands share a pixel
      const least = smallestDot(theme, kind, metre);
      theme.eachWithin(kind, ...box, (row) => {
        const left = theme.x[row] * scale - column * side;
        const top = theme.y[row] * scale - line * side;
        if (left >= 0 && left < side && taken[Math.floor(top) * side + Math.floor(left)]++) return;
        const crown = (theme.crown[row] * metre) / 2; // 0 if it was not measured
        const ring = crown >= RING_PX;
        const dot = Math.max((crown || Math.min(1.5 * metre, DOT_PX)) * (kind.urgent ? 1 : 0.7), least);
        paintSymbol(pen, kind, left, top, ring ? crown : dot, ring, theme.doubtful.has(row));
        if (metre >= NAMED_PX_A_METRE && theme === trees && listed.has(row)) {
          names.push([listed.get(row).join("."), left, top + (ring ? crown : dot)]);
        }
      });
    }
    for (const name of names) paintName(pen, ...name);
    return tile;
  },
});

function metreAtZoom0(map) {
  return 256 / (EQUATOR_M * Math.cos((map.getCenter().lat * Math.PI) / 180));
}

function textIcon(className, textContent, options) {
  const html = Object.assign(document.createElement("span"), { textContent });
  return L.divIcon({ className, html, iconSize: null, ...options });
}

function mosaic({ zooms: [widest, whole, closest], bounds, tiles }) {
  const addressOf = (...place) => tiles[place.join("/")] && `data:image/webp;base64,${tiles[place.join("/")]}`;
  const level = (minNativeZoom, maxNativeZoom, minZoom) =>
    mosaicLayer(addressOf, { bounds, minNativeZoom, maxNativeZoom, minZoom });
  return L.layerGroup([level(widest, whole, 0), ...(closest > whole ? [level(closest, closest, closest - 1)] : [])]);
}

// The survey's map. It calls `onPoint(theme, row)` and `onSpot(number)` when one is clicked.
class SurveyMap {
  constructor(onPoint, onSpot) {
    this.bounds = L.latLngBounds([...data.searched.flat(), ...data.track.flat(), ...data.lost]);
    trees.latitudes.forEach((_, row) => this.bounds.extend(trees.place(row)));
    // The wheel scrolls the page until the map is clicked. A canvas of lines would print white over the mosaic.
    const map = (this.map = baseMap("map", { scrollWheelZoom: false, preferCanvas: false }));
    map.on("focus", () => map.scrollWheelZoom.enable()).on("mouseout", () => map.scrollWheelZoom.disable());
    map.on("mousedown", () => map.scrollWheelZoom.enable());
    this.showAll();
    map.setMinZoom(Math.max(map.getZoom() - 3, 0));

    map.createPane("searched").style.zIndex = 150;
    map.createPane("trees").style.zIndex = 450;
    L.Path.mergeOptions({ interactive: false });
    L.polygon(data.searched, { pane: "searched", stroke: false, fillColor: "#e6eedd", fillOpacity: 1 }).addTo(map);
    trees.index();
    this.crowns = new Crowns({ pane: "trees", maxZoom: CLOSEST_ZOOM, updateWhenZooming: false }).addTo(map);
    this.chosen = L.marker([0, 0], { icon: L.divIcon({ className: "chosen", iconSize: [20, 26], iconAnchor: [10, 30] }), interactive: false, keyboard: false });
    this.layers = this.overlays();
    this.spotMarks = new Map();
    this.onSpot = onSpot;
    this.markSpots();
    map.on("moveend", () => this.markSpots());
    map.on("click", ({ latlng }) => onPoint(this.crowns.theme, this.nearest(latlng)));
  }

  // By the names of their boxes in the key.
  overlays() {
    const cased = (lines, style) => [
      L.polyline(lines, { color: "#1d2420", opacity: 0.6, weight: style.weight + 2 }),
      L.polyline(lines, style),
    ];
    const far = this.bounds.pad(50).extend(this.bounds.getCenter().toBounds(20_000));
    const around = [far.getSouthWest(), far.getNorthWest(), far.getNorthEast(), far.getSouthEast()];
    const mark = (place, icon) => L.marker(place, { icon, interactive: false, keyboard: false });
    const named = data.stands.length <= 200 ? data.stands : [];
    return {
      mosaic: data.mosaic && mosaic(data.mosaic),
      unsearched: L.polygon([around, ...data.searched], { color: "#59625d", weight: 1, fillColor: "url(#hatching)", fillOpacity: 1 }),
      track: L.polyline(data.track, { color: "#8b94a3", weight: 1.5 }),
      lost: L.layerGroup(data.lost.map((place) => L.circleMarker(place, { radius: 3, color: "#fff", weight: 1, fillColor: "#8e24aa", fillOpacity: 1 }))),
      roads: L.layerGroup(cased(data.roads, { color: "#fff", weight: 2.5 })),
      outline: L.layerGroup(cased(data.outline, { color: "#7fe7ff", weight: 2 })),
      stands: L.layerGroup([
        ...cased(data.stands.flatMap((stand) => stand.rings), { color: "#ffe14d", weight: 2 }),
        ...named.map((stand) => mark(stand.label, textIcon("stand-name", stand.name))),
      ]),
      spots: L.layerGroup(),
    };
  }

  markSpots() {
    const view = this.map.getBounds().pad(0.2);
    const close = this.map.getZoom() >= CLOSE_ZOOM;
    data.spots.forEach(([middle], n) => {
      const wanted = this.crowns.theme === trees && (n < NUMBERED || close) && view.contains(trees.place(middle));
      if (wanted && !this.spotMarks.has(n)) {
        const icon = textIcon("spot", n + 1, { iconAnchor: [-5, 26] });
        const mark = L.marker(trees.place(middle), { icon, zIndexOffset: n < NUMBERED ? 1000 * (NUMBERED - n) : 0, keyboard: false });
        this.spotMarks.set(n, mark.on("click", () => this.onSpot(n + 1)).addTo(this.layers.spots));
      } else if (!wanted && this.spotMarks.has(n)) {
        this.layers.spots.removeLayer(this.spotMarks.get(n));
        this.spotMarks.delete(n);
      }
    });
  }

  // The row of the shown point that a click here means, or null.
  nearest(place) {
    const { theme } = this.crowns;
    const at = this.map.project(place, 0);
    const least = REACH_PX / 2 ** this.map.getZoom();
    const reachOf = (crown) => Math.max(least, (crown * metreAtZoom0(this.map)) / 2);
    const reach = reachOf(theme.widestCrown);
    let [nearest, shortest] = [null, Infinity];
    for (const kind of theme.kinds.filter((each) => each.shown)) {
      theme.eachWithin(kind, at.x - reach, at.y - reach, at.x + reach, at.y + reach, (row) => {
        const distance = Math.hypot(theme.x[row] - at.x, theme.y[row] - at.y);
        if (distance < Math.min(shortest, reachOf(theme.crown[row]))) [nearest, shortest] = [row, distance];
      });
    }
    return nearest;
  }

  show(theme) {
    theme.index();
    this.crowns.theme = theme;
    this.crowns.redraw();
    this.markSpots();
  }

  showLayer(name, shown) {
    this.map[shown ? "addLayer" : "removeLayer"](this.layers[name]);
  }

  showAll() {
    this.fit(this.bounds);
  }

  fit(bounds) {
    this.map.fitBounds(bounds, { animate: false, padding: [12, 12], maxZoom: TREE_ZOOM });
  }

  get showsAll() {
    return this.map.getBounds().contains(this.bounds);
  }

  // Marks a point, and keeps it clear of a card that covers this many pixels on the right and below.
  choose(place, covered = [0, 0]) {
    if (!place) return this.chosen.remove();
    this.chosen.setLatLng(place).addTo(this.map);
    const paddingBottomRight = covered.map((pixels) => pixels + 50);
    this.map.panInside(place, { paddingTopLeft: [50, 50], paddingBottomRight, animate: false });
  }

  // A page is laid out for paper after the last script has run, so the map takes that size beforehand.
  beforePrint() {
    const view = this.showsAll ? this.bounds : this.map.getBounds();
    this.onScreen = [this.map.getCenter(), this.map.getZoom()];
    this.map.getContainer().classList.add("printing");
    this.map.invalidateSize({ animate: false });
    this.fit(view);
  }

  afterPrint() {
    this.map.getContainer().classList.remove("printing");
    this.map.invalidateSize({ animate: false }).setView(...this.onScreen, { animate: false });
  }
}
