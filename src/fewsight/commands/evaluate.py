"""Print an evaluation, and write its report."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fewsight.commands.sources import open_sources
from fewsight.commands.summary import full_summary, headline, remarks
from fewsight.commands.writers import check_json_output, write_json
from fewsight.figures.report import check_report_path, write_report
from fewsight.images import read_examples
from fewsight.progress import printable, say


def evaluate_files(
    source: Path,
    tests: Path | None,
    settings: Mapping[str, Any],
    report: Path | None,
    json_file: Path | None,
    pictures: Path | None,
) -> int:
    """Evaluate on labelled images or, without any, on the examples. Gives the number of unreadable images."""
    if report:
        check_report_path(report)
    if json_file:
        check_json_output(json_file, [source, tests or source])
    images_and_labels = list(zip(*read_examples(tests, as_test_set=True), strict=True)) if tests else []
    classifier = open_sources([source], settings, pictures=pictures)
    evaluation = classifier.evaluate(*images_and_labels)
    try:
        sys.stdout.write(printable(full_summary(evaluation)) + "\n")
        sys.stdout.flush()
    finally:  # a closed pipe must not cost the report
        if json_file:
            write_json(evaluation.as_dict(), json_file)
        if report:
            words = (source.resolve().name, headline(evaluation), list(remarks(evaluation)))
            write_report(evaluation, classifier.fitted(), *words, report)
            say(f"Wrote {report}.")
    return len(evaluation.unreadable) + len(classifier.skipped_)
