"""The file holds both backbones, and whichever heads the classifier has."""

import json

import numpy as np
import pytest
from two_backbones import every_head, load, queries

from fewsight.export import export_onnx
from fewsight.images import load_pixels

onnxruntime = pytest.importorskip("onnxruntime")


@every_head
def test_the_file_answers_as_the_classifier_does(saved_pairs, tmp_path, head):
    classifier, paths = load(saved_pairs, head).rename("cat", "zebra"), queries(saved_pairs)
    export_onnx(classifier, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    pixels = np.stack([load_pixels(path, classifier.settings_.preprocessing) for path in paths])
    probabilities, novelty, unknown, *confidence = session.run(None, {"pixels": pixels})

    records = list(classifier.classify(paths))
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == classifier.classes_.tolist()
    # The classifier rounds its features to float16, and the file does not.
    np.testing.assert_allclose(probabilities, classifier.predict_proba(paths), atol=5e-3)
    np.testing.assert_allclose(novelty, [record.novelty for record in records], atol=5e-3)
    np.testing.assert_allclose(
        confidence or [probabilities.max(1)], [[r.confidence for r in records]], atol=1e-2
    )
    assert unknown.tolist() == [record.unknown for record in records]
    np.testing.assert_allclose(session.run(None, {"pixels": pixels[:1]})[0], probabilities[:1], atol=1e-4)
