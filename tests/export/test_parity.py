"""The file must answer as the classifier does."""

import json

import numpy as np
import pytest
import torch
from pictures import picture, write_classes
from safetensors.numpy import load_file
from tiny import write_tiny_vit

from fewsight import Classifier, FewsightWarning
from fewsight.export import export_onnx
from fewsight.export.pipeline import Pipeline
from fewsight.images import load_pixels

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")

# Noisy enough that probabilities stay off 0 and 1, where any error would hide.
NOISE = 90
QUERIES = [picture(kind, 50, NOISE) for kind in (0, 1, 2, 3, "other")] + [picture(0, 0, NOISE)]


def fitted(backbone, method=None, sizes=(2, 3, 6), **settings):
    labels = np.repeat(range(len(sizes)), sizes)
    images = [picture(label, number, NOISE) for number, label in enumerate(labels)]
    return Classifier(method, backbone, precision="float32", **settings).fit(images, labels)


def pixels_for(classifier):
    return np.stack([load_pixels(image, classifier.fitted().model.preprocessing) for image in QUERIES])


def assert_same_answers(classifier, probabilities, novelty, unknown):
    """The classifier rounds its features to float16, and the file does not."""
    records = list(classifier.classify(QUERIES))
    np.testing.assert_allclose(probabilities, classifier.predict_proba(QUERIES), atol=1e-3)
    np.testing.assert_allclose(novelty, [record.novelty for record in records], atol=5e-3)
    assert unknown.tolist() == [record.unknown for record in records]


def exported_and_checked(classifier, folder):
    export_onnx(classifier, folder / "model.onnx")
    session, pixels = onnxruntime.InferenceSession(folder / "model.onnx"), pixels_for(classifier)
    together = session.run(None, {"pixels": pixels})
    assert_same_answers(classifier, *together[:3])
    np.testing.assert_allclose(session.run(None, {"pixels": pixels[:1]})[0], together[0][:1], atol=1e-4)
    return onnx.load(folder / "model.onnx")


def trained(cli, backbone, folder, method):
    data = write_classes(folder / "data", "abc", each=20, noise=NOISE)
    brief = ["--episodes", 2, "--set", "validation_episodes=2", "--precision", "float32", "--recipe", "cpu"]
    outcome = cli("train", data, "--method", method, "--backbone", backbone, *brief, "-o", folder / "run")
    assert outcome.status == 0, outcome.err
    return folder / "run"


@pytest.fixture(scope="module")
def shallow(tmp_path_factory):
    """Tracing takes most of these tests' time, and it takes longer for each block."""
    return write_tiny_vit(tmp_path_factory.mktemp("backbones") / "shallow", depth=2)


@pytest.mark.parametrize(
    ("method", "options"),
    [("vanilla", {}), ("imaformer", {}), ("cpes", {"depth": 1, "ranking": "manhattan"}), ("cpea+cpes", {})],
)
def test_methods(shallow, tmp_path, method, options):
    exported_and_checked(fitted(shallow, method, options=options), tmp_path)


@pytest.mark.parametrize(
    ("method", "options"),
    [("auto", {}), ("cpes", {"m": 0}), ("cpes", {"m": "all", "adapter": False}), ("cpea", {})],
)
def test_the_module_that_is_traced(tiny, method, options):
    classifier = fitted(tiny, method, options=options, unknown_above=0.2)
    answers = Pipeline(classifier.fitted())(torch.from_numpy(pixels_for(classifier)))
    assert_same_answers(classifier, *(answer.numpy() for answer in answers))
    assert set(answers[2].tolist()) == {True, False}


def test_a_trained_run_stores_its_last_block_once(cli, tmp_path):
    wide = write_tiny_vit(tmp_path / "wide", depth=2, width=192, patch=16, registers=0)
    run = trained(cli, wide, tmp_path, "imaformer")
    classifier = fitted(run, sizes=(1, 1))
    model = exported_and_checked(classifier, tmp_path)

    backbone = sum(array.nbytes for array in load_file(run / "model.safetensors").values())
    pipeline = Pipeline(classifier.fitted())
    own = sum(w.nbytes for w in (*pipeline.constants, *pipeline.tokens.absorbed))
    assert (
        sum(len(weights.raw_data) for weights in model.graph.initializer) < backbone + own + 192 * 192 * 4 / 2
    )


def test_an_early_swap_with_pooled_class_vectors(tiny, tmp_path):
    with pytest.warns(FewsightWarning):
        classifier = fitted(tiny, "imaformer", options={"block": 3, "pool": "examples"})
    exported_and_checked(classifier, tmp_path)


def test_one_example_and_the_swap_in_the_last_block(shallow, tmp_path):
    with pytest.warns(FewsightWarning):
        classifier = fitted(shallow, "imaformer", [1], options={"block": "last"}, unknown_above=np.inf)
    model = exported_and_checked(classifier, tmp_path)
    about = {entry.key: json.loads(entry.value) for entry in model.metadata_props}
    assert (repr(about["classes"]), about["unknown_above"]) == ("[0]", None)


def test_hundreds_of_classes_make_a_small_graph(shallow, tmp_path):
    model = exported_and_checked(fitted(shallow, "cpes", [1] * 300), tmp_path)
    assert len(model.graph.node) < 800
