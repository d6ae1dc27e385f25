// Getting files from the user, by a picker or by a drop. Each is { file, path }.

import { byId } from "./dom.js";
import { focusImages } from "./focus.js";

export const IMAGES_TYPE = "application/x-fewsight-images"; // of a drag from the grid

export function pick(kind, take) {
  const picker = byId(`${kind}-picker`);
  picker.onchange = () => {
    take([...picker.files].map((file) => ({ file, path: file.webkitRelativePath || file.name })));
    picker.value = "";
    focusImages();
  };
  picker.click();
}

/** `takeFiles` gets a promise of the files, as a large folder takes a while to list. `takeTiles` is optional. */
export function acceptDrops(target, takeFiles, takeTiles) {
  const taker = ({ dataTransfer: { types } }) => (types.includes(IMAGES_TYPE) ? takeTiles : types.includes("Files") && takeFiles);
  target.ondragover = (event) => {
    if (!taker(event)) return;
    event.preventDefault();
    event.stopPropagation();
    target.classList.add("drop-target");
  };
  target.ondragleave = () => target.classList.remove("drop-target");
  target.ondrop = (event) => {
    if (!taker(event)) return;
    event.preventDefault();
    event.stopPropagation();
    for (const each of document.querySelectorAll(".drop-target")) each.classList.remove("drop-target");
    focusImages();
    // The items are gone once this handler returns, so all are opened at once.
    const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    taker(event)(Promise.all(items.map(filesOfItem)).then((lists) => lists.flat()));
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
    found.push(await Promise.all(some.map(filesUnder)));
  }
  return found.flat(2);
}
