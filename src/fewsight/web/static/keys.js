// The keyboard. Keys about images act only while the images have the focus.

import { confirmSelected, labelSelected, removeSelected } from "./answers.js";
import { DIGITS, classOf } from "./classkeys.js";
import { showFullSize } from "./dialogs.js";
import { byId } from "./dom.js";
import { redo, undo } from "./edits.js";
import { focusImages, hasImagesFocus } from "./focus.js";
import { columnCount } from "./grid.js";
import { findClass, findSimilar } from "./inspector.js";
import { extendTo, inTurn, moveTo, selectAll, toggle } from "./selection.js";
import { NONE_OF_THESE, store, update } from "./store.js";
import { hideToast } from "./toast.js";

const STEPS = {
  arrowleft: () => -1,
  arrowright: () => 1,
  arrowup: () => -columnCount(),
  arrowdown: () => columnCount(),
  pageup: () => -3 * columnCount(),
  pagedown: () => 3 * columnCount(),
  home: () => -Infinity,
  end: () => Infinity,
};

const ON_IMAGES = {
  ...Object.fromEntries(DIGITS.map((digit) => [digit, () => classOf(digit) && labelSelected(classOf(digit))])),
  enter: confirmSelected,
  x: () => labelSelected(NONE_OF_THESE),
  delete: removeSelected,
  backspace: removeSelected,
  " ": () => inTurn(() => toggle(store.cursor.place)),
  f: () => inTurn(showFullSize),
  l: () => inTurn(findSimilar),
  p: () => byId("show-patches").click(),
};

const ANYWHERE = {
  u: () => undo(),
  r: () => redo(),
  n: () => byId("new-class-name").focus(),
  "/": findClass,
  "?": () => byId("keys").showModal(),
};

function escape() {
  hideToast();
  if (hasImagesFocus()) update({ ticked: new Map() });
  focusImages();
}

function actionFor(event) {
  const key = event.key.toLowerCase();
  if (!store.server || event.altKey || event.isComposing || document.querySelector("dialog[open], :popover-open")) return null;
  if (key === "escape") return escape;
  const isTyping = event.target.matches("input:not([type=checkbox]), select");
  if (event.ctrlKey || event.metaKey) {
    if (isTyping && event.target.value) return null; // the field's own text comes first
    if (key === "a") return hasImagesFocus() && (() => inTurn(selectAll));
    return key === "y" || (key === "z" && event.shiftKey) ? ANYWHERE.r : key === "z" && ANYWHERE.u;
  }
  if (isTyping) return null;
  if (hasImagesFocus() && STEPS[key]) {
    return () => inTurn(() => (event.shiftKey ? extendTo : moveTo)(store.cursor.place + STEPS[key]()));
  }
  // A key that is held down must not label or remove images that nobody has seen.
  return !event.repeat && (ANYWHERE[key] ?? (hasImagesFocus() && ON_IMAGES[key]));
}

document.onkeydown = (event) => {
  if (event.repeat && event.key === "Enter") return event.preventDefault();
  const action = actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
};
