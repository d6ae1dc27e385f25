"""The CIFAR-100 and CUB-200-2011 archives, packed or unpacked."""

import gzip
import io
import tarfile
import zlib
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from fewsight.episodes.data.converted import LabelledImages, converted
from fewsight.episodes.data.folders import folder_of_classes
from fewsight.episodes.data.source import Classes, DataSource, Subset
from fewsight.episodes.data.splits import FROM_CIFAR
from fewsight.episodes.data.unpickle import as_text, entries, load_pickle, unpickle
from fewsight.errors import FewsightError

CIFAR_ARCHIVE = "cifar-100-python.tar.gz"
CIFAR_FILES = ("train", "test", "meta")
CIFAR_CLASS_BYTES = 600 * 32 * 32 * 3
CUB_ARCHIVE = "CUB_200_2011.tgz"
CUB_CLASSES = 200


def cifar_archive(root: Path) -> DataSource | None:
    """Find CIFAR-100 under root, packed or unpacked."""
    sources = _unpacked_cifar(root) or _unpacked_cifar(root / "cifar-100-python") or [root / CIFAR_ARCHIVE]
    if not sources[0].is_file():
        return None

    def read(wanted: Collection[str] | None) -> Classes:
        assert wanted is not None, "an archive is always read as a benchmark"
        return converted(
            sources, partial(_cifar_images, sources, wanted), len(wanted) * CIFAR_CLASS_BYTES, wanted
        )

    return DataSource("CIFAR-100 archive", {None: Subset(read)}, FROM_CIFAR)


def cub_archive(root: Path) -> DataSource | None:
    """Find CUB under root, packed or unpacked."""
    for folder in (root, root / "CUB_200_2011"):
        if (folder / "image_class_labels.txt").is_file() and any(folder.glob("images/[0-9][0-9][0-9].*/")):
            return DataSource("CUB archive", {None: folder_of_classes(folder / "images")}, ("cub",))
    archive = root / CUB_ARCHIVE
    if not archive.is_file():
        return None

    def read(wanted: Collection[str] | None) -> Classes:
        assert wanted is not None, "an archive is always read as a benchmark"
        size = archive.stat().st_size * len(wanted) // CUB_CLASSES
        return converted([archive], partial(_cub_images, archive, wanted), size, wanted)

    return DataSource("CUB archive", {None: Subset(read)}, ("cub",))


def _unpacked_cifar(folder: Path) -> list[Path]:
    paths = [folder / name for name in CIFAR_FILES]
    return paths if all(path.is_file() for path in paths) else []


def _cifar_images(sources: list[Path], wanted: Collection[str]) -> LabelledImages:
    where = sources[0]
    content: dict[str, Any]
    if where.name == CIFAR_ARCHIVE:
        content = {
            path.name: unpickle(io.BytesIO(data), where / path)
            for path, data in _members(where)
            if path.name in CIFAR_FILES
        }
    else:
        content = {path.name: load_pickle(path) for path in sources}
        where = where.parent
    (names,) = entries(content.get("meta"), f"'meta' in {where}", "fine_label_names")
    # CIFAR's own train and test sets divide each class's images, so both are merged.
    for half in ("train", "test"):
        rows, labels = entries(content.get(half), f"'{half}' in {where}", "data", "fine_labels")
        rows = np.asarray(rows)
        if (
            rows.dtype != np.uint8
            or rows.shape != (len(labels), 3072)
            or not set(labels) <= set(range(len(names)))
        ):
            raise FewsightError(
                f"'{half}' in {where} should hold 3,072 bytes and a known label for each image."
            )
        for row, label in zip(rows, labels, strict=True):
            if (name := as_text(names[label])) in wanted:
                yield name, row.reshape(3, 32, 32).transpose(1, 2, 0)


def _cub_images(archive: Path, wanted: Collection[str]) -> LabelledImages:
    files = {
        path: data
        for path, data in _members(archive)
        if path.match("images/*/[!.]*.jpg") and path.parent.name in wanted
    }
    # Sorted as an unpacked copy is, so that both give the same episodes.
    return ((path.parent.name, files[path]) for path in sorted(files))


def _members(archive: Path) -> Iterator[tuple[PurePosixPath, bytes]]:
    """Yield the archive's files, in one pass and without unpacking them."""
    try:
        with gzip.open(archive) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
            for member in tar:
                path = PurePosixPath(member.name)
                if path.is_absolute() or ".." in path.parts:
                    raise tarfile.TarError(f"'{path}' would lie outside the destination")
                if member.isfile() and (file := tar.extractfile(member)):
                    yield path, file.read()
            stream.read()  # gzip checks its CRC only at the end
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise FewsightError(f"Cannot read {archive}: {error}. Delete it and download it again.") from error
