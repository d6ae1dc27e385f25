"""The command that reproduces the papers' tables. It runs unchanged under `torchrun -m fewsight`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from fewsight.cli import options
from fewsight.cli.options import given, parse_list, parse_options
from fewsight.cli.training import Workers, check_outside
from fewsight.errors import FewsightError, check_name
from fewsight.progress import say
from fewsight.storage import DEFAULT_CACHE_GB


def reproduce(
    tables: Annotated[
        str | None,
        Argument(help="Tables by name, such as cpes,cpes-m, or `combine`. Leave it out for a list."),
    ] = None,
    data: Annotated[
        list[Path] | None, Argument(help="A benchmark's data or, to combine, .json files of finished tables.")
    ] = None,
    output: Annotated[
        Path,
        Option("--output", "-o", help="The folder for the tables and runs. Repeat the command to resume."),
    ] = Path("reproduced"),
    split: options.Split = None,
    budget: Annotated[
        str, Option(metavar="NAME", help="minutes or hours on a CPU, or paper for the full recipe on GPUs.")
    ] = "minutes",
    backbone: Annotated[
        str | None, Option(metavar="NAME|PATH", help="Start from this. Default: the paper's recipe's.")
    ] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any recipe key, such as episodes=500.")
    ] = None,
    test_episodes: Annotated[
        int | None, Option(help="How many test episodes. Default: the budget's.")
    ] = None,
    style: Annotated[
        str, Option("--format", metavar="NAME", help="What to print: table, json, markdown or latex.")
    ] = "table",
    device: options.Device = None,
    precision: options.Precision = None,
    workers: Workers = None,
    download: options.Download = False,
    cache_gb: options.CacheGb = DEFAULT_CACHE_GB,
    no_cache: options.NoCache = False,
) -> None:
    """Train and test a table of the IMAformer or CPES paper, and set the published figures beside it."""
    from fewsight.benchmark.reproduction.experiments import catalogue
    from fewsight.benchmark.reproduction.report import read_reports, render_reports, write_reports
    from fewsight.benchmark.reproduction.runner import Reproduction, Request
    from fewsight.benchmark.tables import FORMATS
    from fewsight.encoder import choose_hardware
    from fewsight.episodes.data import open_images
    from fewsight.features.token_store import open_store
    from fewsight.training.process_group import join_process_group

    check_name("format", style, FORMATS)
    if tables is None:
        echo("\n".join(f"{name:<18}{each.title}" for name, each in catalogue().experiments.items()))
        return
    if output.exists() and not output.is_dir():
        raise FewsightError(f"{output} is a file. Give a folder for the tables and runs.")
    if tables == "combine":
        if not data:
            raise FewsightError("Give the .json files of the tables to combine.")
        reports = read_reports(data)
        write_reports(reports, output, "combined")
    else:
        names = [str(name) for name in parse_list(tables)]
        request = Request(
            names, budget, parse_options(settings) | given(backbone=backbone), test_episodes, output
        )
        if not data or len(data) > 1:
            raise FewsightError(
                "Give one data set. For several, run each and then `fewsight reproduce combine`."
            )
        check_outside(output, data[0])
        hardware, reports = choose_hardware(**given(device=device, precision=precision)), []
        with join_process_group(hardware) as group, open_store(cache_gb, keep=not no_cache) as store:
            training = group.main_first(lambda: open_images(data[0], split, "train", download))
            reproduction = group.main_first(
                lambda: Reproduction(request, data[0], training, group, store, workers)
            )
            for name in names:
                reports.append(reproduction.report(name))
                if group.is_main:
                    write_reports(reports[-1:], output, f"{name}-{reproduction.name}-{budget}")
        if not group.is_main:
            return
    echo(render_reports(reports, style))
    say(f"The tables are in {output}, as Markdown, LaTeX and JSON.")
