"""A later release may retune every constant, and saved classifiers must not notice."""

import ast
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from released import questions
from two_backbones import HEADS, load, queries

import fewsight

RETUNED = ("classifier/tuning.py", "methods/auto.py")
ASK = """
import json, sys
import fewsight
files, fresh, images = json.load(sys.stdin)
classifiers = [fewsight.Classifier.load(f, backbone=b, precision="float32") for f, b in files]
classifiers.append(fewsight.Classifier.from_folder(fresh[0], **fresh[1]))
print(json.dumps([[[p.confidence, p.novelty] for p in c.classify(images)] for c in classifiers]))
"""


def retuned(source):
    """Scale the numbers in the module's constants and in its classes' defaults, but not in its functions."""
    tree = ast.parse(source)
    members = [
        member for node in tree.body for member in (node.body if isinstance(node, ast.ClassDef) else [node])
    ]
    for statement in (member for member in members if isinstance(member, ast.Assign | ast.AnnAssign)):
        for node in ast.walk(statement):
            if isinstance(node, ast.Constant) and isinstance(node.value, float):
                node.value *= 0.8
    return ast.unparse(tree)


def test_retuning_changes_a_new_fit_but_no_saved_classifier(saved_pairs, pair, tmp_path):
    package = shutil.copytree(Path(fewsight.__file__).parent, tmp_path / "fewsight")
    for name in RETUNED:
        (package / name).write_text(retuned((package / name).read_text("utf-8")), "utf-8")
    old, images = ["auto", "auto-one-shot", "auto-best", "adapted-cpes"], queries(saved_pairs)
    files = [(saved_pairs / f"{head}.fewsight", None) for head in HEADS]
    files += [(questions.STORED / f"{name}.fewsight", questions.STORED / "backbone") for name in old]
    asked = json.dumps([files, (saved_pairs / "examples", pair), images], default=str)
    printed = subprocess.check_output([sys.executable, "-c", ASK], input=asked, cwd=tmp_path, text=True)

    *saved, fresh = json.loads(printed)
    classifiers = [*(load(saved_pairs, head) for head in HEADS), *map(questions.load, old)]
    expected = [[(p.confidence, p.novelty) for p in each.classify(images)] for each in classifiers]
    np.testing.assert_allclose(saved, expected, atol=1e-6)
    assert np.abs(np.subtract(fresh, expected[HEADS.index("untaught")])).max(0).min() > 0.01
