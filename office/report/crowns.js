// Paints the points of a theme, each crown at its size.

const EQUATOR_M = 40075017;
const RING_PX = 4.5; // a crown with a smaller radius is drawn as a dot
const DOT_PX = 7; // the largest dot, for a crown of unknown width
const CROWDED = 2000; // more bold dots than this would hide one another from far out
const TREE_SPACING_M = 6; // in a usual forest
const NAMED_PX_A_METRE = 6; // from this close, the work list's trees show their numbers
const NAME_PX = 30; // how far such a number can reach beyond its crown

function trace(pen, shape, x, y, radius) {
  pen.beginPath();
  if (shape === "circle") return pen.arc(x, y, radius, 0, 2 * Math.PI);
  const half = 0.85 * radius;
  if (shape === "square") return pen.rect(x - half, y - half, 2 * half, 2 * half);
  if (shape === "diamond") {
    pen.moveTo(x + radius, y);
    pen.lineTo(x, y + radius);
    pen.lineTo(x - radius, y);
    pen.lineTo(x, y - radius);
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
  const bold = urgent && !doubtful;
  const width = !hollow ? 0 : bold ? Math.min(radius / 2.2, 3.5) : urgent ? 2 : 1.6;
  trace(pen, shape, x, y, radius);
  if (doubtful) pen.setLineDash([4, 3]);
  pen.lineWidth = width + (bold ? 2.4 : 1.2);
  pen.strokeStyle = urgent ? "#fff" : "#00000070";
  pen.stroke();
  Object.assign(pen, { lineWidth: width, strokeStyle: pen.fillStyle });
  if (hollow) pen.stroke();
  else pen.fill();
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
    const tile = Object.assign(document.createElement("canvas"), {
      width: side * sharpness,
      height: side * sharpness,
    });
    const pen = tile.getContext("2d");
    const scale = 2 ** zoom;
    const metre = scale * metreAtZoom0(this._map.unproject([column * side, line * side], zoom));
    const margin = (theme.widestCrown * metre) / 2 + NAME_PX;
    const box = [column, line, column + 1, line + 1].map(
      (edge, n) => (edge * side + (n < 2 ? -1 : 1) * margin) / scale,
    );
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

function metreAtZoom0(place) {
  return 256 / (EQUATOR_M * Math.cos((place.lat * Math.PI) / 180));
}
