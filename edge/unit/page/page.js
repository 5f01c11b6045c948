// The verdict, the camera's picture and the rows of `treescout check`.

import { showGround, showMosaic, showPosition, showTrees } from "./map.js";
import { ask, byId, duration, element, keep, number, press, pressed } from "./parts.js";
import { showSickTrees } from "./sick_trees.js";

const POLL_MS = 1000;
const SILENCE_MS = 5000; // an old "GO" must never pass for a new one
const OLD_S = 5; // an older picture has its age written over it
const LONG_CHARACTERS = 50; // of all the reasons: more would push the page off a phone's screen

let report = null;
let refused = false;
let heardAt = Date.now();
let camera = 0;
let takenAt = null;

function showBanner(title, grade, reasons) {
  const key = JSON.stringify([title, reasons]);
  if (byId("banner").dataset.shown === key) return; // a screen reader would say it again
  Object.assign(byId("banner"), { className: grade }).dataset.shown = key;
  byId("verdict").textContent = title;
  byId("reasons").className = reasons.join().length > LONG_CHARACTERS ? "long" : "";
  byId("reasons").replaceChildren(...reasons.map((reason) => element("li", reason)));
  document.title = `${title} · TreeScout`;
}

function showVerdict() {
  const silentMs = Date.now() - heardAt;
  const lost = silentMs > SILENCE_MS;
  document.querySelector("main").classList.toggle("stale", refused || lost || report?.state !== "surveying");
  if (refused) {
    showBanner("Wrong token", "no-go", ["Open the page with the token in unit.toml"]);
  } else if (lost) {
    const last = report?.state === "stopped" ? report.faults : [];
    showBanner("No contact", "no-go", [`For ${duration(silentMs / 1000)}`, ...last]);
  } else if (report) {
    showBanner(report.verdict.title, report.verdict.grade, report.verdict.reasons);
  }
}

function showAge() {
  const ageS = takenAt === null ? 0 : (Date.now() - takenAt) / 1000;
  Object.assign(byId("age"), { hidden: ageS < OLD_S, textContent: `${duration(ageS)} old` });
}

function showReport() {
  byId("copying").hidden = !report.copying;
  byId("next-camera").hidden = report.cameras.length < 2;
  byId("about").textContent =
    `${report.unit}: ${number(report.frames_used)} frames used in ${duration(report.running_s)}, into ${report.log}`;
  byId("findings").replaceChildren(
    ...report.findings.map(({ topic, grade, text }) => {
      const row = element("div", "", grade);
      row.append(element("dt", `${{ go: "✓", warn: "!", "no-go": "✗" }[grade]} ${topic}`), element("dd", text));
      return row;
    }),
  );
  showPosition(report.position);
}

async function showStatus() {
  const read = async (response) => (response.status === 401 ? { refused: true } : response.json());
  const answer = await ask("status.json", { brief: 1 }, read);
  if (!answer) return;
  refused = Boolean(answer.refused);
  if (!refused) [report, heardAt] = [answer, Date.now()];
  showVerdict();
  if (report?.state === "surveying") showReport();
}

const chosenView = () => ({ camera: report.cameras[camera], ...(pressed("live") && { live: 1 }) });

async function showFrame() {
  if (!report?.cameras.length) return;
  camera %= report.cameras.length;
  const view = chosenView();
  const read = async (response) =>
    response.ok ? { jpeg: await response.blob(), ageS: Number(response.headers.get("Age")) } : {};
  const picture = await ask("frame.jpg", view, read);
  if (!picture || JSON.stringify(view) !== JSON.stringify(chosenView())) return; // a button was pressed meanwhile
  const image = byId("frame");
  URL.revokeObjectURL(image.src);
  if (picture.jpeg) image.src = URL.createObjectURL(picture.jpeg);
  image.hidden = !picture.jpeg;
  takenAt = picture.jpeg ? Date.now() - 1000 * picture.ageS : null;
  const what = view.live || report.look_ages_s[camera] === null ? "newest frame" : "last frame used";
  byId("caption").textContent = `${view.camera && `${view.camera}: `}${picture.jpeg ? what : "no picture yet"}`;
  showAge();
}

byId("live").onclick = () => {
  press("live", !pressed("live"));
  showFrame();
};
byId("next-camera").onclick = () => {
  camera += 1;
  showFrame();
};

keep(showStatus, POLL_MS);
keep(showVerdict, POLL_MS / 2);
keep(showFrame, POLL_MS);
keep(showAge, POLL_MS);
for (const show of [showGround, showMosaic, showTrees, showSickTrees]) keep(show, 2 * POLL_MS);
