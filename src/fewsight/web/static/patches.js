// The map over the selected image: where its defect is, or which patches decided its label.

import { byId, setText } from "./dom.js";
import { onChange, store } from "./store.js";

const PAUSE_MILLISECONDS = 250; // so that passing over an image starts no work
const [overlay, note, option] = ["patches", "patches-note", "show-patches"].map(byId);
let timer;
let wanted = null;
let isLoading = false;
let showedDefects = false;

function draw() {
  const { ready, defects, undo, look } = store.server;
  const { image } = store.cursor;
  // A defect's map is quick. The deciding patches take seconds of every core, so they wait to be asked for.
  if (defects !== showedDefects) option.checked = showedDefects = defects;
  setText(byId("patches-title"), defects ? "Defect map" : "Show why");
  const canExplain = ready && image?.name && image.status !== "unreadable" && !store.ticked.size;
  option.parentElement.hidden = !canExplain;
  const source = canExplain && option.checked ? `page/patches/${image.id}?after=${undo?.id}&look=${look}` : null;
  if (source === wanted) return;
  wanted = source;
  overlay.hidden = true;
  Object.assign(note, { hidden: !wanted, textContent: "Drawing the map…" });
  clearTimeout(timer);
  timer = setTimeout(load, PAUSE_MILLISECONDS);
}

/** One request at a time, since the server finishes each that it has begun. */
async function load() {
  if (isLoading || !wanted) return;
  const source = (overlay.src = wanted);
  isLoading = true;
  const isDrawn = await overlay.decode().then(() => true, () => false);
  isLoading = false;
  if (source !== wanted) return load();
  overlay.hidden = !isDrawn;
  note.textContent = !isDrawn ? "There is no map for this image." : store.server.defects ? "Red: where it differs from the good parts" : "Lit: what decided the label";
}

option.onchange = draw;
onChange(draw);
