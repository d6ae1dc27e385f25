// Getting files from the user, by a picker or by a drop. Each is { file, path }.

import { byId } from "./dom.js";

// A button that kept the focus would take the Enter that is meant to confirm a label.
const focusImages = () => byId("images").focus({ preventScroll: true });

export function pick(kind, take) {
  const picker = byId(`${kind}-picker`);
  picker.onchange = () => {
    take([...picker.files].map((file) => ({ file, path: file.webkitRelativePath || file.name })));
    picker.value = "";
    focusImages();
  };
  picker.click();
}

export function acceptDrops(target, take) {
  target.ondragover = (event) => {
    event.preventDefault();
    event.stopPropagation();
    target.classList.add("drop-target");
  };
  target.ondragleave = () => target.classList.remove("drop-target");
  target.ondrop = async (event) => {
    event.preventDefault();
    event.stopPropagation();
    target.classList.remove("drop-target");
    focusImages();
    // The items are gone once this handler first waits, so all are opened at once.
    const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    take((await Promise.all(items.map(filesOfItem))).flat());
  };
}

function filesOfItem(item) {
  const entry = item.webkitGetAsEntry();
  const file = item.getAsFile();
  return entry?.isDirectory ? filesUnder(entry) : [{ file, path: file.name }];
}

async function filesUnder(entry) {
  const promised = (call) => new Promise((resolve, reject) => call(resolve, reject));
  if (entry.isFile) return [{ file: await promised(entry.file.bind(entry)), path: entry.fullPath.slice(1) }];
  const reader = entry.createReader();
  const found = [];
  // A folder is listed a hundred entries at a time.
  for (let some; (some = await promised(reader.readEntries.bind(reader))).length; ) {
    found.push(...(await Promise.all(some.map(filesUnder))).flat());
  }
  return found;
}
