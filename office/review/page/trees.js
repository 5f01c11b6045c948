// Every tree of the log, kept in step with it, and the lists that a reviewer works through.

const NEAREST = 9;

// A tree stays on the list of the model's grade, so that a list does not shift as it is worked through.
const graded =
  (...healths) =>
  (tree) =>
    healths.includes(tree.modelHealth) || healths.includes(tree.health);

export const LISTS = {
  all: { name: "All trees", holds: () => true },
  sick: { name: "Damaged and dead", holds: graded("damaged", "dead") },
  dead: { name: "Dead", holds: graded("dead") },
  damaged: { name: "Damaged", holds: graded("damaged") },
  healthy: { name: "Healthy", holds: graded("healthy") },
  unrated: { name: "Unrated", holds: graded("unrated") },
  added: { name: "Added", holds: (tree) => tree.added },
  dropped: { name: "Rejected or merged", holds: (tree) => isDropped(tree) },
};

export const isDue = (tree) => tree.status === "due";
export const isDropped = (tree) => tree.status === "rejected" || tree.status === "merged";

export class Trees {
  byId = new Map();
  all = [];
  revision = null;
  #byDoubt = [];

  // `changes` is the server's answer: every tree, or those that changed since `revision`.
  update({ changed, rows, revision }) {
    this.revision = revision;
    const present = new Set(rows.map(([id]) => id));
    const gone = (changed ?? [...this.byId.keys()]).filter((id) => !present.has(id) && this.byId.delete(id));
    const known = this.byId.size;
    for (const row of rows) this.#set(row);
    if (gone.length || this.byId.size > known) {
      this.all = [...this.byId.values()];
      this.#byDoubt = [...this.all].sort((a, b) => (a.modelConfidence ?? 0) - (b.modelConfidence ?? 0));
    }
  }

  #set([id, latitude, longitude, crownM, health, modelHealth, modelConfidence, status]) {
    this.meridian ??= longitude;
    const place = L.latLng(latitude, this.near(longitude));
    const { x, y } = L.CRS.EPSG3857.latLngToPoint(place, 0);
    const tree = {
      id,
      place,
      x,
      y,
      crownM,
      health,
      modelHealth,
      modelConfidence,
      status,
      added: id.startsWith("added-"),
    };
    this.byId.set(id, Object.assign(this.byId.get(id) ?? tree, tree));
  }

  // The same meridian, on the survey's side of 180°.
  near(longitude) {
    const middle = this.meridian ?? longitude;
    return Math.abs(longitude - middle) > 180 ? longitude + 360 * Math.sign(middle - longitude) : longitude;
  }

  list(key, order) {
    return (order === "survey" ? this.all : this.#byDoubt).filter(LISTS[key].holds);
  }

  // The median crown of the nearest few trees.
  crownNear(place) {
    const { x, y } = L.CRS.EPSG3857.latLngToPoint(place, 0);
    const sized = this.all.filter((tree) => tree.crownM && !isDropped(tree));
    const byDistance = sized.map((tree) => [Math.hypot(tree.x - x, tree.y - y), tree.crownM]).sort(([a], [b]) => a - b);
    const crowns = byDistance
      .slice(0, NEAREST)
      .map(([, crownM]) => crownM)
      .sort((a, b) => a - b);
    return crowns[crowns.length >> 1];
  }
}

// The first unreviewed tree from `start` on, going round to the list's beginning.
export const firstDue = (list, start = 0) => list.find((tree, n) => n >= start && isDue(tree)) ?? list.find(isDue);

export function grade(tree) {
  if (isDropped(tree)) return tree.status === "merged" ? "merged" : "not a tree";
  const sure = isDue(tree) && tree.modelConfidence !== null && tree.health === tree.modelHealth;
  return sure ? `${tree.health}, ${Math.round(100 * tree.modelConfidence)}% sure` : tree.health;
}

export const colourClass = (tree) => (isDropped(tree) ? tree.status : tree.health);
