// All that is asked of the server.

import { counted } from "./dom.js";
import { store, update } from "./store.js";
import { toast } from "./toast.js";

const POLL_MILLISECONDS = 800;
const FILES_AT_ONCE = 50;
const FORM_OVERHEAD_BYTES = 200_000;
let poll;
let latestRefresh = 0;
let uploads = Promise.resolve();

async function ask(route, request) {
  const response = await fetch(`page/${route}`, request).catch(() => {
    throw new Error("The server does not answer. Is fewsight serve still running?");
  });
  const answer = await response.json().catch(() => ({ detail: response.statusText }));
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

const report = (error) => toast(error.message, { failure: true });

/** `dealtWith`: an image to move on from, unless the user has done so meanwhile. */
export async function refresh(dealtWith) {
  clearTimeout(poll);
  const number = ++latestRefresh;
  const server = await ask("state").catch(report);
  if (!server || (number !== latestRefresh && !dealtWith)) return;
  const advance = Boolean(dealtWith) && dealtWith.id === store.selected?.id;
  // While labels are still coming, stay at the head of the list unless the user has left it.
  const atHead = store.selected === store.shown[0] && (store.sending || isLabelling()) && !advance;
  update(atHead ? { server, selected: null } : { server }, advance);
  if (isLabelling()) poll = setTimeout(refresh, POLL_MILLISECONDS);
}

export const isLabelling = () => store.server?.ready && store.server.images.some((image) => image.status === "waiting");

/** Resolves to whether it was done. A second edit during the first is dropped: its image was not yet in view. */
async function edit(route, fields = {}, { dealtWith, message } = {}) {
  if (document.body.classList.contains("busy")) return false;
  document.body.classList.add("busy");
  try {
    await ask(route, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(fields) });
    await refresh(dealtWith);
    toast(message ?? store.server.undo, { undoable: !message });
    return true;
  } catch (error) {
    report(error);
    await refresh();
    return false;
  } finally {
    document.body.classList.remove("busy");
  }
}

export const addClass = (name) => edit("add-class", { name });
export const renameClass = (name, to) => edit("rename-class", { name, to });
export const removeClass = (name) => edit("remove-class", { name });
export const clearImages = () => edit("clear-images");
export const undo = () => store.server.undo && edit("undo", {}, { message: `Undone: ${store.server.undo}` });

export function removeSelected() {
  if (store.selected) edit("remove", { file: store.selected.id }, { dealtWith: store.selected });
}

export function labelSelected(label) {
  const image = store.selected;
  if (!image || label === undefined || !store.server.editable || image.status === "unreadable") return;
  const isSettled = ["confirmed", "example"].includes(image.status) && label === image.label && !image.note;
  if (isSettled) update({}, true);
  else edit("set-label", { file: image.id, label }, { dealtWith: image });
}

/** files: [{ file, path, label }], where those without a label are images to be labelled. */
export function upload(files) {
  uploads = uploads.then(() => send(files));
}

async function send(files) {
  const mostBytes = store.server.limits.request_bytes - FORM_OVERHEAD_BYTES;
  const tooLarge = files.filter(({ file }) => file.size > mostBytes);
  const refused = tooLarge.map(({ path }) => `${path}: over ${store.server.limits.request_bytes / 1e6} MB`);
  let done = tooLarge.length;
  for (const batch of batches(files.filter((each) => !tooLarge.includes(each)), mostBytes)) {
    update({ sending: { done, total: files.length } });
    const [{ label }] = batch;
    const body = new FormData();
    if (label) body.append("label", label);
    for (const { file, path } of batch) body.append("files", file, path);
    try {
      refused.push(...(await ask(label ? "add-examples" : "add-images", { method: "POST", body })).refused);
    } catch (error) {
      refused.push(...batch.map(({ path }) => `${path}: ${error.message}`));
    }
    done += batch.length;
    await refresh();
  }
  update({ sending: null });
  if (refused.length) toast(`${counted(refused.length, "file")} left out:\n${refused.join("\n")}`, { failure: true });
}

function* batches(files, mostBytes) {
  for (const group of Map.groupBy(files, ({ label }) => label).values()) {
    let batch = [];
    let bytes = 0;
    for (const each of group) {
      if (batch.length === FILES_AT_ONCE || bytes + each.file.size > mostBytes) {
        yield batch;
        [batch, bytes] = [[], 0];
      }
      batch.push(each);
      bytes += each.file.size;
    }
    yield batch;
  }
}
