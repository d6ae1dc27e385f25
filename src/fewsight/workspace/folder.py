"""What is in the served folder: class folders, and a hidden one for dropped images and the trash."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from fewsight.images import UNKNOWN_FOLDER
from fewsight.images.finding import Finder, real_path
from fewsight.images.masks import find_masks
from fewsight.storage.stamps import file_stamp
from fewsight.workspace.names import INBOX, NAMESAKES, shown_name

TRASH = Path(".fewsight/trash")


class File(NamedTuple):
    id: str  # changes whenever the file does. Clients name files by this alone, never by a path.
    path: Path
    name: str  # within its class or the inbox
    label: str | None  # None in the inbox


class Listing(NamedTuple):
    classes: list[str]  # the empty ones too
    examples: dict[str, File]  # by id
    images: dict[str, File]


def list_folder(root: Path) -> Listing:
    folders = [
        path for path, is_folder in Finder().entries(root) if is_folder and path.name != UNKNOWN_FOLDER
    ]
    examples: dict[str, File] = {}
    for folder in folders:
        examples |= _files(folder, Finder().walk(folder, (real_path(root),)), folder.name)
    masks = _masks(root, tuple(examples.values()))
    examples = {key: file for key, file in examples.items() if file.path not in masks}
    inbox = root / INBOX
    namesakes = sorted(folder for folder in inbox.glob(".*") if NAMESAKES.fullmatch(folder.name))
    dropped = [path for folder in (inbox, *namesakes) for path in Finder().walk(folder)]
    images = _files(inbox, sorted(dropped, key=lambda path: shown_name(path, inbox).split("/")), None)
    return Listing([folder.name for folder in folders], examples, images)


@lru_cache(maxsize=1)  # finding them decodes images, and the folder is listed at every request
def _masks(root: Path, files: tuple[File, ...]) -> set[Path]:
    classes = defaultdict(list)
    for file in files:
        classes[str(file.label)].append(file.path)
    return find_masks(root, classes)


def _files(folder: Path, paths: Iterable[Path], label: str | None) -> dict[str, File]:
    files = (File(_id(path), path, shown_name(path, folder), label) for path in paths)
    return {file.id: file for file in files}


def _id(path: Path) -> str:
    stamp = file_stamp(path)  # None for a broken link, which is listed as unreadable
    # An id outlasts an edit and its undoing, which move the file away and back.
    described = " ".join(map(str, stamp.across_moves if stamp else ()))
    return hashlib.sha256(os.fsencode(f"{path} {described}")).hexdigest()[:16]
