// What the server last said, and what the user has chosen to look at.

import { randomToken } from "./dom.js";

export const NONE_OF_THESE = "none of these";

export const store = {
  server: null,
  step: "review", // or "teach", or "check"
  filter: "all",
  label: null, // show this class only
  order: "doubt",
  like: null, // the image that the others are compared with
  words: null,
  visit: randomToken(), // the server keeps the images in one order for as long as this stays
  isListed: false, // the server has answered for this visit
  window: { start: 0, count: 200 }, // the part of the list that is near the screen
  cursor: { place: 0, image: null }, // the selected image
  hasMoved: false,
  mustScroll: false, // to the cursor
  ticked: new Map(), // by id, when several images are selected
  pending: new Map(), // by id, the answers that are on their way to the server
  sending: null, // { done, total } during a drop
  showsSample: false, // in place of a finished check's figures
};

const listeners = [];
export const onChange = (listener) => listeners.push(listener);

export function update(changes = {}) {
  Object.assign(store, changes);
  if (store.server) for (const listener of listeners) listener();
}

/** The list that is looked at, as the server knows it. */
export function view() {
  const { step, filter, label, order, like, words, visit } = store;
  if (step !== "review") return { show: step === "teach" ? "questions" : "check" };
  return { show: filter, label, order, like: like?.id, words, visit };
}

export const listLength = () => (store.isListed ? store.server.list.total : 0);

export function imageAt(place) {
  return (store.isListed && store.server.list.images[place - store.server.list.start]) || null;
}

/** An image as it will be once its answer has reached the server. */
export const withAnswer = (image) => ({ ...image, ...store.pending.get(image.id) });

export const isAnswered = ({ status }) => ["confirmed", "rejected", "example"].includes(status);
export const isOpen = (image) => !isAnswered(withAnswer(image)) && image.status !== "unreadable" && !(store.step === "check" && withAnswer(image).skipped);
export const canAnswer = () => store.server.editable || store.step === "check";
export const unknownTitle = () => (store.server.defects ? "Suspect" : "Unknown");
/** With one class and no defects to look for, the confidence is always 1, and says nothing. */
export const hasConfidence = () => store.server.classes.length > 1 || store.server.defects;
export const pictureUrl = (size, id) => `page/image/${size}/${id}?look=${store.server.look}`;
