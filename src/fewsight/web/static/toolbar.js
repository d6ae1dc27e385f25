// The header, the filters, the progress bar, and what is said before there are images.

import { clearImages, isLabelling, undo, upload } from "./actions.js";
import { byId, element, redraw } from "./dom.js";
import { acceptDrops, pick } from "./files.js";
import { FILTERS, browse, onChange, picked, store } from "./store.js";

function drawHeader() {
  const { title, editable, ready, images, undo: lastEdit } = store.server;
  document.title = `${title} · fewsight`;
  document.body.classList.toggle("fixed", !editable);
  byId("title").textContent = title;
  Object.assign(byId("undo"), { disabled: !lastEdit, title: lastEdit ?? "" });
  const untaught = !ready && "Give a class some examples first";
  const unlabelled = (!images.length && "Add images first") || (isLabelling() && "Ready once every image is labelled");
  link("download-classifier", "page/classifier.fewsight", untaught);
  link("download-labels", "page/labels.csv", untaught || unlabelled);
}

function link(id, address, obstacle) {
  byId(id).title = obstacle || "";
  if (obstacle) byId(id).removeAttribute("href");
  else byId(id).href = address;
}

function drawFilters() {
  const { filter, label } = store;
  const counts = Object.keys(FILTERS).map((name) => [name, picked(name).length]);
  const chip = (name, isPressed, changes, ...children) =>
    element("button", { name, ariaPressed: isPressed, onclick: () => browse(changes) }, ...children);
  redraw(byId("filters"), [counts, filter, label], () => [
    ...counts
      .filter(([name, count]) => count || name === "all" || name === filter)
      .map(([name, count]) =>
        chip(name, name === filter, { filter: name }, FILTERS[name].title, element("span", {}, count.toLocaleString("en"))),
      ),
    ...(label === null ? [] : [chip("class", true, { label: null }, `× ${label}`)]),
  ]);
}

function drawProgress() {
  const { images } = store.server;
  const labelled = images.filter(({ status }) => status !== "waiting").length;
  const { done, total } = store.sending ?? { done: labelled, total: images.length };
  byId("progress").hidden = !store.sending && !isLabelling();
  byId("progress-text").textContent = store.sending
    ? `Adding: ${done} of ${total}`
    : `Labelling: ${done} of ${total}. The labels can be downloaded when all are done.`;
  Object.assign(byId("progress").control, { max: total || 1, value: done });
}

function advice() {
  const { problem, classes, images, editable } = store.server;
  const taught = classes.filter(({ size }) => size > 0);
  if (!problem && FILTERS.twice.pick(store.server).length) {
    return "The same picture is in two classes. Choose “In two classes”, then give each picture its right class.";
  }
  if (problem || !images.length) return problem;
  if (!classes.length) return "Name a class, then choose it for one of these images or give it examples.";
  if (!taught.length) return "Choose a class for one of these images, or drop examples on a class.";
  if (taught.length > 1) return null;
  return `With examples of one class, images are either like ${taught[0].name} or unknown.${editable ? " Add another." : ""}`;
}

function drawGuidance() {
  const { classes, images } = store.server;
  const isAtStart = !images.length && store.filter === "all";
  byId("welcome").hidden = !isAtStart;
  byId("no-match").hidden = isAtStart || store.shown.length > 0;
  byId("step-classes").classList.toggle("done", classes.length > 1);
  byId("step-examples").classList.toggle("done", classes.length > 1 && classes.every(({ size }) => size > 0));
  byId("order").hidden = byId("clear-images").hidden = !images.length;
  Object.assign(byId("advice"), { textContent: advice(), hidden: !advice() });
}

byId("undo").onclick = byId("toast-undo").onclick = undo;
byId("order").onchange = (event) => browse({ order: event.target.value });
byId("add-images").onclick = byId("choose-images").onclick = () => pick("file", upload);
byId("add-folder").onclick = () => pick("folder", upload);
byId("clear-images").onclick = clearImages;
acceptDrops(byId("images"), upload);
[drawHeader, drawFilters, drawProgress, drawGuidance].forEach(onChange);
