"""The command that takes a classifier out of fewsight."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from fewsight.cli import options
from fewsight.cli.settings import Keywords, takes_settings
from fewsight.errors import class_listing
from fewsight.progress import say


@takes_settings
def export(
    source: options.Source,
    output: Annotated[Path, Option("--output", "-o", help="The file to write, such as model.onnx.")],
    *,
    settings: Keywords,
) -> None:
    """Write one ONNX file, from pixels to probabilities and novelty."""
    from fewsight.commands.sources import for_keeping, open_sources
    from fewsight.export import export_onnx
    from fewsight.export.checks import check_request

    source, output = source.expanduser(), output.expanduser()
    check_request(source, settings, output)
    classifier = open_sources([source], for_keeping([source], settings), exclude=[output])
    export_onnx(classifier, output)
    classes = class_listing(classifier.classes_.tolist())
    say(f"Saved {output} ({output.stat().st_size / 1e6:,.1f} MB): {classes}.")
    if classifier.skipped_:
        raise Exit(1)
