// The images, as tiles. Only those near the screen exist, however long the list is.

import { showFullSize } from "./dialogs.js";
import { byId, drawList, element, percent, setText } from "./dom.js";
import { IMAGES_TYPE } from "./files.js";
import { extendTo, inTurn, moveTo, selected, toggle } from "./selection.js";
import { canAnswer, hasConfidence, imageAt, listLength, onChange, pictureUrl, store, unknownTitle, withAnswer } from "./store.js";
import { refresh } from "./sync.js";

const GAP = 10;
const CAPTION_HEIGHT = 30;
const SPARE_ROWS = 2; // drawn beyond each edge of the screen
const SPARE_IMAGES = 120; // fetched beyond those
const grid = byId("grid");
const tiles = byId("tiles");
let columns = 1;
let dragged = [];

export const columnCount = () => columns;
export const draggedImages = () => dragged;

const BADGES = {
  guessed: (image) => (hasConfidence() ? percent(image.ranked[0][1]) : "Similar"),
  doubtful: (image) => percent(image.ranked[0][1]),
  unknown: unknownTitle,
  rejected: () => "✓ Answered",
  confirmed: () => "✓ Confirmed",
  unreadable: () => "Unreadable",
  twice: () => "In two classes",
};

function caption({ status, label, name, ranked }) {
  if (status === "rejected") return "None of these";
  if (status === "unknown" && store.server.defects) return "Faulty?";
  if (status === "unknown") return store.server.classes.length > 1 ? `${ranked[0][0]}?` : `Not like ${ranked[0][0]}`;
  if (status === "waiting" && store.step === "teach") return "Name it";
  return status === "unreadable" ? name : label ?? name;
}

function draw() {
  const available = tiles.clientWidth;
  const smallest = available < 500 ? 104 : store.step === "teach" ? 152 : 136;
  columns = Math.max(1, Math.floor((available + GAP) / (smallest + GAP)));
  const width = (available + GAP) / columns - GAP;
  const height = Math.round(0.85 * width) + CAPTION_HEIGHT;
  const topOf = (place) => Math.floor(place / columns) * (height + GAP);
  tiles.style.height = `${topOf(listLength() + columns - 1)}px`;
  if (store.mustScroll && available) {
    const top = topOf(store.cursor.place);
    grid.scrollTop = Math.min(top, Math.max(grid.scrollTop, top + height + 3 * GAP - grid.clientHeight));
    store.mustScroll = !store.isListed;
  }

  const rowAt = (y) => Math.floor(y / (height + GAP));
  const first = Math.max(0, rowAt(grid.scrollTop) - SPARE_ROWS) * columns;
  const end = Math.min(listLength(), (rowAt(grid.scrollTop + grid.clientHeight) + 1 + SPARE_ROWS) * columns);
  const places = Array.from({ length: Math.max(0, end - first) }, (_, offset) => first + offset);
  fetchAround(first, end);
  drawList(tiles, places, (place) => imageAt(place)?.id ?? place, newTile, (tile, place) => {
    const translate = `${(place % columns) * (width + GAP)}px ${topOf(place)}px`;
    Object.assign(tile.style, { width: `${width}px`, height: `${height}px`, translate });
    Object.assign(tile, { place, ariaPosInSet: place + 1, ariaSetSize: listLength() });
    if (imageAt(place)) drawTile(tile, withAnswer(imageAt(place)));
  });
  grid.setAttribute("aria-activedescendant", `tile-${store.cursor.image?.id}`);
  grid.classList.toggle("ticking", store.ticked.size > 0);
}

function fetchAround(first, end) {
  const { start, count } = store.window;
  const margin = SPARE_IMAGES / 2;
  if (!store.isListed || (start <= Math.max(0, first - margin) && Math.min(listLength(), end + margin) <= start + count)) return;
  store.window = { start: Math.max(0, first - SPARE_IMAGES), count: end - first + 2 * SPARE_IMAGES };
  refresh();
}

function drawTile(tile, image) {
  const [picture, badge, name] = tile.children;
  const isCursor = image.id === store.cursor.image?.id;
  const isSkipped = image.skipped && store.step === "check" && !["confirmed", "rejected"].includes(image.status);
  const source = image.status === "unreadable" ? "" : pictureUrl("thumbnail", image.id);
  if (picture.source !== source) {
    picture.replaceChildren(source ? element("img", { src: source, alt: "", draggable: false, decoding: "async" }) : image.note);
    picture.source = source;
  }
  setText(badge, isSkipped ? "Skipped" : BADGES[image.status]?.(image) ?? "");
  setText(name, caption(image));
  tile.className = `tile ${isSkipped ? "waiting" : image.status}${isCursor ? " cursor" : ""}${image.isLeaving ? " leaving" : ""}`;
  tile.ariaSelected = store.ticked.size ? store.ticked.has(image.id) : isCursor;
  tile.draggable = canAnswer();
}

function newTile(place) {
  const image = imageAt(place);
  if (!image) return element("div", { className: "tile" });
  const parts = ["picture", "badge", "name", "tick"].map((className) => element("span", { className }));
  const tile = element("div", { id: `tile-${image.id}`, role: "option", title: image.name }, ...parts);
  tile.onclick = (event) =>
    inTurn(() => {
      if (event.shiftKey) return extendTo(tile.place);
      const adds = event.ctrlKey || event.metaKey;
      if (adds && !store.ticked.size && tile.place !== store.cursor.place) toggle(store.cursor.place);
      return adds || event.target.matches(".tick") ? toggle(tile.place) : moveTo(tile.place);
    });
  tile.ondblclick = (event) => event.target.matches(".tick") || inTurn(showFullSize);
  tile.ondragstart = (event) => {
    dragged = store.ticked.has(image.id) ? selected() : [imageAt(tile.place)];
    event.dataTransfer.setData(IMAGES_TYPE, String(dragged.length));
  };
  return tile;
}

grid.onscroll = draw;
new ResizeObserver(() => store.server && draw()).observe(grid);
onChange(draw);
