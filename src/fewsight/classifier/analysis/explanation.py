"""Why an image got its label. It needs only a head's answers, so it is the same for every method."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fewsight.classifier.analysis.evaluation import Picture, pictures_of
from fewsight.classifier.fitted import Fitted
from fewsight.classifier.prediction import Prediction
from fewsight.features import Embedded, stacked
from fewsight.features.patches import PATCHES
from fewsight.images import ImageInput, Preprocessing
from fewsight.images.loading import load
from fewsight.methods.descriptors import normalised
from fewsight.streams import batched

TRIALS, SHARE_GREYED, GREY = 64, 0.1, 128
SHARE_BY_ATTENTION = 0.7  # of the trials' patches; the rest are sampled evenly
NEIGHBOURS = 4
EXAMPLES_AT_ONCE = 512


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
    defect_map: np.ndarray | None = (
        None  # (rows, columns): each patch's novelty among the good parts' patches
    )


def explain(fitted: Fitted, image: ImageInput) -> Explanation:
    """Find the patches that decided an image's label, and the examples nearest to it."""
    model, cascade = fitted.model, fitted.fit.cascade
    loaded = load(
        image,
        model.preprocessing,
        {each.size for each in (*model.embedder.extractors, *fitted.patch_extractors)},
    )
    patches: dict[str, np.ndarray] = {}
    for extractor in fitted.patch_extractors:
        (features,) = filter(None, extractor.run([loaded.other_sizes[extractor.size]]))
        patches[PATCHES] = features[PATCHES][None]
    # The pixels are cropped already, so their greyed copies must be taken whole.
    model = model.with_preprocessing(replace(model.preprocessing, transform="whole"))
    (embedded,) = replace(fitted, model=model, fit=replace(fitted.fit, defects=None)).embed_as_needed(
        [loaded.pixels]
    )
    (scored,) = fitted.score([embedded._replace(source=image, features={**embedded.features, **patches})])
    prediction, column = fitted.prediction(scored, top=2), fitted.columns[scored.probabilities.argmax()]
    defect_map = fitted.fit.defects.map_of(patches[PATCHES][0]) if fitted.fit.defects else None
    if defect_map is not None and len(fitted.classes) == 1:  # the map is then the whole reason
        relevance = defect_map - np.median(defect_map)
        return Explanation(
            prediction,
            image,
            fitted.model.preprocessing,
            relevance,
            {},
            _neighbours(fitted, embedded),
            defect_map,
        )

    # Every trial goes to the head that answered for the image itself.
    head, embedder = cascade.careful, model.embedder
    if cascade.quick and not cascade.passes_on([embedded.features])[0]:
        head, embedder = cascade.quick, embedder.first_alone()

    def support(images: Iterable[Embedded]) -> np.ndarray:
        features = [each.features for each in images]
        shares, novelties = head(normalised(stacked(features, features[0])))
        if len(fitted.classes) == 1:  # the answer is then whether it is unknown
            return novelties * (1 if prediction.unknown else -1)
        logits = np.log(np.maximum(shares, 1e-300))
        return logits[:, column] - np.delete(logits, column, axis=1).mean(1)

    def losses(masks: np.ndarray) -> np.ndarray:
        return support([embedded]) - support(embedder.embed(greyed(loaded.pixels, mask) for mask in masks))

    last = embedder.extractors[-1]  # it weighs most in the answer, so its patches are the ones to grey
    attention, maps = last.attention(loaded.other_sizes[last.size]), {}
    members = [example for example in fitted.examples if example.label == prediction.label]
    if members and cascade.example_head:
        maps = model.scoring.maps(cascade.example_head.scorer, members, embedded.features)
    return Explanation(
        prediction,
        image,
        fitted.model.preprocessing,
        _relevance(losses, attention),
        {title: values.reshape(attention.shape) for title, values in maps.items()},
        _neighbours(fitted, embedded),
        defect_map,
    )


def greyed(pixels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Hide the patches where the mask, (rows, columns) of the patch grid, is true."""
    rows, columns = (
        np.arange(side) * count // side for side, count in zip(pixels.shape, mask.shape, strict=False)
    )
    return np.where(mask[rows][:, columns, None], np.uint8(GREY), pixels)


def _relevance(losses: Callable[[np.ndarray], np.ndarray], attention: np.ndarray) -> np.ndarray:
    """Estimate how much each patch matters to the answer.

    Random patches are greyed many times, and Gaussian-process regression shares out the losses.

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


def _neighbours(fitted: Fitted, image: Embedded) -> list[Neighbour]:
    if not (space := fitted.fit.cascade.space):
        return []
    point, batches = space.points([image.features]), batched(fitted.examples, EXAMPLES_AT_ONCE)
    # About 2 between random examples.
    distances = np.concatenate(
        [np.square(space.points([e.features for e in b]) - point).sum(1) for b in batches]
    )
    nearest, similarities = np.argsort(distances, kind="stable")[:NEIGHBOURS], 1 / (1 + distances / 2)
    return [Neighbour(pictures_of(fitted.examples[row])[0], float(similarities[row])) for row in nearest]
