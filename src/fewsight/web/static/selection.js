// Which images are selected: the one under the cursor, or those that are ticked.

import { get } from "./server.js";
import { imageAt, isOpen, listLength, store, update, view } from "./store.js";
import { EVERYTHING, browse, refresh } from "./sync.js";
import { report } from "./toast.js";

let turns = Promise.resolve();

/** Commands run in the order given, each on the selection that the one before it left. */
export function inTurn(command) {
  return (turns = turns.then(command).catch(report));
}

export const selected = () => (store.ticked.size ? [...store.ticked.values()] : [store.cursor.image].filter(Boolean));

export async function moveTo(wanted, ticked = new Map()) {
  const place = Math.max(0, Math.min(wanted, listLength() - 1));
  update({ cursor: { place, image: imageAt(place) }, ticked, hasMoved: true, mustScroll: true });
  if (!store.cursor.image) await refresh();
}

/** The selection has been dealt with. In a round, the next image is the next that lacks an answer. */
export function advance() {
  const { place } = store.cursor;
  if (store.step === "review") return moveTo(place + 1);
  const { start, images } = store.server.list;
  const open = images.flatMap((image, at) => (isOpen(image) ? start + at : []));
  return moveTo(open.find((each) => each > place) ?? open[0] ?? place);
}

export function toggle(place) {
  const image = imageAt(place);
  const ticked = new Map(store.ticked);
  if (image && !ticked.delete(image.id)) ticked.set(image.id, image);
  return moveTo(place, ticked);
}

/** Add the images from the cursor to this place. */
export async function extendTo(wanted) {
  const place = Math.max(0, Math.min(wanted, listLength() - 1));
  const images = await listed(Math.min(place, store.cursor.place), Math.abs(place - store.cursor.place) + 1);
  return moveTo(place, new Map([...store.ticked, ...images.map((image) => [image.id, image])]));
}

export async function selectAll() {
  update({ ticked: new Map((await listed()).map((image) => [image.id, image])) });
}

export const listed = (start = 0, count = listLength()) => get("list", { ...view(), start, count });

/** Select an image, leaving the filter if that hides it. */
export async function reveal(id) {
  const seeking = () => ({ cursor: { place: store.cursor.place, image: { id } }, hasMoved: true });
  Object.assign(store, seeking(), { ticked: new Map() });
  await refresh();
  for (const filter of store.step === "review" ? ["all", "examples", "all"] : []) {
    if (store.cursor.image?.id !== id) await browse({ ...EVERYTHING, filter, ...seeking() });
  }
  update({ mustScroll: true });
}
