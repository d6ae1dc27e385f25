"""Narrow a folder of any size down to the images among which suggestions are picked."""

import heapq
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from fewsight.classifier.analysis.suggestion import MOST_CANDIDATES, doubt
from fewsight.classifier.fitted import Fitted
from fewsight.classifier.learning import sample_of
from fewsight.images import ImageInput
from fewsight.progress import track

SMALLEST_SAMPLE, SAMPLE_PER_LABEL = 600, 12
MOST_DOUBTFUL = 200


def shortlist(fitted: Fitted | None, images: Iterable[ImageInput], count: int) -> list[ImageInput]:
    """Take a sample by content. Given classes, add the images that the quick head doubts most.

    A sample finds the common classes. Only a pass over all the images can find a rare one.
    """
    labels = count + (len(fitted.examples) if fitted else 0)
    size = max(min(max(SMALLEST_SAMPLE, SAMPLE_PER_LABEL * labels), MOST_CANDIDATES - MOST_DOUBTFUL), count)
    remaining = iter(images)
    first = list(islice(remaining, size + MOST_DOUBTFUL + 1))
    if len(first) <= size + MOST_DOUBTFUL:
        return first
    if not (quick := fitted and fitted.quick()):
        return sample_of(chain(first, remaining), size)
    doubtful: list[tuple[float, str, int, ImageInput]] = []

    unreadable: list[ImageInput] = []  # they stay on the list, so that they are reported

    def scanned() -> Iterator[ImageInput]:
        stream = track(quick.embed_as_needed(chain(first, remaining)), "Looking through all the images", None)
        for number, scored in enumerate(quick.score(stream)):
            if scored.image.error:
                unreadable.append(scored.image.source)
                continue
            push = heapq.heappush if len(doubtful) < MOST_DOUBTFUL else heapq.heappushpop
            push(doubtful, (doubt(scored), scored.image.digest, number, scored.image.source))
            yield scored.image.source

    return [*sample_of(scanned(), size), *(image for *_, image in doubtful), *unreadable]
