// What the parts of the page share: its elements, their wording, and asking the unit.

const ANSWER_MS = 4000;

export const byId = (id) => document.getElementById(id);
export const pressed = (id) => byId(id).getAttribute("aria-pressed") === "true";
export const press = (id, down) => byId(id).setAttribute("aria-pressed", down);

export function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

export const number = (value) => Math.round(value).toLocaleString("en");
export const coordinates = ({ lat, lng }) => `${lat.toFixed(5)}, ${L.Util.wrapNum(lng, [-180, 180]).toFixed(5)}`;

export function duration(seconds) {
  if (seconds < 120) return `${number(seconds)} s`;
  return seconds < 7200 ? `${number(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

// What `read` makes of the unit's answer, or null if none comes in time.
export async function ask(path, query, read, patienceMs = ANSWER_MS) {
  const abort = new AbortController();
  const timer = setTimeout(() => abort.abort(), patienceMs);
  try {
    return await read(await fetch(`${path}?${new URLSearchParams(query)}`, { signal: abort.signal }));
  } catch {
    return null;
  } finally {
    clearTimeout(timer);
  }
}

// For what comes from the log, which can take a small computer a while.
export const askLog = (path, query = {}) =>
  ask(path, query, (response) => (response.ok ? response.json() : null), 8 * ANSWER_MS);

// Calls `show` again and again, for as long as the page is in sight.
export async function keep(show, periodMs) {
  try {
    if (!document.hidden) await show();
  } finally {
    setTimeout(keep, periodMs, show, periodMs);
  }
}
