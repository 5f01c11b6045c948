// A tree's card, its entry in a list, and its photos.

const LISTED_AT_ONCE = 50;
const BRIEF = ["Health before", "Health", "Note", "Asset", "Species", "Address"]; // the facts that a list shows too

const photos = embedded("photos");
const $ = (selector, within = document) => within.querySelector(selector);
const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];
const fromTemplate = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);
const element = (name, properties) => Object.assign(document.createElement(name), properties);

function symbol(kind, doubtful = false) {
  const canvas = element("canvas", { className: "symbol", width: 60, height: 60 });
  const pen = canvas.getContext("2d");
  pen.scale(3, 3);
  paintSymbol(pen, kind, 10, 10, 7, true, doubtful);
  return canvas;
}

function pointName(theme, row) {
  const place = theme === trees && listed.get(row);
  return place ? `Tree ${place.join(".")}` : theme.ids[row];
}

// Fills in the parts that a card, an entry in a list and a search result have in common.
function describe(node, theme, row) {
  const name = pointName(theme, row);
  const doubtful = theme.doubtful.has(row);
  Object.assign(node.dataset, { theme: theme.number, row });
  $(".name", node).textContent = name;
  $(".caption", node).append(symbol(theme.kinds[theme.kind[row]], doubtful), textAt(theme.captions, row));
  $(".caption", node).classList.toggle("doubtful", doubtful);
  const id = trees.ids[theme.treeRow(row)];
  $(".id", node).textContent = id === name ? "" : id;
  const place = theme.place(row);
  for (const where of $$(".where", node)) {
    if (place) {
      $(".position", where).textContent = coordinates(place).join(", ");
      $("a", where).href = `geo:${coordinates(place)}`;
    } else where.textContent = "It has no position.";
  }
  $(".photos", node)?.append(...thumbnails(theme.treeRow(row)));
  return node;
}

function framedPhoto([jpeg, left, top, right, bottom]) {
  const frame = element("span", { className: "framed" });
  const crown = element("i", { hidden: right - left === 1 && bottom - top === 1 });
  crown.style.inset = [top, 1 - right, 1 - bottom, left].map((share) => `${100 * share}%`).join(" ");
  frame.append(element("img", { src: `data:image/jpeg;base64,${jpeg}`, alt: "The tree" }), crown);
  return frame;
}

function thumbnails(treeRow) {
  return (photos[treeRow] ?? []).map((view, number) => {
    const button = element("button", { title: "Enlarge", onclick: () => enlarge(treeRow, number) });
    button.append(framedPhoto(view));
    return button;
  });
}

function enlarge(treeRow, number) {
  const viewer = $("#viewer");
  const views = photos[treeRow];
  const which = views.length > 1 ? `. View ${number + 1} of ${views.length}` : "";
  $("figure", viewer).replaceChildren(framedPhoto(views[number]));
  $("p", viewer).textContent = `${pointName(trees, treeRow)}: ${textAt(trees.captions, treeRow)}${which}`;
  Object.assign($(".next", viewer), {
    hidden: !which,
    onclick: () => enlarge(treeRow, (number + 1) % views.length),
  });
  if (!viewer.open) viewer.showModal();
}

// Headings and texts: the point's own, and then what the other themes say of the same tree.
function factsOf(theme, row) {
  const facts = new Map();
  for (const each of new Set([theme, ...themes])) {
    const own = each === theme ? row : each.rowOfTree(theme.treeRow(row));
    if (own < 0) continue;
    if (each !== theme) facts.set(each.title, textAt(each.captions, own));
    for (const [heading, column] of each.facts) {
      const text = textAt(column, own);
      const repeated = heading.startsWith("register_") && [...facts.values()].includes(text);
      if (text && !repeated && !facts.has(heading)) facts.set(heading, text);
    }
  }
  return facts;
}

function card(theme, row) {
  const node = describe(fromTemplate("card"), theme, row);
  for (const [heading, text] of factsOf(theme, row)) {
    $("dl", node).append(element("dt", { textContent: heading }), element("dd", { textContent: text }));
  }
  const [spot] = listed.get(theme.treeRow(row)) ?? [];
  Object.assign($(".to-spot", node), {
    hidden: !spot,
    value: spot,
    textContent: `Spot ${spot} in the work list`,
  });
  return node;
}

function entry(theme, row) {
  const node = describe(fromTemplate("entry"), theme, row);
  if (theme !== trees) $(".caption", node).lastChild.data = theme.kinds[theme.kind[row]].name;
  $(".facts", node).textContent = theme.facts
    .map(([heading, column]) => [heading, textAt(column, row)])
    .filter(([heading, text]) => BRIEF.includes(heading) && text && text !== theme.ids[row])
    .map((fact) => fact.join(": "))
    .join(". ");
  return node;
}

// Lists the next few of these points in a `details` element, with a button for more.
function listPoints(details, theme, rows) {
  const list = $("ol", details) ?? details.appendChild(element("ol", { className: "entries" }));
  const more = $(".more", details) ?? details.appendChild(element("button", { className: "more" }));
  const next = rows.slice(list.childElementCount, list.childElementCount + LISTED_AT_ONCE);
  list.append(...next.map((row) => entry(theme, row)));
  const left = rows.length - list.childElementCount;
  Object.assign(more, {
    hidden: !left,
    textContent: `${left.toLocaleString("en")} more`,
    onclick: () => listPoints(details, theme, rows),
  });
}
