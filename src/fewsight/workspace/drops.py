"""Files that arrive in many requests, and join the workspace in one edit once all are there."""

import filecmp
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count, takewhile
from pathlib import Path

from fewsight.errors import FewsightError, listing
from fewsight.images import UnreadableImage, class_folders, content_hash, load_digest
from fewsight.images.examples import class_root
from fewsight.storage.file_names import numbered_paths
from fewsight.storage.partial_files import remove
from fewsight.workspace.names import INBOX, UPLOADS, counted, numbered
from fewsight.workspace.uploads import Upload
from fewsight.workspace.workspace import Change, Workspace

SECONDS_KEPT = 24 * 3600  # for a drop whose window was closed without a word


def receive(workspace: Workspace, token: str, uploads: Iterable[Upload]) -> tuple[int, list[str]]:
    """Keep part of a drop. Give how many files are kept, and the names of those that are no pictures."""
    folder, kept, refused = workspace.root / UPLOADS / token, 0, []
    if not folder.exists():
        workspace.trash.check_room()
        for other in folder.parent.glob("*"):
            if time.time() - other.stat().st_mtime > SECONDS_KEPT:
                remove(other)
    for upload in (each for each in uploads if not each.is_junk):
        if not upload.is_picture:
            refused.append(upload.name)
            continue
        # A second file of one path goes into a second layer, and so keeps its name.
        places = (upload.place_in(folder / str(layer)) for layer in count(1))
        (path := next(place for place in places if not place.exists())).parent.mkdir(
            parents=True, exist_ok=True
        )
        path.write_bytes(upload.content)
        kept += 1
    return kept, refused


def cancel(workspace: Workspace, token: str) -> None:
    remove(workspace.root / UPLOADS / token)


def add_images(workspace: Workspace, token: str, sent: int) -> Change:
    """Add a drop to the images to label. Damaged ones are kept, to be listed with the cause."""
    with _adding(workspace, token, sent) as (change, layers):
        added = sum(_to_inbox(workspace, change, path, layer) for layer in layers for path in _files(layer))
        change.describe(f"Added {counted(added, 'image')}")
        if added < sent:
            change.remarks.append(f"{counted(sent - added, 'file')} had been added before.")
    return change


def add_examples(workspace: Workspace, token: str, sent: int, label: str) -> Change:
    """Add a drop to one class."""
    with _adding(workspace, token, sent) as (change, layers):
        workspace.contents.check_class(label)
        added = _to_classes(workspace, change, {label: [path for layer in layers for path in _files(layer)]})
        change.describe(
            f"Added {added[0].name if len(added) == 1 else f'{len(added):,} examples'} to {label}"
        )
    return change


def add_class_folders(workspace: Workspace, token: str, sent: int) -> Change:
    """Read a drop as the commands read class folders. Pictures in no class become images to label."""
    with _adding(workspace, token, sent) as (change, layers):
        classes: dict[str, list[Path]] = defaultdict(list)
        loose, unused = [], []
        for layer in layers:
            found = list(_classes_in(layer))
            for folder, paths in found:
                classes[folder.name] += paths
            inside, folders = {path for _, paths in found for path in paths}, {folder for folder, _ in found}
            for path in (path for path in _files(layer) if path not in inside):
                if folders.isdisjoint(path.parents):
                    loose.append((path, layer))
                else:
                    unused.append(path.name)
        examples = _to_classes(workspace, change, classes)
        images = sum(_to_inbox(workspace, change, path, layer) for path, layer in loose)
        labels = {change.filing.class_named(name) for name in classes}
        imported = f"Imported {counted(len(examples), 'example')} in {counted(len(labels), 'class')}"
        change.describe(imported if classes else f"Added {counted(images, 'image')}")
        if loose:
            names = listing([path.name for path, _ in loose], 3)
            change.remarks.append(f"In no class folder, and so among the images to label: {names}.")
        if unused:
            change.remarks.append(f"Left out, as masks or in an unsupported format: {listing(unused, 3)}.")
    return change


@contextmanager
def _adding(workspace: Workspace, token: str, sent: int) -> Iterator[tuple[Change, list[Path]]]:
    """Make the edit for a drop, yielding its layers. The drop is used up, whatever happens."""
    folder = workspace.root / UPLOADS / token
    try:
        if len(_files(folder)) != sent:
            raise FewsightError("Some of the files did not arrive, so none is added. Drop them again.")
        with workspace.edit() as change:
            yield change, sorted(folder.glob("*"))
    finally:
        remove(folder)


def _classes_in(folder: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Yield each class folder with its images. Splits, such as train/ and test/, are read one by one."""
    try:
        root = class_root(folder)
    except FewsightError:
        for split in sorted(filter(Path.is_dir, folder.iterdir())):
            yield from _classes_in(split)
    else:
        yield from ((root / name, paths) for name, paths in class_folders(root).items())


def _to_classes(workspace: Workspace, change: Change, classes: dict[str, list[Path]]) -> list[Path]:
    """File pictures as examples, and give those that were not in their class already."""
    added, repeats, faults = list[Path](), list[Path](), []
    for name, paths in classes.items():
        label = change.filing.class_named(name)
        for path in paths:
            try:
                content, digest = content_hash(path), load_digest(path, workspace.preprocessing)
            except UnreadableImage as error:
                faults.append(f"{path.name} ({error.cause})")
                continue
            is_new = change.filing.put(path, content, digest, label, change.edit.take)
            (added if is_new else repeats).append(path)
    repeated = [path.name for path in repeats]
    for title, items in [
        ("Moved", change.filing.moved),
        ("Unreadable:", faults),
        ("Already examples:", repeated),
    ]:
        if items:
            change.remarks.append(f"{title} {listing(items, 3)}.")
    return added


def _to_inbox(workspace: Workspace, change: Change, path: Path, layer: Path) -> bool:
    """Add an image to label, unless this very file is there already. Tell whether it is added."""
    target = workspace.root / INBOX / path.relative_to(layer)
    with suppress(OSError):
        namesakes = takewhile(Path.is_file, numbered_paths(target, numbered))
        if any(filecmp.cmp(path, namesake, shallow=False) for namesake in namesakes):
            return False
    change.edit.take(path, target)
    return True


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())
