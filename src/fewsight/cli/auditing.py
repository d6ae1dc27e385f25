"""The command that turns a checked sample into figures."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fewsight.errors import FewsightError


def audit(
    labels: Annotated[Path, Argument(help="The output of `fewsight predict`: .csv, .jsonl or .parquet.")],
    checks: Annotated[
        list[Path] | None, Argument(help="The samples that you have filled in, from every round.")
    ] = None,
    count: Annotated[
        int | None, Option("--count", "-n", min=1, help="How many images to draw. Default: 100.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A .csv file for the sample. Default: standard output.")
    ] = None,
    accept: Annotated[
        float | None,
        Option(metavar="RATE", help="The share of accepted labels that must be right. Default: 0.95."),
    ] = None,
    json_file: Annotated[
        Path | None, Option("--json", help="Also write the figures to a .json file.")
    ] = None,
) -> None:
    """Draw a sample of labels to check. From your answers, estimate accuracy and each class's count."""
    from fewsight.commands.audit import print_figures, write_sample

    if checks and not (count or output):
        print_figures(labels, checks, 0.95 if accept is None else accept, json_file)
    elif accept is not None or json_file:
        raise FewsightError(
            "--accept and --json are for the figures. Give them with a filled-in sample, without -n or -o."
        )
    else:
        write_sample(labels, checks or [], count or 100, output)
