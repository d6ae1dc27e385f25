"""The heads on made-up features, in which it is known what the names and the labels are worth."""

from dataclasses import replace

import numpy as np
import pytest

from fewsight.classifier.examples import Evidence, Example
from fewsight.classifier.fitting import fit
from fewsight.classifier.heads import margin
from fewsight.classifier.scoring import RidgeScoring
from fewsight.classifier.tuning import ONE_BACKBONE, TWO_BACKBONES

CLASSES, WIDTH, SEEDS = 6, 64, range(5)


class World:
    """Each descriptor is its class's centre plus noise. The second backbone's have less noise."""

    def __init__(self, seed, noise=4.0):
        self.random, self.noise = np.random.default_rng(seed), noise
        shared = {prefix: self.random.normal(size=(CLASSES, WIDTH)) for prefix in ("", "second")}
        self.centres = {name: shared[name.rpartition("/")[0]] for name in TWO_BACKBONES.blend.descriptors}
        # As in SigLIP, an image's cosine with the name of its class is a few hundredths above the others'.
        names = shared["second"] / WIDTH**0.5 * 0.2
        self.names = np.concatenate([names, np.ones((CLASSES, 1))], 1)[:, None].repeat(2, 1)

    def images(self, each):
        labels = np.arange(CLASSES).repeat(each)
        return [self._image(label) for label in labels], labels

    def _image(self, label):
        noise = {prefix: self.random.normal(size=WIDTH) for prefix in ("", "second")}
        features = {}
        for name, centres in self.centres.items():
            prefix = name.rpartition("/")[0]
            values = np.append(centres[label] + noise[prefix] * self.noise * (0.6 if prefix else 1), 0)
            features[name] = (np.exp(values / 8) if "deviation" in name else values)[None].astype(np.float16)
        return features

    def evidence(self, shots):
        pairs = enumerate(zip(*self.images(shots), strict=True))
        examples = [Example(int(label), None, str(number), features) for number, (features, label) in pairs]
        return Evidence(examples, named_feature="second/pooled")


def fitted(evidence, quick_tuning=None):
    return fit(evidence, RidgeScoring(1), TWO_BACKBONES, quick_tuning)


def accuracy(cascade, images, labels):
    return np.mean(cascade.answer(images)[0].argmax(1) == labels)


@pytest.mark.parametrize(("shots", "gain", "loss"), [(1, 0.08, 0.04), (2, 0.08, 0.015), (5, 0.03, 0.015)])
def test_right_names_help_and_rotated_ones_are_ignored(shots, gain, loss):
    results = []
    for world in map(World, SEEDS):
        evidence, test = world.evidence(shots), world.images(50)
        options = ([], world.names, np.roll(world.names, 1, 0))
        results.append(
            [accuracy(fitted(replace(evidence, names=dict(enumerate(n)))).cascade, *test) for n in options]
        )
    without, right, rotated = np.mean(results, 0)
    assert right > without + gain
    assert rotated > without - loss


def test_random_labels_give_chance_when_each_example_is_left_out():
    held_out, own = [], []
    for world in map(World, SEEDS):
        evidence = world.evidence(10)
        labels = world.random.permutation([example.label for example in evidence.examples])
        examples = [e._replace(label=int(label)) for e, label in zip(evidence.examples, labels, strict=True)]
        result = fitted(replace(evidence, examples=examples, names=dict(enumerate(world.names))))
        held_out.append(np.mean(result.held_out_probabilities.argmax(1) == labels))
        own.append(accuracy(result.cascade, [example.features for example in examples], labels))
    assert np.mean(held_out) == pytest.approx(1 / CLASSES, abs=0.07)
    assert np.mean(own) > 0.9


def test_a_taught_quick_head_is_better_and_passes_fewer_images_on():
    results = []
    for world in map(World, SEEDS):
        evidence, (images, labels) = world.evidence(4), world.images(50)
        unlabelled = {f"u{number}": features for number, features in enumerate(world.images(50)[0])}
        for sample in ({}, unlabelled):
            cascade = fitted(replace(evidence, unlabelled=sample), ONE_BACKBONE).cascade
            alone = accuracy(replace(cascade, pass_on_below=0), images, labels)
            results.append((alone, cascade.passes_on(images).mean()))
    (untaught, passed_untaught), (taught, passed_taught) = np.reshape(results, (-1, 2, 2)).mean(0)
    assert taught > untaught + 0.03
    assert passed_taught < passed_untaught / 2


def test_a_tie_for_the_best_class_has_no_margin():
    probabilities = np.array([[0.45, 0.45, 0.1], [0.5, 0.5, 0.0], [0.2, 0.7, 0.1]])
    np.testing.assert_allclose(margin(probabilities), [0, 0, 0.5])
