// Undo and redo, the downloads and the menu.

import { choose } from "./dialogs.js";
import { byId, counted, element, enable, setText } from "./dom.js";
import { edit, editsDone, emptyTrash, redo, undo } from "./edits.js";
import { canAnswer, onChange, store } from "./store.js";

function draw() {
  const { title, folder, editable, ready, progress, check, trashBytes, leftOut, ...edits } = store.server;
  document.title = `${title} · fewsight`;
  document.body.classList.toggle("fixed", !editable);
  document.body.classList.toggle("only-looking", !canAnswer());
  setText(byId("title"), title);
  setText(byId("folder"), `Your answers are saved as you go, in ${folder}`);
  const toUndo = store.sending ? "the files being sent" : edits.undo?.description;
  for (const [name, verb, description] of [["undo", "Undo", toUndo], ["redo", "Redo", edits.redo?.description]]) {
    enable(byId(name), Boolean(description));
    byId(name).title = byId(name).ariaLabel = description ? `${verb}: ${description}` : `Nothing to ${name}`;
  }
  const hasLabels = progress.images > 0 && (ready || progress.waiting < progress.images);
  enable(byId("download-labels"), hasLabels);
  byId("download-labels").title = hasLabels ? "A CSV file with each image’s label" : "There are no labels yet";
  enable(byId("download-classifier"), ready);
  byId("download-result").hidden = !check?.result;
  setText(byId("empty-trash"), `Empty the trash (${(trashBytes / 1e6).toLocaleString("en", { maximumFractionDigits: 1 })} MB)`);
  Object.assign(byId("bring-back"), { hidden: !leftOut, textContent: `Bring back ${counted(leftOut, "image")} left out` });
}

/** A file that would lack part of the work is downloaded only after a warning. */
async function download(name, lacking) {
  await editsDone();
  const warning = store.sending ? "The files that are still being sent will not be in it." : lacking?.();
  if (warning && !(await choose("Download it now?", warning, ["Download"]))) return;
  element("a", { href: `page/${name}`, download: name }).click();
}

function unfinishedLabels() {
  const { waiting, provisional } = store.server.progress;
  const parts = [waiting && `${counted(waiting, "image")} will have no label yet.`, provisional && `The labels of ${counted(provisional, "image")} may still change.`];
  return parts.filter(Boolean).join(" ");
}

byId("undo").onclick = () => undo();
byId("redo").onclick = () => redo();
byId("download-labels").onclick = () => download("labels.csv", unfinishedLabels);
byId("download-classifier").onclick = () => download("classifier.fewsight");
byId("download-counts").onclick = () => download("counts.csv");
byId("download-result").onclick = () => download("result.json");
byId("empty-trash").onclick = emptyTrash;
byId("bring-back").onclick = () => edit("bring-back");
byId("show-keys").onclick = () => byId("keys").showModal();
byId("menu").onclick = ({ target }) => target.closest("button") && byId("menu").hidePopover();
onChange(draw);
