// Joins the page's buttons, lists and search box to the map.

const MOST_RESULTS = 12;
const SPOT_MARGIN_M = 30;

const surveyMap = $("#map") && new SurveyMap(choose, showSpotInList);
let shownTheme = trees;

// The map.

function showTheme(theme) {
  shownTheme = theme;
  for (const each of $$("#survey [data-of]")) each.hidden = Number(each.dataset.of) !== theme.number;
  for (const radio of $$("#themes input")) radio.checked = Number(radio.value) === theme.number;
  surveyMap?.show(theme);
  sayWhatIsHidden();
}

function sayWhatIsHidden() {
  const hidden = shownTheme.kinds.filter((kind) => !kind.shown && kind.rows.length);
  const list = hidden.map((kind) => `${kind.rows.length.toLocaleString("en")} ${kind.name}`).join(", ");
  if (!surveyMap) return;
  Object.assign($("#hidden"), { hidden: !list, textContent: `A filter hides trees from this map: ${list}.` });
  $("#partial").hidden = $("#whole").hidden = surveyMap.showsAll;
}

// Opens a point's card, or with a row of null closes it.
function choose(theme, row) {
  const panel = $("#chosen");
  panel.replaceChildren(...(row === null ? [] : [card(theme, row)]));
  const [box, map] = [panel, $("#map")].map((each) => each.getBoundingClientRect());
  const covered = box.width < map.width ? [box.width, 0] : [0, Math.max(map.bottom - box.top, 0)];
  surveyMap.choose(row === null ? null : theme.place(row), covered);
}

function goTo(places, margin) {
  $("#atlas").scrollIntoView();
  const bounds = L.latLngBounds(places);
  for (const corner of [bounds.getSouthWest(), bounds.getNorthEast()]) bounds.extend(corner.toBounds(margin));
  surveyMap.fit(bounds);
}

function showPoint(theme, row) {
  $(`#survey [data-of="${theme.number}"] input[value="${theme.kind[row]}"]:not(:checked)`)?.click();
  if (theme !== shownTheme) showTheme(theme);
  if (theme.place(row)) goTo([theme.place(row)], SPOT_MARGIN_M);
  choose(theme, row);
}

function showSpotOnMap(number) {
  showTheme(trees);
  choose(trees, null);
  goTo(
    data.spots[number - 1][1].map((row) => trees.place(row)),
    SPOT_MARGIN_M,
  );
}

// The lists.

function fill(details) {
  if ($("ol", details)) return;
  const { spot, of, kind } = details.dataset;
  if (spot) listPoints(details, trees, data.spots[spot - 1][1]);
  else listPoints(details, themes[of], themes[of].kinds[kind].rows);
}

function showSpots(spots) {
  for (const details of spots) {
    details.hidden = false;
    const [, rows] = data.spots[details.dataset.spot - 1];
    const strip = $("summary .photos", details);
    strip.replaceChildren(...rows.slice(0, 3).flatMap((row) => thumbnails(row).slice(0, 1)));
  }
  const left = $$("#work details[hidden]").length;
  Object.assign($("#more-spots"), { hidden: !left, textContent: counted(left, "more spot") });
}

function showSpotInList(number) {
  const details = $(`#work [data-spot="${number}"]`);
  showSpots([details]);
  choose(trees, null);
  details.open = true;
  fill(details);
  details.scrollIntoView();
}

function showResults() {
  const typed = $("#search input").value;
  const found = search(typed, MOST_RESULTS, shownTheme);
  $("#results").replaceChildren(...found.map((point) => describe(fromTemplate("result"), ...point)));
  if (typed.trim() && !found.length) $("#results").append(element("p", { textContent: "No tree matches." }));
  return found;
}

// Selecting and copying works on any page. The newer clipboard needs HTTPS.
function copy(button) {
  getSelection().selectAllChildren($(".position", button.parentElement));
  button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

async function saveGpx() {
  const packed = Uint8Array.from(atob(embedded("gpx")), (letter) => letter.charCodeAt(0));
  const text = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const file = await new Response(text, { headers: { "Content-Type": "application/gpx+xml" } }).blob();
  element("a", { href: URL.createObjectURL(file), download: "work-list.gpx" }).click();
}

// What each button does.
const ACTIONS = {
  copy,
  "save-gpx": saveGpx,
  print: () => print(),
  close: () => choose(shownTheme, null),
  whole: () => surveyMap.showAll(),
  "spot-on-map": (button) => showSpotOnMap(button.value),
  "spot-in-list": (button) => showSpotInList(button.value),
  "more-spots": () => showSpots($$("#work details[hidden]").slice(0, LISTED_AT_ONCE)),
  stand: (button) => goTo(data.stands[button.value].rings.flat(), 1),
  point(button) {
    const { theme, row } = button.closest("[data-row]").dataset;
    $("#results").replaceChildren();
    showPoint(themes[theme], Number(row));
  },
  theme(button) {
    showTheme(themes[button.value]);
    $("#survey").scrollIntoView();
  },
};

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-do]");
  if (button) ACTIONS[button.dataset.do](button);
  else if (!target.closest("#search")) $("#results")?.replaceChildren();
});
document.addEventListener("toggle", ({ target }) => target.matches("details[open]") && fill(target), true);
$("#viewer").addEventListener("click", ({ target }) => target.closest(".next") || $("#viewer").close());
if (data.spots.length) showSpots($$("#work details:not([hidden])"));
for (const slot of $$("[data-symbol]")) {
  const [theme, kind, doubtful] = slot.dataset.symbol.split(" ");
  slot.replaceChildren(symbol(themes[theme].kinds[kind], Boolean(doubtful)));
}

// A browser may remember a box's state from before a reload, so each is reset.
for (const box of $$(".counts input")) {
  box.checked = true;
  box.addEventListener("change", () => {
    shownTheme.kinds[box.value].shown = box.checked;
    showTheme(shownTheme);
  });
}
for (const radio of $$("#themes input")) {
  radio.checked = radio.defaultChecked;
  radio.addEventListener("change", () => showTheme(themes[radio.value]));
}

if (surveyMap) {
  for (const box of $$("#key input")) {
    box.checked = box.defaultChecked;
    surveyMap.showLayer(box.value, box.checked);
    box.addEventListener("change", () => surveyMap.showLayer(box.value, box.checked));
  }
  surveyMap.map.on("moveend", sayWhatIsHidden);
  $("#search input").addEventListener("input", showResults);
  $("#search").addEventListener("submit", (event) => {
    event.preventDefault();
    const [first] = showResults();
    if (first) $("#results button").click();
  });
  addEventListener(
    "keydown",
    ({ key }) => key === "Escape" && !$("#viewer").open && choose(shownTheme, null),
  );
  addEventListener("beforeprint", () => surveyMap.beforePrint());
  addEventListener("afterprint", () => surveyMap.afterPrint());
}

// Short lists are printed in full.
let openedToPrint = [];
addEventListener("beforeprint", () => {
  openedToPrint = $$("details.short:not([open])");
  for (const details of openedToPrint) {
    if (details.dataset.spot) showSpots([details]);
    details.open = true;
    fill(details);
    for (const more = $(".more", details); !more.hidden;) more.click();
  }
});
addEventListener("afterprint", () => openedToPrint.forEach((details) => (details.open = false)));
