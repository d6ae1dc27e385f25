"""List the files that the page shows: examples in class folders, dropped images, and a folder in place."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from fewsight.images import UNKNOWN_FOLDER, formats
from fewsight.images.class_names import one_spelling
from fewsight.images.finding import Finder, real_path
from fewsight.images.masks import find_masks
from fewsight.storage.stamps import file_stamp
from fewsight.workspace.names import INBOX, NAMESAKES, shown_name


class File(NamedTuple):
    id: str  # changes whenever the file does. Clients name files by this alone, never by a path.
    path: Path
    name: str  # within its class, the inbox or the folder in place
    size: int
    label: str | None = None  # an example's class
    is_in_place: bool = False  # in the user's folder of images, which is never changed


Files = dict[str, File]  # by id
ClassFolders = dict[str, list[Path]]  # by class. One may be spelt in several ways, as Glass/ and glass/.


def list_classes(root: Path) -> tuple[ClassFolders, Files]:
    """List the classes, the empty ones too, and their examples."""
    folders = [
        path for path, is_folder in Finder().entries(root) if is_folder and path.name != UNKNOWN_FOLDER
    ]
    usual = one_spelling((folder.name for folder in folders), root)
    classes, examples = ClassFolders(), Files()
    for folder in folders:
        classes.setdefault(label := usual[folder.name], []).append(folder)
        examples |= _files(folder, Finder().walk(folder, (real_path(root),)), label)
    masks = _masks(root, tuple(examples.values()))
    return classes, {key: file for key, file in examples.items() if file.path not in masks}


def list_inbox(root: Path) -> Files:
    """List the dropped images, by name."""
    inbox = root / INBOX
    namesakes = sorted(folder for folder in inbox.glob(".*") if NAMESAKES.fullmatch(folder.name))
    files = _files(inbox, (path for folder in (inbox, *namesakes) for path in pictures_in(folder)))
    return dict(sorted(files.items(), key=lambda item: item[1].name.split("/")))


def list_in_place(folder: Path, root: Path) -> Files:
    """List the user's folder of images, leaving out the served folder if that lies inside."""
    return _files(folder, pictures_in(folder, [root]), is_in_place=True)


def pictures_in(folder: Path, exclude: Iterable[Path] = ()) -> list[Path]:
    """Find the images in and under a folder, then those in unsupported formats, so that they get a row."""
    found = list((finder := Finder(exclude)).walk(folder))
    skipped = (path for paths in finder.skipped.values() for path in paths)
    return found + [path for path in skipped if formats.has_unsupported_suffix(path.name)]


@lru_cache(maxsize=1)  # finding them decodes images, and the classes are listed at every edit
def _masks(root: Path, files: tuple[File, ...]) -> set[Path]:
    classes = defaultdict(list)
    for file in files:
        classes[str(file.label)].append(file.path)
    return find_masks(root, classes)


def _files(folder: Path, paths: Iterable[Path], label: str | None = None, is_in_place: bool = False) -> Files:
    files = Files()
    for path in paths:
        stamp = file_stamp(path)  # None for a broken link, which is listed as unreadable
        # An id outlasts an edit and its undoing, which move the file away and back.
        described = " ".join(map(str, stamp.across_moves if stamp else ()))
        key = hashlib.sha256(os.fsencode(f"{path} {described}")).hexdigest()[:16]
        files[key] = File(key, path, shown_name(path, folder), stamp.size if stamp else 0, label, is_in_place)
    return files
