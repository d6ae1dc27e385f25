// What can be said of the selected images.

import { byId } from "./dom.js";
import { edit } from "./edits.js";
import { advance, inTurn, selected } from "./selection.js";
import { NONE_OF_THESE, canAnswer, isAnswered, store, update, withAnswer } from "./store.js";
import { toast } from "./toast.js";

/** The tiles change and the selection moves on at once, so that the next key is for an image that is in view. */
function send(route, fields, shown, { staysPut = false } = {}) {
  for (const [id, look] of shown) store.pending.set(id, look);
  edit(route, fields).then(() => {
    for (const [id, look] of shown) if (store.pending.get(id) === look) store.pending.delete(id);
    update();
  });
  return staysPut ? update({ ticked: new Map() }) : advance();
}

/** pairs: [image, label] */
function answer(pairs, options) {
  if (!pairs.length || !canAnswer()) return;
  const look = (label) => (label === NONE_OF_THESE ? { status: "rejected", label: null } : { status: "confirmed", label });
  const answers = Object.fromEntries(pairs.map(([{ id }, label]) => [id, label]));
  const shown = pairs.map(([{ id }, label]) => [id, look(label)]);
  return send(store.step === "check" ? "check/answer" : "label", { answers }, shown, options);
}

const readable = (images) => images.filter(({ status }) => status !== "unreadable");

export const labelSelected = (label) => inTurn(() => answer(readable(selected()).map((image) => [image, label])));

export function labelDragged(images, label) {
  const staysPut = !images.some(({ id }) => id === store.cursor.image?.id);
  return inTurn(() => answer(readable(images).map((image) => [image, label]), { staysPut }));
}

/** Accept each image's own label. An image without one is never given its nearest class: the user is asked. */
export const confirmSelected = () =>
  inTurn(() => {
    const open = readable(selected()).map(withAnswer).filter((image) => !isAnswered(image));
    const guessed = open.filter(({ label }) => label !== null);
    if (!canAnswer() || !selected().length) return;
    if (!open.length) return advance();
    if (!guessed.length) {
      toast(`Choose a class for ${open.length === 1 ? "this image" : "these images"}, or “None of these”.`);
      return byId("find-class").focus();
    }
    const done = answer(guessed.map((image) => [image, image.label]));
    const rest = open.filter(({ label }) => label === null);
    if (rest.length) update({ ticked: new Map(rest.map((image) => [image.id, image])) });
    return done;
  });

/** In a check, an image cannot be removed, only left without an answer. */
export const removeSelected = () =>
  inTurn(() => {
    const files = selected().map(({ id }) => id);
    const [route, look] = store.step === "check" ? ["check/skip", { skipped: true }] : ["remove", { isLeaving: true }];
    return files.length && send(route, { files }, files.map((id) => [id, look]));
  });
