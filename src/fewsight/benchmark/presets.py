"""Episodes for a whole classifier, which sees images and class names where a method sees features."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from fewsight.encoder import Backbone
from fewsight.episodes.sampling import Sampler
from fewsight.images import ImageInput
from fewsight.progress import track


class EpisodeClassifier(Protocol):
    """What a benchmark needs of a preset's classifier. Images go by their numbers in the sampler."""

    preset: str
    reads_names: bool
    backbones: list[Backbone]

    @property
    def settings(self) -> dict[str, Any]:
        """Give the preprocessing and the hardware, as a record has them."""

    def prepare(
        self, images: Mapping[int, ImageInput], examples: Collection[int], names: Sequence[str]
    ) -> None:
        """Encode the images and the classes' names. examples: the images that are ever in a support set."""

    def fit(self, numbers: np.ndarray, names: Sequence[str]) -> Callable[[np.ndarray], list[Any]]:
        """Learn these examples, each with its class's name, and return what names the class of queries."""


def classifier_answers(
    classifier: EpisodeClassifier, names: Sequence[str], sampler: Sampler, shots: Sequence[int], count: int
) -> np.ndarray:
    """Label the queries of the first `count` episodes: (shots, episodes, queries)."""
    episodes, ways = [sampler.episode(index) for index in range(count)], sampler.shape.ways
    examples = {number for episode in episodes for number in episode.support.tolist()}
    classifier.prepare(sampler.images_in(range(count)), examples, names)
    answers = np.zeros((len(shots), count, ways * sampler.shape.queries), np.min_scalar_type(ways))
    for index, episode in enumerate(track(episodes, f"Episodes with {classifier.preset}", count)):
        own = [names[place] for place in sampler.classes_in(episode)]
        labels = [own[label] for label in episode.support_labels]
        for row, k in enumerate(shots):
            label_queries = classifier.fit(episode.support[: k * ways], labels[: k * ways])
            answers[row, index] = [own.index(name) for name in label_queries(episode.queries)]
    return answers
