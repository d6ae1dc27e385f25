// Edits, made in the order asked, and their undoing.

import { choose } from "./dialogs.js";
import { counted } from "./dom.js";
import { inTurn, reveal } from "./selection.js";
import { get, post } from "./server.js";
import { store, update } from "./store.js";
import { refresh } from "./sync.js";
import { report, toast } from "./toast.js";

let queue = Promise.resolve();
let queued = 0;
let failures = 0;

export const editsDone = () => queue;
export const hasQueuedEdits = () => queued > 0;

/** Run some work after all that is queued, then show the server's state. Resolves to its answer, or to null. */
function enqueue(work, onFailure) {
  const failuresBefore = failures;
  document.body.ariaBusy = ++queued > 0;
  return (queue = queue.then(async () => {
    const answer = await work(failures > failuresBefore).catch((error) => {
      failures++;
      if (!onFailure?.(error)) reportFailure(error);
      return null;
    });
    await refresh();
    document.body.ariaBusy = --queued > 0;
    update();
    return answer;
  }));
}

export function reportFailure(error) {
  if (error.cause?.trashFull) toast(error.message, { failure: true, action: ["Empty the trash", emptyTrash] });
  else report(error);
}

/**
 * `fields` may be a function, which is called when the edit's turn comes.
 * `onDone` runs before the page is redrawn. `onFailure` returns true if it has dealt with the error.
 * `remarks` are further lines for its message.
 */
export async function edit(route, fields, { onDone, onFailure, remarks = [] } = {}) {
  let isNews = false;
  const answer = await enqueue(async (followsFailure) => {
    const told = await post(route, typeof fields === "function" ? fields() : fields);
    isNews = !followsFailure; // or the user would have no time to read of the failure
    onDone?.();
    return { ...told, message: [told.message, ...remarks].join("\n") };
  }, onFailure);
  if (isNews) announce(answer, "undo", answer.edit && ["Undo", () => undo(answer.edit)]);
  return answer;
}

/** A message's button is for its own edit, and goes when another takes that one's place. */
function announce({ message, edit: id }, next, action) {
  toast(message, { action, isCurrent: () => store.server[next]?.id === id });
}

/** The server is told which edit the user saw named, and refuses to take any other. */
function travel(route, id) {
  return inTurn(async () => {
    const answer = await enqueue(
      // After a failure it would take back an earlier edit than the one meant.
      async (followsFailure) => (followsFailure || !(id ??= store.server[route]?.id) ? null : post(route, { edit: id })),
      (error) => {
        const skip = () => enqueue(() => post("skip-edit", { edit: id }));
        if (error.cause?.blocked) toast(error.message, { failure: true, action: ["Skip that edit", skip] });
        return error.cause?.blocked;
      },
    );
    if (!answer) return;
    if (route === "redo") return announce(answer, "undo", ["Undo", () => undo(answer.edit)]);
    if (answer.subject) await reveal(answer.subject);
    announce(answer, "redo", ["Redo", () => redo(answer.edit)]);
  });
}

/** While files are being sent, that drop is the last thing that the user did. */
export const undo = (id) => (store.sending ? store.sending.cancel() : travel("undo", id));
export const redo = (id) => travel("redo", id);

export async function emptyTrash() {
  const found = await get("trash").catch(report);
  if (!found) return;
  const { onlyCopies, names } = found;
  const warning = `${counted(onlyCopies, "file")} in it may be the only copy that you have: ${names}.`;
  const text = `No earlier edit can be undone afterwards. ${onlyCopies ? warning : "It holds only spare copies."}`;
  const options = onlyCopies ? ["Keep those, delete the rest", "Delete them too"] : ["Empty the trash"];
  const choice = await choose("Empty the trash?", text, options);
  if (!choice) return;
  const agreed = choice === options[1] ? onlyCopies : null;
  await enqueue(() => post("empty-trash", { agreed }).then(() => toast(onlyCopies && !agreed ? "Deleted the spare copies" : "Emptied the trash")));
}
