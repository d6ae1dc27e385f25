"""List and clear what fewsight has cached. All of it can be made again."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fewsight.errors import check_name
from fewsight.storage import cache_folder
from fewsight.storage.partial_files import WORK_FILE, remove

SECTIONS = ("features", "tokens", "graphs", "datasets", "runs")


class Usage(NamedTuple):
    section: str
    name: str
    files: int
    size: int  # bytes


def list_cache() -> list[Usage]:
    """Measure each entry of each section."""
    entries = ((section, entry) for section in SECTIONS for entry in sorted(cache_folder(section).glob("*")))
    usages = (Usage(section, entry.name, *_measure(entry)) for section, entry in entries)
    return [usage for usage in usages if usage.size]


def clear_cache(section: str | None = None) -> int:
    """Delete one section, or all of them. Returns the bytes freed."""
    if section:
        check_name("cache section", section, SECTIONS)
    folders = [cache_folder(name) for name in ([section] if section else SECTIONS)]
    before = sum(_measure(folder)[1] for folder in folders)
    for entry in (entry for folder in folders for entry in folder.glob("*")):
        if not WORK_FILE.fullmatch(entry.name):  # those that `cache_folder` has left belong to living runs
            remove(entry)
    return max(0, before - sum(_measure(folder)[1] for folder in folders))


def _measure(entry: Path) -> tuple[int, int]:
    sizes = []
    for path in entry.rglob("*") if entry.is_dir() else [entry]:
        with suppress(FileNotFoundError):  # a run may be evicting
            if path.is_file():
                sizes.append(path.stat().st_size)
    return len(sizes), sum(sizes)
