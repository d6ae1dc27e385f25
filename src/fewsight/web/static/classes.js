// The list of classes.

import { labelDragged } from "./answers.js";
import { keyOf } from "./classkeys.js";
import { choose } from "./dialogs.js";
import { byId, counted, drawList, element, number, setText } from "./dom.js";
import { addClassFolders, addExamples, redirectDrops } from "./drops.js";
import { edit } from "./edits.js";
import { acceptDrops, pick } from "./files.js";
import { focusImages, nameSuccessor } from "./focus.js";
import { draggedImages } from "./grid.js";
import { canAnswer, onChange, pictureUrl, store } from "./store.js";
import { EVERYTHING, browse } from "./sync.js";

const list = byId("class-list");
let lastUsed = { name: null, place: 0 }; // where the focus should go if its card goes

function draw() {
  const { classes, editable, defects, readsWords } = store.server;
  drawList(list, classes, ({ name }) => name, newCard, (card, { name, examples, images, thumbnail }) => {
    const part = (selector) => card.querySelector(selector);
    const source = thumbnail ? pictureUrl("thumbnail", thumbnail) : "";
    if (card.source !== source) part(".face").replaceChildren(source && element("img", { src: source, alt: "", draggable: false }));
    card.source = source;
    setText(part("kbd"), canAnswer() ? keyOf(name) : "");
    setText(part(".count"), images ? counted(images, "image") : "");
    setText(part(".examples"), examples || !readsWords ? counted(examples, "example") : "Name only");
    part(".class-title").ariaPressed = store.step === "review" && store.label === name;
    part(".merge").hidden = classes.length < 2;
  });
  setText(byId("class-count"), number(classes.length));
  byId("no-classes").hidden = classes.length > 0;
  byId("defects-option").hidden = !editable || classes.length !== 1 || !classes[0].examples;
  byId("defects").checked = defects;
}

function newCard({ name }) {
  const button = (action, className, onclick, ...children) => element("button", { ariaLabel: `${action} ${name}`, className, onclick }, ...children);
  const span = (className, ...children) => element("span", { className }, ...children);
  const show = (changes) => browse({ ...EVERYTHING, ...changes });
  const title = button(
    "Show only",
    "class-title",
    () => show({ label: title.ariaPressed === "true" ? null : name }),
    span("face editing"),
    span("words", element("span", { className: "name", title: name }, name), span("count")),
    element("kbd"),
  );
  const foot = element(
    "div",
    { className: "class-foot editing" },
    button("Show the examples of", "quiet examples", () => show({ label: name, filter: "examples" })),
    button("Add examples to", "quiet", () => pick("file", (files) => addExamples(files, name)), "Add"),
    button("Rename", "quiet", () => askNewName(title, name), "Rename"),
    button("Merge", "quiet merge", () => askWhereToMerge(name), "Merge"),
    button("Remove", "quiet", () => edit("remove-class", { name }), "Remove"),
  );
  const card = element("li", { className: "class" }, title, foot);
  card.addEventListener("focusin", () => (lastUsed = { name, place: [...list.children].indexOf(card) }));
  if (store.server.editable) acceptDrops(card, (files) => addExamples(files, name), () => labelDragged(draggedImages(), name));
  return card;
}

/** The name is saved on Enter, or when the user goes elsewhere. Only Esc throws it away. */
function askNewName(title, name) {
  const input = element("input", { value: name, ariaLabel: `New name for ${name}`, autocomplete: "off" });
  input.onblur = () => {
    const to = input.value.trim();
    input.onblur = null;
    title.hidden = false;
    input.remove();
    if (to && to !== name) rename(name, to);
  };
  input.onkeydown = (event) => {
    if (!["Enter", "Escape"].includes(event.key) || event.isComposing) return;
    event.preventDefault();
    event.stopPropagation();
    if (event.key === "Escape") input.value = name;
    title.hidden = false;
    title.focus();
  };
  title.before(input);
  input.select();
  input.focus();
  title.hidden = true;
}

/** Whatever was pointing at a class follows it to its new name. */
const following = (name, to) => () => {
  redirectDrops(name, to);
  if (lastUsed.name === name) lastUsed.name = to;
  if (store.label === name) store.label = to;
};

const merge = (name, into) => edit("merge-classes", { name, into }, { onDone: following(name, into) });

function rename(name, to) {
  const offerMerge = async (into) => {
    const text = `There is already a class ${into}. Merging moves the examples of ${name} into it.`;
    if (await choose(`Merge ${name} into ${into}?`, text, ["Merge"])) merge(name, into);
  };
  edit("rename-class", { name, to }, { onDone: following(name, to), onFailure: ({ cause }) => cause?.taken && offerMerge(cause.taken) });
}

async function askWhereToMerge(name) {
  const others = store.server.classes.map((each) => each.name).filter((other) => other !== name);
  const into = await choose(`Merge ${name} into which class?`, "Its examples move there.", others);
  if (into !== null) merge(name, into);
}

byId("new-class").onsubmit = async (event) => {
  event.preventDefault();
  const input = byId("new-class-name");
  const typed = input.value;
  const names = typed.split(/[;\n]/).map((name) => name.trim()).filter(Boolean);
  input.value = "";
  input.focus();
  if (!names.length) return;
  if (!(await edit("add-classes", { names }))) input.value ||= typed;
};
// A field of one line would join the lines of a pasted list.
byId("new-class-name").onpaste = (event) => {
  event.preventDefault();
  const text = event.clipboardData.getData("text").trim().replace(/\s*\n\s*/g, "; ");
  event.target.setRangeText(text, event.target.selectionStart, event.target.selectionEnd, "end");
};
byId("add-class-folders").onclick = () => pick("folder", addClassFolders);
byId("defects").onchange = ({ target }) => edit("defects", { on: target.checked });
byId("toggle-classes").onclick = () => document.body.classList.toggle("shows-classes") || focusImages();
acceptDrops(byId("classes"), (files) => store.server.editable && addClassFolders(files));
nameSuccessor(list, () => {
  const card = list.drawn.get(lastUsed.name) ?? list.children[Math.min(lastUsed.place, list.children.length - 1)];
  return card?.querySelector(".class-title") ?? byId("new-class-name");
});
onChange(draw);
