"""The images to label, held as features, so that an edit scores them again without encoding them again."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, compress

import numpy as np

from fewsight.classifier import Prediction
from fewsight.classifier.heads import margin
from fewsight.errors import FewsightError, describe_error
from fewsight.features import Embedded, Embedder
from fewsight.features.patches import PATCHES
from fewsight.images import ImageInput, Preprocessing, UnreadableImage
from fewsight.methods.descriptors import descriptor_of
from fewsight.mps import mps_lock, under_mps_lock
from fewsight.streams import batched
from fewsight.workspace.folder import File
from fewsight.workspace.identity import ContentHashes
from fewsight.workspace.labeller import Labeller

LABELS_RANKED = 3
SCORING_BATCH, SCORING_THREADS = 128, 2
MOST_IMAGES_WITH_TOKENS = 1000  # tokens and patches take 30 times the memory of descriptors

Embed = Callable[[Iterable[ImageInput]], Iterator[Embedded]]
Scored = tuple[str, Prediction | None, bool]  # an image's id, its prediction, and whether that is final


class Pool:
    """Features and predictions by id. One thread changes them, and any thread may look an id up."""

    def __init__(self, hashes: ContentHashes) -> None:
        self._hashes = hashes
        self.preprocessing: Preprocessing | None = None
        self.images: dict[str, Embedded] = {}
        self.predictions: dict[str, Prediction] = {}
        self.final: set[str] = set()  # the others' predictions are provisional, until they have more features
        self.outdated: set[str] = set()  # read with another value range, or failed through no fault of theirs
        self._failed: set[str] = set()

    def keep_only(self, ids: Collection[str]) -> None:
        for key in self.images.keys() - ids:
            del self.images[key]
            self.predictions.pop(key, None)
            self.final.discard(key)
            self.outdated.discard(key)

    def is_read(self, key: str) -> bool:
        return key in self.images and key not in self.outdated

    def lacks(self, key: str, names: Collection[str]) -> bool:
        """Tell whether reading an image would give it some of these features."""
        if not self.is_read(key):
            return True
        image = self.images[key]
        return not image.error and not all(name in image.features for name in names)

    def with_tokens(self, ids: Iterable[str], embedder: Embedder) -> list[Embedded]:
        """Give these images with all the first backbone's features, fetching any tokens that were let go."""
        images, names = [self.images[key] for key in ids], embedder.extractors[0].names
        if all(name in image.features for image in images for name in names):
            return images
        return list(embedder.first_alone().embed(image.source for image in images))

    def rescore(self, labeller: Labeller | None, preprocessing: Preprocessing) -> None:
        """Score every image with a new classifier."""
        self.outdated |= self._failed & self.images.keys()
        self._failed = set()
        if preprocessing != self.preprocessing:
            # Only images of more than 8 bits depend on the value range, and their digests have two parts.
            self.outdated |= {key for key, each in self.images.items() if each.error or ":" in each.digest}
            self.preprocessing = preprocessing
        batches = (dict(pairs) for pairs in batched(self.images.items(), SCORING_BATCH))
        with ThreadPoolExecutor(SCORING_THREADS, "fewsight-score") as threads:
            scored = list(chain.from_iterable(threads.map(partial(self._scored, labeller), batches)))
        self.predictions = {key: prediction for key, prediction, _ in scored if prediction}
        self.final = {key for key, _, is_final in scored if is_final}

    def read(
        self,
        files: Sequence[File],
        embed: Embed,
        labeller: Labeller | None,
        *,
        image_count: int,
        is_interrupted: Callable[[], bool],
    ) -> None:
        """Encode and score some images, stopping early if there is more urgent work."""
        fresh: dict[str, Embedded] = {}
        try:
            for file, image in zip(files, under_mps_lock(embed(file.path for file in files)), strict=True):
                self._hashes.of(file)
                earlier = self.images[file.id].features if self.is_read(file.id) and not image.error else {}
                fresh[file.id] = image._replace(features={**earlier, **image.features})
                if is_interrupted():
                    break
        except Exception as error:  # it would end in this thread, and the page would wait for ever
            for file in files[len(fresh) :]:
                fresh[file.id] = Embedded(file.path, error=UnreadableImage(file.name, _cause(error)))
                self._failed.add(file.id)
        self.outdated -= fresh.keys()
        for key, prediction, is_final in self._scored(labeller, fresh):
            self.images[key] = (
                fresh[key] if image_count <= MOST_IMAGES_WITH_TOKENS else _descriptors_only(fresh[key])
            )
            if prediction:
                self.predictions[key] = prediction
            else:
                self.predictions.pop(key, None)
            (self.final.add if is_final else self.final.discard)(key)

    def _scored(self, labeller: Labeller | None, images: Mapping[str, Embedded]) -> list[Scored]:
        found: dict[str, Prediction] = {}
        final = {key for key, image in images.items() if image.error}
        if labeller:
            readable = {key: image for key, image in images.items() if not image.error}
            try:
                with mps_lock():
                    found, ready = _predictions(labeller, readable)
            except Exception as error:
                found = dict.fromkeys(readable, Prediction(path=None, error=_cause(error)))
                ready = list(found)
            final.update(ready)
        found |= {key: Prediction(path=None, error=i.error.cause) for key, i in images.items() if i.error}
        return [(key, found.get(key), key in final and key not in self.outdated) for key in images]


def _predictions(
    labeller: Labeller, images: Mapping[str, Embedded]
) -> tuple[dict[str, Prediction], list[str]]:
    """Label the images that can be, if only roughly. Also list those whose label is final."""
    (fitted, rough), extractors = labeller, labeller.fitted.model.embedder.extractors
    first = set(extractors[0].names)
    needed = {name for each in extractors for name in each.names}
    if labeller.looks_for_defects:
        needed.add(PATCHES)
    final = [key for key, image in images.items() if needed <= image.features.keys()]
    predictions = fitted.classify_embedded(map(images.__getitem__, final), LABELS_RANKED, SCORING_BATCH)
    found = dict(zip(final, predictions, strict=True))
    rest = [key for key, image in images.items() if key not in found and first <= image.features.keys()]
    if rough and rest:
        scored = list(rough.score((keeping(first, images[key]) for key in rest), SCORING_BATCH))
        found.update((key, rough.prediction(s, LABELS_RANKED)) for key, s in zip(rest, scored, strict=True))
        # As `Cascade.passes_on` tells, but without scoring each image twice.
        if (cascade := fitted.fit.cascade).quick and not labeller.looks_for_defects:
            margins = margin(np.stack([each.probabilities for each in scored]))
            final += compress(rest, margins >= cascade.pass_on_below)
    return found, final


def keeping(names: Collection[str], image: Embedded) -> Embedded:
    """Keep only these features, since images that are scored together must have the same."""
    if len(image.features) == len(names):
        return image
    return image._replace(features={name: image.features[name] for name in names})


def _descriptors_only(image: Embedded) -> Embedded:
    descriptors = {name: each for name, each in image.features.items() if descriptor_of(name)}
    return image._replace(features=descriptors)


def _cause(error: Exception) -> str:
    if isinstance(error, FewsightError):
        return str(error)
    return f"labelling failed ({describe_error(error)}); it is tried again after the next edit"
