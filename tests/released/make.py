"""Write the files in format-1/ with the release, and record its answers about them.

    python tests/released/make.py CHECKOUT    # a checkout of ef905fe

The files stand for what users have stored. Do not make them again in order to pass a test.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

if __name__ == "__main__":
    checkout = Path(sys.argv[1]).resolve()
    sys.path[:0] = [str(checkout / "src"), str(checkout / "tests")]
    os.environ["PYTHONPATH"] = str(checkout / "src")

import numpy as np
import questions
from pictures import picture, write_classes
from PIL import Image
from questions import EDITS, ON_ANY_MACHINE, STORED, answers, load, pictures, queries
from tiny import write_tiny_vit

from fewsight import Classifier

SIZES = {"egret": 4, "heron": 3, "stork": 2}
NOISE = 60  # enough to keep the probabilities away from 0 and 1, where they would hide a change
TURNS = (np.asarray, np.fliplr, np.flipud, np.rot90)  # so that `best` has a use for its turned copies
SETTINGS = {
    "auto": {"unknown_above": 1.5},
    "auto-best": {"preset": "best"},
    "auto-one-shot": {},
    "auto-16-bit": {},
    "tokens": {"method": "vanilla", "transform": "crop"},
    "adapted-cpes": {"method": "cpes", "options": {"m": 6, "depth": 3}},
    "adapted-imaformer": {"method": "imaformer"},
}


def write_pictures(folder, convert):
    wanted = {f"examples/{kind}/{n}": (kind, n) for kind, size in SIZES.items() for n in range(size)}
    wanted |= {f"new/{n}": ("ibis", n) for n in range(2)}
    wanted |= {f"queries/{kind}": (kind, 50) for kind in (*SIZES, "ibis", "crow")}
    for name, (kind, number) in wanted.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pixels = TURNS[number % len(TURNS)](np.asarray(picture(kind, 4 + number, NOISE, in_grey_too=True)))
        convert(Image.fromarray(pixels)).save(folder / f"{name}.png")


def to_16_bit(image):
    """Use a narrow part of the 16 bits, so that the classifier has to store a value range."""
    return Image.fromarray(3000 + 7 * np.asarray(image.convert("L"), np.uint16))


def write_classifiers():
    for name, settings in SETTINGS.items():
        paths = sorted(pictures(name).glob("examples/*/0.png" if name == "auto-one-shot" else "examples/*/*"))
        labels = [path.parent.name for path in paths]
        if name == "auto-one-shot":
            labels = [10, 20, 30]
        classifier = Classifier(backbone=STORED / "backbone", **settings, **ON_ANY_MACHINE)
        classifier.fit(paths, labels).save(STORED / f"{name}.fewsight")


def write_run(scratch):
    for part, kinds in (("train", "abcdefgh"), ("val", "ijkl"), ("test", "mnop")):
        write_classes(scratch / "data" / part, kinds, each=8, noise=90)
    shutil.copytree(STORED / "backbone", scratch / "backbone")
    command = (
        "-m fewsight train data -o run --backbone backbone --method cpes --set m=6 --device cpu --ways 3 "
        "--shots 2 --queries 3 --episodes 40 --precision float32 --set validation_episodes=20 "
        "--set learning_rate=0.003"
    )
    subprocess.run([sys.executable, *command.split()], cwd=scratch, check=True)
    shutil.copytree(scratch / "run", STORED / "run", ignore=shutil.ignore_patterns("curves.png", ".lock"))
    questions.fitted_on_the_run(STORED / "run").save(STORED / "trained.fewsight")


def write_served_folder(folder):
    """Make six edits on the page, and return their number."""
    shutil.copytree(pictures("served") / "examples", folder)
    dropped = [("files", (f"trip/{path.name}", path.read_bytes())) for path in queries("served")]
    namesake = [("files", ("trip/crow.png", (pictures("served") / "new/0.png").read_bytes()))]
    with questions.serving(folder) as client:
        for files in (dropped, namesake):
            client.post("page/add-images", files=files).raise_for_status()
        state = questions.page_state(client)
        ids = {image["name"]: image["id"] for image in state["images"]}
        edits = [
            ("add-class", {"name": "grèbe"}),
            ("set-label", {"file": ids["trip/heron.png"], "label": "heron"}),
            ("remove", {"file": state["examples"][0]["id"]}),
            ("remove", {"file": ids["trip/ibis.png"]}),
            ("remove-class", {"name": "stork"}),
            ("rename-class", {"name": "egret", "to": "little egret"}),
        ]
        for route, fields in edits:
            client.post(f"page/{route}", json=fields).raise_for_status()
    shutil.make_archive(STORED / "served", "zip", folder)  # git would lose its empty folders
    return len(edits)


def main(scratch):
    os.environ.setdefault("FEWSIGHT_CACHE", str(scratch / "cache"))
    # The weights are stored too: torch does not promise the same random numbers in each version.
    write_tiny_vit(STORED / "backbone", width=12, patch=16)
    write_pictures(pictures("auto"), lambda image: image)
    write_pictures(pictures("auto-16-bit"), to_16_bit)
    write_classifiers()
    plain, best = (load(name).predict_proba(queries(name)) for name in ("auto", "auto-best"))
    assert np.abs(plain - best).max() > 0.01, "The turned copies were not used."
    write_run(scratch)
    edits = write_served_folder(scratch / "served")

    found = {"served": questions.served_answers_through_undos(scratch / "served", edits), "classifiers": {}}
    for name in (*SETTINGS, "trained"):
        found["classifiers"][name] = {"loaded": answers(load(name), queries(name))}
        for title, edit in EDITS.items():
            edit(classifier := load(name), pictures(name))
            found["classifiers"][name][title] = answers(classifier, queries(name))
    (STORED / "answers.json").write_text(json.dumps(found) + "\n", encoding="utf-8")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(Path(folder))
