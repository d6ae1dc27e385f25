"""The files in format-2/, and the questions that are asked of them.

    PYTHONPATH=tests python -m released.format_2    # writes them

They stand for what users have stored. Do not make them again in order to pass a test.
"""

import json

from released import questions
from released.questions import ON_ANY_MACHINE, answers

from fewsight import Classifier

STORED = questions.STORED.with_name("format-2")
BACKBONES = [questions.STORED / "backbone", STORED / "siglip"]
PICTURES = questions.pictures("auto")
NAMES = ("taught", "names", "mixed", "adapted")


def answers_of(name):
    backbones = BACKBONES[:1] if name == "adapted" else BACKBONES
    classifier = Classifier.load(STORED / f"{name}.fewsight", backbone=backbones, **ON_ANY_MACHINE)
    return answers(classifier, questions.queries("auto"))


if __name__ == "__main__":
    from tiny_siglip import write_tiny_siglip

    write_tiny_siglip(BACKBONES[1], width=8, patch=16)
    examples, settings = PICTURES / "examples", {"backbone": BACKBONES, **ON_ANY_MACHINE}
    classifiers = {
        "taught": Classifier.from_folder(examples, unlabelled=PICTURES / "new", **settings).rename(
            "egret", "wren"
        ),
        "names": Classifier.from_names({"cat": "a good cat", "dog": ""}, **settings),
        "mixed": Classifier.from_folder(examples, **settings).add_names(["cat"]),
        "adapted": Classifier.from_folder(
            examples, method="imaformer", backbone=BACKBONES[0], **ON_ANY_MACHINE
        ),
    }
    for name, classifier in classifiers.items():
        classifier.save(STORED / f"{name}.fewsight")
    (STORED / "answers.json").write_text(json.dumps({name: answers_of(name) for name in NAMES}) + "\n")
