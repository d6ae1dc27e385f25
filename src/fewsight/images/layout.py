"""Telling class folders from the folders that only enclose them, such as data splits."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from fewsight.errors import FewsightError, listing
from fewsight.images.class_names import words_of

WANTED = """Put each class's images in a folder of its own:
  examples/
    heron/   one.jpg  two.jpg
    egret/   one.jpg  two.jpg
or give a CSV with the columns path,label."""

_SPLIT_WORD = re.compile(
    r"(meta)?(train(ing)?|val(id(ation)?)?|test(ing)?)(set|data)?|eval(uation)?|pred(ict(ion)?)?|dev|holdout"
)
# Names that say when, where from or with what pictures were taken, and not what they show.
_BATCH_WORD = re.compile(
    r"cam(era)?|webcam|i?phone|drone|scanner|canon|nikon|sony|fuji|gopro|dcim|view|angle|site"
    r"|station|location|batch|lot|run|session|take|shoot|scan|plate|slide|patient|subject|video|clip|fold|split"
    r"|case|sample|trial|trap|seq(uence)?|roll|visit|trip|rig|line|shift"
    r"|part|set|day|night|week|month|year|am|pm|morning|afternoon|evening|spring|summer|autumn|fall|winter"
    r"|jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t(ember)?)?|oct(ober)?"
    r"|nov(ember)?|dec(ember)?|(mon|tues|wednes|thurs|fri|satur|sun)day|left|right|front|back|rear|top|side"
    r"|bottom|raw|edited|originals?|augmented|cropped|thumb(nail)?s|images|photos|jpe?g|png|tiff?|old|new"
)
_CONTAINER_WORD = re.compile(r"(photo|picture|image|img|example|dataset|download)s?|data|archive|classes")
_DATE = re.compile(r"(?<!\d)((19|20)\d\d([01]\d[0-3]\d)?|\d\d?[-_.]\d\d?[-_.]\d\d)(?!\d)")
_MOST_SPLITS = 4  # more folders than this, with the same subfolders, are classes unless named as batches


class Level(NamedTuple):
    """The first folder, going down, that divides its images among subfolders."""

    folder: Path
    subfolders: list[str]  # empty if the images are not divided
    is_nested: bool  # the images do not all lie in the folder where the descent began


def first_level(folder: Path, images: Sequence[Path]) -> Level:
    """Go down through folders that only wrap another, as in seg_train/seg_train/."""
    is_nested = any(len(path.parts) > len(folder.parts) + 1 for path in images)
    while True:
        depth = len(folder.parts)
        sizes = Counter(path.parts[depth] for path in images if len(path.parts) > depth + 1)
        loose = len(images) - sizes.total()
        if len(sizes) == 1 and not loose:
            folder /= next(iter(sizes))
        else:  # a cover picture beside the subfolders does not make their parent a class
            is_divided = len(sizes) > 1 and loose < min(sizes.values())
            return Level(folder, list(sizes) if is_divided else [], is_nested)


def inner_classes(folder: Path, classes: Mapping[str, Sequence[Path]]) -> Path | None:
    """Find where the class folders are, if the only folder is no class but encloses them.

    It refuses a folder that holds data splits.
    """
    levels = {name: first_level(folder / name, images) for name, images in classes.items()}
    if splits := _splits_by_name(levels) or _splits_by_shape(levels):
        first = next((name for name in splits if "train" in name.lower()), splits[0])
        raise FewsightError(
            f"{folder} holds {listing([f'{name}/' for name in splits])}, which look like data splits, not "
            f"classes. Give one of them, such as {levels[first].folder}. If they are classes, list their "
            f"images in a CSV. {WANTED}"
        )
    (name, inner), *others = levels.items()
    if others or not inner.subfolders:
        return None
    # photos/day/ and photos/night/ are two classes, where good/day/ and good/night/ are one.
    is_container = any(map(_CONTAINER_WORD.fullmatch, words_of(name)))
    return inner.folder if is_container or not _has_batches(inner) else None


def _splits_by_name(levels: Mapping[str, Level]) -> list[str]:
    """Find names that differ only in a word such as "train". Beside other classes, a train is a vehicle."""
    families = defaultdict(list)
    for name in levels:
        words = words_of(name)
        if len(rest := tuple(word for word in words if not _SPLIT_WORD.fullmatch(word))) < len(words):
            families[tuple(word for word in rest if not word.isdigit())].append(name)
    for rest, names in families.items():
        nested = sum(levels[name].is_nested for name in names)
        if nested > 1 or (len(names) == len(levels) and (len(names) > 1 or (nested and not rest))):
            return names
    return []


def _splits_by_shape(levels: Mapping[str, Level]) -> list[str]:
    """Find folders that have the same subfolders, where those could be classes."""
    inner = {name: set(map(str.casefold, level.subfolders)) for name, level in levels.items()}
    holders = Counter(sub for subs in inner.values() for sub in subs)
    alike = [
        name
        for name, subs in inner.items()
        if sum(holders[sub] > 1 for sub in subs) >= max(2, len(subs) / 2) and not _has_batches(levels[name])
    ]
    if len(alike) < 2 or 2 * len(alike) < len(levels):
        return []
    return alike if len(alike) <= _MOST_SPLITS or _are_batches(alike) else []


def _has_batches(level: Level) -> bool:
    are_months = bool(_DATE.fullmatch(level.folder.name)) and all(map(str.isdigit, level.subfolders))
    return are_months or _are_batches(level.subfolders)


def _are_batches(names: Iterable[str]) -> bool:
    """Tell whether most of the names are dates, cameras, splits and the like."""
    votes = [bool(_DATE.search(name)) or _is_batch(words_of(name)) for name in names]
    return 2 * sum(votes) > len(votes)


def _is_batch(words: Iterable[str]) -> bool:
    return any(_BATCH_WORD.fullmatch(word) or _SPLIT_WORD.fullmatch(word) for word in words)
