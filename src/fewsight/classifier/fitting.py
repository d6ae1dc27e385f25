"""Fit the heads to what a classifier has been given. This needs features only, and no backbone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fewsight.classifier.calibration import (
    fit_inverse_temperature,
    imitating_inverse_temperature,
    prior_inverse_temperature,
    softmax,
)
from fewsight.classifier.defects import fit_defect_head
from fewsight.classifier.example_space import fit_example_space
from fewsight.classifier.examples import Evidence, Example, Label, classes_of
from fewsight.classifier.fit import Fit
from fewsight.classifier.heads import Cascade, ExampleHead, MixedHead, NameHead, margin
from fewsight.classifier.names import name_cosines, name_prior
from fewsight.classifier.near_copies import group_near_copies, point_of
from fewsight.classifier.scoring import RidgeScoring, Scoring, at_most, own_margin
from fewsight.classifier.shares import estimate_shares, stated_shares
from fewsight.classifier.tuning import NameTuning, Tuning
from fewsight.features import stacked
from fewsight.features.embedder import IMAGES_AT_ONCE
from fewsight.methods.auto import Blend
from fewsight.methods.descriptors import normalised
from fewsight.methods.groups import Groups
from fewsight.methods.linear import FeatureMap, LinearScorer
from fewsight.methods.ridge import Ridge
from fewsight.streams import batched
from fewsight.threads import one_blas_thread

EXAMPLES_FOR_CALIBRATION = 400
EXAMPLES_WORTH_THREADS = 1000


def fit(evidence: Evidence, scoring: Scoring, tuning: Tuning, quick_tuning: Tuning | None = None) -> Fit:
    """Fit the careful head and, given a tuning for it, the quick one."""
    with one_blas_thread(len(evidence.examples) * scoring.copies_for(2) < EXAMPLES_WORTH_THREADS):
        careful = _with_defect_head(_careful_fit(evidence, scoring, tuning), evidence, tuning)
    return teach(careful, evidence, tuning, quick_tuning)


def teach(fitted: Fit, evidence: Evidence, tuning: Tuning, quick_tuning: Tuning | None) -> Fit:
    """Fit what depends on the unlabelled images: the class shares and the quick head."""
    cascade, shares = Cascade(careful := fitted.cascade.careful), None
    with one_blas_thread(len(evidence.examples) < EXAMPLES_WORTH_THREADS):
        if stated := evidence.conditions.shares:
            shares = stated_shares(stated, fitted.classes)
        # Names alone favour some classes so much that it would pass for their being common.
        elif evidence.sample and len(fitted.classes) > 1 and isinstance(careful, ExampleHead):
            shares = estimate_shares(_sample_probabilities(evidence, cascade), tuning.shares)
        if quick_tuning and isinstance(careful, ExampleHead):
            cascade = _with_quick_head(careful, fitted, evidence, quick_tuning)
    return replace(fitted, cascade=cascade, shares=shares)


def _careful_fit(evidence: Evidence, scoring: Scoring, tuning: Tuning) -> Fit:
    examples, shown = evidence.examples, classes_of(example.label for example in evidence.examples)
    unshown = sorted(set(evidence.names) - set(shown))

    def cosines(classes: list[Label]) -> LinearScorer:
        return name_cosines(evidence.named_feature, [evidence.names[each] for each in classes], tuning.names)

    if not examples:
        cascade = Cascade(_name_head(cosines(unshown), tuning.names))
        return Fit(unshown, cascade, np.zeros((0, 0)), np.zeros(0))

    labels, groups = evidence.numbered(shown), Groups.of_one_each(len(examples))
    if tuning.copies:
        keypoints, points = [e.keypoints for e in examples], [point_of(e.features) for e in examples]
        groups = group_near_copies(labels, keypoints, points, tuning.copies)
        del points
    blend, prior, trust, claims = _blend(examples, labels, groups, tuning), None, 0.0, None
    if evidence.names:
        prior, trust = name_prior(blend, cosines(shown), tuning.names)
        claims = cosines(shown) * (trust * tuning.names.claim_per_cosine)
    head, probabilities, novelty = _example_head(examples, labels, blend, scoring, tuning, prior, claims)
    cascade = Cascade(head)
    if unshown:
        cascade = Cascade(_mixed_head(head, blend, cosines(shown), cosines(unshown), trust, tuning.names))
    return Fit(shown + unshown, cascade, probabilities, novelty, groups.numbers)


def _blend(examples: Sequence[Example], labels: np.ndarray, groups: Groups, tuning: Tuning) -> Blend:
    names = [name for name in tuning.blend.descriptors if name in examples[0].features]
    copies = min(len(example.features[names[0]]) for example in examples)
    values = normalised({name: np.stack([e.features[name][:copies] for e in examples]) for name in names})
    return Blend(values, labels, tuning.blend, groups)


def _example_head(
    examples: Sequence[Example],
    labels: np.ndarray,
    blend: Blend,
    scoring: Scoring,
    tuning: Tuning,
    prior: LinearScorer | None = None,
    claims: LinearScorer | None = None,
) -> tuple[ExampleHead, np.ndarray, np.ndarray]:
    """Fit and calibrate a head. Also give each example's held-out probabilities and novelty.

    prior: the scores that the names suggest. claims: what they add to each class's claim on an image.
    """
    by_ridge = blend.fit(prior)
    space, novelty = fit_example_space(blend, labels, by_ridge, claims, tuning.novelty)
    scorer, held_out = scoring.fit(examples, labels, blend.groups, by_ridge)

    counts, constants, scale = blend.counts, tuning.calibration, own_margin(scorer, examples)
    expected = prior_inverse_temperature(len(counts), counts.mean(), blend.spreads["pooled"], constants)
    rows = at_most(EXAMPLES_FOR_CALIBRATION, np.flatnonzero(counts[labels] > 1))
    scores, weights = held_out[rows] / scale, blend.groups.weights[rows]
    inverse_temperature = fit_inverse_temperature(expected, scores, labels[rows], weights, constants) / scale
    probabilities = softmax(inverse_temperature * held_out).astype(np.float32)
    return ExampleHead(scorer, inverse_temperature, space), probabilities, novelty


def _sample_probabilities(evidence: Evidence, cascade: Cascade) -> np.ndarray:
    """Give the careful head's probabilities for the unlabelled images, as (images, N).

    Unknown images get even ones, or they would all count for whichever class is nearest.
    """
    answers = [cascade.answer(batch) for batch in batched(evidence.sample, 4 * IMAGES_AT_ONCE)]
    probabilities, novelty = map(np.concatenate, zip(*answers, strict=True))
    return np.where(novelty[:, None] > 1, 1 / probabilities.shape[1], probabilities)


def _with_defect_head(fitted: Fit, evidence: Evidence, tuning: Tuning) -> Fit:
    good = evidence.conditions.good_among(fitted.classes)
    rows = [
        row for row, e in enumerate(evidence.examples) if e.label == good and e.digest in evidence.patches
    ]
    if good is None or not rows:
        return fitted
    (pooled,) = normalised(stacked([evidence.examples[row].features for row in rows], ["pooled"])).values()
    head, own_novelty = fit_defect_head(
        [evidence.patches[evidence.examples[row].digest] for row in rows],
        Groups(fitted.near_copies.numbers[rows]),
        float(pooled.var(0, ddof=1).sum()) if len(rows) > 1 else np.inf,
        fitted.classes.index(good),
        evidence.patch_image_size,
        evidence.conditions.false_alarms,
        tuning.defects,
    )
    novelty = fitted.held_out_novelty.copy()
    is_good = [example.label == good for example in evidence.examples]
    novelty[is_good] = head.novelty(head.as_score(novelty[is_good]))
    novelty[rows] = np.maximum(novelty[rows], own_novelty)
    return replace(fitted, held_out_novelty=novelty, defects=head)


def _with_quick_head(careful: ExampleHead, fitted: Fit, evidence: Evidence, tuning: Tuning) -> Cascade:
    """Fit the quick head to the examples or, given unlabelled images, to the careful head's answers."""
    examples, constants, labels = evidence.examples, tuning.quick, evidence.numbered(fitted.classes)
    blend = _blend(examples, labels, fitted.near_copies, tuning)
    quick, _, _ = _example_head(examples, labels, blend, RidgeScoring(1), tuning)
    if not (unlabelled := evidence.sample) or len(fitted.classes) == 1:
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
