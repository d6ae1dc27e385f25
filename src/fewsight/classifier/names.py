"""Class names as evidence: their text, and how far the examples bear them out."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from fewsight.classifier.calibration import softmax
from fewsight.classifier.examples import Label
from fewsight.classifier.tuning import NameTuning
from fewsight.features import Embedder
from fewsight.methods.auto import Blend
from fewsight.methods.linear import LinearScorer

TEMPLATES = ("{}", "a picture showing {}")


def embed_names(embedder: Embedder, descriptions: Mapping[Label, str]) -> dict[Label, np.ndarray]:
    """Embed each class's name with its description, if any, as (templates, D) unit vectors."""
    phrases = [", ".join(filter(None, (as_words(label), text))) for label, text in descriptions.items()]
    texts = [template.format(phrase.lower()) for phrase in phrases for template in TEMPLATES]
    if not texts:
        return {}
    vectors = _unit(embedder.embed_texts(texts))
    return dict(zip(descriptions, np.split(vectors, len(phrases)), strict=True))


def as_words(label: Label) -> str:
    """Spell a label as a caption would, so that "BlueHeron" and "blue_heron" read as "blue heron"."""
    return " ".join(re.sub(r"_|(?<=[a-z])(?=[A-Z][a-z])", " ", str(label)).lower().split())


def name_cosines(feature: str, names: Sequence[np.ndarray], tuning: NameTuning) -> LinearScorer:
    """Make the scorer that gives an image's cosine with each name, in hundredths."""
    shares = np.array([tuning.bare_share, 1 - tuning.bare_share])
    return LinearScorer({feature: 100 * _unit(shares @ np.stack(names)).T}, np.zeros(len(names)))


def name_prior(blend: Blend, cosines: LinearScorer, tuning: NameTuning) -> tuple[LinearScorer, float]:
    """Give the scores that the names suggest, and the posterior chance that they say anything.

    The names' weight is its posterior mean in a Gaussian process, so codes and wrong names get almost none.
    """
    across_classes = {name: w - w.mean(1, keepdims=True) for name, w in cosines.weights.items()}
    centred = LinearScorer(across_classes, cosines.intercept)
    suggested, targets, ridge = centred(blend.values), blend.targets, blend.ridge  # (S, C, N)
    sample_weight, freedom = (
        blend.groups.weights[:, None, None],
        len(blend.groups) * max(targets.shape[2] - 1, 1),
    )
    unexplained = sample_weight * ridge.residuals(suggested)
    noise = tuning.caution * np.vdot(sample_weight * ridge.residuals(targets), targets) / freedom

    weights = np.linspace(0, tuning.usual_weight + 4.5 * tuning.weight_deviation, 29)
    chances = np.exp(-0.5 * ((weights - tuning.usual_weight) / tuning.weight_deviation) ** 2)
    chances *= (1 - tuning.chance_of_none) / chances.sum()
    chances[0] += tuning.chance_of_none
    gains = weights * np.vdot(unexplained, targets) - weights**2 / 2 * np.vdot(unexplained, suggested)
    posterior = softmax(np.log(chances) + gains / max(noise, 1e-12))
    return centred * float(posterior @ weights), 1 - float(posterior[0])


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
