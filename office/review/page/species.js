// The species field and its list. What is typed is held until it is saved or dropped, and never changes tree.

import { byId, element } from "./parts.js";

const MOST_CHOICES = 200;

export class SpeciesField {
  #input = byId("species");
  #list = byId("choices");
  #saved = "";
  #swallowed = "";
  #active = -1;

  // `choices` are pairs of a name and its common name. `onSave` is called for Enter, or a choice.
  constructor(choices, onSave) {
    Object.assign(this, { choices, onSave });
    for (const type of ["focus", "click"]) this.#input.addEventListener(type, () => this.#offer());
    this.#input.addEventListener("input", () => this.#offer());
    this.#input.addEventListener("blur", () => this.#close());
    this.#input.addEventListener("keydown", (event) => this.#onKey(event));
    this.#list.addEventListener("mousedown", (event) => event.preventDefault()); // which would close it
  }

  // What was typed and is not yet saved, or null. A known name gets its usual letter case.
  get unsaved() {
    const typed = this.#typed();
    if (typed === this.#saved) return null;
    return this.choices.find(([name]) => name.toLowerCase() === typed.toLowerCase())?.[0] ?? typed;
  }

  // Shows the saved species of the trees in view, in place of whatever is there.
  reset(species = this.#saved) {
    this.#input.value = this.#saved = species ?? "";
    this.#swallowed = "";
    this.#markUnsaved();
  }

  remember(name) {
    if (name && !this.choices.some(([known]) => known === name)) this.choices.unshift([name, ""]);
  }

  // `letters` were typed before the field had the focus. `swallowed` is the key that asked for it.
  begin(letters, swallowed = "") {
    this.#input.focus();
    this.#swallowed = swallowed;
    if (letters) this.#input.value = letters;
    else this.#input.select();
    this.#offer();
  }

  // Somebody who types "spruce" without pressing S first has lost its first letter to that key.
  #typed() {
    const typed = this.#input.value.trim().replace(/\s+/g, " ");
    const begins = (text) =>
      this.choices.flat().some((name) => ` ${name.toLowerCase()} `.includes(` ${text.toLowerCase()} `));
    return this.#swallowed && typed && !begins(typed) && begins(this.#swallowed + typed)
      ? this.#swallowed + typed
      : typed;
  }

  #offer() {
    const wanted = this.unsaved === null ? "" : this.#typed().toLowerCase();
    const fitting = this.choices.filter((names) => names.some((name) => name.toLowerCase().includes(wanted)));
    const items = fitting.slice(0, MOST_CHOICES).map(([name, common]) => {
      const item = element("li", { role: "option" }, name, element("small", {}, common));
      item.addEventListener("click", () => this.#choose(name));
      return item;
    });
    this.#list.replaceChildren(...items);
    this.#list.hidden = !items.length;
    this.#input.ariaExpanded = items.length > 0;
    this.#active = -1;
    this.#markUnsaved();
  }

  #choose(name) {
    this.#input.value = name;
    this.#input.blur();
    this.onSave();
  }

  #close() {
    this.#list.hidden = true;
    this.#input.ariaExpanded = false;
  }

  #markUnsaved() {
    this.#input.classList.toggle("unsaved", this.unsaved !== null);
    byId("save-species").hidden = this.unsaved === null;
  }

  #onKey(event) {
    const items = [...this.#list.children];
    if (event.isComposing) return;
    if (event.key === "Escape") {
      this.reset();
      this.#input.blur();
    } else if (event.key === "Enter") {
      if (this.#active < 0) this.#choose(this.#input.value);
      else items[this.#active].click();
    } else if (event.key === "ArrowDown" || event.key === "ArrowUp") {
      event.preventDefault();
      this.#active = Math.min(Math.max(this.#active + (event.key === "ArrowDown" ? 1 : -1), -1), items.length - 1);
      items.forEach((item, n) => (item.ariaSelected = n === this.#active));
      items[this.#active]?.scrollIntoView({ block: "nearest" });
    }
  }
}
