// The owner of the focus. Keys act where the focus is, and it is never nowhere.
//
// - It rests on the images, and a click on a control leaves it there.
// - While teaching, a click between two typed names leaves it in the field, or the next name would run as commands.
// - A control that was reached by the keyboard keeps it.
// - If the control that has it goes, its pane names another. Failing that, it returns to the images.

import { byId } from "./dom.js";
import { store } from "./store.js";

const PART_OF_ANSWERING = "#choosing, #grid, #other-questions, #undo, #redo, #toast";
const successors = new Map(); // by pane
let pane = null;
let isByPointer = false;
let wasTypingNames = false; // when the pointer last went down

export const wasByPointer = () => isByPointer;
export const hasImagesFocus = () => document.activeElement === byId("grid");

export function focusImages() {
  byId(byId("grid").hidden ? "images" : "grid").focus({ preventScroll: true });
}

export const nameSuccessor = (owner, find) => successors.set(owner, find);

/** Call it after each redraw. */
export function settleFocus() {
  const active = document.activeElement;
  if (active !== document.body && active !== byId("images") && active?.checkVisibility()) return;
  const successor = !isByPointer && successors.get(pane)?.();
  if (successor) successor.focus();
  else focusImages();
}

function onPointerDown() {
  isByPointer = true;
  wasTypingNames = store.step === "teach" && document.activeElement === byId("find-class");
}

function onClick(event) {
  const control = event.target.closest("button, a, input[type=checkbox]");
  // The second click of a double-click would fall on whatever has just taken the first one's place.
  const isRepeat = event.detail > 1 && !control?.classList.contains("repeats");
  if (control && (isRepeat || control.ariaDisabled === "true")) {
    event.preventDefault();
    event.stopPropagation();
  }
  if (isByPointer && wasTypingNames && event.target.closest(PART_OF_ANSWERING)) return byId("find-class").focus();
  if (isByPointer && !event.target.closest("dialog, select, input:not([type=checkbox])") && (control || document.activeElement === document.body)) {
    if (!isRepeat || !document.activeElement.matches("input")) focusImages();
  }
}

const first = { capture: true };
document.addEventListener("click", onClick, first);
document.addEventListener("mousedown", (event) => event.detail > 1 && event.target.closest("button") && event.preventDefault(), first);
document.addEventListener("pointerdown", onPointerDown, first);
document.addEventListener("keydown", () => (isByPointer = false), first);
document.addEventListener("change", ({ target }) => target.matches("select") && isByPointer && focusImages());
document.addEventListener("focusin", ({ target }) => (pane = [...successors.keys()].find((each) => each.contains(target))));
