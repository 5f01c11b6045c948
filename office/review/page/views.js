// The three things that the page's middle can show: one tree, a grid of them, and the end of a list.

import { ask, byId, counted, decoded, drawnPhoto, element, number } from "./parts.js";
import { LISTS, colourClass, grade, isDropped, isDue } from "./trees.js";

const VIEW_PX = 640;
const TILE_PX = 360;
const LEAST_TILE_PX = 155; // on screen: smaller crowns cannot be graded at a glance

export function showCard(tree, card) {
  Object.assign(byId("health"), { textContent: grade(tree), className: colourClass(tree) });
  byId("state").textContent = stateOf(tree, card);
  byId("tree-id").textContent = tree.id;
  const views = card.photos.map((photo, n) => {
    const view = drawnPhoto(photo, VIEW_PX);
    view.addEventListener("click", () => enlarge(photo, tree, n).catch(console.error));
    return view;
  });
  byId("views").replaceChildren(...(views.length ? views : ["No photo"]));
  const metres = (length) => length && `${length.toFixed(1)} m`;
  const { lat, lng } = tree.place.wrap();
  const facts = {
    Class: card.label === tree.modelHealth ? null : card.label?.replaceAll("_", " "),
    Asset: card.asset_id,
    Address: card.address,
    Crown: metres(tree.crownM),
    Height: metres(card.height_m),
    Views: card.views,
    Seen: card.last_seen?.slice(0, 10),
    Position: `${lat.toFixed(6)}, ${lng.toFixed(6)} ±${metres(card.error_m)}`,
  };
  const fact = ([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value));
  byId("facts").replaceChildren(
    ...Object.entries(facts)
      .filter(([, value]) => value)
      .map(fact),
  );
}

// The log's photo shows at once. The survey's own picture, if it is still there, then takes its place.
async function enlarge(photo, tree, view) {
  const first = drawnPhoto(photo, 2 * VIEW_PX);
  byId("enlarged").replaceChildren(first);
  byId("enlarged").showModal();
  const closeUp = await ask("close-up", { tree_id: tree.id, view });
  if (closeUp) first.replaceWith(drawnPhoto(await decoded(closeUp), 2 * VIEW_PX));
}

function stateOf(tree, card) {
  if (tree.status === "merged") return `Part of ${card.same_as}. Clear separates them.`;
  const overruled = !tree.added && (isDropped(tree) || tree.health !== tree.modelHealth);
  const parts = [
    isDue(tree) ? "Not reviewed" : "✓ Reviewed",
    card.placed && (tree.added ? "added" : "moved"),
    overruled && `the model said ${tree.modelHealth}`,
  ];
  return parts.filter(Boolean).join(", ");
}

// As many as fit without scrolling, so that confirming a page rules on no tree that is out of sight.
// A short list gets larger tiles.
export function gridShape(count) {
  const { clientWidth, clientHeight } = document.querySelector("main");
  for (let tilePx = TILE_PX; ; tilePx -= 5) {
    const [columns, rows] = [clientWidth, clientHeight].map((px) => Math.max(1, Math.floor(px / tilePx)));
    if (columns * rows >= count || tilePx <= LEAST_TILE_PX) return { columns, rows };
  }
}

export function showGrid(trees, cards, { columns, rows }, { onPick, onOpen }) {
  const tiles = trees.map((tree, n) => {
    const [photo] = cards[n].photos;
    const open = element("button", {}, "Open");
    const caption = `${isDue(tree) ? "" : "✓ "}${[grade(tree), cards[n].species].filter(Boolean).join(", ")}`;
    const tile = element(
      "div",
      { className: `tile ${colourClass(tree)} ${isDue(tree) ? "" : "reviewed"}`, role: "checkbox", title: tree.id },
      photo ? drawnPhoto(photo, TILE_PX) : element("span", {}, "No photo"),
      element("p", {}, caption),
      open,
    );
    tile.addEventListener("click", (event) => (event.target === open ? onOpen(tree) : onPick(tree, event.shiftKey)));
    return tile;
  });
  byId("grid").style.cssText = `--columns: ${columns}; --rows: ${rows}`;
  byId("grid").replaceChildren(...tiles);
}

export function showPicked(trees, picked) {
  trees.forEach((tree, n) => (byId("grid").children[n].ariaChecked = picked.has(tree)));
}

export function showDone(key, list, dueElsewhere) {
  const name = key === "all" ? "" : ` on the list "${LISTS[key].name}"`;
  const all = list.length === 1 ? `The one tree${name} is` : `All ${counted(list.length, "tree")}${name} are`;
  byId("done-heading").textContent = list.length ? `✓ ${all} reviewed` : `There are no trees${name}`;
  const counts = new Map(["healthy", "damaged", "dead", "unrated", "rejected", "merged"].map((each) => [each, 0]));
  for (const kind of list.map(colourClass)) counts.set(kind, counts.get(kind) + 1);
  const some = [...counts].filter(([, count]) => count);
  byId("done-counts").textContent = some.map(([kind, count]) => `${number(count)} ${kind}`).join(", ");
  byId("go-on").textContent = `Go on with the other ${counted(dueElsewhere, "tree")}`;
  byId("go-on").hidden = !dueElsewhere;
  byId("look-again").hidden = !list.length;
}
