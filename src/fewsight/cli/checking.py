"""Commands for finding out how far to trust a classifier, and how to improve it."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, echo

from fewsight.cli import options
from fewsight.cli.settings import Settings, takes_settings
from fewsight.progress import printable, say

Examples = Annotated[
    Path | None, Option(metavar="FOLDER", help="Where a saved classifier's examples are, to show them.")
]


@takes_settings
def evaluate(
    source: options.Source,
    labelled: Annotated[
        Path | None, Argument(help="Class folders or a CSV to test on. Default: each example in turn.")
    ] = None,
    report: Annotated[Path | None, Option(help="Also write an .html page with the pictures.")] = None,
    examples: Examples = None,
    *,
    settings: Settings,
) -> None:
    """Measure accuracy and calibration, and find confused classes and doubtful examples."""
    from fewsight.classifier.sources import open_sources
    from fewsight.classifier.summary import full_summary
    from fewsight.figures.report import check_report_path, write_report
    from fewsight.images import read_examples

    if report:
        check_report_path(report)
    tests = list(zip(*read_examples(labelled), strict=True)) if labelled else []
    classifier = open_sources([source], settings, pictures=examples)
    evaluation = classifier.evaluate(*tests)
    try:
        echo(printable(full_summary(evaluation)))
    finally:  # a closed pipe must not cost the report
        if report:
            write_report(evaluation, classifier, source.resolve().name, report)
            say(f"Wrote {report}.")
    if evaluation.unreadable or classifier.skipped_:
        raise Exit(1)


@takes_settings
def explain(
    source: options.Source,
    images: options.Images,
    output: Annotated[Path, Option("--output", "-o", help="The folder for the pictures.")] = Path(
        "explanations"
    ),
    examples: Examples = None,
    *,
    settings: Settings,
) -> None:
    """Draw the patches that decided each image's label, and its nearest examples."""
    from fewsight.figures.explanation import explain_files

    if explain_files(source, images, settings, output, examples):
        raise Exit(1)


@takes_settings
def suggest(
    source: options.Source,
    images: options.Images,
    output: options.RowsFile = None,
    count: Annotated[int, Option("--count", "-n", min=1, help="How many to suggest.")] = 20,
    *,
    settings: Settings,
) -> None:
    """Rank unlabelled images by how much a label would help."""
    from fewsight.classifier.shortlist import suggest_files

    if suggest_files(source, images, settings, output, count):
        raise Exit(1)
