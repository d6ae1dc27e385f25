import io

import numpy as np
import pytest
from pictures import picture, write_classes
from PIL import Image

from fewsight import Classifier, FewsightError, FewsightWarning
from fewsight.classifier.prediction import COLUMNS
from fewsight.features import Embedder
from fewsight.methods import METHODS


def fitted(tiny, kinds="abc", labels=None, each=3, **settings):
    images = [picture(kind, number) for kind in kinds for number in range(each)]
    return Classifier(backbone=tiny, **settings).fit(images, np.repeat(list(labels or kinds), each))


def queries(kinds="abc"):
    return [picture(kind, 50) for kind in kinds]


@pytest.mark.parametrize("method", METHODS)
def test_labels_and_probabilities(tiny, method):
    classifier = fitted(tiny, "cab", method=method)
    probabilities = classifier.predict_proba(queries("bca"))
    assert classifier.classes_.tolist() == ["a", "b", "c"]
    assert classifier.predict(queries("bca")).tolist() == ["b", "c", "a"]
    assert probabilities.argmax(1).tolist() == [1, 2, 0]
    np.testing.assert_allclose(probabilities.sum(1), 1)


def test_every_form_of_an_image_scores_the_same(tiny, tmp_path):
    classifier, image, path = fitted(tiny), picture("b", 9), tmp_path / "b.png"
    image.save(path)
    expected = classifier.predict_proba([image])
    for form in (path, str(path), path.read_bytes(), image, np.array(image)):
        np.testing.assert_array_equal(classifier.predict_proba(form), expected)
        np.testing.assert_array_equal(classifier.predict_proba(iter([form])), expected)
    np.testing.assert_allclose(
        classifier.predict_proba(np.stack([image] * 3)), expected.repeat(3, 0), atol=1e-6
    )
    assert classifier.predict_proba([]).shape == (0, 3)
    assert classifier.predict([]).shape == (0,)


@pytest.mark.parametrize("labels", [[10, 2, 7], [0.5, -1.0, 2.0], ["=1+1", "é, ü", "猫"]])
def test_labels_come_back_as_given_even_after_saving(tiny, tmp_path, labels):
    fitted(tiny, labels=labels).save(tmp_path / "saved")
    answers = Classifier.load(tmp_path / "saved").predict(queries()).tolist()
    assert [(answer, type(answer)) for answer in answers] == [(label, type(label)) for label in labels]


def test_classify_streams_and_carries_on_past_a_bad_file(tiny, tmp_path):
    classifier = fitted(tiny)
    write_classes(tmp_path, "ca", each=1, first=9)
    (tmp_path / "b.jpg").write_bytes(b"")
    first, bad, last = classifier.classify(tmp_path, top=2)
    assert (first.path, first.label, last.label) == (str(tmp_path / "a" / "009.png"), "a", "c")
    assert (bad.label, bad.confidence, "empty" in bad.error) == (None, None, True)
    assert list(first.as_dict()) == [*COLUMNS, "label_2", "confidence_2"]
    with pytest.raises(FewsightError, match=r"b\.jpg"):
        classifier.predict([tmp_path / "b.jpg"])

    endless = (picture("b", number) for number in range(10**9))
    assert next(classifier.classify(endless)).label == "b"


def test_edits_equal_a_fresh_fit_and_encode_only_the_new_images(tiny, monkeypatch):
    classifier, seen, encode = fitted(tiny, "abx"), [], Embedder.embed
    monkeypatch.setattr(
        Embedder,
        "embed",
        lambda self, images, *more, **named: encode(
            self, (seen.append(i) or i for i in images), *more, **named
        ),
    )
    classifier.add([picture("c", number) for number in range(3)], "new").remove("x").rename("new", "c")
    assert len(seen) == 3
    np.testing.assert_allclose(classifier.predict_proba(queries()), fitted(tiny).predict_proba(queries()))


def test_removing_examples_by_name(tiny, tmp_path):
    classifier = Classifier.from_folder(write_classes(tmp_path, "ab", each=2), backbone=tiny)
    assert classifier.remove("a", "000.png").examples_ == [
        ("001.png", "a"),
        ("000.png", "b"),
        ("001.png", "b"),
    ]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda c: c.remove("aa"), "Did you mean 'a'"),
        (lambda c: c.remove("a", ["no.png"]), "no example no.png"),
        (lambda c: c.rename("a", "b"), "already a class"),
        (lambda c: c.rename("a", 3), "all text or all numbers"),
        (lambda c: c.add([b"junk"], "d"), "None of the examples can be read"),
        (lambda c: c.add(picture("d"), None), "A label must be"),
        (lambda c: c.add(picture("d"), ["d", "e"]), "not 1 and 2"),
        (lambda c: c.fit([], []), "not 0 and 0"),
        (lambda c: c.fit(queries(), "abc"), "one label for each"),
        (lambda c: c.predict(3), "not int"),
        (lambda c: c.predict([None]), "not None"),
        (lambda c: c.predict(io.BytesIO(b"a")), "not the file itself"),
        (lambda c: c.predict("."), "Use classify"),
        (lambda c: c.remove("a", picture("b")), "no example that is this image"),
    ],
)
def test_a_refused_call_changes_nothing(tiny, edit, message):
    classifier = fitted(tiny)
    before = classifier.predict_proba(queries())
    with pytest.raises(FewsightError, match=message):
        edit(classifier)
    np.testing.assert_array_equal(classifier.predict_proba(queries()), before)


def test_a_name_that_two_examples_share_removes_neither_but_a_path_removes_one(tiny, tmp_path):
    write_classes(tmp_path, "b")
    write_classes(tmp_path / "a", ["spring", "autumn"], each=1)
    classifier = Classifier.from_folder(tmp_path, backbone=tiny)
    with pytest.raises(FewsightError, match="2 examples named"):
        classifier.remove("a", "000.png")
    classifier.remove("a", tmp_path / "a" / "spring" / "000.png")
    assert classifier.examples_.count(("000.png", "a")) == 1
    assert classifier.predict(picture("autumn", 5)) == ["a"]


def test_a_new_label_for_a_known_picture_corrects_it(tiny):
    with pytest.warns(FewsightWarning, match="moved to their new class"):
        labels = [label for _, label in fitted(tiny).add(picture("a", 0), "b").examples_]
    assert sorted(labels) == list("aabbbbccc")


def test_classes_that_differ_only_in_case_are_named(tiny):
    with pytest.warns(FewsightWarning, match="'Glass' and 'glass'"):
        fitted(tiny, labels=["glass", "Glass", "metal"])


def test_use_before_fitting_is_refused():
    for call in (
        Classifier().predict,
        Classifier().predict_proba,
        Classifier().classify,
        Classifier().remove,
    ):
        with pytest.raises(FewsightError, match="no examples yet"):
            call(picture("a"))


def test_too_many_examples_for_fewture_are_refused_before_encoding(tiny):
    with pytest.raises(FewsightError, match="at most 500 examples, not 501"):
        Classifier("fewture", tiny).fit(["missing.png"] * 501, ["a"] * 501)


def test_one_class_warns_and_answers(tiny):
    with pytest.warns(FewsightWarning, match="only one class"):
        assert fitted(tiny, "a").predict(queries()).tolist() == ["a"] * 3


def test_the_same_picture_in_two_classes_is_named(tiny, tmp_path):
    write_classes(tmp_path, "ab")
    picture("a", 1).save(tmp_path / "b" / "stray.bmp")
    with pytest.warns(FewsightWarning, match=r"001\.png in 'a' and stray\.bmp in 'b'"):
        Classifier.from_folder(tmp_path, backbone=tiny)


def test_brightness_differences_survive_in_deep_images_after_saving(tiny, tmp_path):
    random = np.random.default_rng(0)

    def frame(level):  # the same texture at another exposure: scaled on its own, each would look the same
        return Image.fromarray((level * random.uniform(0.9, 1.0, (32, 32))).astype(np.uint16))

    levels = [500, 1000, 2000, 4000]
    Classifier(backbone=tiny).fit([frame(level) for level in levels * 2], levels * 2).save(tmp_path / "saved")
    assert Classifier.load(tmp_path / "saved").predict([frame(level) for level in levels]).tolist() == levels


def test_one_picture_gets_one_label_in_every_format(test_data, tasks):
    hoppers = [p for p in sorted(test_data.glob("formats/*/hopper*")) if not p.stem.endswith(("gray", "g4"))]
    others = [test_data / "formats/jpeg/cat.jpg", test_data / "formats/exif/Landscape_1.jpg"]
    classifier = Classifier().fit([hoppers[0], *others], ["hopper", "cat", "landscape"])
    assert classifier.predict(hoppers).tolist() == ["hopper"] * len(hoppers)
    assert classifier.predict(sorted(test_data.glob("formats/exif/*"))).tolist() == ["landscape"] * 8


def test_a_large_class_does_not_swallow_small_ones(tasks):
    folders = [sorted((tasks / "waste" / name).iterdir()) for name in ("glass", "metal", "plastic")]
    images = [path for folder in folders for path in folder[20:35]]
    to_the_large_class = 0
    for turn in range(3):  # each class is the large one once
        sizes = np.roll([20, 1, 3], turn)
        examples = [path for folder, size in zip(folders, sizes, strict=True) for path in folder[:size]]
        answers = Classifier().fit(examples, np.repeat([0, 1, 2], sizes)).predict(images)
        to_the_large_class += np.mean(answers == turn) / 3
    assert 0.25 < to_the_large_class < 0.45  # a fair share is a third
