// Elements are only ever built here, from properties and text, so no name can become markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/** Give a parent one child for each item. A key keeps its element, so a redraw loses no click, drag or focus. */
export function drawList(parent, items, keyOf, make, draw) {
  const earlier = parent.drawn ?? new Map();
  parent.drawn = new Map(items.map((item) => [keyOf(item), earlier.get(keyOf(item)) ?? make(item)]));
  for (const [key, child] of earlier) if (!parent.drawn.has(key)) child.remove();
  items.forEach((item, place) => {
    const child = parent.drawn.get(keyOf(item));
    if (parent.children[place] !== child) parent.insertBefore(child, parent.children[place] ?? null);
    draw(child, item, place);
  });
}

/** Unlike `disabled`, this leaves the focus on the control. */
export function enable(control, isEnabled) {
  control.ariaDisabled = !isEnabled;
}

export const number = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

// A guess is never shown as certain.
export const percent = (share) => `${Math.min(99, Math.round(100 * share))}%`;

export const randomToken = () => [...crypto.getRandomValues(new Uint32Array(3))].map((n) => n.toString(36).padStart(7, "0")).join("");
