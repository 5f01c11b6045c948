// What every part of the page needs: elements, numbers, photos and the server.

export const byId = (id) => document.getElementById(id);
export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export async function ask(path, body) {
  const response = await fetch(path, body && { method: "POST", body: JSON.stringify(body) }).catch(() => {
    throw new Error("treescout review has stopped. Start it again.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

// Null for a damaged photo.
export function decoded({ jpeg, crown }) {
  const image = element("img", { src: `data:image/jpeg;base64,${jpeg}` });
  return image.decode().then(
    () => ({ image, crown }),
    () => null,
  );
}

// Each tree's facts, with up to `views` decoded photos.
export async function askForCards(trees, views) {
  const cards = await ask("cards", { ids: trees.map((tree) => tree.id), views });
  for (const card of cards) card.photos = (await Promise.all(card.photos.map(decoded))).filter(Boolean);
  return trees.map((tree) => cards.find((card) => card.tree_id === tree.id));
}

// The crown is marked by its box's corners alone, which hide none of it.
export function drawnPhoto({ image, crown }, sidePx) {
  const scale = sidePx / Math.max(image.width, image.height);
  const [width, height] = [image.width * scale, image.height * scale];
  const canvas = element("canvas", { width, height, role: "img", ariaLabel: "A photo of the tree" });
  const pen = Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" });
  pen.drawImage(image, 0, 0, width, height);
  if (crown.join() === "0,0,1,1") return canvas;
  const [left, top, right, bottom] = crown.map((share, n) => share * (n % 2 ? height : width));
  const arm = Math.min(right - left, bottom - top) / 7;
  for (const [x, across] of [
    [left, arm],
    [right, -arm],
  ]) {
    for (const [y, down] of [
      [top, arm],
      [bottom, -arm],
    ]) {
      pen.moveTo(x + across, y);
      pen.lineTo(x, y);
      pen.lineTo(x, y + down);
    }
  }
  Object.assign(pen, { strokeStyle: "#0008", lineWidth: sidePx / 70 }).stroke();
  Object.assign(pen, { strokeStyle: "#ffe119", lineWidth: sidePx / 140 }).stroke();
  return canvas;
}
