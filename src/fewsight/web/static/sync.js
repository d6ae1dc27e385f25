// Keeping the store up to date with the server.

import { assignKeys } from "./classkeys.js";
import { randomToken } from "./dom.js";
import { get } from "./server.js";
import { imageAt, isOpen, listLength, store, update, view } from "./store.js";
import { hideFailure, toast } from "./toast.js";

const POLL_MILLISECONDS = { soon: 120, busy: 700, idle: 3000 };
let poll;
let latest = Promise.resolve();
let next = null;
let isOutOfTouch = false;

/** Resolves once an answer that was asked for after this call is shown. Calls that come together share one. */
export function refresh() {
  next ??= latest = latest.then(() => {
    next = null;
    return load();
  });
  return next;
}

/** Look at another list, from its start. */
export function browse(changes = {}) {
  const start = { cursor: { place: 0, image: null }, window: { ...store.window, start: 0 }, hasMoved: false, mustScroll: true };
  document.body.classList.remove("shows-classes"); // on a phone they cover the images
  update({ ...start, ticked: new Map(), showsSample: false, ...changes, visit: randomToken(), isListed: false });
  history.replaceState(null, "", `#${store.step}`);
  return refresh();
}

export const EVERYTHING = { step: "review", filter: "all", label: null, like: null, words: null };

async function load() {
  clearTimeout(poll);
  const { visit, cursor } = store;
  try {
    const server = await get("state", { ...view(), ...store.window, cursor: cursor.image?.id });
    if (isOutOfTouch) hideFailure();
    isOutOfTouch = false;
    if (visit === store.visit) show(server, cursor.image?.id);
  } catch (error) {
    // A click hides the message, but a list that stays empty needs it again.
    if (!isOutOfTouch || !store.isListed) toast(error.message, { failure: true });
    isOutOfTouch = Boolean(error.cause?.isSilent);
    if (!isOutOfTouch && (store.like || store.words)) browse({ like: null, words: null });
  }
  const { learning, choosing, busy } = isOutOfTouch ? {} : store.server?.progress ?? {};
  const pace = learning ? "soon" : choosing || busy ? "busy" : "idle";
  poll = setTimeout(refresh, POLL_MILLISECONDS[pace]);
}

function show(server, soughtId) {
  const wereArriving = store.server?.progress.waiting > 0 && store.step === "review";
  assignKeys(server.classes);
  Object.assign(store, { server, isListed: true });
  if (store.label !== null && !server.classes.some(({ name }) => name === store.label)) return browse({ label: null });
  update({ cursor: wereArriving && !store.hasMoved ? { place: 0, image: imageAt(0) } : followed(soughtId) });
}

/** The cursor stays on its image. If that has left the list, it goes to the next one to deal with. */
function followed(soughtId) {
  const { start, images, cursor: found } = store.server.list;
  const id = store.cursor.image?.id;
  const near = images.findIndex((image) => image.id === id);
  if (near >= 0) return { place: start + near, image: images[near] };
  if (id && id === found?.image.id) return found;
  if (id && id !== soughtId) return store.cursor;
  const isRound = store.step !== "review" && (id || !store.hasMoved);
  const place = isRound ? start + Math.max(0, images.findIndex(isOpen)) : Math.max(0, Math.min(store.cursor.place, listLength() - 1));
  store.mustScroll ||= isRound;
  return { place, image: imageAt(place) };
}
