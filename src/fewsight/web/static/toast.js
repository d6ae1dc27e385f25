// One message at a time, at the foot of the images.

import { byId } from "./dom.js";
import { onChange } from "./store.js";

const MILLISECONDS_SHOWN = 6000;
let timer;
let isStillCurrent = () => true;

export function hideToast() {
  byId("toast").hidden = true;
}

export function hideFailure() {
  if (byId("toast").className === "failure") hideToast();
}

/** A failure, or a message of several lines, stays until the user does something else. `action`: [title, function]. */
export function toast(text, { failure = false, action = null, isCurrent = () => true } = {}) {
  clearTimeout(timer);
  isStillCurrent = isCurrent;
  Object.assign(byId("toast"), { hidden: false, className: failure ? "failure" : "" });
  byId("toast-text").textContent = text;
  const [textContent, act] = action || [];
  Object.assign(byId("toast-action"), { hidden: !action || !isCurrent(), textContent, onclick: () => (hideToast(), act()) });
  if (!failure && !text.includes("\n")) timer = setTimeout(hideToast, MILLISECONDS_SHOWN);
}

export const report = (error) => toast(error.message, { failure: true });

byId("toast-close").onclick = hideToast;
document.addEventListener("click", ({ target }) => byId("toast").contains(target) || hideFailure(), { capture: true });
onChange(() => (byId("toast-action").hidden ||= !isStillCurrent()));
