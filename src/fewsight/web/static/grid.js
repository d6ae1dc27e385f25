// The images, as tiles. Only those that have been scrolled to are made.

import { byId, element, percent } from "./dom.js";
import { onChange, statusClass, store, update } from "./store.js";

const TILES_AT_ONCE = 120;
const grid = byId("grid");
let tiles = new Map();
let reach = TILES_AT_ONCE;
let view;

const BADGES = {
  guessed: (image) => percent(image.confidence),
  unknown: () => "Unknown",
  confirmed: () => "✓ Confirmed",
  unreadable: () => "Unreadable",
  example: (image) => (image.note ? "In two classes" : ""),
  waiting: () => "",
};

function draw() {
  const newView = JSON.stringify([store.filter, store.label, store.order]);
  if (view !== newView) {
    [view, reach] = [newView, TILES_AT_ONCE];
    byId("images").scrollTop = 0;
  }
  reach = Math.max(reach, store.shown.indexOf(store.selected) + 1);
  const hadFocus = grid.contains(document.activeElement) || document.activeElement === byId("images");
  tiles = new Map(store.shown.slice(0, reach).map((image) => [image.id, tile(image)]));
  const wanted = [...tiles.values()];
  if (wanted.length !== grid.children.length || wanted.some((each, at) => each !== grid.children[at])) {
    grid.replaceChildren(...wanted);
  }
  if (hadFocus) tiles.get(store.selected?.id)?.focus({ preventScroll: true });
}

function tile(image) {
  const made = tiles.get(image.id) ?? newTile(image);
  const [picture, badge, caption] = made.children;
  const isSelected = image === store.selected;
  if (image.status === "unreadable") picture.replaceWith(element("span", { className: "blank" }, image.note));
  badge.textContent = BADGES[image.status](image);
  caption.textContent = image.status === "unreadable" ? image.name : image.label ?? image.name;
  if (image.status === "unknown") caption.append("?");
  return Object.assign(made, { className: `tile ${statusClass(image)}`, ariaSelected: isSelected, tabIndex: isSelected ? 0 : -1 });
}

function newTile(image) {
  return element(
    "div",
    { role: "option", title: image.name, onclick: () => update({ selected: image }) },
    element("img", { loading: "lazy", src: `page/thumbnail/${image.id}`, alt: "", draggable: false }),
    element("span", { className: "badge" }),
    element("span", { className: "name" }),
  );
}

export function focusSelected() {
  const selected = tiles.get(store.selected?.id);
  selected?.focus({ preventScroll: true });
  selected?.scrollIntoView({ block: "nearest" });
}

export function moveSelection(columns, rows) {
  const width = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  const place = store.shown.indexOf(store.selected) + columns + rows * width;
  update({ selected: store.shown[Math.max(0, Math.min(place, store.shown.length - 1))] });
  focusSelected();
}

const end = new IntersectionObserver(([{ isIntersecting }]) => {
  if (!isIntersecting || reach >= store.shown.length) return;
  reach += TILES_AT_ONCE;
  draw();
}, { rootMargin: "600px", scrollMargin: "600px" });

onChange(() => {
  draw();
  // Observing afresh reports the end again if it is still in view, as on a large screen.
  end.disconnect();
  end.observe(byId("grid-end"));
});
