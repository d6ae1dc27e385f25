"""Commands for comparing methods."""

from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, Option, echo

from fewsight.cli import options
from fewsight.cli.options import given, parse_list, parse_options, parse_sweep
from fewsight.errors import FewsightError, check_name
from fewsight.progress import say
from fewsight.storage import DEFAULT_CACHE_GB


def benchmark(
    data: options.Data,
    split: options.Split = None,
    part: options.Part = "test",
    method: Annotated[
        str | None, Option(metavar="A,B,C", help=f"One or more of: {options.METHOD_NAMES}.")
    ] = None,
    method_options: options.MethodOptions = None,
    preset: Annotated[
        str | None,
        Option(metavar="A,B", help="Add a row for what `predict` does with fast, balanced or best."),
    ] = None,
    class_names: Annotated[
        bool, Option("--class-names", help="Let the presets read the classes' names, as `predict` does.")
    ] = False,
    sweep: Annotated[
        str | None,
        Option(metavar="NAME=A,B,C", help="Try each value of a method's option, method or backbone."),
    ] = None,
    ways: options.Ways = 5,
    shots: Annotated[str, Option(metavar="A,B", help="Examples a class.")] = "1,5",
    queries: options.Queries = 15,
    episodes: Annotated[int, Option(help="How many episodes.")] = 1000,
    seed: options.Seed = 0,
    style: Annotated[
        str, Option("--format", metavar="NAME", help="table, json, markdown or latex.")
    ] = "table",
    json_file: Annotated[
        Path | None, Option("--json", help="Also write the records to this .json file.")
    ] = None,
    plot_file: options.SweepPlot = None,
    backbone: options.Backbone = None,
    transform: options.Transform = None,
    device: options.Device = None,
    precision: options.Precision = None,
    allow_seen_classes: Annotated[
        bool, Option("--allow-seen-classes", help="Test a run on classes named like those it was trained on.")
    ] = False,
    download: options.Download = False,
    cache_gb: options.CacheGb = DEFAULT_CACHE_GB,
    no_cache: options.NoCache = False,
) -> None:
    """Measure methods on the same seeded episodes, with intervals and paired differences."""
    from fewsight.benchmark import Protocol, run_benchmark, variants_of
    from fewsight.benchmark.tables import FORMATS, check_records_path, render, write_records
    from fewsight.classifier.model import Placement
    from fewsight.commands.preset_benchmark import PresetClassifier
    from fewsight.encoder import choose_hardware
    from fewsight.episodes.data import open_images
    from fewsight.features.presets import PRESETS
    from fewsight.features.token_store import open_store

    check_name("format", style, FORMATS)
    protocol = Protocol(
        ways, tuple(parse_list(shots)), queries, episodes, seed, cast(Any, transform), allow_seen_classes
    )
    swept = parse_sweep(sweep)
    chosen = given(backbone=backbone, options=parse_options(method_options), sweep=swept)
    presets = [str(name) for name in parse_list(preset)] if preset else []
    for name in presets:
        check_name("preset", name, PRESETS)
    if class_names and not presets:
        raise FewsightError("Only presets read class names, so --class-names needs --preset.")
    variants = []
    if method or method_options or swept or not presets:
        variants = variants_of([str(name) for name in parse_list(method)] if method else [], **chosen)
    if json_file:
        check_records_path(json_file)
    if swept:
        from fewsight.figures.canvas import check_figure_path, save_figure
        from fewsight.figures.sweep import sweep_figure

        plot_file = plot_file or Path(f"sweep-{swept[0]}.png")
        check_figure_path(plot_file, data)
    elif plot_file:
        raise FewsightError("--plot draws a sweep, so it needs --sweep.")
    hardware = choose_hardware(**given(device=device, precision=precision))
    images = open_images(data, split, cast(Any, part), download)
    placement = Placement([backbone] if backbone else [], device or "auto", precision or "auto", not no_cache)
    classifiers = [PresetClassifier(name, transform, placement, class_names) for name in presets]

    with open_store(cache_gb, keep=not no_cache) as store:
        records = run_benchmark(images, variants, protocol, hardware, store, classifiers)
    try:
        echo(render(records, style))
    finally:  # a closed pipe must not cost the files
        if json_file:
            write_records(records, json_file)
        if swept and plot_file:
            save_figure(sweep_figure(records, swept[0]), plot_file)
            say(f"The plot is in {plot_file}")


def plot(
    figure: Annotated[str, Argument(help="masked-patches, patch-embeddings or query-embeddings.")],
    data: options.Data,
    output: Annotated[Path, Option("--output", "-o", help="A .png, .pdf or .svg file.")],
    split: options.Split = None,
    part: options.Part = "test",
    ways: options.Ways = 5,
    shots: Annotated[int, Option(help="Examples a class.")] = 5,
    queries: options.Queries = 15,
    seed: options.Seed = 0,
    method_options: options.MethodOptions = None,
    backbone: options.Backbone = None,
    transform: options.Transform = None,
    device: options.Device = None,
    download: options.Download = False,
) -> None:
    """Draw one of the papers' figures from a seeded episode."""
    from fewsight.encoder import choose_hardware, find_backbone
    from fewsight.episodes.data import open_images
    from fewsight.episodes.sampling import EpisodeShape
    from fewsight.figures.canvas import check_figure_path, save_figure
    from fewsight.figures.papers import FIGURES, paper_figure

    check_name("figure", figure, FIGURES)
    check_figure_path(output, data)
    drawing = paper_figure(
        figure,
        open_images(data, split, cast(Any, part), download),
        EpisodeShape(ways, shots, queries),
        seed,
        parse_options(method_options),
        find_backbone(**given(name=backbone)),
        transform,
        choose_hardware(**given(device=device)),
    )
    save_figure(drawing, output)
    say(f"The figure is in {output}")
