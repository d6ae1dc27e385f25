// The keyboard.

import { inTurn, labelSelected, removeSelected, undo } from "./actions.js";
import { DIGITS, classOf } from "./classkeys.js";
import { byId } from "./dom.js";
import { focusSelected, moveSelection } from "./grid.js";
import { store } from "./store.js";
import { hideToast } from "./toast.js";

const showKeys = () => byId("keys").showModal();
const labelWith = (digit) => () => classOf(digit) && labelSelected(classOf(digit));

const MOVES = {
  arrowleft: () => moveSelection(-1, 0),
  arrowright: () => moveSelection(1, 0),
  arrowup: () => moveSelection(0, -1),
  arrowdown: () => moveSelection(0, 1),
  home: () => moveSelection(-Infinity, 0),
  end: () => moveSelection(Infinity, 0),
};

const COMMANDS = {
  ...Object.fromEntries(DIGITS.map((digit) => [digit, labelWith(digit)])),
  enter: () => labelSelected(),
  delete: removeSelected,
  backspace: removeSelected,
  u: undo,
  p: () => byId("show-patches").click(),
  n: () => byId("new-class-name").focus(),
  "/": () => byId("find-class").focus(),
  "?": showKeys,
};

function backToImages() {
  hideToast();
  document.activeElement.blur();
  focusSelected();
}

function actionFor(event) {
  const key = event.key.toLowerCase();
  if (!store.server || byId("keys").open) return null;
  if (key === "escape") return backToImages;
  if (event.target.matches("input:not([type]), select")) return null;
  if (event.ctrlKey || event.metaKey || event.altKey) return key === "z" && !event.shiftKey && !event.altKey && undo;
  if (key === "enter" && event.target.matches("button, a")) return null;
  // A key that is held down must not label or remove images that nobody has seen.
  return MOVES[key] ? () => inTurn(MOVES[key]) : !event.repeat && COMMANDS[key];
}

document.onkeydown = (event) => {
  const action = actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
};
byId("show-keys").onclick = showKeys;
