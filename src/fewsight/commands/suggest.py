"""The suggested images as rows for someone to fill in."""

import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fewsight.classifier.analysis.suggestion import suggest
from fewsight.commands import writers
from fewsight.commands.predict import listed_images
from fewsight.commands.sources import open_for
from fewsight.features import Embedded
from fewsight.progress import printable, say, track

# `label` is left empty: with the guess in it, an unchecked row would pass for a checked one.
COLUMNS = ("path", "label", "guess", "confidence", "novelty", "benefit")


def suggest_files(
    source: Path, inputs: Sequence[Path], settings: Mapping[str, Any], output: Path | None, count: int
) -> int:
    """Write or print the suggestions. Gives the number of unreadable images."""
    if output:
        writers.check_output(output, [source, *inputs])
    paths = listed_images(inputs, [])
    classifier = open_for(paths, source, settings)
    unreadable = list(classifier.skipped_)

    def embedded() -> Iterator[Embedded]:
        for image in track(classifier.fitted().embed_as_needed(paths), "Reading images", len(paths)):
            unreadable.extend([image.error] if image.error else [])
            yield image

    picks = suggest(classifier.fitted(), embedded(), count)
    rows = [
        dict(zip(COLUMNS, (p.path, None, p.label, p.confidence, p.novelty, benefit), strict=True))
        for _, p, benefit in picks
    ]
    if output:
        writers.write_file(rows, output, COLUMNS)
        if output.suffix.lower() == ".csv":
            again = shlex.join(["fewsight", "fit", str(source), str(output), "-o", "better.fewsight"])
            say(f"Fill in the label column of {output}, then: {again}")
    elif sys.stdout.isatty():
        for rank, (_, p, _) in enumerate(picks, 1):
            doubt = "unknown" if p.unknown else f"{p.confidence:.0%}"
            sys.stdout.write(printable(f"{rank:3}. {p.path}  ({p.label}? {doubt})\n"))
    else:
        writers.write_csv(rows, sys.stdout, COLUMNS)
    if not picks:
        say("There is nothing to suggest: every readable image is an example already.")
    return len(unreadable)
