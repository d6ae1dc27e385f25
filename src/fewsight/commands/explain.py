"""Write a picture for each image that shows why it got its label."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fewsight.commands.predict import listed_images
from fewsight.commands.sources import open_for
from fewsight.errors import FewsightError, warn
from fewsight.figures.explanation import as_png, caption, explanation_figure
from fewsight.images import OUTPUT_MARKER, UnreadableImage
from fewsight.images.finding import holds_only_output
from fewsight.progress import say, track
from fewsight.storage import atomic_write
from fewsight.storage.file_names import with_number


def explain_files(
    source: Path, inputs: Sequence[Path], settings: Mapping[str, Any], folder: Path, pictures: Path | None
) -> int:
    """Write a picture for each image into the folder. Gives the number of unreadable images."""
    if folder.is_file() or not holds_only_output(folder):
        raise FewsightError(f"{folder} holds other files. Give the explanations a new folder with -o.")
    paths = listed_images(inputs, [folder])
    classifier = open_for(paths, source, settings, [folder], pictures)
    unreadable, names = len(classifier.skipped_), Counter[str]()
    for path in track(paths, "Explaining", len(paths)):
        try:
            explanation = classifier.explain(path)
            figure = explanation_figure(explanation)
        except UnreadableImage as error:
            warn(str(error))
            unreadable += 1
            continue
        stem = Path(path).stem[:60]
        names[stem.casefold()] += 1
        target = with_number(folder / f"{stem}.why.png", names[stem.casefold()])
        with atomic_write(target, keep_earlier=True) as partial:
            (folder / OUTPUT_MARKER).touch()  # so that these are never read back as input
            partial.write_bytes(as_png(figure))
        if explanation.defect_map is not None:
            with atomic_write(
                with_number(folder / f"{stem}.map.csv", names[stem.casefold()]), keep_earlier=True
            ) as partial:
                np.savetxt(partial, explanation.defect_map, "%.3f", ",")
        say(f"{path}: {caption(explanation)}. See {target}")
    return unreadable
