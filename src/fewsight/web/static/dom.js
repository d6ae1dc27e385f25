// Elements are only ever built here, from properties and text, so no name can become markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

/** Replace the children if `data` has changed. The focus stays on the control of the same name. */
export function redraw(parent, data, makeChildren) {
  const key = JSON.stringify(data);
  if (parent.drawnFrom === key) return;
  const focused = parent.contains(document.activeElement) && document.activeElement.name;
  parent.drawnFrom = key;
  parent.replaceChildren(...makeChildren());
  if (focused) [...parent.querySelectorAll("button")].find((button) => button.name === focused)?.focus();
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// A guess is never shown as certain.
export const percent = (share) => `${Math.min(99, Math.round(100 * share))}%`;
