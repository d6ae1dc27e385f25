"""Commands for labelling one's own images."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, echo

from fewsight.cli import options
from fewsight.cli.options import given, parse_options
from fewsight.errors import check_name, listing
from fewsight.progress import say

SOURCE_HELP = "A folder of class folders, a CSV of path,label, or a saved classifier."


def predict(
    source: Annotated[Path, Argument(help=SOURCE_HELP)],
    images: Annotated[list[Path], Argument(help="Images, or folders of them.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="A .csv or .jsonl file. Default: standard output.")
    ] = None,
    sort_into: Annotated[Path | None, Option(help="Also copy the images into class folders here.")] = None,
    top: Annotated[int, Option(min=1, help="How many labels to give for each image.")] = 1,
    method: options.Method = None,
    method_options: options.MethodOptions = None,
    backbone: options.Backbone = None,
    transform: options.Transform = None,
    device: options.Device = None,
    precision: options.Precision = None,
) -> None:
    """Label images from a few examples of each class."""
    from fewsight.classifier.job import label_files

    settings = given(method=method, options=parse_options(method_options), backbone=backbone)
    settings |= given(transform=transform, device=device, precision=precision)
    tally = label_files(
        source, images, settings, output and output.expanduser(), sort_into and sort_into.expanduser(), top
    )
    counts = [f"{count} {label}" for label, count in tally.labels.most_common()]
    say(f"Labelled {tally.labels.total()}: {listing(counts) or 'none'}.")
    if tally.unreadable:
        say(f"Unreadable: {tally.unreadable}.")
        raise Exit(1)


def fit(
    sources: Annotated[list[Path], Argument(help=f"{SOURCE_HELP} Several are merged.")],
    output: Annotated[Path, Option("--output", "-o", help="Where to save, such as birds.fewsight.")],
    method: options.Method = None,
    method_options: options.MethodOptions = None,
    backbone: options.Backbone = None,
    transform: options.Transform = None,
    device: options.Device = None,
    precision: options.Precision = None,
) -> None:
    """Save a classifier, which then needs its examples no more."""
    from fewsight.classifier.saved import check_destination
    from fewsight.classifier.sources import open_sources

    check_destination(output)
    settings = given(method=method, options=parse_options(method_options), backbone=backbone)
    settings |= given(transform=transform, device=device, precision=precision)
    classifier = open_sources(sources, settings)
    classifier.save(output, keep_earlier=output.resolve() not in [source.resolve() for source in sources])
    say(f"Saved {output}: {len(classifier.examples_)} examples of {listing(classifier.classes_.tolist())}.")
    if classifier.skipped_:
        raise Exit(1)


def demo(
    output: Annotated[Path, Option("--output", "-o", help="The folder to make.")] = Path("fewsight-demo"),
    method: options.Method = None,
    backbone: options.Backbone = None,
    device: options.Device = None,
) -> None:
    """Draw some pictures, label them from three examples a class, and make a contact sheet."""
    from fewsight.figures.demo import run_demo

    run_demo(output, given(method=method, backbone=backbone, device=device))


def cache(
    action: Annotated[str, Argument(help="list or clear.")] = "list",
    section: Annotated[
        str | None, Argument(help="Clear only this: tokens, graphs, datasets or runs.")
    ] = None,
) -> None:
    """List or clear stored tokens, compiled graphs and converted data sets."""
    from fewsight.cache import clear_cache, list_cache
    from fewsight.storage import cache_folder

    check_name("action", action, ["list", "clear"])
    if action == "clear":
        echo(f"Freed {clear_cache(section) / 1e6:,.1f} MB.")
        return
    usages = list_cache()
    for usage in usages:
        echo(f"{usage.size / 1e6:10,.1f} MB  {usage.files:7} files  {usage.section}/{usage.name}")
    echo(f"{sum(usage.size for usage in usages) / 1e6:10,.1f} MB  in {cache_folder('tokens').parent}")
