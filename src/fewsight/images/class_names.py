"""Telling which labels are spellings of one class, and which are several tags in one."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from decimal import Decimal

from fewsight.errors import FewsightError, listing, warn

# What a person writes for an image of no class, and the folder that such images are sorted into.
NONE_OF_THESE, UNKNOWN_FOLDER = "none of these", "_unknown"

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-][0-9]{1,3})?")
_WHOLE_FLOAT = re.compile(r"^(-?[0-9]+)\.0+$")
_FULL_WIDTH = re.compile("[\uff01-\uff9f]+")  # with half-width kana
_STRAY = re.compile(r"^[\"'“‘]+(?=\w)|(?<=\w)[.,;:!?。、\"'”’]+$")  # noqa: RUF001
INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00\xad\u200b\u2060\ufeff]")  # with terminal colours
_JOINER = re.compile(r"(?<=[^\W\d_])[_-](?=[^\W\d_])")
_TAG_SEPARATOR = re.compile(r"\s*[;|,/+&]\s*")
_LIST = re.compile(r"[\[{]\s*['\"{]")


def words_of(name: str) -> tuple[str, ...]:
    """Split a name such as segTrain_02 into lower-case words and numbers."""
    return tuple(re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def as_number(label: object) -> Decimal | None:
    text = str(label).strip()
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def value_of(label: object) -> str | Decimal:
    """Reduce a label to what survives a spreadsheet or pandas, which turn 007 into 7.0 and true into TRUE."""
    text = _plain(str(label))
    if (number := as_number(text)) is not None:
        return number
    return text.lower() if text.lower() in ("true", "false") else text


def class_key(label: object) -> str | Decimal:
    """Give a key that is equal for all spellings of one class."""
    return value_of(_folded(str(label)))


def means_no_class(label: object) -> bool:
    """Tell whether a label says that the image belongs to none of the classes."""
    return _folded(str(label)).lower() in (NONE_OF_THESE, UNKNOWN_FOLDER)


def one_spelling(labels: Iterable[str], where: object) -> dict[str, str]:
    """Map each label of one source to its class's usual spelling. Numbers such as 1.1 and 1.10 stay apart."""
    counts, groups = Counter(labels), defaultdict(list)
    for label in counts:
        groups[_folded(label)].append(label)
    usual: dict[str, str] = {}
    for group in groups.values():
        best = max(group, key=lambda label: (_tidied(label) == _plain(label), counts[label]))
        usual |= dict.fromkeys(group, best)
    warn_of_respelling(usual.items(), where)
    return usual


def warn_of_typos(typed: Iterable[str], classes: Iterable[str]) -> None:
    """Name the typed labels that are nearly another class's name. Only the user can tell if they are one."""
    words = {label: re.sub(r"[0-9]", "", label).casefold() for label in classes}
    pairs = {
        tuple(sorted((label, other)))
        for label in typed
        for close in difflib.get_close_matches(
            words[label], set(words.values()) - {words[label]}, cutoff=0.87
        )
        for other in words
        if words[other] == close
    }
    if pairs:
        named = [f"'{one}' and '{other}'" for one, other in sorted(pairs)]
        warn(f"These are taken as different classes: {listing(named)}. If one is a typo, correct it.")
    if "none" in (words[label] for label in typed):
        warn(f"'none' is taken as a class. For an image of no class, write '{NONE_OF_THESE}'.")


def warn_of_respelling(changes: Iterable[tuple[object, object]], where: object) -> None:
    """Name the labels that are read as another, unless they differ only in spacing or a number's form."""
    if visible := [f"'{old}' as '{new}'" for old, new in changes if value_of(old) != value_of(new)]:
        warn(
            f"In {where}, these labels are read as other spellings of one class: {listing(visible)}. "
            "To keep two classes apart, give them names that differ more."
        )


def check_tags(labels: Iterable[str], classes: Collection[str], where: object, *, in_table: bool) -> None:
    """Stop at labels in a table that are plainly several tags, and name those that may be.

    classes: the labels that they could be made of. A folder's name is never refused.
    """
    sure, likely = [], []
    after, before = defaultdict(list), defaultdict(list)  # by the word that is added to a class
    for label in dict.fromkeys(label for label in labels if any(map(str.isalpha, label))):
        tags, words = _TAG_SEPARATOR.split(label), label.split()
        known = [tag in classes for tag in tags]
        if _LIST.match(label) or (len(tags) > 1 and all(known)) or (any(known) and re.search("[;|]", label)):
            sure.append(label)
        elif len(tags) > 1 and tags[-1] and any(known):
            likely.append(label)
        elif len(words) > 1 and " ".join(words[:-1]) in classes:
            after[words[-1]].append(label)
        elif len(words) > 1 and " ".join(words[1:]) in classes:
            before[words[0]].append(label)
    for word, group in after.items():
        # One word after several classes is a tag: "field cloudy" and "forest cloudy", unlike "apple pie".
        (sure if word.isalpha() and (len(group) > 1 or word in classes) else likely).extend(group)
    likely += [label for group in before.values() if len(group) > 1 for label in group]
    if in_table and sure:
        refuse_tags(sure, where)
    if doubtful := sure + likely:
        warn(
            f"In {where}, these labels may be several tags: {_quoted(doubtful)}. "
            "Each is learnt as a class of its own."
        )


def refuse_tags(labels: Iterable[str], where: object) -> None:
    raise FewsightError(
        f"{where} has labels that hold several tags: {_quoted(labels)}. An image can have only one class, "
        "so keep one tag in each cell. If such a label is one class, join its words with _."
    )


def _quoted(labels: Iterable[str]) -> str:
    return listing([f"'{label}'" for label in labels])


def _plain(label: str) -> str:
    return unicodedata.normalize("NFC", " ".join(label.split()))


def _tidied(label: str) -> str:
    narrow = _FULL_WIDTH.sub(lambda match: unicodedata.normalize("NFKC", match[0]), INVISIBLE.sub("", label))
    # After one letter, a mark is part of the name, as in A'.
    return _STRAY.sub("", _plain(narrow)) if len(label) > 2 else _plain(narrow)


def _folded(label: str) -> str:
    """Ignore case only in words of the usual shapes, as it tells apart such classes as a, A, Co and CO."""
    text = _WHOLE_FLOAT.sub(r"\1", _JOINER.sub(" ", _tidied(label)))
    is_word = len(text) > 2 and text in (text.upper(), text.title(), text.capitalize())
    return text.lower() if is_word else text
