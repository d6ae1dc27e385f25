"""A classifier from any mix of class folders, CSV files, lists of names and saved classifiers."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fewsight.classifier.classifier import Classifier
from fewsight.classifier.conditions import Conditions
from fewsight.classifier.examples import Label
from fewsight.classifier.names import as_words
from fewsight.classifier.saved import is_saved_classifier
from fewsight.encoder import choose_hardware
from fewsight.errors import FewsightError, listing, warn
from fewsight.features.presets import DEFAULT_PRESET, find_preset
from fewsight.images import UnreadableImage, content_hash, known_as, read_examples
from fewsight.images.class_names import as_number, check_tags, class_key, warn_of_respelling, warn_of_typos
from fewsight.images.label_file import holds_picked_rows
from fewsight.images.name_file import is_name_file, read_name_file


class _Listed(NamedTuple):
    """An image from a folder or a CSV."""

    path: Path
    label: Label
    rank: int  # its source's place among the sources


def open_for(
    paths: Sequence[str],
    source: Path,
    settings: Mapping[str, Any],
    exclude: Sequence[Path] = (),
    pictures: Path | None = None,
) -> Classifier:
    """Make the classifier for a job on these images. A saved one is used as it is."""
    classifier = open_sources([source], settings, exclude, pictures)
    return classifier if is_saved_classifier(source) else classifier.prepare_for(paths)


def for_keeping(sources: Sequence[Path], settings: Mapping[str, Any]) -> Mapping[str, Any]:
    """Keep a preset from choosing int8 for a classifier that is to be saved or exported.

    No other processor or runtime rounds the same way, so it would give other answers there.
    """
    if settings.get("precision", "auto") != "auto" or any(map(is_saved_classifier, sources)):
        return settings
    if not find_preset(settings.get("preset", DEFAULT_PRESET)).quantises:
        return settings
    precision = choose_hardware(settings.get("device", "auto"), "auto").precision
    return {**settings, "precision": precision} if precision == "bfloat16" else settings


def open_sources(
    sources: Sequence[Path],
    settings: Mapping[str, Any],
    exclude: Sequence[Path] = (),
    pictures: Path | None = None,
) -> Classifier:
    """Make one classifier of the sources. Where they disagree about a picture, the later one wins.

    settings: those of the constructor's that the user gave. exclude: outputs, which are never read.
    pictures: a folder with the examples of a saved classifier.
    """
    conditions = {name: settings[name] for name in vars(Conditions()) if name in settings}
    if conditions and any(is_saved_classifier(source) or is_name_file(source) for source in sources):
        others = {name: value for name, value in settings.items() if name not in conditions}
        return open_sources(sources, others, exclude, pictures).expect(**conditions)
    name_files = [source for source in sources if not is_saved_classifier(source) and is_name_file(source)]
    descriptions = {name: text for file in name_files for name, text in read_name_file(file).items()}
    if len(name_files) == len(sources):
        return Classifier.from_names(descriptions, **settings)
    with warnings.catch_warnings():
        if descriptions:  # more classes are to come
            warnings.filterwarnings("ignore", "There is only one class")
        classifier = _open_examples(
            [each for each in sources if each not in name_files], settings, exclude, pictures
        )
    known = {class_key(as_words(label)): label for label in classifier.classes_.tolist()}
    named = {known.get(class_key(as_words(name)), name): text for name, text in descriptions.items()}
    return classifier.add_names(named) if named else classifier


def _open_examples(
    sources: Sequence[Path], settings: Mapping[str, Any], exclude: Sequence[Path], pictures: Path | None
) -> Classifier:
    files = {rank: source for rank, source in enumerate(sources) if is_saved_classifier(source)}
    listed = [
        _Listed(path, label, rank)
        for rank, source in enumerate(sources)
        if rank not in files
        for path, label in read_examples(source, exclude)
    ]
    placing = {
        name: settings[name] for name in ("backbone", "device", "precision", "cache") if name in settings
    }
    saved = {rank: Classifier.load(file, **placing) for rank, file in files.items()}
    if len(sources) > 1:
        listed = _agree_on_names(sources, listed, saved)
    if len(sources) - len(saved) > 1:
        listed = _not_overruled(listed, [_file_hash(image.path) for image in listed], {})
    are_picked = [rank not in files and holds_picked_rows(source) for rank, source in enumerate(sources)]
    picked = [image.path for image in listed if are_picked[image.rank]]
    known_labels = [
        *(image.label for image in listed),
        *(c for each in saved.values() for c in each.classes_),
    ]
    warn_of_typos({str(image.label) for image in listed if are_picked[image.rank]}, map(str, known_labels))
    if not saved:
        return (
            Classifier(**settings)
            .mark_picked(picked)
            .fit([i.path for i in listed], [i.label for i in listed])
        )

    classifier, *others = saved.values()
    _apply_settings(classifier, files[min(files)], settings)
    # The saved classifiers are merged first, so an image listed before one of them must be held back.
    held = {rank: [(e.digest, e.label) for e in each.fitted().examples] for rank, each in saved.items()}
    for other in others:
        classifier.merge(other)
    if early := [image for image in listed if image.rank < max(saved)]:
        known = {digest for pairs in held.values() for digest, _ in pairs}
        embedded = classifier.fitted().embed_as_needed(image.path for image in early)
        digests = [known_as(each.digest, known) for each in embedded]
        listed = _not_overruled(early, digests, held) + listed[len(early) :]
    if pictures:
        classifier.locate(pictures)
    if listed:
        classifier.mark_picked(picked).add(
            [image.path for image in listed], [image.label for image in listed]
        )
    return classifier


def _apply_settings(classifier: Classifier, file: Path, settings: Mapping[str, Any]) -> None:
    classifier.unknown_above = settings.get("unknown_above", classifier.unknown_above)
    fixed = classifier.get_params() | dict(classifier.options or {})
    asked = {name: settings[name] for name in ("method", "preset", "transform") if name in settings}
    for name, value in (asked | settings.get("options", {})).items():
        if fixed.get(name) != value:
            raise FewsightError(
                f"{file} was fitted with {name} = {fixed.get(name)}. For {value}, fit from the images."
            )


def _not_overruled(
    listed: list[_Listed], digests: list[str], saved: Mapping[int, list[tuple[str, Label]]]
) -> list[_Listed]:
    """Leave out the images that a later source has under another label.

    digests: one for each image, empty if it cannot be read. saved: by rank, further digests and their labels.
    """
    labels: dict[str, dict[int, list[Label]]] = defaultdict(lambda: defaultdict(list))
    for image, digest in zip(listed, digests, strict=True):
        labels[digest][image.rank].append(image.label)
    for rank, pairs in saved.items():
        for digest, label in pairs:
            labels[digest][rank].append(label)
    kept, moved = [], []
    for image, digest in zip(listed, digests, strict=True):
        last = labels[digest][max(labels[digest])]
        if not digest or image.label in last:
            kept.append(image)
        else:
            moved.append(f"{image.path.name} in '{image.label}' to '{last[0]}'")
    if moved:
        warn(f"These are moved to the class that a later source gives them: {listing(moved)}.")
    return kept


def _file_hash(path: Path) -> str:
    try:
        return content_hash(path)
    except UnreadableImage:
        return ""


def _agree_on_names(
    sources: Sequence[Path], listed: list[_Listed], saved: Mapping[int, Classifier]
) -> list[_Listed]:
    """Give each class the name that it has in the first source with it. Saved classifiers are renamed."""
    labels: dict[int, dict[Label, None]] = defaultdict(dict)
    for image in listed:
        labels[image.rank][image.label] = None
    labels |= {rank: dict.fromkeys(each.classes_.tolist()) for rank, each in saved.items()}

    names: dict[tuple[int, Label], Label] = {}
    first: dict[object, Label] = {}
    for rank, source in enumerate(sources):
        known = set(names.values())
        own = {label: first.get(class_key(label), label) for label in labels[rank]}
        # Two labels that one source keeps apart, such as 1.1 and 1.10, stay apart.
        own |= {
            label: label for label, name in own.items() if label in known or (name != label and name in own)
        }
        warn_of_respelling(own.items(), source)
        if rank not in saved:
            new = [str(name) for name in own.values() if name not in known]
            others = {str(name) for other in labels.values() for name in other} - set(map(str, own))
            check_tags(new, others, source, in_table=not source.is_dir())
        names |= {(rank, label): name for label, name in own.items()}
        first = {class_key(name): name for name in own.values()} | first

    typed = _of_one_type(names.values())
    for rank, each in saved.items():
        if any(typed[names[rank, label]] != label for label in labels[rank]):
            each.rename_all({label: typed[names[rank, label]] for label in labels[rank]})
    return [image._replace(label=typed[names[image.rank, image.label]]) for image in listed]


def _of_one_type(labels: Iterable[Label]) -> dict[Label, Label]:
    """Make labels all numbers if a saved classifier's are and the others can be, and otherwise all text."""
    numbers = {label: as_number(label) for label in labels}
    if None in numbers.values() or all(isinstance(label, str) for label in numbers):
        return {label: str(label) for label in numbers}
    return {
        label: (int(number) if number == int(number) else float(number)) if isinstance(label, str) else label
        for label, number in numbers.items()
        if number is not None
    }
