// What the server last said, and what the user has chosen to look at.

export const DOUBTFUL_BELOW = 0.7;
export const CLASS_KEYS = "1234567890";

export const store = {
  server: null,
  filter: "all",
  label: null, // show this class only
  order: "doubt",
  shown: [],
  selected: null,
  sending: null, // { done, total } during an upload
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

/** `advance`: the selected image has been dealt with, so go to the one that is now next. */
export function update(changes = {}, advance = false) {
  const before = store.selected;
  const place = Math.max(0, store.shown.indexOf(before));
  Object.assign(store, changes);
  if (!store.server) return;
  if (!store.server.classes.some(({ name }) => name === store.label)) store.label = null;
  const rank = RANKS[store.order];
  const shown = picked(store.filter).sort((one, other) => rank(one) - rank(other));

  const same = shown.find((image) => image.id === store.selected?.id);
  const next = shown[Math.min(place + (shown[place] === same), shown.length - 1)];
  store.selected = (store.selected ? (advance ? next : same ?? next) : shown[0]) ?? null;
  store.shown = shown;
  for (const listener of listeners) listener();
}

/** Look at something else, from its start. */
export const browse = (changes) => update({ ...changes, selected: null });
