// Questions that must be answered before the page goes on, and an image at full size.

import { byId, element } from "./dom.js";
import { pictureUrl, store } from "./store.js";

/** Resolves to the option that was chosen, or to null. */
export function choose(title, text, options) {
  const dialog = byId("question");
  byId("question-title").textContent = title;
  byId("question-text").textContent = text;
  const buttons = options.map((option, place) => element("button", { value: place, className: options.length < 3 && !place ? "primary" : "" }, option));
  byId("question-options").replaceChildren(...buttons, element("button", { value: "" }, "Cancel"));
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(options[dialog.returnValue] ?? null)));
}

export function showFullSize() {
  const { image } = store.cursor;
  if (!image || image.status === "unreadable") return;
  const picture = element("img", { src: pictureUrl("full", image.id), alt: image.name });
  picture.onclick = () => picture.classList.toggle("actual");
  byId("viewer-name").textContent = image.name;
  byId("viewer-frame").replaceChildren(picture);
  byId("viewer").showModal();
}
