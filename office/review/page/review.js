// The review page: where the reviewer is, and what each command does.

import { listen } from "./keys.js";
import { TreeMap, crownOf, showHint } from "./map.js";
import { ask, askForCards, byId, number } from "./parts.js";
import { SpeciesField } from "./species.js";
import { LISTS, Trees, firstDue, isDropped, isDue } from "./trees.js";
import { gridShape, showCard, showDone, showGrid, showPicked } from "./views.js";

const GLANCE_MS = 500; // nobody has checked a whole grid sooner than this
const HINTS = {
  add: ["Click the middle of the missed tree.", "Cancel"],
  move: ["Drag the dot to move it, or click its true place. Drag the square to size it.", "Done"],
  merge: ["Click the other mark on this same tree.", "Cancel"],
};

const trees = new Trees();
// The address keeps this, so that reloading does. With no tree, the list is done.
const place = { list: "all", order: "doubt", view: "one", tree: null };
let list = [];
let shown = []; // the tree on the card, or those in the grid
let shownAt = 0;
let cards = [];
let picked = new Set();
let tool = null;
let stays = false; // a tree that was opened from the map stays in view when it is judged
let undo = null;
let map, species;

// Commands run one after another. `unsettled` counts those that may yet change which trees are shown.
let turn = Promise.resolve();
let unsettled = 0;

function inTurn(job) {
  document.body.ariaBusy = ++unsettled > 0;
  turn = turn
    .then(job)
    .catch((error) => say(error.message, "fault"))
    .finally(() => (document.body.ariaBusy = --unsettled > 0));
}

function say(text, className = "") {
  Object.assign(byId("status"), { textContent: text, className });
}

function receive(changes) {
  trees.update(changes);
  undo = changes.undo;
  return changes.done;
}

const catchUp = async () => receive(await ask("trees", { revision: trees.revision }));
const asShown = (some) => some.map(({ id, health, status }) => ({ tree_id: id, health, status }));
const targets = () => (place.view === "one" ? shown : shown.filter((tree) => picked.has(tree)));

// After a refusal, the page shows what the log now holds.
async function send(path, body, refusal) {
  try {
    return receive(await ask(path, { revision: trees.revision, ...body }));
  } catch (error) {
    await catchUp()
      .then(() => draw({ keepTyped: true }))
      .catch(console.error);
    throw new Error(`${refusal}: ${error.message}`);
  }
}

// Returns the first tree that the action changed.
async function save(action) {
  const { text, ids } = await send("act", { do: action }, "Not saved");
  say(`Saved. ${text}.`, "saved");
  return trees.byId.get(ids[0]);
}

async function saveSpecies() {
  const name = species.unsaved;
  if (name === null || !targets().length) return;
  await save({ action: "judge", trees: asShown(targets()), species: name });
  species.remember(name);
  species.reset(name);
}

// A change is made only to trees that are on the screen and are staying there.
function change(job, unseen = false) {
  if (unsettled || unseen) say("That came before the page was ready, so it changed nothing.", "notice");
  else inTurn(job);
}

// A typed species is saved to its own tree first. If that fails, the page stays there.
function go(move) {
  inTurn(async () => {
    await saveSpecies();
    const { view, tree } = place;
    stays = false;
    await move();
    if (view !== place.view || tree !== place.tree) tool = null;
    picked.clear();
    await draw();
  });
}

function judge(verdict) {
  const rest = place.view === "grid" && !picked.size && verdict === "confirm";
  const chosen = asShown(rest ? shown.filter(isDue) : targets());
  const name = species.unsaved;
  change(
    async () => {
      const [index, wasDue] = [list.indexOf(shown.at(-1)), list.some(isDue)];
      await save({ action: "judge", trees: chosen, verdict, species: name });
      species.remember(name);
      picked.clear();
      tool = null;
      if (!stays && !shown.some(isDue)) place.tree = wasDue ? firstDue(list, index + 1) : (list[index + 1] ?? null);
      await draw();
    },
    rest && performance.now() - shownAt < GLANCE_MS,
  );
}

// Adds, moves or merges, and stays on the tree.
function mend(action, some, nextTool) {
  const chosen = asShown(some);
  change(async () => {
    await saveSpecies();
    place.tree = await save({ ...action, trees: chosen });
    [tool, stays] = [nextTool, stays || !some.length];
    await draw();
  });
}

function put(some, position, crownM) {
  const { lat, lng } = position.wrap();
  mend({ action: "put", latitude: lat, longitude: lng, crown_m: crownM }, some, "move");
}

function onMapClick(position, tree) {
  if (tool === "add") put([], position, crownOf({ crownM: trees.crownNear(position) }));
  else if (tool === "move") put(shown, position, crownOf(place.tree));
  else if (tool === "merge" && tree && tree !== place.tree) mend({ action: "merge" }, [place.tree, tree], null);
  else if (!tool && tree) go(() => ([place.tree, stays] = [tree, true]));
}

function useTool(name) {
  tool = name === tool ? null : name;
  drawControls();
  map.show(place.tree, { movable: tool === "move" });
}

function pick(tree, asRun) {
  const ends = [shown.indexOf(tree), shown.indexOf([...picked].at(-1) ?? tree)];
  if (asRun) for (const each of shown.slice(Math.min(...ends), Math.max(...ends) + 1)) picked.add(each);
  else if (!picked.delete(tree)) picked.add(tree);
  if (!picked.size) species.reset();
  drawControls();
}

function step(direction) {
  const edge = list.indexOf(direction > 0 ? shown.at(-1) : shown[0]);
  if (edge < 0) place.tree = (direction > 0 ? firstDue(list) : null) ?? list.at(direction > 0 ? 0 : -1);
  else if (list[edge + direction]) place.tree = list[edge + direction];
  else say(`This is the ${direction > 0 ? "end" : "start"} of the list.`, "notice");
}

function openList(key, order) {
  Object.assign(place, { list: key, order, tree: firstDue(trees.list(key, order)) });
}

async function undoLast() {
  if (species.unsaved !== null) {
    say(`Dropped the species that was not yet saved: ${species.unsaved}.`, "notice");
    species.reset();
  } else if (undo) {
    const { text, ids } = await send("undo", { step: undo.step }, "Not undone");
    say(`Undone. ${text}.`, "notice");
    const tree = trees.byId.get(ids[0]) ?? place.tree;
    if (tree !== place.tree) [place.tree, tool, stays] = [tree, null, false];
    await draw();
  }
}

const commands = {
  back: () => go(() => step(-1)),
  skip: () => go(() => step(1)),
  nextDue: () => go(() => (place.tree = firstDue(list, list.indexOf(shown.at(-1)) + 1))),
  showOne: () => go(() => Object.assign(place, { view: "one", tree: targets()[0] ?? place.tree })),
  showGrid: () => go(() => (place.view = "grid")),
  goOn: () => go(() => openList("all", place.order)),
  lookAgain: () => go(() => (place.tree = list[0])),
  name: () => inTurn(() => saveSpecies().then(draw)),
  add: () => useTool("add"),
  move: () => useTool("move"),
  merge: () => useTool("merge"),
  cancel() {
    picked.clear();
    species.reset();
    useTool(null);
  },
  marks: (button) => (button.ariaPressed = map.toggleMarks()),
  wide(button) {
    button.ariaPressed = document.querySelector("main").classList.toggle("wide-map");
    map.map.invalidateSize();
  },
  help: () => byId("help").showModal(),
  clear() {
    const chosen = asShown(targets());
    change(() => save({ action: "clear", trees: chosen }).then(() => draw()));
  },
  undo: () => inTurn(undoLast),
};

async function draw({ keepTyped = false } = {}) {
  list = trees.list(place.list, place.order);
  if (place.tree && !trees.byId.has(place.tree.id)) [place.tree, tool] = [firstDue(list), null];
  const shape = gridShape(list.length);
  const inGrid = place.view === "grid";
  if (inGrid && place.tree && !list.includes(place.tree)) place.tree = firstDue(list) ?? list[0];
  const count = shape.columns * shape.rows;
  const first = Math.floor(list.indexOf(place.tree) / count) * count;
  const wanted = !place.tree ? [] : inGrid ? list.slice(first, first + count) : [place.tree];
  const loaded = await askForCards(wanted, inGrid ? 1 : undefined);
  const same = wanted.length === shown.length && wanted.every((tree, n) => tree === shown[n]);
  if (!same) shownAt = performance.now();
  [shown, cards, picked] = [wanted, loaded, new Set(wanted.filter((tree) => picked.has(tree)))];

  const part = !place.tree ? "done" : inGrid ? "grid" : "card";
  for (const id of ["done", "grid", "card"]) byId(id).hidden = id !== part;
  byId("ground").hidden = part === "grid";
  if (part === "done") showDone(place.list, list, trees.all.filter(isDue).length);
  if (part === "card") showCard(place.tree, cards[0]);
  const onOpen = (tree) => go(() => Object.assign(place, { view: "one", tree }));
  if (part === "grid") showGrid(shown, cards, shape, { onPick: pick, onOpen });
  else map.show(place.tree, { follow: !same && !stays, movable: tool === "move" });
  if (!keepTyped || !same || species.unsaved === null) species.reset(part === "card" ? cards[0].species : null);
  drawHeader();
  drawControls();
  history.replaceState(null, "", `#${new URLSearchParams({ ...place, tree: place.tree?.id ?? "" })}`);
}

function drawHeader() {
  const options = Object.entries(LISTS).map(([key, { name, holds }]) => {
    const count = trees.all.reduce((sum, tree) => sum + holds(tree), 0);
    return Object.assign(new Option(`${name} (${number(count)})`, key), { hidden: !count && key !== place.list });
  });
  byId("list").replaceChildren(...options);
  [byId("list").value, byId("order").value] = [place.list, place.order];
  byId("show-one").ariaPressed = place.view === "one";
  byId("show-grid").ariaPressed = place.view === "grid";
  const reviewed = list.length - list.filter(isDue).length;
  const [first, last] = [shown[0], shown.at(-1)].map((tree) => list.indexOf(tree) + 1);
  const where = first === last ? `Tree ${number(first)}` : `${number(first)} to ${number(last)}`;
  const done = reviewed === list.length ? "all" : number(reviewed);
  const total = number(list.length);
  byId("count").textContent = first
    ? `${where} of ${total}; ${done} reviewed`
    : `${number(reviewed)} of ${total} reviewed`;
  Object.assign(byId("progress"), { max: list.length || 1, value: reviewed });
}

function drawControls() {
  const inGrid = !byId("grid").hidden;
  const chosen = targets();
  const open = chosen.length > 0 && chosen.every((tree) => tree.status !== "merged");
  const rest = inGrid && !picked.size ? shown.filter(isDue).length : 0;
  const button = (name) => document.querySelector(`[data-do=${name}], [data-verdict=${name}]`);
  if (inGrid) showPicked(shown, picked);
  for (const each of byId("verdicts").children) each.disabled = !open;
  button("confirm").disabled = !open && !rest;
  byId("confirm").textContent = rest ? `Confirm all ${rest}` : inGrid && open ? `Confirm ${chosen.length}` : "Confirm";
  byId("species").disabled = !open;
  button("clear").disabled = !chosen.some((tree) => cards[shown.indexOf(tree)].corrected);
  Object.assign(button("undo"), { disabled: !undo, title: undo?.text ?? "" });
  button("nextDue").disabled = !list.some((tree) => isDue(tree) && !shown.includes(tree));
  for (const name of Object.keys(HINTS)) button(name).ariaPressed = tool === name;
  for (const name of ["move", "merge"]) button(name).disabled = !place.tree || isDropped(place.tree);
  showHint(...(HINTS[tool] ?? []));
}

function restorePlace() {
  const kept = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  openList(Object.hasOwn(LISTS, kept.list) ? kept.list : "all", kept.order === "survey" ? "survey" : "doubt");
  Object.assign(place, { view: kept.view === "grid" ? "grid" : "one", tree: trees.byId.get(kept.tree) ?? place.tree });
}

function listenToFields() {
  for (const select of [byId("list"), byId("order")]) {
    select.addEventListener("change", () => {
      const [key, order] = [byId("list").value, byId("order").value];
      select.blur();
      go(() => openList(key, order));
    });
  }
  byId("find").addEventListener("keydown", ({ key, target }) => {
    if (key === "Enter" || key === "Escape") target.blur();
    if (key !== "Enter" || !target.value.trim()) return;
    go(async () => {
      const id = await ask(`find?${new URLSearchParams({ id: target.value })}`);
      await catchUp();
      Object.assign(place, { view: "one", tree: trees.byId.get(id) });
      target.value = "";
    });
  });
}

// Neither of these changes which trees are shown unless it must, so neither holds up a command.
function listenToWindow() {
  const quietly = (job) => (turn = turn.then(job).catch(console.error));
  addEventListener("focus", () =>
    quietly(async () => {
      const before = String(trees.revision);
      await catchUp();
      if (before !== String(trees.revision)) await draw({ keepTyped: true });
    }),
  );
  let shape = JSON.stringify(gridShape(list.length));
  new ResizeObserver(() => {
    const [before, typing] = [shape, species.unsaved !== null || document.activeElement === byId("species")];
    shape = JSON.stringify(gridShape(list.length));
    if (byId("grid").hidden) map.map.invalidateSize();
    else if (shape !== before && !typing) quietly(draw);
  }).observe(document.querySelector("main"));
  addEventListener("beforeunload", (event) => species.unsaved !== null && event.preventDefault());
}

inTurn(async () => {
  const [survey] = await Promise.all([ask("survey"), catchUp()]);
  document.title = `${survey.name}: TreeScout review`;
  byId("name").textContent = survey.name;
  for (const [health, colour] of Object.entries(survey.colours)) document.body.style.setProperty(`--${health}`, colour);
  species = new SpeciesField(survey.species, commands.name);
  map = new TreeMap(trees, survey, { onClick: onMapClick, onDrag: (...there) => put(shown, ...there) });
  const press = (button) =>
    button.dataset.verdict ? judge(button.dataset.verdict) : commands[button.dataset.do](button);
  listen(press, species, () => say("To name a species, first pick a tree. What you typed changed nothing.", "notice"));
  listenToFields();
  restorePlace();
  say(undo ? `Last change: ${undo.text}.` : "Each change is saved to the log at once.");
  await draw();
  listenToWindow();
});
