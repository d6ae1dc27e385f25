"""Find images that look like a given one, or that fit a few words."""

from collections.abc import Iterable, Mapping

import numpy as np

from fewsight.classifier.names import embed_names
from fewsight.errors import FewsightError
from fewsight.features import Embedder, stacked
from fewsight.methods.auto import ONE_BACKBONE, UNLISTED_SPREAD, mixture
from fewsight.methods.descriptors import normalised
from fewsight.streams import batched

Features = Mapping[str, np.ndarray]  # of one image

IMAGES_AT_ONCE = 128


def similarities(image: Features, others: Iterable[Features]) -> np.ndarray:
    """Tell how much each of the others looks like an image: 1 for a copy, about 0.5 for an unrelated one.

    It weighs the first backbone's descriptors as `auto` does when it has one example of each class.
    """
    tuning = ONE_BACKBONE
    views = [(tuning.views[title], share) for title, share in tuning.one_shot_blend.items()]
    weights = mixture([(view, share / sum(view.values())) for view, share in views])
    own = normalised(stacked([image], (name for name in weights if name in image)))
    distances = [np.zeros(0)]
    for batch in batched(others, IMAGES_AT_ONCE):
        parts = (
            np.square(values - own[name]).sum(1)
            * weights[name]
            / tuning.usual_spreads.get(name, UNLISTED_SPREAD)
            for name, values in normalised(stacked(batch, own)).items()
        )
        distances.append(sum(parts, np.zeros(len(batch))))
    return 1 / (1 + np.concatenate(distances) / 2)


def word_feature(embedder: Embedder) -> str | None:
    """Name the feature that can be compared with words, if a backbone reads text."""
    return f"{extractor.prefix}pooled" if (extractor := embedder.text_extractor) else None


class WordSearch:
    """A few words, embedded once, to compare images with."""

    def __init__(self, embedder: Embedder, words: str) -> None:
        if not (feature := word_feature(embedder)):
            raise FewsightError("Finding by words needs SigLIP 2, which the presets balanced and best have.")
        self.feature, self._vector = feature, embed_names(embedder, {words: ""})[words].mean(0)

    def scores(self, images: Iterable[Features]) -> np.ndarray:
        """Give each image's mean cosine with the words in each template. Every one must have `feature`."""
        batches = (normalised(stacked(batch, [self.feature])) for batch in batched(images, IMAGES_AT_ONCE))
        return np.concatenate([np.zeros(0), *(values[self.feature] @ self._vector for values in batches)])
