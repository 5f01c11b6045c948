// The map: the mosaic, the crowns, and the lines and marks over them.

const REACH_PX = 12; // of a click
const NUMBERED = 20; // spots that are marked at any zoom; the rest only from close up
const CLOSE_ZOOM = 18;
const TREE_ZOOM = 20.5;
const NAMED_STANDS = 200; // more names than this would hide the map
const STYLES = {
  searched: { pane: "searched", stroke: false, fillColor: "#e6eedd", fillOpacity: 1 },
  unsearched: { color: "#59625d", weight: 1, fillColor: "url(#hatching)", fillOpacity: 1 },
  track: { color: "#8b94a3", weight: 1.5 },
  lost: { radius: 4.5, color: "#fff", weight: 1, fillColor: "#8e24aa", fillOpacity: 1 },
  casing: { color: "#1d2420", opacity: 0.6, weight: 4 },
  road: { color: "#fff", weight: 2 },
  outline: { color: "#7fe7ff", weight: 2 },
  stand: { color: "#ffe14d", weight: 2 },
};

function textIcon(className, textContent, options) {
  const html = Object.assign(document.createElement("span"), { textContent });
  return L.divIcon({ className, html, iconSize: null, ...options });
}

// Where only parts of a large mosaic are sharp, those lie over the rest.
function mosaic({ zooms: [whole, closest], tiles }) {
  function addressOf(...place) {
    const webp = tiles[place.join("/")];
    return webp && `data:image/webp;base64,${webp}`;
  }
  const layers = L.layerGroup([mosaicLayer(addressOf, { maxNativeZoom: whole })]);
  const sharp = { minZoom: closest - 1, minNativeZoom: closest, maxNativeZoom: closest };
  return closest > whole ? layers.addLayer(mosaicLayer(addressOf, sharp)) : layers;
}

// The survey's map. It calls `onPoint(theme, row)` and `onSpot(number)` when one is clicked.
class SurveyMap {
  constructor(onPoint, onSpot) {
    this.bounds = L.latLngBounds([
      ...data.searched.flat(),
      ...data.outline.flat(),
      ...data.track.flat(),
      ...data.lost,
    ]);
    trees.latitudes.forEach((_, row) => this.bounds.extend(trees.place(row)));
    // The wheel scrolls the page until the map is clicked. Lines on a canvas would print over the mosaic.
    const map = (this.map = baseMap("map", { scrollWheelZoom: false, preferCanvas: false }));
    map.on("focus", () => map.scrollWheelZoom.enable()).on("mouseout", () => map.scrollWheelZoom.disable());
    map.on("mousedown", () => map.scrollWheelZoom.enable());
    this.showAll();
    map.setMinZoom(Math.max(map.getZoom() - 3, 0));

    map.createPane("searched").style.zIndex = 150;
    map.createPane("trees").style.zIndex = 450;
    L.Path.mergeOptions({ interactive: false });
    L.polygon(data.searched, STYLES.searched).addTo(map);
    trees.index();
    this.crowns = new Crowns({ pane: "trees", maxZoom: CLOSEST_ZOOM, updateWhenZooming: false }).addTo(map);
    this.chosen = L.marker([0, 0], {
      icon: L.divIcon({ className: "chosen", iconSize: [20, 26], iconAnchor: [10, 30] }),
      interactive: false,
      keyboard: false,
    });
    this.layers = this.overlays();
    this.spotMarks = new Map();
    this.onSpot = onSpot;
    this.markSpots();
    map.on("moveend", () => this.markSpots());
    map.on("click", ({ latlng }) => onPoint(this.crowns.theme, this.nearest(latlng)));
  }

  // By the names of their boxes in the key.
  overlays() {
    const cased = (lines, style) =>
      L.layerGroup([L.polyline(lines, STYLES.casing), L.polyline(lines, style)]);
    const far = this.bounds.pad(50).extend(this.bounds.getCenter().toBounds(20_000));
    const around = [far.getSouthWest(), far.getNorthWest(), far.getNorthEast(), far.getSouthEast()];
    const standRings = data.stands.flatMap((stand) => stand.rings);
    const stands = cased(standRings, STYLES.stand);
    for (const { name, label } of data.stands.length <= NAMED_STANDS ? data.stands : []) {
      L.marker(label, { icon: textIcon("stand-name", name), interactive: false, keyboard: false }).addTo(
        stands,
      );
    }
    return {
      mosaic: data.mosaic && mosaic(data.mosaic),
      unsearched: L.polygon([around, ...data.searched], STYLES.unsearched),
      track: L.polyline(data.track, STYLES.track),
      lost: L.layerGroup(data.lost.map((place) => L.circleMarker(place, STYLES.lost))),
      roads: cased(data.roads, STYLES.road),
      outline: cased(data.outline, STYLES.outline),
      stands,
      spots: L.layerGroup(),
    };
  }

  markSpots() {
    const view = this.map.getBounds().pad(0.2);
    const close = this.map.getZoom() >= CLOSE_ZOOM;
    data.spots.forEach(([middle], n) => {
      const wanted =
        this.crowns.theme === trees && (n < NUMBERED || close) && view.contains(trees.place(middle));
      if (wanted && !this.spotMarks.has(n)) {
        const icon = textIcon("spot", n + 1, { iconAnchor: [-5, 26] });
        const mark = L.marker(trees.place(middle), {
          icon,
          zIndexOffset: n < NUMBERED ? 1000 * (NUMBERED - n) : 0,
          keyboard: false,
        });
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
    const reachOf = (crown) => Math.max(least, (crown * metreAtZoom0(place)) / 2);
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
