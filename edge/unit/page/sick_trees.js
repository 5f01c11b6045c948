// The list of dead and damaged trees. Pressing one shows it on the map.

import { pointAt, position } from "./map.js";
import { askLog, byId, coordinates, element, number } from "./parts.js";

const DIRECTIONS = ["N", "NE", "E", "SE", "S", "SW", "W", "NW"];

let page = 0;
let rows = new Map(); // by photo as well as tree, so that a photo is fetched only once

function fromHere(place) {
  const east = L.Util.wrapNum(place.lng - position.lng, [-180, 180]) * Math.cos((place.lat * Math.PI) / 180);
  const eighths = Math.round((Math.atan2(east, place.lat - position.lat) * 4) / Math.PI);
  const metres = position.distanceTo(place);
  return `${metres < 1000 ? `${number(metres)} m` : `${(metres / 1000).toFixed(1)} km`} ${DIRECTIONS.at(eighths)}`;
}

function newRow({ landmark, photo }) {
  const row = element("button", "", "tree");
  const picture = photo === null ? element("i", "") : Object.assign(new Image(), { alt: "", src: `tree.jpg?landmark=${landmark}` });
  row.append(picture, element("b", ""), element("span", ""), element("span", ""));
  return row;
}

function filled(row, tree) {
  const [, grade, distance, place] = row.children;
  const at = L.latLng(tree.latitude, tree.longitude);
  const sure = tree.health_confidence === null ? "" : `, ${number(100 * tree.health_confidence)}% sure`;
  const title = `${tree.health === "dead" ? "Dead" : "Damaged"}${sure}`;
  grade.replaceChildren(element("i", "", `dot ${tree.health}`), title);
  distance.textContent = position ? fromHere(at) : "";
  place.textContent = coordinates(at);
  row.onclick = () => pointAt([at.lat, at.lng], title);
  return row;
}

export async function showSickTrees() {
  const asked = page;
  const list = await askLog("sick.json", { page });
  if (!list || asked !== page) return;
  if (!list.trees.length && page) return turn(-1);
  rows = new Map(
    list.trees.map((tree) => {
      const key = `${tree.tree_id} ${tree.photo}`;
      return [key, filled(rows.get(key) ?? newRow(tree), tree)];
    }),
  );
  const shown = byId("sick-trees").children;
  const same = shown.length === rows.size && [...rows.values()].every((row, n) => row === shown[n]);
  if (!same) byId("sick-trees").replaceChildren(...rows.values()); // which would lose a press in progress
  byId("sick").hidden = !rows.size;
  byId("newer").hidden = !page;
  byId("older").hidden = !list.more;
}

function turn(pages) {
  page = Math.max(page + pages, 0);
  return showSickTrees();
}

byId("newer").onclick = () => turn(-1);
byId("older").onclick = () => turn(1);
