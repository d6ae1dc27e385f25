"""From labelled images to examples."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from fewsight.classifier.arguments import path_of
from fewsight.classifier.examples import Example, Label
from fewsight.classifier.model import Model
from fewsight.errors import FewsightError, listing, warn
from fewsight.images import ImageInput, UnreadableImage, decode_ahead, find_images, known_as
from fewsight.progress import track


def learn(
    model: Model, known: Sequence[Example], pairs: Sequence[tuple[ImageInput, Label]]
) -> tuple[list[Example], list[UnreadableImage]]:
    """Encode new examples. Those that cannot be read are named in warnings and left out."""
    sizes = Counter([*(example.label for example in known), *(label for _, label in pairs)])
    examples, skipped = [], []
    for copies in sorted(set(map(model.copies_for, sizes.values()))):
        group = [(image, label) for image, label in pairs if model.copies_for(sizes[label]) == copies]
        stream = track(model.encode((image for image, _ in group), copies), "Reading examples", len(group))
        for embedded, (image, label) in zip(stream, group, strict=True):
            if embedded.error:
                skipped.append(embedded.error)
            else:
                path = path_of(image)
                name, paths = (Path(path).name, (path,)) if path else (None, ())
                examples.append(Example(label, name, embedded.digest, embedded.features, paths))
    if not examples:
        raise FewsightError(f"None of the examples can be read. {listing(skipped, 3)}")
    for error in skipped:
        warn(f"An example is left out. {error}")
    if lost := {label for _, label in pairs} - {example.label for example in examples}:
        warn(f"No example could be read for {listing(sorted(map(repr, lost)))}.")
    return examples, skipped


def located(model: Model, examples: Sequence[Example], folder: Path) -> list[Example]:
    """The examples with the paths of the files in the folder that have their names and their pixels."""
    names = {example.name for example in examples if not example.paths}
    candidates = [str(path) for path in find_images([folder]) if path.name in names]
    known = {example.digest for example in examples}
    found = {
        known_as(decoded.digest, known): (path,)
        for path, decoded in zip(candidates, decode_ahead(candidates, model.preprocessing), strict=True)
        if decoded.pixels is not None
    }
    if names and not any(example.digest in found for example in examples):
        warn(f"None of the classifier's examples is in {folder}.")
    return [example._replace(paths=example.paths or found.get(example.digest, ())) for example in examples]
