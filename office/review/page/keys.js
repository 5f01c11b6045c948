// Turns clicks and keys into commands, and keeps slips from becoming any.

import { byId } from "./parts.js";

const DOUBLE_CLICK_MS = 500;
const KEY_BOUNCE_MS = 200;
const WORD_MS = 350; // X and U wait this long for another letter, which would make them part of a species
const STRAY_MS = 2000; // after a letter that has no tree to name, all keys are taken for the rest of its word
const REPEATING = ["back", "skip", "nextDue", "undo"];

// `press(button)` carries out a button's command. `onStray()` is called for typing that changes nothing.
export function listen(press, species, onStray) {
  let last = {};
  let waiting = null;
  let strayAt = -Infinity;

  function pressOnce(button, withinMs) {
    const now = performance.now();
    const again = button === last.button && now - last.time < withinMs && !REPEATING.includes(button.dataset.do);
    last = { button, time: now };
    if (!again && !button.disabled) press(button);
  }

  function endWaiting(carryOut) {
    const { button, timer } = waiting;
    clearTimeout(timer);
    waiting = null;
    if (carryOut) pressOnce(button, KEY_BOUNCE_MS);
  }

  for (const button of document.querySelectorAll("[data-do], [data-verdict]")) {
    button.addEventListener("click", (event) => {
      if (event.detail) button.blur(); // or Enter would press it again
      if (waiting) endWaiting(true);
      if (event.detail < 2 || button.dataset.do !== "undo") pressOnce(button, DOUBLE_CLICK_MS);
    });
  }

  document.addEventListener("pointerdown", () => (strayAt = -Infinity));
  document.addEventListener("keydown", (event) => {
    const { target, ctrlKey, metaKey } = event;
    const letter = /^\p{L}$/u.test(event.key);
    const key = letter ? event.key.toLowerCase() : event.key;
    if (target.matches("input, select") || document.querySelector("dialog[open]") || event.altKey) return;
    if (target.matches("button") && key === "Enter") return;
    if ((ctrlKey || metaKey) && (key !== "z" || event.shiftKey)) return;
    const button = document.querySelector(`[data-keys="${CSS.escape(ctrlKey || metaKey ? "u" : key)}"]`);
    if (!button && !letter) return;
    event.preventDefault();
    if (event.repeat && !key.startsWith("Arrow")) return; // a held key must not rule on trees that nobody saw
    const before = waiting && letter && !button ? waiting.letter : "";
    if (waiting) endWaiting(!before);
    if (performance.now() - strayAt < STRAY_MS || (!button && (before || key !== "g") && byId("species").disabled)) {
      strayAt = letter ? performance.now() : strayAt;
      onStray();
    } else if (button && letter && !ctrlKey && !metaKey) {
      waiting = { button, letter: event.key, timer: setTimeout(endWaiting, WORD_MS, true) };
    } else if (button) pressOnce(button, KEY_BOUNCE_MS);
    else if (!before && key === "g") byId("find").select();
    else if (!before && key === "s") species.begin("", event.key);
    else species.begin(before + event.key);
  });

  for (const dialog of document.querySelectorAll("dialog")) dialog.addEventListener("click", () => dialog.close());
}
