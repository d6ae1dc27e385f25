// What the server last said, and what the user has chosen to look at.

import { assignKeys } from "./classkeys.js";

export const DOUBTFUL_BELOW = 0.7;

export const store = {
  server: null,
  filter: "all",
  label: null, // show this class only
  order: "doubt",
  shown: [],
  selected: null,
  sending: null, // { done, total } during an upload
  pending: [], // the ids of the images whose edits are queued
  held: null, // { id, place } of the image that was moved on to
};

export const isGuess = (image) => image.status === "guessed" || image.status === "unknown";
export const isDoubtful = (image) => image.status === "guessed" && image.confidence < DOUBTFUL_BELOW;
export const statusClass = (image) => (isDoubtful(image) ? "doubtful" : image.status);

const withStatus = (status, images) => images.filter((image) => image.status === status);

export const FILTERS = {
  all: { title: "All", pick: ({ images }) => images },
  doubtful: { title: "Doubtful", pick: ({ images }) => images.filter(isDoubtful) },
  unknown: { title: "Unknown", pick: ({ images }) => withStatus("unknown", images) },
  confirmed: { title: "Confirmed", pick: ({ images }) => withStatus("confirmed", images) },
  unreadable: { title: "Unreadable", pick: (all) => withStatus("unreadable", [...all.images, ...all.examples]) },
  twice: { title: "In two classes", pick: ({ examples }) => withStatus("example", examples).filter(({ note }) => note) },
  examples: { title: "Examples", pick: ({ examples }) => examples },
};

// Confidence assumes a known class, so it says too little of an unknown image.
const trust = (image) => Math.min(image.confidence, image.status === "unknown" ? 0.5 : 1);
const guessesBy = (rank) => (image) => (isGuess(image) ? rank(image) : image.status === "waiting" ? 1e6 : 2e6);

// The server lists by name, and sorting is stable.
const RANKS = {
  doubt: guessesBy(trust),
  certainty: guessesBy((image) => -trust(image)),
  novelty: guessesBy((image) => -image.novelty),
  name: () => 0,
};

export function picked(filter) {
  return FILTERS[filter].pick(store.server).filter((image) => store.label === null || image.label === store.label);
}

const listeners = [];
export const onChange = (listener) => listeners.push(listener);

const isFree = ({ id }) => !store.pending.includes(id);

/** New scores must not carry off the image in view: the next after it should be the head of what is left. */
function holdInPlace(shown) {
  const from = shown.findIndex((image) => image.id === store.held?.id && isGuess(image));
  if (from < 0 || store.order === "name") return;
  const [image] = shown.splice(from, 1);
  const to = shown.indexOf(shown.filter(isFree)[store.held.place]);
  shown.splice(to < 0 ? shown.length : to, 0, image);
}

export function update(changes = {}) {
  const before = store.selected;
  const place = Math.max(0, store.shown.indexOf(before));
  Object.assign(store, changes);
  if (!store.server) return;
  if (!store.server.classes.some(({ name }) => name === store.label)) store.label = null;
  assignKeys(store.server.classes);
  const rank = RANKS[store.order];
  const shown = picked(store.filter).sort((one, other) => rank(one) - rank(other));
  holdInPlace(shown);

  const same = shown.find((image) => image.id === store.selected?.id);
  store.selected = (store.selected ? same ?? shown[Math.min(place, shown.length - 1)] : shown[0]) ?? null;
  store.shown = shown;
  for (const listener of listeners) listener();
}

/** Look at something else, from its start. */
export const browse = (changes) => update({ ...changes, selected: null, held: null });

/** The selected image has been dealt with. */
export function advance() {
  const next = store.shown.slice(store.shown.indexOf(store.selected) + 1).find(isFree);
  if (next) update({ selected: next, held: { id: next.id, place: store.shown.filter(isFree).indexOf(next) } });
}

/** Select an image, leaving the filter if that hides it. */
export function reveal(id) {
  const filter = [store.filter, "all", "examples"].find((name) => FILTERS[name].pick(store.server).some((each) => each.id === id));
  if (!filter) return;
  const label = picked(filter).some((each) => each.id === id) ? store.label : null;
  update({ filter, label, selected: { id }, held: null });
}
