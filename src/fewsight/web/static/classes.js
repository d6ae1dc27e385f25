// The list of classes.

import { addClass, removeClass, renameClass, upload } from "./actions.js";
import { keyOf } from "./classkeys.js";
import { byId, counted, element, redraw } from "./dom.js";
import { acceptDrops, pick } from "./files.js";
import { browse, onChange, store } from "./store.js";
import { toast } from "./toast.js";

const THUMBNAILS = 5;

function draw() {
  const { classes, examples, images, editable } = store.server;
  const examplesOf = Map.groupBy(examples.filter(({ status }) => status === "example"), ({ label }) => label);
  const imagesOf = Map.groupBy(images.filter(({ status }) => status !== "unknown"), ({ label }) => label);
  const cards = classes.map(({ name, size }) => ({
    name,
    size,
    key: editable ? keyOf(name) : "",
    thumbnails: (examplesOf.get(name) ?? []).slice(0, THUMBNAILS).map(({ id }) => id),
    images: imagesOf.get(name)?.length ?? 0,
    isShown: store.label === name,
  }));
  if (!byId("class-list").querySelector("input")) redraw(byId("class-list"), cards, () => cards.map(card));
}

function card({ name, size, key, thumbnails, images, isShown }) {
  const button = (action, className, onclick, ...children) =>
    element("button", { name: `${action} ${name}`, ariaLabel: `${action} ${name}`, className, onclick }, ...children);
  const addExamples = (files) => upload(files.map((each) => ({ ...each, label: name })));

  const title = button(
    "Show only",
    "class-title",
    () => browse({ label: isShown ? null : name, filter: "all" }),
    key && element("kbd", {}, key),
    element("span", { className: "name", title: name }, name),
    images > 0 && element("span", { className: "hint", title: counted(images, "image") }, images.toLocaleString("en")),
  );
  title.ariaPressed = isShown;
  const strip = element(
    "div",
    { className: "strip editing" },
    ...thumbnails.map((id) => element("img", { src: `page/thumbnail/${id}`, alt: "", draggable: false })),
    button("Add examples to", "", () => pick("file", addExamples), "+"),
  );
  const showExamples = () => browse({ label: name, filter: "examples" });
  const foot = element(
    "div",
    { className: "class-foot editing" },
    button("Show the examples of", "quiet", showExamples, counted(size, "example")),
    button("Rename", "quiet", () => rename(title, name), "Rename"),
    button("Remove", "quiet", () => removeClass(name), "Remove"),
  );
  const made = element("li", { className: "class" }, title, strip, foot);
  if (store.server.editable) acceptDrops(made, addExamples);
  return made;
}

function rename(title, name) {
  const input = element("input", { value: name, ariaLabel: `New name for ${name}` });
  const finish = () => {
    input.onblur = null;
    input.replaceWith(title);
  };
  input.onblur = finish;
  input.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    finish();
    title.focus();
    if (input.value.trim() !== name) renameClass(name, input.value.trim());
  };
  title.replaceWith(input);
  input.select();
}

/** Takes class folders, or the one folder that holds them. */
function addClassFolders(files) {
  const parts = files.map(({ path }) => path.split("/"));
  const isWrapped = parts.every(([top]) => top === parts[0][0]) && parts.some((each) => each.length > 2);
  const level = isWrapped ? 1 : 0;
  const labelled = files.flatMap((each, at) => (parts[at].length > level + 1 ? { ...each, label: parts[at][level] } : []));
  if (labelled.length) upload(labelled.filter(({ label }) => !label.startsWith(".")));
  else toast("Drop pictures on one class, or drop folders here: each becomes a class.", { failure: true });
}

byId("new-class").onsubmit = async (event) => {
  event.preventDefault();
  const input = byId("new-class-name");
  const name = input.value.trim();
  input.value = "";
  if (!(await addClass(name))) input.value ||= name;
};
byId("add-class-folders").onclick = () => pick("folder", addClassFolders);
acceptDrops(byId("classes"), addClassFolders);
onChange(draw);
