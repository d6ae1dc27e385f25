"""Commands for finding out how far to trust a classifier, and how to improve it."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from fewsight.cli import options
from fewsight.cli.settings import Keywords, takes_settings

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
    json_file: Annotated[
        Path | None, Option("--json", help="Also write the figures to a .json file.")
    ] = None,
    examples: Examples = None,
    *,
    settings: Keywords,
) -> None:
    """Measure accuracy and calibration, and find confused classes and doubtful examples."""
    from fewsight.commands.evaluate import evaluate_files

    if evaluate_files(source, labelled, settings, report, json_file, examples):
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
    settings: Keywords,
) -> None:
    """Draw the patches that decided each image's label, and its nearest examples."""
    from fewsight.commands.explain import explain_files

    if explain_files(source, images, settings, output, examples):
        raise Exit(1)


@takes_settings
def suggest(
    paths: Annotated[
        list[Path],
        Argument(
            metavar="[SOURCE]... IMAGES...",
            help="The folder of unlabelled images. Before it, any examples and earlier rounds' CSV files.",
        ),
    ],
    output: options.RowsFile = None,
    count: Annotated[int, Option("--count", "-n", min=1, help="How many to suggest.")] = 20,
    sheet: Annotated[
        Path | None, Option(help="Also draw the suggested images, as a .png or .jpg file.")
    ] = None,
    *,
    settings: Keywords,
) -> None:
    """Pick the images whose labels would help most. It needs no examples to start."""
    from fewsight.commands.suggest import suggest_files

    if suggest_files(paths, settings, output, count, sheet):
        raise Exit(1)
