"""Fit a classifier to some sources, and save it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fewsight.classifier.saved import check_destination, updating
from fewsight.commands.predict import listed_images
from fewsight.commands.sources import for_keeping, open_sources
from fewsight.commands.summary import short_summary
from fewsight.errors import class_listing
from fewsight.progress import say


def fit_files(
    sources: Sequence[Path], unlabelled: Sequence[Path], settings: Mapping[str, Any], output: Path
) -> int:
    """Fit, save and print a short evaluation. Gives the number of unreadable examples."""
    check_destination(output)
    paths = listed_images(unlabelled, []) if unlabelled else []
    with updating(output):
        classifier = open_sources(sources, for_keeping(sources, settings))
        if paths:
            classifier.teach(paths)
        classifier.save(output, keep_earlier=output.resolve() not in [source.resolve() for source in sources])
    fitted = classifier.fitted()
    shown = {example.label for example in fitted.examples}
    unshown = [label for label in fitted.classes if label not in shown]
    plural = "s" * (len(fitted.examples) > 1)
    parts = [
        f"{len(fitted.examples)} example{plural} of {class_listing(sorted(shown))}" * bool(shown),
        f"the names of {class_listing(unshown)}" * bool(unshown),
        f"{len(fitted.evidence.unlabelled)} unlabelled images" * bool(fitted.evidence.unlabelled),
    ]
    say(f"Saved {output}: {'; '.join(filter(None, parts))}.")
    say(short_summary(classifier.evaluate()))
    if fitted.fit.cascade.quick and not fitted.evidence.unlabelled:
        say("It labels faster if you also give it images like those to come, with --unlabelled FOLDER.")
    return len(classifier.skipped_)
