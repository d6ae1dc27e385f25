"""Commands for labelling one's own images."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, echo

from fewsight.cli import options
from fewsight.cli.settings import Keywords, takes_settings
from fewsight.errors import FewsightError, check_name
from fewsight.progress import say


@takes_settings
def predict(
    source: options.Source,
    images: options.Images,
    output: options.RowsFile = None,
    sort_into: Annotated[Path | None, Option(help="Also copy the images into class folders here.")] = None,
    top: Annotated[int, Option(min=1, help="How many labels to give for each image.")] = 1,
    cluster: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Label on a Ray cluster: HOST:PORT, auto, or local to start one."),
    ] = None,
    workers: Annotated[
        int | None, Option(min=1, help="The cluster's workers. Default: one a GPU, or else one a core.")
    ] = None,
    *,
    settings: Keywords,
) -> None:
    """Label images from a few examples of each class, or from the classes' names."""
    from fewsight.commands.predict import label_files, label_here
    from fewsight.commands.summary import tally_summary

    runner: Any = label_here
    if cluster is not None:
        from fewsight.cluster import cluster_runner

        runner = cluster_runner(cluster, workers)
    elif workers:
        raise FewsightError("--workers needs --cluster. Without a cluster, every core is used already.")
    output, sort_into = output and output.expanduser(), sort_into and sort_into.expanduser()
    tally = label_files(source, images, settings, output, sort_into, top, runner)
    say(tally_summary(tally, output))
    if tally.unreadable:
        say(f"Unreadable: {tally.unreadable}.")
        raise Exit(1)


@takes_settings
def fit(
    sources: Annotated[list[Path], Argument(help=f"{options.SOURCE_HELP} Several are merged.")],
    output: Annotated[Path, Option("--output", "-o", help="Where to save, such as birds.fewsight.")],
    unlabelled: Annotated[
        list[Path] | None,
        Option(
            metavar="FOLDER",
            help="Images like those to come. They make labelling faster, and show how common each class is.",
        ),
    ] = None,
    *,
    settings: Keywords,
) -> None:
    """Save a classifier, which then needs its examples no more."""
    from fewsight.commands.fit import fit_files

    if fit_files(sources, unlabelled or [], settings, output.expanduser()):
        raise Exit(1)


@takes_settings
def demo(
    output: Annotated[Path, Option("--output", "-o", help="The folder to make.")] = Path("fewsight-demo"),
    *,
    settings: Keywords,
) -> None:
    """Draw some pictures, label them from three examples a class, and make a contact sheet."""
    from fewsight.commands.demo import run_demo

    run_demo(output, settings)


def cache(
    action: Annotated[str, Argument(help="list or clear.")] = "list",
    section: Annotated[
        str | None, Argument(help="Clear only this: features, tokens, graphs, datasets or runs.")
    ] = None,
) -> None:
    """List or clear stored features and tokens, compiled graphs and converted data sets."""
    from fewsight.storage import cache_folder
    from fewsight.storage.cache import clear_cache, list_cache

    check_name("action", action, ["list", "clear"])
    if action == "clear":
        echo(f"Freed {clear_cache(section) / 1e6:,.1f} MB.")
        return
    usages = list_cache()
    for usage in usages:
        echo(f"{usage.size / 1e6:10,.1f} MB  {usage.files:7} files  {usage.section}/{usage.name}")
    echo(f"{sum(usage.size for usage in usages) / 1e6:10,.1f} MB  in {cache_folder('tokens').parent}")
