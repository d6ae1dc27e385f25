"""Fit the heads to what a classifier has been given. This needs features only, and no backbone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fewsight.classifier.calibration import (
    fit_inverse_temperature,
    imitating_inverse_temperature,
    prior_inverse_temperature,
    softmax,
)
from fewsight.classifier.example_space import fit_example_space
from fewsight.classifier.examples import Evidence, Example, Label, classes_of
from fewsight.classifier.heads import Cascade, ExampleHead, MixedHead, NameHead, margin
from fewsight.classifier.names import name_cosines, name_prior
from fewsight.classifier.scoring import RidgeScoring, Scoring, at_most, own_margin
from fewsight.classifier.tuning import NameTuning, Tuning
from fewsight.features import stacked
from fewsight.methods.auto import Blend
from fewsight.methods.descriptors import normalised
from fewsight.methods.linear import FeatureMap, LinearScorer
from fewsight.methods.ridge import Ridge
from fewsight.threads import one_blas_thread

EXAMPLES_FOR_CALIBRATION = 400
EXAMPLES_WORTH_THREADS = 1000


@dataclass(frozen=True)
class Fit:
    """All that fitting gives. A saved classifier holds it."""

    classes: list[Label]  # in the order of the heads' columns: first the classes that have examples
    cascade: Cascade
    # For each example, the careful head's answer if it were left out: (S, classes with examples), and (S,).
    held_out_probabilities: np.ndarray
    held_out_novelty: np.ndarray


def fit(evidence: Evidence, scoring: Scoring, tuning: Tuning, quick_tuning: Tuning | None = None) -> Fit:
    """Fit the careful head and, given a tuning for it, the quick one."""
    examples, shown = evidence.examples, classes_of(example.label for example in evidence.examples)
    unshown = sorted(set(evidence.names) - set(shown))

    def cosines(classes: list[Label]) -> LinearScorer:
        return name_cosines(evidence.named_feature, [evidence.names[each] for each in classes], tuning.names)

    if not examples:
        return Fit(
            unshown, Cascade(_name_head(cosines(unshown), tuning.names)), np.zeros((0, 0)), np.zeros(0)
        )

    labels = evidence.numbered(shown)
    with one_blas_thread(len(examples) * scoring.copies_for(2) < EXAMPLES_WORTH_THREADS):
        blend = _blend(examples, labels, tuning)
        prior, trust = name_prior(blend, cosines(shown), tuning.names) if evidence.names else (None, 0.0)
        head, *held_out = _example_head(examples, labels, blend, scoring, prior, tuning)
        cascade = Cascade(head)
        if unshown:
            cascade = Cascade(_mixed_head(head, blend, cosines(shown), cosines(unshown), trust, tuning.names))
        elif quick_tuning:
            del blend  # as large as the examples' features
            cascade = _with_quick_head(head, evidence, labels, quick_tuning)
    return Fit(shown + unshown, cascade, *held_out)


def _blend(examples: Sequence[Example], labels: np.ndarray, tuning: Tuning) -> Blend:
    names = [name for name in tuning.blend.descriptors if name in examples[0].features]
    copies = min(len(example.features[names[0]]) for example in examples)
    values = normalised({name: np.stack([e.features[name][:copies] for e in examples]) for name in names})
    return Blend(values, labels, tuning.blend)


def _example_head(
    examples: Sequence[Example],
    labels: np.ndarray,
    blend: Blend,
    scoring: Scoring,
    prior: LinearScorer | None,
    tuning: Tuning,
) -> tuple[ExampleHead, np.ndarray, np.ndarray]:
    """Fit and calibrate a head. Also give each example's held-out probabilities and novelty."""
    space, novelty = fit_example_space(blend, labels, tuning.novelty)
    scorer, held_out = scoring.fit(examples, labels, blend, prior)
    counts, constants = np.bincount(labels), tuning.calibration
    expected = prior_inverse_temperature(len(counts), counts.mean(), blend.spreads["pooled"], constants)
    rows = at_most(EXAMPLES_FOR_CALIBRATION, np.flatnonzero(counts[labels] > 1))
    inverse_temperature = fit_inverse_temperature(
        expected / own_margin(scorer, examples), constants.width, held_out[rows], labels[rows]
    )
    probabilities = softmax(inverse_temperature * held_out).astype(np.float32)
    return ExampleHead(scorer, inverse_temperature, space), probabilities, novelty


def _with_quick_head(careful: ExampleHead, evidence: Evidence, labels: np.ndarray, tuning: Tuning) -> Cascade:
    """Fit the quick head to the examples or, given unlabelled images, to the careful head's answers."""
    examples, constants = evidence.examples, tuning.quick
    blend = _blend(examples, labels, tuning)
    quick, _, _ = _example_head(examples, labels, blend, RidgeScoring(1), None, tuning)
    known = {example.digest for example in examples}
    unlabelled = [features for digest, features in evidence.unlabelled.items() if digest not in known]
    if not unlabelled:
        return Cascade(careful, quick, constants.most_margin)

    values = normalised(stacked([*(example.features for example in examples), *unlabelled], unlabelled[0]))
    answers = careful.probabilities(values)
    targets = np.log(answers + constants.floor)[:, None]
    # With this many rows no view need be chosen, so each descriptor gets the same variance.
    scales = {
        name: float(len(blend.spreads) * values[name].var(0).sum() + 1e-9) ** -0.5 for name in blend.spreads
    }
    feature_map = FeatureMap({name: values[name].mean(0) for name in scales}, scales)
    ridge = Ridge(feature_map(values)[:, None], constants.penalty)
    # It imitates probabilities that are calibrated already, so no guess is ever taken for a true label.
    held_out = ridge.held_out(targets)[len(examples) :]
    inverse_temperature = imitating_inverse_temperature(held_out, answers[len(examples) :])
    scorer = feature_map.scorer(*ridge.fit(targets))
    taught = replace(quick, scorer=scorer, inverse_temperature=inverse_temperature)

    shortfall = max(0, 1 - len(unlabelled) / (constants.enough_per_class * targets.shape[-1]))
    share = constants.share_passed_on + (1 - constants.share_passed_on) * shortfall
    margins = margin(softmax(inverse_temperature * held_out))
    return Cascade(careful, taught, float(np.clip(np.quantile(margins, share), 1e-3, constants.most_margin)))


def _name_head(cosines: LinearScorer, tuning: NameTuning) -> NameHead:
    telling = (tuning.telling_bias, tuning.telling_per_cosine, tuning.telling_per_margin)
    return NameHead(cosines, tuning.inverse_temperature, *telling, tuning.usual_cosine, tuning.lowest_cosine)


def _mixed_head(
    head: ExampleHead,
    blend: Blend,
    shown: LinearScorer,
    unshown: LinearScorer,
    trust: float,
    tuning: NameTuning,
) -> MixedHead:
    return MixedHead(
        head,
        _name_head(unshown, tuning),
        shown,
        unshown(blend.values).mean((0, 1)),
        bias=tuning.unshown_bias + float(np.log(len(unshown.intercept) / len(shown.intercept))),
        per_novelty=tuning.unshown_per_novelty,
        per_excess=tuning.unshown_per_excess,
        per_margin=tuning.unshown_per_margin * trust,
    )
