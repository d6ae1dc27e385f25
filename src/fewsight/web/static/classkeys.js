// The digit of each class. It stays the same while the page is open, since fingers learn it.

export const DIGITS = [..."1234567890"];
const owners = new Map(); // by digit. A removed class keeps its own while others are free, in case of an undo.
let names = [];

export const keyOf = (name) => DIGITS.find((digit) => owners.get(digit) === name) ?? "";
export const classOf = (digit) => names.find((name) => name === owners.get(digit));

export function assignKeys(classes) {
  const before = names;
  names = classes.map(({ name }) => name);
  const gone = before.filter((name) => !names.includes(name));
  const added = names.filter((name) => !before.includes(name));
  const isRenamed = gone.length === 1 && added.length === 1;
  if (isRenamed && keyOf(gone[0])) {
    owners.delete(keyOf(added[0]));
    owners.set(keyOf(gone[0]), added[0]);
  }
  for (const name of names.filter((each) => !keyOf(each))) {
    const free = DIGITS.find((digit) => !owners.has(digit)) ?? DIGITS.find((digit) => !classOf(digit));
    if (free) owners.set(free, name);
  }
}
