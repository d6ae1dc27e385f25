// The selected image: its answer, the patches that decided it, and the classes to choose from.

import { isLabelling, labelSelected, removeSelected } from "./actions.js";
import { keyOf } from "./classkeys.js";
import { byId, element, percent, redraw } from "./dom.js";
import { focusSelected } from "./grid.js";
import { isGuess, onChange, statusClass, store } from "./store.js";

// Finding the patches takes the encoder a second, so it waits until the user rests on an image.
const REST_MILLISECONDS = 450;
const patches = byId("patches");
const search = byId("find-class");
let wantedPatches = null;
let isLoadingPatches = false;
let rest;

const novelty = (image) => `novelty ${image.novelty.toFixed(2)}`;
const NOVELTY_SCALE =
  "Novelty is about 0 for an image like the examples, and an image above the threshold is unknown. " +
  "The examples themselves score far below 0.";
const WORDS = {
  guessed: (image) => [image.label, `${percent(image.confidence)} sure. Close enough to the examples (${novelty(image)})`],
  unknown: (image) => ["Unknown", `Unlike the examples (${novelty(image)}). Nearest: ${image.label}`],
  confirmed: (image) => [image.label, "Confirmed: it is one of the examples"],
  example: (image) => [image.label, image.note ?? "An example"],
  unreadable: (image) => ["Unreadable", image.note],
  waiting: () => ["Not labelled yet", store.server.ready ? "Its turn is coming" : "Give it a class to begin"],
};

function draw() {
  const image = store.selected;
  byId("inspector").hidden = !image;
  if (!image) return;
  const isReadable = image.status !== "unreadable";
  byId("inspector").className = statusClass(image);
  [byId("answer-title").textContent, byId("remark").textContent] = WORDS[image.status](image);
  byId("remark").title = isGuess(image) ? NOVELTY_SCALE : "";
  byId("file-name").textContent = image.name;
  byId("picture").hidden = byId("choosing").hidden = !isReadable;
  const address = `page/picture/${image.id}`;
  if (isReadable && byId("picture").getAttribute("src") !== address) byId("picture").src = address;
  byId("show-patches").disabled = !isGuess(image);
  drawChoices();
  drawPatches();
}

function matchingClasses() {
  const text = search.value.trim().toLowerCase();
  const classes = store.server.classes.map(({ name }) => ({ name, key: keyOf(name) }));
  const matches = classes.filter(({ name }) => name.toLowerCase().includes(text));
  const shares = new Map(store.selected.ranked);
  // The likely ones come first, after any whose whole name has been typed.
  const rank = ({ name }) => (name.toLowerCase() === text ? 2 : shares.get(name) ?? -1);
  return matches.sort((one, other) => rank(other) - rank(one)).map((each) => ({ ...each, share: shares.get(each.name) }));
}

function drawChoices() {
  const image = store.selected;
  const choices = matchingClasses().map((each) => ({
    ...each,
    share: isGuess(image) ? each.share : undefined,
    isChosen: each.name === image.label,
  }));
  redraw(byId("choices"), choices, () => choices.map(choice));
}

function choice({ name, key, share, isChosen }) {
  const { editable } = store.server;
  const button = element(
    "button",
    { name, className: isChosen ? "chosen" : "", disabled: !editable, onclick: () => choose(name) },
    editable && element("kbd", {}, key),
    element("span", { className: "name", title: name }, name),
    share !== undefined && element("span", { className: "hint" }, percent(share)),
  );
  button.style.setProperty("--share", `${100 * (share ?? 0)}%`);
  return button;
}

function choose(name) {
  search.value = "";
  if (name) labelSelected(name);
  focusSelected();
}

function drawPatches() {
  const image = store.selected;
  const isWanted = byId("show-patches").checked && isGuess(image) && !isLabelling();
  // The confidence is in the address because it changes whenever the examples do.
  const address = isWanted ? `page/patches/${image.id}?at=${image.confidence}` : null;
  if (address === wantedPatches) return;
  wantedPatches = address;
  patches.hidden = true;
  Object.assign(byId("patches-note"), { hidden: !address, textContent: "Finding the deciding patches…" });
  clearTimeout(rest);
  rest = setTimeout(loadPatches, REST_MILLISECONDS);
}

async function loadPatches() {
  const address = wantedPatches;
  if (!address || isLoadingPatches) return;
  isLoadingPatches = true;
  patches.src = address;
  const isLoaded = await patches.decode().then(() => true, () => false);
  isLoadingPatches = false;
  if (address !== wantedPatches) return loadPatches();
  patches.hidden = !isLoaded;
  Object.assign(byId("patches-note"), { hidden: isLoaded, textContent: "The deciding patches could not be found" });
}

search.oninput = drawChoices;
search.onkeydown = (event) => {
  if (event.key === "Enter" && !event.isComposing) choose(matchingClasses()[0]?.name);
};
byId("show-patches").onchange = drawPatches;
byId("remove").onclick = removeSelected;
onChange(draw);
