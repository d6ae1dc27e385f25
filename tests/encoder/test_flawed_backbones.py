"""Backbones that are refused for new work still serve what was saved with them.

The release that wrote format 1 fitted the stored classifiers, in float32, to the first six `PICTURES`
with the labels aabbcc.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from fewsight import Classifier, FewsightError

RELEASED = Path(__file__).parents[1] / "released"
PICTURES = list(np.random.RandomState(0).randint(0, 256, (9, 4, 4, 3), np.uint8).repeat(16, 1).repeat(16, 2))
# The release's probabilities for the last three.
ANSWERS = {
    "no-final-norm": [
        [0.130366, 0.409963, 0.459671],
        [0.120707, 0.532804, 0.34649],
        [0.272886, 0.409891, 0.317223],
    ],
    "wrong-gelu": [
        [0.048103, 0.249223, 0.702674],
        [0.049873, 0.714547, 0.235579],
        [0.295785, 0.432816, 0.271399],
    ],
    "run": [[0.236019, 0.362795, 0.401186], [0.22081, 0.317907, 0.461284], [0.259396, 0.486275, 0.254329]],
}

pytestmark = pytest.mark.usefixtures("empty_cache")


def with_flaw(flaw, parent, original="backbone"):
    """Copy a stored backbone or run, and give it a flaw."""
    folder = shutil.copytree(RELEASED / "format-1" / original, parent / flaw)
    config, weights = json.loads((folder / "config.json").read_text()), folder / "model.safetensors"
    if flaw == "no-final-norm":
        config["model_args"]["global_pool"] = "avg"
        with safe_open(weights, "numpy") as file:
            metadata = file.metadata()
        state = {
            f"fc_{key}" if key.startswith("norm.") else key: one for key, one in load_file(weights).items()
        }
        save_file(state, weights, metadata)
    else:
        config |= {"architecture": "vit_base_patch16_clip_224", "pretrained_cfg": {"tag": "openai"}}
        config["model_args"]["pre_norm"] = False
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.mark.parametrize(("flaw", "cause"), [("no-final-norm", "no final norm"), ("wrong-gelu", "QuickGELU")])
def test_a_saved_classifier_gives_its_old_answers_and_a_new_fit_is_refused(tmp_path, flaw, cause):
    folder, saved = with_flaw(flaw, tmp_path), RELEASED / "flawed" / f"{flaw}.fewsight"
    loaded = Classifier.load(saved, backbone=folder, device="cpu")
    np.testing.assert_allclose(loaded.predict_proba(PICTURES[6:]), ANSWERS[flaw], atol=1e-5)

    script = f"""
import sys, numpy, fewsight
fewsight.Classifier.load({str(saved)!r}, device="cpu").predict([numpy.ones((64, 64, 3), "uint8")])
print("torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False"]
    with pytest.raises(FewsightError, match=cause):  # though its graph and features are now cached
        Classifier(backbone=folder, device="cpu").fit(PICTURES[:6], list("aabbcc"))


def test_a_training_run_with_no_final_norm_still_serves_as_a_backbone(tmp_path, fitting_as_then):
    run = with_flaw("no-final-norm", tmp_path, original="run")
    classifier = Classifier(backbone=run, device="cpu", precision="float32").fit(PICTURES[:6], list("aabbcc"))
    np.testing.assert_allclose(classifier.predict_proba(PICTURES[6:]), ANSWERS["run"], atol=1e-5)
