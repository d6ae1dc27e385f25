"""Why an image got its label. It needs only a method's scores, so it is the same for all of them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fewsight.classifier.evaluation import Picture, pictures_of
from fewsight.classifier.judge import Judge
from fewsight.classifier.model import Embedded, stacked
from fewsight.classifier.prediction import Prediction
from fewsight.images import ImageInput, Preprocessing, load_pixels

TRIALS, SHARE_GREYED, GREY = 64, 0.1, 128
SHARE_BY_ATTENTION = 0.7  # of the trials' patches; the rest are drawn evenly
NEIGHBOURS = 4


class Neighbour(NamedTuple):
    picture: Picture
    similarity: float  # from 0 to 1, where 0.5 is as alike as two examples taken at random


class Explanation(NamedTuple):
    prediction: Prediction
    image: ImageInput
    preprocessing: Preprocessing
    relevance: np.ndarray  # (rows, columns): how far greying each patch lowers the label's logit
    method_maps: dict[str, np.ndarray]  # by title, what the method itself looked at: (rows, columns)
    neighbours: list[Neighbour]  # the nearest examples first


def explain(judge: Judge, image: ImageInput, unknown_above: float) -> Explanation:
    encoder, pixels = judge.model.encoder(), load_pixels(image, judge.model.preprocessing)
    (outputs,) = encoder.run([pixels])
    ((embedded, verdict),) = judge.stream([Embedded(image, "", stacked([outputs]))])
    prediction = judge.prediction(embedded, verdict, unknown_above, top=2)
    label = verdict.probabilities.argmax()

    def evidence(features: list[np.ndarray]) -> np.ndarray:
        if len(judge.classes) == 1:  # the answer is then whether it is unknown
            return judge.novelty(judge.blend.embed(features[0])) * (1 if prediction.unknown else -1)
        logits = judge.sharpness * judge.scorer(features[-1])
        return logits[:, label] - np.delete(logits, label, axis=1).mean(1)

    def losses(masks: np.ndarray) -> np.ndarray:
        return evidence(embedded.features) - evidence(stacked(encoder.run(greyed(pixels, m) for m in masks)))

    attention = outputs[-1]
    members = np.stack([e.features[-1][0] for e in judge.examples if e.label == prediction.label])
    maps = judge.method.maps(members, embedded.features[-1])
    maps = {title: values.reshape(attention.shape) for title, values in maps.items()}
    return Explanation(
        prediction,
        image,
        judge.model.preprocessing,
        _relevance(losses, attention),
        maps,
        _neighbours(judge, embedded),
    )


def greyed(pixels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """mask: (rows, columns) of the patch grid, true where a patch is to be hidden."""
    rows, columns = (
        np.arange(side) * count // side for side, count in zip(pixels.shape, mask.shape, strict=False)
    )
    return np.where(mask[rows][:, columns, None], np.uint8(GREY), pixels)


def _relevance(losses: Callable[[np.ndarray], np.ndarray], attention: np.ndarray) -> np.ndarray:
    """Grey random patches many times over, and share out the losses by Gaussian-process regression.

    The prior, which lets few trials suffice: patches matter as much as the CLS token attends to them, and
    neighbouring patches alike.
    """
    prior = attention.ravel().astype(np.float64) / attention.sum()
    chances = SHARE_BY_ATTENTION * prior + (1 - SHARE_BY_ATTENTION) / prior.size
    draws = np.log(chances) + np.random.RandomState(0).gumbel(size=(TRIALS, prior.size))
    masks = (-draws).argsort(1).argsort(1) < max(1, round(SHARE_GREYED * prior.size))  # (TRIALS, M)
    lost = losses(masks.reshape(-1, *attention.shape))

    places = np.indices(attention.shape).reshape(2, -1).T
    nearness = np.exp(-np.square(places[:, None] - places).sum(2) / 4) + 0.5 * np.eye(prior.size)
    covariance = nearness * np.sqrt(np.outer(prior, prior))
    expected, design = prior * lost.mean() / (masks @ prior).mean(), masks - masks.mean(0)
    gram = design @ covariance @ design.T
    noise = (0.3 * gram.diagonal().mean() + 1e-12) * np.eye(TRIALS)
    surprise = np.linalg.solve(gram + noise, lost - lost.mean() - design @ expected)
    return (expected + covariance @ design.T @ surprise).reshape(attention.shape)


def _neighbours(judge: Judge, image: Embedded) -> list[Neighbour]:
    (point,) = judge.blend.embed(image.features[0])
    examples = judge.blend.ridge.rows.reshape(len(judge.examples), -1, len(point))[:, 0]
    distances = np.square(examples - point).sum(1)  # 2 between random examples
    nearest, similarities = np.argsort(distances, kind="stable")[:NEIGHBOURS], 1 / (1 + distances / 2)
    return [Neighbour(pictures_of(judge.examples[row])[0], float(similarities[row])) for row in nearest]
