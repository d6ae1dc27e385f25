// Sending files. They travel in many requests, and are added in one edit once all have arrived.

import { choose } from "./dialogs.js";
import { counted, randomToken } from "./dom.js";
import { edit, hasQueuedEdits, reportFailure } from "./edits.js";
import { post } from "./server.js";
import { store, update } from "./store.js";
import { EVERYTHING, browse } from "./sync.js";
import { hideToast, toast } from "./toast.js";

const FILES_AT_ONCE = 50;
const FORM_OVERHEAD_BYTES = 200_000;
const drops = []; // under way or waiting, each { token, label, done, total, cancel }
let queue = Promise.resolve();

export const addImages = (files) => start(files, "images");
export const addClassFolders = (files) => start(files, "classes");
export const addExamples = (files, label) => start(files, "examples", label);

/** A drop follows its class through a rename or a merge. */
export function redirectDrops(name, to) {
  for (const drop of drops) if (drop.label === name) drop.label = to;
}

function start(files, kind, label) {
  const drop = { token: randomToken(), kind, label, done: 0, total: 0, isCancelled: false };
  drop.cancel = () => {
    drop.isCancelled = true;
    showProgress();
    toast("Stopped. None of those files was added.");
  };
  drops.push(drop);
  hideToast();
  showProgress();
  queue = queue.then(async () => {
    try {
      await send(drop, await files);
    } catch (error) {
      reportFailure(new Error(`No file was added. ${error.message}`, { cause: error.cause }));
    }
    drops.splice(drops.indexOf(drop), 1);
    showProgress();
    post(`drops/${drop.token}/cancel`).catch(() => {}); // the server clears up by itself in the end
  });
}

const showProgress = () => update({ sending: drops.findLast((drop) => !drop.isCancelled && !drop.hasArrived) ?? null });

async function send(drop, files) {
  if (drop.kind === "examples" && !(await settleKind(drop, files))) return;
  const mostBytes = store.server.limits.request_bytes - FORM_OVERHEAD_BYTES;
  const tooLarge = files.filter(({ file }) => file.size > mostBytes).map(({ path }) => path);
  const refused = [];
  let sent = 0;
  drop.total = files.length - tooLarge.length;
  for (const batch of batches(files.filter(({ file }) => file.size <= mostBytes), mostBytes)) {
    if (drop.isCancelled) return;
    const body = new FormData();
    for (const { file, path } of batch) body.append("files", file, path);
    const answer = await post(`drops/${drop.token}/files`, body);
    refused.push(...answer.refused);
    sent += answer.kept;
    drop.done += batch.length;
    showProgress();
  }
  if (drop.isCancelled) return;
  drop.hasArrived = true;
  showProgress();
  const remarks = [leftOut(refused, "that are no pictures"), leftOut(tooLarge, `over ${store.server.limits.request_bytes / 1e6} MB`)].flat();
  if (!sent) return toast(["There were no pictures to add.", ...remarks].join("\n"), { failure: true });
  const showNewImages = () => browse({ ...EVERYTHING, step: store.server.ready || !store.server.editable ? "review" : "teach" });
  await edit(`drops/${drop.token}/${drop.kind}`, () => ({ sent, label: drop.label }), { remarks, onDone: drop.kind === "images" ? showNewImages : null });
}

/** Folders that are dropped on one class may be meant as classes of their own. Resolves to false if cancelled. */
async function settleKind(drop, files) {
  const visible = files.map(({ path }) => path.split("/")).filter((parts) => !parts.some((part) => part.startsWith(".")));
  const folders = new Set(visible.filter((parts) => parts.length > 1).map((parts) => parts.slice(0, -1).join("/")));
  if (folders.size < 2) return true;
  const options = ["A class for each folder", `All in ${drop.label}`];
  const choice = await choose("Is each folder a class?", `These files come from ${counted(folders.size, "folder")}.`, options);
  if (choice === options[0]) drop.kind = "classes";
  return choice !== null;
}

function leftOut(paths, kind) {
  const names = `${paths.slice(0, 3).join(", ")}${paths.length > 3 ? ` and ${paths.length - 3} more` : ""}`;
  return paths.length ? `Left out files ${kind}: ${names}.` : [];
}

function* batches(files, mostBytes) {
  let batch = [];
  let bytes = 0;
  for (const each of files) {
    if (batch.length === FILES_AT_ONCE || bytes + each.file.size > mostBytes) {
      yield batch;
      [batch, bytes] = [[], 0];
    }
    batch.push(each);
    bytes += each.file.size;
  }
  if (batch.length) yield batch;
}

window.addEventListener("beforeunload", (event) => (drops.length || hasQueuedEdits()) && event.preventDefault());
window.addEventListener("pagehide", () => drops.forEach(({ token, hasArrived }) => hasArrived || navigator.sendBeacon(`page/drops/${token}/cancel`)));
