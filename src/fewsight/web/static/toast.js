// One message at a time, at the edge of the page.

import { byId } from "./dom.js";

const MILLISECONDS_SHOWN = 5000;
let timer;

export function hideToast() {
  byId("toast").hidden = true;
}

export function hideFailure() {
  if (byId("toast").className === "failure") hideToast();
}

/** A failure stays until the user does something else. */
export function toast(text, { failure = false, undoable = false } = {}) {
  clearTimeout(timer);
  Object.assign(byId("toast"), { hidden: false, className: failure ? "failure" : "" });
  byId("toast-text").textContent = text;
  byId("toast-undo").hidden = !undoable;
  if (!failure) timer = setTimeout(hideToast, MILLISECONDS_SHOWN);
}

byId("toast-close").onclick = hideToast;
document.addEventListener("click", ({ target }) => byId("toast").contains(target) || hideFailure(), { capture: true });
