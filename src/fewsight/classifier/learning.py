"""Turn what the user gives into evidence: labelled images, class names and unlabelled images."""

import difflib
import hashlib
import heapq
import os
import warnings
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np
from PIL import Image

from fewsight.classifier.examples import MOST_GOOD_PARTS, Evidence, Example, Label
from fewsight.classifier.model import Model
from fewsight.classifier.names import embed_names
from fewsight.errors import FewsightError, FewsightWarning, listing, warn
from fewsight.features.keypoints import KEYPOINTS, KeypointFinder
from fewsight.features.patches import PATCHES, patch_extractor
from fewsight.images import (
    ImageInput,
    UnreadableImage,
    content_hash,
    decode_ahead,
    find_images,
    known_as,
    path_of,
)
from fewsight.images.sources import open_bytes, reading
from fewsight.progress import track

# How many unlabelled images the careful head labels, to teach the quick one and to tell the classes' shares.
SMALLEST_SAMPLE, SAMPLE_PER_CLASS, LARGEST_SAMPLE = 300, 25, 2000
MOST_CANDIDATES = 50_000  # of a longer list, evenly spaced ones, or a huge job would start hours late
BYTES_TO_RANK = 1 << 16  # of a file, so that choosing a sample does not read a large folder twice


def read_new_examples(
    model: Model, known: Sequence[Example], pairs: Sequence[tuple[ImageInput, Label]], picked: Container[str]
) -> tuple[list[Example], dict[str, ImageInput], list[UnreadableImage]]:
    """Encode new examples. Also give their images by digest, and the errors of those that are left out.

    picked: the digests and real paths of pictures that were not chosen at random.
    """
    finder, images = KeypointFinder(model.preprocessing.size), {}
    sizes = Counter([*(example.label for example in known), *(label for _, label in pairs)])
    examples, skipped, copies_for = [], [], model.scoring.copies_for
    for copies in sorted(set(map(copies_for, sizes.values()))):
        group = [(image, label) for image, label in pairs if copies_for(sizes[label]) == copies]
        stream = model.embedder.embed((image for image, _ in group), copies, more=[finder])
        for image, (_, label) in zip(track(stream, "Reading examples", len(group)), group, strict=True):
            if image.error:
                skipped.append(image.error)
            else:
                path = path_of(image.source)
                name, paths = (Path(path).name, (path,)) if path else (None, ())
                features, images[image.digest] = dict(image.features), image.source
                (keypoints,) = features.pop(KEYPOINTS)
                is_picked = any(key in picked for key in (image.digest, *map(os.path.realpath, paths)))
                examples.append(Example(label, name, image.digest, features, paths, keypoints, is_picked))
    if not examples:
        raise FewsightError(f"None of the examples can be read. {listing(skipped, 3)}")
    for error in skipped:
        warn(f"An example is left out. {error}")
    if lost := {label for _, label in pairs} - {example.label for example in examples}:
        warn(f"No example could be read for {listing(sorted(map(repr, lost)))}.")
    return examples, images, skipped


def with_patches(model: Model, evidence: Evidence, images: Mapping[str, ImageInput]) -> Evidence:
    """Encode the patches of the good parts that lack them, if at hand. images: new examples, by digest."""
    good, size = (
        evidence.conditions.good_among(evidence.classes),
        evidence.patch_image_size or model.patch_image_size,
    )
    members = {example.digest: example for example in evidence.examples if example.label == good}
    at_hand = {digest: e.paths[0] for digest, e in members.items() if e.paths} | dict(images)
    wanted = sorted(members.keys() & (at_hand.keys() | evidence.patches.keys()))[:MOST_GOOD_PARTS]
    if good is None:
        return evidence
    extractor, patches = patch_extractor(model.embedder.extractors[0], size), dict(evidence.patches)
    missing = (at_hand[digest] for digest in wanted if digest not in patches)
    for image in replace(model.embedder, extractors=()).embed(missing, more=[extractor]):
        if not image.error:
            patches[known_as(image.digest, members)] = image.features[PATCHES][0]
    evidence = replace(evidence, patches=patches, patch_image_size=size).tidied()
    if evidence.conditions.good is not None and not evidence.patches:
        raise FewsightError(
            f"Finding defects needs pictures of '{good}', and this classifier has none at hand. Fit it from "
            "the images, with the good class named."
        )
    return evidence


def with_names(model: Model, evidence: Evidence, descriptions: Mapping[Label, str]) -> Evidence:
    """Embed these classes' names and descriptions, and the name of any other class that is new."""
    shown = {example.label for example in evidence.examples}
    if not (extractor := model.embedder.text_extractor):
        if unshown := [label for label in descriptions if label not in shown]:
            raise FewsightError(
                f"There are no examples of {listing(unshown)}, and {model.settings.backbone} cannot read "
                "class names. Give examples of them. Or fit afresh with SigLIP 2, which the presets "
                "balanced and best download when no backbone or method is named."
            )
        return evidence
    known = list(map(str, evidence.classes))
    for label in descriptions.keys() - evidence.classes:
        for other in difflib.get_close_matches(str(label), known, n=1, cutoff=0.85):
            warn(
                f"'{label}' becomes a class of its own, beside '{other}'. If they are one, spell them alike."
            )
    new = dict.fromkeys(sorted(shown - evidence.names.keys()), "") | dict(descriptions)
    names = {**evidence.names, **embed_names(model.embedder, new)}
    return replace(evidence, names=names, named_feature=f"{extractor.prefix}pooled")


def sample_size(classes: int) -> int:
    return min(max(SMALLEST_SAMPLE, SAMPLE_PER_CLASS * classes), LARGEST_SAMPLE)


def is_small_job(images: int, classes: int) -> bool:
    """Tell whether teaching the quick head would spare the careful one less than half of the images."""
    return images <= 2 * sample_size(classes)


def sample_of(images: Iterable[ImageInput], count: int) -> list[ImageInput]:
    """Choose images by their content, so that their names and order do not matter."""
    images = _thinned(images)
    seen = Counter[str]()

    def copies_last(pair: tuple[str, ImageInput]) -> tuple[int, str]:
        seen[pair[0]] += 1
        return seen[pair[0]], pair[0]

    return [image for _, image in heapq.nsmallest(count, _ranked(images), key=copies_last)]


def with_unlabelled(model: Model, evidence: Evidence, images: Iterable[ImageInput]) -> Evidence:
    """Encode a sample of the images, in place of any earlier one."""
    sample = sample_of(images, sample_size(len(evidence.classes)))
    with warnings.catch_warnings(action="ignore", category=FewsightWarning):  # labelling them will warn
        stream = list(track(model.embedder.embed(sample), "Studying a sample of the images", len(sample)))
    unlabelled = {image.digest: image.features for image in stream if not image.error}
    if not unlabelled:
        warn("None of the unlabelled images can be read, so they are not used.")
        return evidence
    return replace(evidence, unlabelled=dict(sorted(unlabelled.items())))


def located(model: Model, examples: Sequence[Example], folder: Path) -> list[Example]:
    """Give the examples the paths of the files in the folder that have their names and their pixels."""
    names = {example.name for example in examples if not example.paths}
    candidates = [str(path) for path in find_images([folder]) if path.name in names]
    known = {example.digest for example in examples}
    found = {
        known_as(decoded.digest, known): (path,)
        for path, decoded in zip(candidates, decode_ahead(candidates, model.preprocessing), strict=True)
        if decoded.pixels is not None
    }
    if names and not any(example.digest in found for example in examples):
        warn(f"None of the classifier's examples is in {folder}.")
    return [example._replace(paths=example.paths or found.get(example.digest, ())) for example in examples]


def _thinned(images: Iterable[ImageInput]) -> Iterable[ImageInput]:
    """Take evenly spaced ones of very many files. Images in memory are left as they come."""
    remaining = iter(images)
    first = list(islice(remaining, 1))
    if not (first and path_of(first[0])):
        return chain(first, remaining)
    files = [*first, *remaining]
    return files[:: 1 + len(files) // MOST_CANDIDATES]


def _ranked(images: Iterable[ImageInput]) -> Iterator[tuple[str, ImageInput]]:
    """Pair each image that can be opened with a hash of its content."""
    for image in images:
        with suppress(UnreadableImage):
            if isinstance(image, np.ndarray | Image.Image):
                yield content_hash(image), image.copy()  # the caller may refill or close it
                continue
            with reading(image), open_bytes(image) as file:
                size = file.seek(0, os.SEEK_END)
                file.seek(max(0, size - BYTES_TO_RANK) // 2)
                rank = hashlib.sha256(b"%d " % size + file.read(BYTES_TO_RANK)).hexdigest()
            yield rank, image
