"use strict";

const POLL_MS = 1000;
const ANSWER_MS = 4000;
const SILENCE_MS = 5000; // an old "Surveying" must never pass for a new one

const byId = (id) => document.getElementById(id);
const pressed = (id) => byId(id).getAttribute("aria-pressed") === "true";
const number = (value) => Math.round(value).toLocaleString("en");
const distance = (m) => (m < 1000 ? `${number(m)} m` : `${(m / 1000).toFixed(1)} km`);
const duration = (s) => (s < 120 ? `${number(s)} s` : s < 7200 ? `${number(s / 60)} min` : `${(s / 3600).toFixed(1)} h`);

let report = null;
let heardAt = Date.now();
let camera = 0;

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

async function fetched(path, read) {
  const abort = new AbortController();
  const timer = setTimeout(() => abort.abort(), ANSWER_MS);
  try {
    const response = await fetch(path, { signal: abort.signal });
    return response.ok ? await read(response) : null;
  } catch {
    return null;
  } finally {
    clearTimeout(timer);
  }
}

function showBanner(state, grade, lines) {
  const key = JSON.stringify([state, lines]);
  if (byId("banner").dataset.shown === key) return; // a screen reader would say it again
  Object.assign(byId("banner"), { className: grade }).dataset.shown = key;
  byId("state").textContent = state;
  byId("faults").replaceChildren(...lines.map((line) => element("li", line, line.length > 60 ? "minor" : "")));
  document.title = `${state} · TreeScout`;
}

function showState() {
  const silentMs = Date.now() - heardAt;
  const lost = silentMs > SILENCE_MS;
  document.querySelector("main").classList.toggle("stale", lost || report?.state !== "surveying");
  if (lost) {
    const last = report?.state === "stopped" ? report.faults : [];
    showBanner("No contact", "no-go", [`for ${duration(silentMs / 1000)}`, ...last]);
  } else if (report) {
    showBanner(report.verdict.title, report.verdict.grade, report.verdict.reasons);
  }
}

function showReport() {
  byId("copying").hidden = !report.copying;
  for (const [health, count] of Object.entries(report.trees ?? {})) byId(health).textContent = number(count);
  const gaps = `${number(report.gaps)} ${report.gaps === 1 ? "gap" : "gaps"}: ${distance(report.missed_m)} of`;
  byId("gaps").textContent = `${report.gaps ? gaps : "No gaps along"} ${distance(report.travelled_m)}`;
  byId("next").hidden = report.cameras.length < 2;
  byId("about").textContent =
    `${report.unit}: ${number(report.frames_used)} frames used in ${duration(report.running_s)}, into ${report.log}`;
  byId("findings").replaceChildren(
    ...report.findings.map(({ topic, grade, text }) => {
      const row = element("div", "", grade);
      row.append(element("dt", `${{ go: "✓", warn: "!", "no-go": "✗" }[grade]} ${topic}`), element("dd", text));
      return row;
    }),
  );
}

async function showImage(id, pathOf) {
  const path = pathOf();
  const blob = await fetched(path, (response) => response.blob());
  if (path !== pathOf()) return; // a button was pressed meanwhile
  const image = byId(id);
  if (blob) {
    URL.revokeObjectURL(image.src);
    image.src = URL.createObjectURL(blob);
  }
  if (blob || image.dataset.path !== path) image.hidden = !blob;
  image.dataset.path = path;
}

async function showFrame() {
  if (!report?.cameras.length) return;
  camera %= report.cameras.length;
  await showImage("frame", () => {
    const name = encodeURIComponent(report.cameras[camera] ?? "");
    return `frame.jpg?camera=${name}${pressed("live") ? "&live=1" : ""}`;
  });
  const [name, age] = [report.cameras[camera], report.look_ages_s[camera]];
  const what = pressed("live") || age === null ? "newest frame" : `last frame used, ${duration(age)} ago`;
  byId("caption").textContent = `${name ? `${name}: ` : ""}${byId("frame").hidden ? "no picture yet" : what}`;
}

const showMap = () => showImage("map", () => `map.svg${pressed("near") ? "?near=1" : ""}`);

async function showStatus() {
  const answer = await fetched("status.json", (response) => response.json());
  if (!answer) return;
  const first = !report;
  [report, heardAt] = [answer, Date.now()];
  showState();
  if (report.state === "surveying") showReport();
  if (first) showFrame();
}

async function keep(show, periodMs) {
  if (!document.hidden) await show();
  setTimeout(keep, periodMs, show, periodMs);
}

for (const [id, show] of [["live", showFrame], ["near", showMap]]) {
  byId(id).onclick = () => {
    byId(id).setAttribute("aria-pressed", !pressed(id));
    show();
  };
}
byId("next").onclick = () => {
  camera += 1;
  showFrame();
};

keep(showStatus, POLL_MS);
keep(showState, POLL_MS / 2);
keep(showFrame, POLL_MS);
keep(showMap, 2 * POLL_MS);
