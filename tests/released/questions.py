"""What is asked of the stored files: of the release by `make.py`, and of this code by the tests.

Only documented names are used, apart from the page's routes for its state and for undo.
"""

import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

from fewsight import Classifier

STORED = Path(__file__).with_name("format-1")
ON_ANY_MACHINE = {"device": "cpu", "precision": "float32"}


def pictures(name):
    """Return the folder with the examples, queries and new class of the classifier of this name."""
    return STORED / ("16-bit" if name == "auto-16-bit" else "8-bit")


def queries(name):
    return sorted(pictures(name).glob("queries/*.png"))


def load(name, path=None):
    backbone = None if name == "trained" else STORED / "backbone"
    return Classifier.load(path or STORED / f"{name}.fewsight", backbone=backbone, **ON_ANY_MACHINE)


def rename(classifier, folder):
    classifier.rename(classifier.classes_[0], 99 if classifier.classes_.dtype.kind == "i" else "wren")


def add(classifier, folder):
    classifier.add(sorted(folder.glob("new/*.png")), 7 if classifier.classes_.dtype.kind == "i" else "ibis")


def move(classifier, folder):
    """Give the first class's first picture to the second class. It is recognised by its pixels."""
    classifier.add([(folder / "examples/egret/0.png").read_bytes()], classifier.classes_[1])


EDITS = {"rename": rename, "add": add, "move": move}


def answers(classifier, images):
    rows = list(classifier.classify(images))
    return {
        "classes": classifier.classes_.tolist(),
        "examples": sorted(f"{label}/{name}" for name, label in classifier.examples_),
        "labels": [row.label for row in rows],
        "unknown": [row.unknown for row in rows],
        "novelty": [row.novelty for row in rows],
        "probabilities": classifier.predict_proba(images).ravel().tolist(),
    }


def fitted_on_the_run(run):
    return Classifier.from_folder(pictures("trained") / "examples", backbone=run, **ON_ANY_MACHINE)


@contextmanager
def serving(folder):
    """Run `fewsight serve` on the folder, and yield a client."""
    options = ["--port", "0", "--backbone", STORED / "backbone", "--device", "cpu", "--precision", "float32"]
    command = [sys.executable, "-m", "fewsight", "serve", folder, *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = ""
            while not (address := re.search(r"http://\S+", said)):
                said += (line := process.stderr.readline())
                assert line, said
            with httpx.Client(base_url=address[0], timeout=120, trust_env=False) as client:
                yield client
        finally:
            process.kill()


def page_state(client):
    """Return what the page shows once every dropped image has its answer."""
    while True:
        state = client.get("page/state").raise_for_status().json()
        if "list" in state:  # the release sent every image, and did its fitting within the request
            state = {**state, "images": state["list"]["images"]}
        is_busy = state.get("progress", {}).get("busy")
        if not is_busy and all(image["status"] != "waiting" for image in state["images"]):
            return state
        time.sleep(0.05)


def served_answers(client, folder):
    files = [("files", (path.name, path.read_bytes())) for path in queries("served")]
    state = page_state(client)
    return {
        "rows": client.post("api/predict?top=2", files=files).raise_for_status().json(),
        "inbox": [[i["name"], i["status"], i["label"] or i["ranked"][0][0]] for i in state["images"]],
        "classes": [each["name"] for each in state["classes"]],
        "examples": sorted(path.relative_to(folder).as_posix() for path in folder.glob("[!.]*/*.png")),
    }


def served_answers_through_undos(folder, undos):
    """Return the answers at the start, and after each undo."""
    with serving(folder) as client:
        found = [served_answers(client, folder)]
        for _ in range(undos):
            client.post("page/undo").raise_for_status()
            found.append(served_answers(client, folder))
    return found
