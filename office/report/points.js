// The report's data, and searching it. The scripts are joined into one, in the order of page.py's SCRIPTS.

const SEARCHED = ["Asset", "Address", "Species"]; // the facts that are searched, beside ids

const embedded = (id) => JSON.parse(document.getElementById(id).textContent);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// The points that the map shows together: the trees by health, or one comparison. See themes.py.
class Theme {
  constructor(columns, number) {
    Object.assign(this, columns, { number, doubtful: new Set(columns.doubtful) });
    for (const kind of this.kinds) Object.assign(kind, { rows: [], shown: true });
    this.kind.forEach((kind, row) => this.kinds[kind].rows.push(row));
  }

  place(row) {
    return this.latitudes[row] === null ? null : L.latLng(this.latitudes[row], this.longitudes[row]);
  }

  // Its row among the survey's own trees, or -1.
  treeRow(row) {
    return this.treeRows ? this.treeRows[row] : row;
  }

  rowOfTree(treeRow) {
    return this.treeRows && treeRow >= 0 ? this.treeRows.indexOf(treeRow) : treeRow;
  }

  // Positions in the pixels of zoom 0, and each kind's rows from west to east, for a tile to find its own.
  index() {
    if (this.x) return;
    this.x = new Float64Array(this.ids.length);
    this.y = new Float64Array(this.ids.length);
    for (const kind of this.kinds) {
      kind.eastward = kind.rows.filter((row) => this.latitudes[row] !== null);
      for (const row of kind.eastward) {
        ({ x: this.x[row], y: this.y[row] } = L.CRS.EPSG3857.latLngToPoint(this.place(row), 0));
      }
      kind.eastward.sort((a, b) => this.x[a] - this.x[b]);
    }
    this.widestCrown = this.crown.reduce((widest, crown) => Math.max(widest, crown), 0);
  }

  eachWithin({ eastward }, west, north, east, south, visit) {
    let low = 0;
    for (let high = eastward.length; low < high;) {
      const middle = (low + high) >> 1;
      if (this.x[eastward[middle]] < west) low = middle + 1;
      else high = middle;
    }
    for (let n = low; n < eastward.length && this.x[eastward[n]] <= east; n++) {
      if (this.y[eastward[n]] >= north && this.y[eastward[n]] <= south) visit(eastward[n]);
    }
  }
}

const data = embedded("data");
const themes = embedded("themes-data").map((columns, number) => new Theme(columns, number));
const [trees] = themes;
const textAt = ([texts, numbers], row) => texts[numbers[row]];

// The spot and the place in it, both from 1, of each tree on the work list.
const listed = new Map();
data.spots.forEach(([, rows], spot) => rows.forEach((row, place) => listed.set(row, [spot + 1, place + 1])));

function coordinates(place) {
  return [place.lat, L.Util.wrapNum(place.lng, [-180, 180], true)].map((each) => each.toFixed(6));
}

// Up to `most` points, as a theme and a row. Exact matches come first, and then those in the `preferred` theme.
function search(typed, most, preferred) {
  const wanted = typed.trim().toLowerCase();
  if (!wanted) return [];
  const exact = new Map();
  const partial = new Map();
  const note = (found, theme, row) => {
    const key = theme.treeRow(row) >= 0 ? theme.treeRow(row) : `${theme.number}/${row}`;
    if (found.size < most && !found.has(key)) found.set(key, [theme, row]);
  };
  const matchOf = (text) => {
    const lower = text?.toLowerCase();
    return lower === wanted ? exact : lower?.includes(wanted) ? partial : null;
  };

  for (const theme of new Set([preferred, ...themes])) {
    theme.ids.forEach((id, row) => {
      const found = matchOf(id);
      if (found) note(found, theme, row);
    });
    for (const [heading, [texts, numbers]] of theme.facts) {
      const matches = SEARCHED.includes(heading) ? texts.map(matchOf) : [];
      if (matches.some(Boolean))
        numbers.forEach((text, row) => matches[text] && note(matches[text], theme, row));
    }
  }
  for (const [alias, row] of data.aliases) if (alias.toLowerCase() === wanted) note(exact, trees, row);
  // The work list's names, also as the GPX file has them: "Spot 03", "3.2" or "Tree 03.02 (dead)".
  const [, spot, place] = wanted.match(/^(?:spot|tree)?\s*(\d+)(?:[.,](\d+))?(?:\s*\(.*)?$/) ?? [];
  data.spots[spot - 1]?.[1].forEach((row, n) => (!place || n === place - 1) && note(exact, trees, row));
  return [...new Map([...exact, ...partial]).values()].slice(0, most);
}
