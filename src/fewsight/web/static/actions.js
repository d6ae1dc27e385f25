// All that is asked of the server.

import { byId, counted } from "./dom.js";
import { advance, reveal, store, update } from "./store.js";
import { hideFailure, toast } from "./toast.js";

const POLL_MILLISECONDS = 800;
const FILES_AT_ONCE = 50;
const FORM_OVERHEAD_BYTES = 200_000;
let poll;
let latestRefresh = 0;
let isOutOfTouch = false;
let uploads = Promise.resolve();
let edits = Promise.resolve();
let editsQueued = 0;
let failures = 0;
let afterUndo = null; // while an undo is under way, what has been asked for since

async function ask(route, request) {
  const response = await fetch(`page/${route}`, request).catch(() => {
    throw new Error("The server does not answer. Is fewsight serve still running?");
  });
  const answer = await response.json().catch(() => ({ detail: response.statusText }));
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

const report = (error) => toast(error.message, { failure: true });

/** `mustShow`: draw the answer even if a later one is on its way. */
export async function refresh(mustShow = false) {
  clearTimeout(poll);
  const number = ++latestRefresh;
  const server = await ask("state").catch(report);
  if (server && isOutOfTouch) hideFailure();
  isOutOfTouch = !server;
  if (!server || (number !== latestRefresh && !mustShow)) return;
  // While labels are still coming, stay at the head of the list unless the user has left it.
  const atHead = store.selected === store.shown[0] && (store.sending || isLabelling()) && !editsQueued;
  update(atHead ? { server, selected: null } : { server });
  if (isLabelling()) poll = setTimeout(refresh, POLL_MILLISECONDS);
}

export const isLabelling = () => store.server?.ready && store.server.images.some((image) => image.status === "waiting");

/** Edits run in the order asked. `work` is told whether one ahead of it failed. Resolves to whether it was done. */
function enqueue(work) {
  const failuresBefore = failures;
  document.body.classList.toggle("busy", ++editsQueued > 0);
  edits = edits.then(async () => {
    try {
      await work(failures > failuresBefore);
      return true;
    } catch (error) {
      failures++;
      report(error);
      await refresh(true);
      return false;
    } finally {
      document.body.classList.toggle("busy", --editsQueued > 0);
    }
  });
  return edits;
}

async function post(route, fields = {}) {
  const answer = await ask(route, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(fields) });
  await refresh(true);
  return answer;
}

const edit = (route, fields) =>
  enqueue(async (followsFailure) => {
    await post(route, fields);
    // The user has not had time to read of the failure.
    if (!followsFailure) toast(store.server.undo, { undoable: true });
  });

/** The selection moves on at once, so that the next key is for an image that is in view. */
async function editSelected(route, fields) {
  const file = store.selected.id;
  store.pending.push(file);
  advance();
  await edit(route, { file, ...fields });
  store.pending.splice(store.pending.indexOf(file), 1);
}

/** What is asked for during an undo is meant for the image that it restores. */
export function inTurn(action) {
  if (afterUndo) afterUndo.push(action);
  else action();
}

export async function undo() {
  if (afterUndo) return inTurn(undo);
  afterUndo = [];
  await enqueue(async (followsFailure) => {
    const lastEdit = store.server.undo;
    // After a failure it would take back an earlier edit than the one meant.
    if (followsFailure || !lastEdit) return;
    reveal((await post("undo")).restored);
    toast(`Undone: ${lastEdit}`);
    byId("grid").querySelector("[aria-selected=true]")?.scrollIntoView({ block: "nearest" });
  });
  const waiting = afterUndo;
  afterUndo = null;
  waiting.forEach(inTurn);
}

export const addClass = (name) => edit("add-class", { name });
export const renameClass = (name, to) => edit("rename-class", { name, to });
export const removeClass = (name) => edit("remove-class", { name });
export const clearImages = () => edit("clear-images");
export const removeSelected = () => inTurn(() => store.selected && editSelected("remove"));

/** Without a label, confirms the image's own. */
export const labelSelected = (chosen) =>
  inTurn(() => {
    const image = store.selected;
    const label = chosen ?? image?.label;
    if (!image || !label || !store.server.editable || image.status === "unreadable") return;
    const isSettled = ["confirmed", "example"].includes(image.status) && label === image.label && !image.note;
    if (isSettled && !store.pending.includes(image.id)) advance();
    else editSelected("set-label", { label });
  });

/** files: [{ file, path, label }], where those without a label are images to be labelled. */
export function upload(files) {
  uploads = uploads.then(() => send(files));
}

async function send(files) {
  const mostBytes = store.server.limits.request_bytes - FORM_OVERHEAD_BYTES;
  const tooLarge = files.filter(({ file }) => file.size > mostBytes);
  const refused = tooLarge.map(({ path }) => `${path}: over ${store.server.limits.request_bytes / 1e6} MB`);
  const moved = [];
  let done = tooLarge.length;
  hideFailure();
  for (const batch of batches(files.filter((each) => !tooLarge.includes(each)), mostBytes)) {
    update({ sending: { done, total: files.length } });
    const [{ label }] = batch;
    const body = new FormData();
    if (label) body.append("label", label);
    for (const { file, path } of batch) body.append("files", file, path);
    try {
      const answer = await ask(label ? "add-examples" : "add-images", { method: "POST", body });
      refused.push(...answer.refused);
      moved.push(...(answer.moved ?? []));
    } catch (error) {
      refused.push(...batch.map(({ path }) => `${path}: ${error.message}`));
    }
    done += batch.length;
    await refresh();
  }
  update({ sending: null });
  const lines = moved.map((move) => `Moved ${move}`);
  if (refused.length) lines.unshift(`${counted(refused.length, "file")} left out:`, ...refused);
  if (lines.length) toast(lines.join("\n"), { failure: refused.length > 0, undoable: moved.length > 0 });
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
