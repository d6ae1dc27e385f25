"""A classifier from any mix of class folders, CSV files and saved classifiers."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fewsight.classifier.classifier import Classifier
from fewsight.classifier.saved import is_saved_classifier
from fewsight.errors import FewsightError
from fewsight.images import Example, read_examples


def open_sources(
    sources: Sequence[Path],
    settings: Mapping[str, Any],
    exclude: Sequence[Path] = (),
    pictures: Path | None = None,
) -> Classifier:
    """settings: those of the constructor's that the user gave. exclude: outputs, which are never read.

    pictures: a folder with the examples of a saved classifier.
    """
    files = [source for source in sources if is_saved_classifier(source)]
    examples: list[Example] = []
    for listed in (read_examples(source, exclude) for source in sources if source not in files):
        if examples:  # a later source corrects an earlier one
            again = {os.path.realpath(example.path) for example in listed}
            examples = [example for example in examples if os.path.realpath(example.path) not in again]
        examples += listed
    images, labels = [example.path for example in examples], [example.label for example in examples]
    if not files:
        return Classifier(**settings).fit(images, labels)

    placing = {
        name: settings[name] for name in ("backbone", "device", "precision", "cache") if name in settings
    }
    classifier = Classifier.load(files[0], **placing)
    classifier.unknown_above = settings.get("unknown_above", classifier.unknown_above)
    fixed = classifier.get_params() | dict(classifier.options or {})
    asked = {name: settings[name] for name in ("method", "preset", "transform") if name in settings}
    for name, value in (asked | settings.get("options", {})).items():
        if fixed.get(name) != value:
            raise FewsightError(
                f"{files[0]} was fitted with {name} = {fixed.get(name)}. For {value}, fit from the images."
            )
    for file in files[1:]:
        classifier.merge(Classifier.load(file, **placing))
    if pictures:
        classifier.locate(pictures)
    return classifier.add(images, labels) if images else classifier
