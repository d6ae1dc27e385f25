"""Bursts and augmented exports count as one picture, in the fit and in every estimate."""

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from fewsight import Classifier, FewsightError

COPIES = {
    "shifted": lambda image: image.crop((5, 3, 157, 155)),
    "mirrored": ImageOps.mirror,
    "turned": lambda image: image.rotate(90),
    "tilted": lambda image: image.rotate(10, Image.Resampling.BILINEAR),
    "scaled": lambda image: image.crop((10, 14, 148, 152)).resize((120, 120)),
    "brightened": lambda image: ImageEnhance.Brightness(image).enhance(1.2),
}


def texture(seed, tint=(1, 1, 1)):
    grey = Image.fromarray(np.random.default_rng(seed).integers(0, 256, (160, 160), np.uint8))
    smooth = np.asarray(ImageOps.autocontrast(grey.filter(ImageFilter.GaussianBlur(3))))
    return Image.fromarray((smooth[..., None] * np.array(tint)).astype(np.uint8))


def examples(first=0, each=4):
    tints = {"red": (0.8, 0.6, 0.6), "blue": (0.6, 0.6, 0.8)}
    pairs = [
        (texture([n, len(name)], tint), name)
        for name, tint in tints.items()
        for n in range(first, first + each)
    ]
    return [list(column) for column in zip(*pairs, strict=True)]


def groups_of(classifier):
    return [rows.tolist() for rows in classifier.fitted().fit.near_copies.members()]


@pytest.mark.parametrize("kind", COPIES)
def test_each_kind_of_copy_is_grouped_with_its_picture_and_tested_once(tiny, kind):
    images, labels = examples()
    classifier = Classifier(backbone=tiny).fit([*images, *map(COPIES[kind], images)], labels * 2)
    assert groups_of(classifier) == [[row, row + 8] for row in range(8)]
    evaluation = classifier.evaluate()
    assert (len(evaluation.answers), evaluation.near_copies, len(evaluation.duplicates)) == (8, 8, 8)


@pytest.mark.parametrize("method", ["auto", "vanilla"])
def test_copies_do_not_vouch_for_a_label_that_is_noise(tiny, method):
    images = [texture(seed) for seed in range(24)]
    frames = [image.crop((shift, shift, 156 + shift, 156 + shift)) for shift in range(3) for image in images]
    classifier = Classifier(method, tiny).fit(frames, [0, 1] * 36)
    assert classifier.evaluate().accuracy.low < 0.5
    new = list(classifier.classify([texture(seed) for seed in range(100, 120)]))
    assert np.mean([answer.unknown for answer in new]) < 0.3
    assert np.mean([answer.confidence for answer in new]) < 0.75


def test_a_copy_that_is_added_to_a_saved_classifier_joins_its_picture(tiny, tmp_path):
    images, labels = examples()
    Classifier(backbone=tiny).fit(images, labels).save(tmp_path / "saved")
    assert groups_of(Classifier.load(tmp_path / "saved").add(images[1].rotate(90), "red"))[1] == [1, 8]


@pytest.mark.parametrize(("largest_search", "kind"), [(500, "turned"), (10, "brightened")])
def test_copies_are_found_in_a_class_too_large_to_compare_in_full(tiny, monkeypatch, largest_search, kind):
    monkeypatch.setattr("fewsight.classifier.near_copies.LARGEST_SEARCH", largest_search)
    images, labels = examples(each=20)
    classifier = Classifier(backbone=tiny).fit([*images, COPIES[kind](images[7])], [*labels, "red"])
    assert [rows for rows in groups_of(classifier) if len(rows) > 1] == [[7, 40]]


def test_a_fixed_camera_does_not_make_copies(tiny):
    def scene(seed):
        image = texture(0)
        image.paste(texture(seed).crop((0, 0, 80, 80)), (40, 40))
        return image

    classifier = Classifier(backbone=tiny).fit(map(scene, range(1, 9)), list("aaaabbbb"))
    assert len(groups_of(classifier)) == 8


def test_parts_of_one_design_are_not_copies_but_a_copy_among_them_is(tiny):
    def part(seed):
        image = texture(seed)
        image.paste(texture(0).crop((0, 0, 160, 70)))
        return image

    parts = [*map(part, range(1, 7)), part(1).rotate(90)]
    classifier = Classifier(backbone=tiny).fit([*parts, *examples()[0][:4]], list("aaaaaaabbbb"))
    assert groups_of(classifier)[:6] == [[0, 6], [1], [2], [3], [4], [5]]


def test_one_burst_a_class_gives_no_estimate(tiny):
    images, labels = examples(each=1)
    frames = [copy(image) for copy in COPIES.values() for image in images]
    assert Classifier(backbone=tiny).fit(frames, labels * len(COPIES)).evaluate().accuracy is None


def test_test_images_that_copy_an_example_or_each_other_are_not_counted_again(tiny):
    (images, labels), (tests, truth) = examples(), examples(first=10, each=2)
    classifier = Classifier(backbone=tiny).fit(images, labels)
    evaluation = classifier.evaluate(
        [*tests, tests[0].rotate(90), images[0].rotate(90)], [*truth, "red", "red"]
    )
    assert (len(evaluation.answers), evaluation.near_copies, evaluation.near_examples) == (4, 1, 1)
    with pytest.raises(FewsightError, match="near copies"):
        classifier.evaluate(map(ImageOps.mirror, images), labels)


def test_the_order_of_many_examples_changes_nothing(tiny, monkeypatch):
    monkeypatch.setattr("fewsight.methods.auto.MOST_EXAMPLES_TO_CHOOSE", 10)
    monkeypatch.setattr("fewsight.classifier.fitting.EXAMPLES_FOR_CALIBRATION", 10)
    (images, labels), (queries, _) = examples(each=20), examples(first=50)
    order = np.random.default_rng(0).permutation(len(images))
    first = Classifier(backbone=tiny).fit(images, labels)
    second = Classifier(backbone=tiny).fit([images[i] for i in order], [labels[i] for i in order])
    np.testing.assert_array_equal(first.predict_proba(queries), second.predict_proba(queries))
    assert [first.evaluate().answers[i].support for i in order] == [
        a.support for a in second.evaluate().answers
    ]


def test_a_real_burst_gives_the_answers_of_single_frames(tasks):
    folders = [sorted((tasks / "waste" / name).iterdir()) for name in ("glass", "metal", "plastic")]
    images, labels = [Image.open(path) for paths in folders for path in paths[:5]], np.repeat(range(3), 5)
    frames = [i.crop((n, n, i.width - 4 + n, i.height - 4 + n)) for n in range(3) for i in images]
    single, burst = (
        Classifier(preset="fast").fit(each, np.resize(labels, len(each))) for each in (images, frames)
    )
    assert burst.evaluate().accuracy.value == pytest.approx(single.evaluate().accuracy.value, abs=0.15)
    assert np.mean([a.unknown for a in burst.classify([p for paths in folders for p in paths[5:20]])]) < 0.15
