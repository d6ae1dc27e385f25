// The selected image, and the answers that it can be given.

import { confirmSelected, labelSelected, removeSelected } from "./answers.js";
import { keyOf } from "./classkeys.js";
import { showFullSize } from "./dialogs.js";
import { byId, counted, drawList, element, enable, percent, setText } from "./dom.js";
import { focusImages, hasImagesFocus, wasByPointer } from "./focus.js";
import { selected } from "./selection.js";
import { NONE_OF_THESE, canAnswer, hasConfidence, isAnswered, onChange, pictureUrl, store, unknownTitle, update, withAnswer } from "./store.js";
import { EVERYTHING, browse } from "./sync.js";

const MOST_CLASSES_IN_ORDER = 10; // of more, the likeliest come first
const MOST_CHOICES = 40;
const field = byId("find-class");
let choices = [];
let highlighted = 0;
let invited = null;
let isPassingThrough = false; // the field was reached by its key, so the focus returns to the images

const REMARKS = {
  waiting: () => (store.server.ready ? "It has not been labelled yet." : ""),
  guessed: ({ ranked }) => (hasConfidence() ? `${percent(ranked[0][1])} sure` : "It is like the only class so far."),
  doubtful: ({ ranked: [[, confidence], ...others] }) => {
    const isOutscored = others.some(([, other]) => other > confidence);
    return `Only ${percent(confidence)} sure${isOutscored ? ", as this class seems rare" : ""}`;
  },
  unknown: () => "It does not look like any class.",
  confirmed: () => "✓ Your answer",
  rejected: () => "✓ Your answer",
  example: () => "An example",
};

function remarkOn(image) {
  const remark = image.note ?? REMARKS[image.status]?.(image) ?? "";
  if (image.defect == null || isAnswered(image)) return remark;
  return `${percent(image.defect)} chance of a defect`;
}

function titleOf({ status, label }) {
  if (status === "waiting") return canAnswer() ? "What is this?" : "Waiting";
  return { unknown: unknownTitle(), rejected: "None of these", unreadable: "Unreadable" }[status] ?? label;
}

function draw() {
  const image = store.cursor.image?.name ? withAnswer(store.cursor.image) : null;
  const many = store.ticked.size;
  byId("inspector").hidden = byId("grid").hidden || (!image && !store.server.progress.images);
  byId("inspector").className = !image ? "idle" : many ? "" : image.status;
  drawChoices(many ? null : image); // a name may be typed while the image is on its way
  if (!image) return;
  const isReadable = many || image.status !== "unreadable";
  const source = pictureUrl("picture", image.id);
  if (image.status !== "unreadable" && byId("picture").getAttribute("src") !== source) byId("picture").src = source;
  setText(byId("answer-title"), many ? `${counted(many, "image")} selected` : titleOf(image));
  setText(byId("file-name"), many ? "" : image.name);
  setText(byId("remark"), many ? "An answer goes to them all." : remarkOn(image));

  const guesses = selected().map(withAnswer).filter((each) => each.label !== null && !isAnswered(each));
  // It stays when there is nothing to confirm, so that the classes below do not move.
  byId("confirm").hidden = !canAnswer() || !store.server.classes.length;
  enable(byId("confirm"), guesses.length > 0 && !field.value);
  const offer = many ? `Confirm ${counted(guesses.length, "label")}` : `Yes, it is ${image.label}`;
  setText(byId("confirm-text"), guesses.length ? offer : isAnswered(image) ? "Answered" : "No label to confirm");
  byId("untick").hidden = !many;
  byId("choosing").hidden = !isReadable || (!canAnswer() && image.label === null);
  setText(byId("reject-text"), store.server.defects ? "None of these: faulty" : "None of these");
  field.hidden = byId("reject").hidden = !canAnswer();
  field.placeholder = store.step === "check" ? "Find a class" : store.server.classes.length ? "Or type a class" : "Type its name, then Enter";
  byId("similar").hidden = image.isExample || image.status === "unreadable" || store.step === "check";
  byId("full-size").hidden = image.status === "unreadable";
  setText(byId("remove"), store.step === "check" ? "Can’t tell" : image.inPlace ? "Leave out" : "Remove");
}

function drawChoices(image) {
  const shares = new Map(image && !isAnswered(image) ? image.ranked : []);
  const typed = field.value.trim();
  const fit = (name) => {
    const [whole, part] = [name, typed].map((text) => text.normalize().toLowerCase());
    return whole === part ? 3 : whole.startsWith(part) ? 2 : Number(whole.split(/[\s_-]/).some((word) => word.startsWith(part)));
  };
  const names = store.server.classes.map(({ name }) => name).filter((name) => canAnswer() || shares.has(name));
  if (names.length > MOST_CLASSES_IN_ORDER) names.sort((one, other) => (shares.get(other) ?? -1) - (shares.get(one) ?? -1));
  const matches = typed ? names.filter(fit).sort((one, other) => fit(other) - fit(one)) : [];
  const isNew = typed && store.step !== "check" && !matches.some((name) => fit(name) === 3);
  // What Enter can choose comes first. The other classes stay in view, whatever is typed.
  choices = [...matches.map((name) => ({ name })), ...(isNew ? [{ name: typed, isNew }] : [])];
  const shown = [...choices, ...names.filter((name) => !matches.includes(name)).map((name) => ({ name }))].slice(0, MOST_CHOICES);
  drawList(byId("choices"), shown, (choice) => (choice.isNew ? null : choice.name), newChoice, (button, choice, place) => {
    const [key, name, share] = button.children;
    button.choice = choice.name;
    setText(key, choice.isNew || !canAnswer() ? "" : keyOf(choice.name));
    setText(name, choice.isNew ? `New class “${choice.name}”` : choice.name);
    const chance = image?.status === "unknown" || store.server.classes.length < 2 ? undefined : shares.get(choice.name);
    setText(share, chance >= 0.005 ? percent(chance) : "");
    button.style.setProperty("--share", `${100 * (chance ?? 0)}%`);
    button.classList.toggle("chosen", typed ? place === highlighted && place < choices.length : choice.name === image?.label);
    button.disabled = !canAnswer();
  });
}

function newChoice() {
  const button = element("button", {}, element("kbd"), element("span", { className: "name" }), element("span", { className: "hint" }));
  button.onclick = () => give(button.choice);
  return button;
}

function give(label) {
  field.value = "";
  highlighted = 0;
  labelSelected(label.toLowerCase() === NONE_OF_THESE ? NONE_OF_THESE : label);
}

export function findClass() {
  field.focus();
  isPassingThrough = true;
}

export function findSimilar() {
  const { image } = store.cursor;
  if (image && !byId("similar").hidden) return browse({ ...EVERYTHING, like: image });
}

/** With no classes, the thing to do with each newly selected image is to type its name. */
export function inviteFirstName() {
  const id = store.step === "teach" && !store.server.classes.length && store.cursor.image?.id;
  if (id && id !== invited && hasImagesFocus() && (!invited || wasByPointer())) field.focus();
  invited = id;
}

field.oninput = () => {
  highlighted = 0;
  draw();
};
field.onblur = () => (isPassingThrough = false);
field.onkeydown = (event) => {
  if (event.isComposing || event.repeat) return;
  if (event.key === "Escape") field.value = "";
  if (event.key === "ArrowDown") highlighted = Math.min(highlighted + 1, choices.length - 1);
  if (event.key === "ArrowUp") highlighted = Math.max(highlighted - 1, 0);
  if (event.key === "Enter" && (choices[highlighted] || !field.value.trim())) {
    event.stopPropagation(); // the images may have the focus by the time that the key reaches the page
    if (choices[highlighted]) give(choices[highlighted].name);
    else confirmSelected();
    // While teaching, one name follows another, and their letters must not become commands.
    if (isPassingThrough || store.step !== "teach") focusImages();
  }
  draw();
};
byId("confirm").onclick = confirmSelected;
byId("reject").onclick = () => give(NONE_OF_THESE);
byId("untick").onclick = () => update({ ticked: new Map() });
byId("remove").onclick = removeSelected;
byId("similar").onclick = findSimilar;
byId("full-size").onclick = byId("picture").onclick = showFullSize;
onChange(draw);
