// What lies above the images: the steps, what to do in each, the filters and the progress.

import { byId, counted, drawList, element, number, setText } from "./dom.js";
import { addImages } from "./drops.js";
import { edit } from "./edits.js";
import { acceptDrops, pick } from "./files.js";
import { focusImages } from "./focus.js";
import { inTurn, listed } from "./selection.js";
import { post } from "./server.js";
import { isOpen, listLength, onChange, store, unknownTitle } from "./store.js";
import { EVERYTHING, browse } from "./sync.js";

const FILTERS = {
  all: "All",
  doubtful: "Doubtful",
  unknown: "Unknown",
  confirmed: "Confirmed",
  unreadable: "Unreadable",
  twice: "In two classes",
  examples: "Examples",
};
const EXAMPLES_TO_START = 3;
const steps = [...byId("steps").children];
let wordsShown = null;

function draw() {
  const { step, server } = store;
  const isBare = !server.progress.images && !(step === "review" && listLength()) && store.filter === "all";
  const showsFigures = step === "check" && !isBare && (!server.check || (!server.check.open && !store.showsSample));
  for (const button of steps) button.ariaCurrent = button.name === step ? "step" : null;
  byId("welcome").hidden = !isBare;
  byId("check").hidden = !showsFigures;
  byId("grid").hidden = isBare || showsFigures;
  byId("teaching").hidden = step !== "teach" || isBare;
  byId("checking").hidden = step !== "check" || byId("grid").hidden;
  byId("reviewing").hidden = step !== "review" || (isBare && !server.counts.examples);
  Object.assign(byId("problem"), { hidden: !server.problem, textContent: server.problem });
  if (step === "teach") drawTeaching();
  if (step === "review") drawReviewing();
  Object.assign(byId("no-match"), { hidden: byId("grid").hidden || !store.isListed || listLength() > 0, textContent: whyEmpty() });
  const canClear = step === "review" && !store.like && !store.words && listLength() && !["examples", "twice"].includes(store.filter);
  byId("clear-images").hidden = !canClear;
  setText(byId("clear-images"), `Clear the ${counted(listLength(), "image")} shown`);
  drawProgress();
}

function drawTeaching() {
  const { classes, levelledOff, ready, list } = store.server;
  const open = store.isListed ? list.images.filter(isOpen).length : 0;
  const [title, text] = !classes.length
    ? ["Name what you see", "These pictures were chosen to show the range of your images. Give each a class, and the rest are labelled as you go."]
    : levelledOff
      ? ["More answers have stopped helping", "The last rounds changed few labels. Check the result to see how good they are."]
      : ["Answer these next", `They are the pictures that it will learn most from. ${teachingAdvice(classes)}`];
  setText(byId("teaching-title"), title);
  setText(byId("teaching-text"), text);
  setText(byId("teaching-left"), open ? `${open} left in this round` : "");
  byId("other-questions").hidden = !open;
  byId("to-review").hidden = !ready || levelledOff;
  byId("to-check").hidden = !levelledOff;
}

function teachingAdvice(classes) {
  const short = classes.filter(({ examples }) => examples < EXAMPLES_TO_START).map(({ name }) => name);
  if (!short.length) return "It will say when more answers have stopped helping.";
  const which = short.length > 2 ? `${number(short.length)} classes` : short.join(" and ");
  return `Aim for ${EXAMPLES_TO_START} examples of each class: ${which} ${short.length > 1 ? "have" : "has"} fewer.`;
}

function drawReviewing() {
  const { counts, readsWords, progress } = store.server;
  const names = Object.keys(FILTERS).filter((name) => name === "all" || name === store.filter || counts[name]);
  const newChip = (name) => element("button", { name, onclick: () => browse({ filter: name }) }, FILTERS[name], element("span"));
  drawList(byId("filters"), names, (name) => name, newChip, (chip, name) => {
    chip.ariaPressed = name === store.filter;
    if (name === "unknown") setText(chip.firstChild, unknownTitle());
    setText(chip.lastChild, number(counts[name]));
  });
  const search = store.like ? `Most like ${store.like.name} first.` : store.words && `Best matches for “${store.words}” first.`;
  const all = counts[store.filter];
  const reach = listLength() < all && progress.busy ? `Searched ${number(listLength())} of ${counted(all, "image")} so far. The rest are being read.` : `Searched ${number(listLength())} of ${counted(all, "image")}.`;
  const narrowing = [store.label !== null && `Only ${store.label}.`, search, search && (store.isListed ? reach : "Searching…")].filter(Boolean);
  byId("narrowed").hidden = !narrowing.length;
  setText(byId("narrowed-text"), narrowing.join(" "));
  if (store.words !== wordsShown) byId("words").value = (wordsShown = store.words) ?? "";
  byId("search").hidden = !readsWords;
  byId("order").hidden = Boolean(search);
}

function whyEmpty() {
  if (store.step !== "teach") return store.words && store.server.progress.busy ? "Reading the images…" : "Nothing here.";
  if (store.server.problem) return "";
  return store.server.progress.choosing ? "Choosing the pictures to ask about…" : "There is nothing left to ask about.";
}

function drawProgress() {
  const { images, unread, waiting, provisional, learning, busy } = store.server.progress;
  const left = store.server.ready ? waiting + provisional : 0;
  const [text, done, total] = store.sending
    ? [`Sending ${number(store.sending.done)} of ${counted(store.sending.total, "file")}`, store.sending.done, store.sending.total]
    : document.body.ariaBusy === "true" && !store.pending.size ? ["Saving"]
    : learning ? ["Learning"]
    : unread && busy ? [`Read ${number(images - unread)} of ${counted(images, "image")}`, images - unread, images]
    : left && busy ? [`Taking a closer look at ${counted(left, "image")}`, images - left, images]
    : [];
  const bar = byId("progress").querySelector("progress");
  byId("progress").hidden = !text;
  setText(byId("progress-text"), text ?? "");
  setText(byId("summary"), text || !images ? "" : counted(images, "image"));
  if (total) Object.assign(bar, { max: total, value: done });
  else bar.removeAttribute("value");
}

for (const button of steps) button.onclick = () => browse({ ...EVERYTHING, step: button.name });
byId("to-review").onclick = () => browse(EVERYTHING);
byId("to-check").onclick = () => browse({ step: "check" });
byId("other-questions").onclick = () => inTurn(() => post("other-questions").then(() => browse()));
byId("order").onchange = ({ target }) => browse({ order: target.value });
byId("show-everything").onclick = () => browse(EVERYTHING);
byId("search").onsubmit = (event) => {
  event.preventDefault();
  browse({ words: byId("words").value.trim() || null, like: null });
  focusImages();
};
byId("add-images").onclick = byId("choose-images").onclick = () => pick("file", addImages);
byId("add-folder").onclick = byId("choose-folder").onclick = () => pick("folder", addImages);
byId("clear-images").onclick = () => inTurn(async () => void edit("remove", { files: (await listed()).map(({ id }) => id) }));
acceptDrops(byId("images"), addImages);
onChange(draw);
