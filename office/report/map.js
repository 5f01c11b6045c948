(() => {
  "use strict";

  const EQUATOR_M = 40075017;
  const DRAWING_ORDER = ["healthy", "unrated", "dead", "damaged"]; // the urgent ones on top
  const REACH_PX = 12; // of a click
  const NUMBERED = 20; // stops that are marked at any zoom; the rest only from close up
  const CLOSE_ZOOM = 19;

  const embedded = (id) => JSON.parse(document.getElementById(id).textContent);
  const data = embedded("data");
  const [latitudes, longitudes] = data.places;
  const shown = data.healths.map(() => true);
  let photos;

  const map = baseMap("map");

  // Positions in the pixels of zoom 0, and each health's trees from west to east, for a tile to find its own.
  const x = new Float64Array(latitudes.length);
  const y = new Float64Array(latitudes.length);
  const bounds = L.latLngBounds([...data.track.flat(), ...data.coverage.flat(2)]);
  const byHealth = data.healths.map(() => []);
  latitudes.forEach((latitude, row) => {
    const place = L.latLng(latitude, longitudes[row]);
    ({ x: x[row], y: y[row] } = map.project(place, 0));
    bounds.extend(place);
    byHealth[data.health[row]].push(row);
  });
  for (const rows of byHealth) rows.sort((a, b) => x[a] - x[b]);

  function eachWithin(health, west, north, east, south, visit) {
    const rows = shown[health] ? byHealth[health] : [];
    let low = 0;
    for (let high = rows.length; low < high; ) {
      const middle = (low + high) >> 1;
      if (x[rows[middle]] < west) low = middle + 1;
      else high = middle;
    }
    for (let n = low; n < rows.length && x[rows[n]] <= east; n++) {
      if (y[rows[n]] >= north && y[rows[n]] <= south) visit(rows[n]);
    }
  }

  // One element a tree would freeze the page, so they are painted on tiles. Shapes differ for grey prints.
  const Trees = L.GridLayer.extend({
    createTile({ x: column, y: line, z: zoom }) {
      const side = this.getTileSize().x;
      const sharpness = Math.max(devicePixelRatio, 2);
      const tile = Object.assign(document.createElement("canvas"), { width: side * sharpness, height: side * sharpness });
      const pen = tile.getContext("2d");
      const scale = 2 ** zoom;
      const metre = (256 * scale) / (EQUATOR_M * Math.cos((bounds.getCenter().lat * Math.PI) / 180));
      const radius = Math.min(Math.max(1.2 * metre, latitudes.length > 5000 ? 1 : 2.5), 9);
      const box = [column, line, column + 1, line + 1].map((edge, n) => (edge * side + (n < 2 ? -2 : 2) * radius) / scale);
      pen.scale(sharpness, sharpness);
      for (const name of DRAWING_ORDER) {
        const health = data.healths.findIndex((each) => each.name === name);
        const taken = new Uint8Array(side * side); // far out, thousands share a pixel
        pen.fillStyle = pen.strokeStyle = data.healths[health].colour;
        pen.lineWidth = radius / 2;
        eachWithin(health, ...box, (row) => {
          const left = x[row] * scale - column * side;
          const top = y[row] * scale - line * side;
          if (left >= 0 && left < side && taken[Math.floor(top) * side + Math.floor(left)]++) return;
          if (name === "dead" || radius < 2) return pen.fillRect(left - radius, top - radius, 2 * radius, 2 * radius);
          pen.beginPath();
          pen.arc(left, top, name === "damaged" ? 1.2 * radius : radius, 0, 2 * Math.PI);
          if (name === "unrated") pen.stroke();
          else pen.fill();
        });
      }
      return tile;
    },
  });

  function details(row) {
    const cell = (name) => data.columns[name]?.[row];
    const health = data.healths[data.health[row]].name;
    const sure = cell("health_confidence") && `, ${Math.round(100 * cell("health_confidence"))}% sure`;
    const graded = cell("reviewed") && cell("health_confidence") === 1; // and not rated again since
    const lines = [
      health === "unrated" ? "unrated: health unknown" : health + (graded ? ", confirmed" : sure || ""),
      cell("label") !== health && cell("label"),
      cell("species"),
      cell("asset_id") && `Asset ${cell("asset_id")}`,
      cell("address"),
      cell("height_m") && `${cell("height_m").toFixed(1)} m tall`,
      cell("crown_m") && `Crown ${cell("crown_m").toFixed(1)} m wide`,
      `${latitudes[row].toFixed(6)}, ${L.Util.wrapNum(longitudes[row], [-180, 180]).toFixed(6)} ±${cell("error_m").toFixed(1)} m`,
      ...(data.history[row]?.map(([date, rating]) => `${date ?? "Undated"}: ${rating}`) ?? [data.seen[row]]),
      cell("tree_id"),
    ];
    const card = document.createElement("div");
    photos ??= embedded("photos");
    if (photos[row]) card.append(Object.assign(new Image(), { src: `data:image/jpeg;base64,${photos[row]}`, alt: "Its crown" }));
    lines.filter(Boolean).forEach((textContent, n) => {
      card.append(Object.assign(document.createElement(n ? "div" : "b"), { textContent }));
    });
    return card;
  }

  function openNearest(place) {
    const at = map.project(place, 0);
    let reach = REACH_PX / 2 ** map.getZoom();
    let nearest = null;
    const box = [at.x - reach, at.y - reach, at.x + reach, at.y + reach];
    data.healths.forEach((_, health) =>
      eachWithin(health, ...box, (row) => {
        const distance = Math.hypot(x[row] - at.x, y[row] - at.y);
        if (distance < reach) [reach, nearest] = [distance, row];
      }),
    );
    if (nearest !== null) map.openPopup(details(nearest), [latitudes[nearest], longitudes[nearest]], { minWidth: 190 });
  }

  function showStop(number) {
    map.setView(data.stops[number], CLOSE_ZOOM + 1, { animate: false });
    openNearest(L.latLng(data.stops[number]));
  }

  if (!bounds.isValid()) {
    map.getContainer().hidden = true;
    return;
  }
  map.fitBounds(bounds, { padding: [12, 12], maxZoom: CLOSE_ZOOM + 1 });
  map.setMinZoom(Math.max(map.getZoom() - 3, 0));
  L.polygon(data.coverage, { color: "#b4c2a6", weight: 1, fillColor: "#e9efe2", fillOpacity: 1, interactive: false }).addTo(map);
  L.polyline(data.track, { color: "#8b94a3", weight: 1.5, interactive: false }).addTo(map);
  map.createPane("trees").style.zIndex = 450;
  const trees = new Trees({ pane: "trees", maxZoom: CLOSEST_ZOOM, updateWhenZooming: false }).addTo(map);
  const stops = data.stops.map((place, n) => {
    const icon = L.divIcon({ className: "stop", html: n + 1, iconSize: null, iconAnchor: [-2, 24] });
    return L.marker(place, { icon, zIndexOffset: -1000 * n + 100000, keyboard: false }).on("click", () => showStop(n));
  });
  L.layerGroup(stops.slice(0, NUMBERED)).addTo(map);
  const laterStops = L.layerGroup(stops.slice(NUMBERED));
  map.on("zoomend", () => (map.getZoom() >= CLOSE_ZOOM ? laterStops.addTo(map) : laterStops.remove()));
  map.on("click", (event) => openNearest(event.latlng));

  for (const box of document.querySelectorAll("#counts input")) {
    box.checked = true; // a browser may remember it from before a reload
    box.addEventListener("change", () => {
      shown[box.value] = box.checked;
      trees.redraw();
    });
  }
  for (const button of document.querySelectorAll("button.stop")) {
    button.addEventListener("click", () => {
      map.getContainer().scrollIntoView({ block: "center" });
      showStop(button.value);
    });
  }

  // A page is laid out for paper after the last script has run, so the map takes that size beforehand.
  let onScreen;
  addEventListener("beforeprint", () => {
    onScreen = [map.getCenter(), map.getZoom()];
    const view = map.getBounds();
    const overlap = view.contains(bounds) ? bounds : view;
    map.getContainer().classList.add("printing");
    map.invalidateSize({ animate: false }).fitBounds(overlap, { animate: false, padding: [12, 12] });
    for (const tile of map.getPane("trees").querySelectorAll("canvas")) tile.classList.add("leaflet-tile-loaded");
  });
  addEventListener("afterprint", () => {
    map.getContainer().classList.remove("printing");
    map.invalidateSize({ animate: false }).setView(...onScreen, { animate: false });
  });
})();
