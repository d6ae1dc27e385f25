"""Commands that train. Both run unchanged under `torchrun -m fewsight`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option, echo

from fewsight.cli import options
from fewsight.cli.options import given, parse_list, parse_options, parse_sweep
from fewsight.errors import FewsightError, check_extra
from fewsight.storage import DEFAULT_CACHE_GB

if TYPE_CHECKING:
    from fewsight.training.metrics import Metrics

RunFolder = Annotated[
    Path, Option("--output", "-o", metavar="RUN", help="The run's folder. Repeat the command to resume.")
]
RecipeSource = Annotated[
    str | None, Option(metavar="NAME|FILE", help="A named recipe, or your own .toml file.")
]
RecipeOverrides = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Any recipe key, or an option of the method."),
]
Workers = Annotated[
    int | None,
    Option(min=0, help="Processes that load and augment images. Default: the spare cores, on a GPU."),
]
RunSeed = Annotated[int | None, Option(help="The same seed gives the same run.")]


def train(
    data: options.Data,
    output: RunFolder,
    split: options.Split = None,
    recipe: RecipeSource = None,
    method: Annotated[str | None, Option(metavar="NAME", help="Any but auto. Default: imaformer.")] = None,
    backbone: options.Backbone = None,
    tune_blocks: Annotated[str | None, Option(metavar="N|all", help="How many last blocks to tune.")] = None,
    tune_cls: Annotated[bool | None, Option("--tune-cls/--no-tune-cls", help="Tune the CLS token.")] = None,
    ways: Annotated[int | None, Option(help="Classes in an episode.")] = None,
    shots: Annotated[
        str | None, Option(metavar="A,B", help="Examples a class; several train one model.")
    ] = None,
    queries: Annotated[int | None, Option(help="Queries a class in an episode.")] = None,
    episodes: Annotated[int | None, Option(help="How many training episodes.")] = None,
    seed: RunSeed = None,
    settings: RecipeOverrides = None,
    sweep: Annotated[
        str | None, Option(metavar="NAME=A,B,C", help="Train a run for each value of a setting.")
    ] = None,
    device: options.Device = None,
    precision: options.Precision = None,
    workers: Workers = None,
    download: options.Download = False,
    cache_gb: options.CacheGb = DEFAULT_CACHE_GB,
    no_cache: options.NoCache = False,
) -> None:
    """Meta-train a method on episodes. The run then serves as --backbone."""
    from fewsight.encoder import choose_hardware
    from fewsight.episodes.data import open_images
    from fewsight.features.token_store import open_store
    from fewsight.training import episodic
    from fewsight.training.plans import plan_training
    from fewsight.training.process_group import join_process_group

    check_outside(output, data)
    overrides = given(method=method, backbone=backbone, tune_blocks=tune_blocks, tune_cls=tune_cls, ways=ways)
    overrides |= given(shots=shots and parse_list(shots), queries=queries, episodes=episodes, seed=seed)
    hardware = choose_hardware(**given(device=device, precision=precision))
    with join_process_group(hardware) as group, open_store(cache_gb, keep=not no_cache) as store:
        images = group.main_first(lambda: open_images(data, split, "train", download))
        plans = plan_training(
            recipe, images.split, overrides | parse_options(settings), parse_sweep(sweep), output
        )
        records: list[dict[str, Any]] = []
        for plan in plans:
            metrics = episodic.train(
                data, images, plan.recipe, plan.folder, group, store, workers, plan.recipe_name
            )
            records += plan.records(metrics)
            if group.is_main:
                _report(plan.folder, metrics)
    if sweep and group.is_main:
        from fewsight.benchmark.tables import sweep_table
        from fewsight.figures.canvas import save_figure
        from fewsight.figures.sweep import sweep_figure

        echo(sweep_table(records, "Accuracy in % of the weights kept, on the validation episodes"))
        save_figure(sweep_figure(records, *records[0]["swept"]), output / "sweep.png")
        folders = ",".join(str(plan.folder) for plan in plans)
        echo(
            f"\nThe plot is in {output / 'sweep.png'}. To test the runs:\n"
            f"fewsight benchmark {shlex.join([str(data), *(['--split', split] if split else [])])} "
            f"--sweep {shlex.quote(f'backbone={folders}')}"
        )


def pretrain(
    images: Annotated[
        Path, Argument(help="A folder of unlabelled images or, with --split, a benchmark's data.")
    ],
    output: RunFolder,
    split: options.Split = None,
    recipe: RecipeSource = None,
    backbone: Annotated[
        str | None, Option(metavar="NAME|PATH", help="Continue from this. Default: from scratch.")
    ] = None,
    epochs: Annotated[float | None, Option(help="Passes over the images.")] = None,
    validate_on: Annotated[
        Path | None, Option(help="Class folders on which to measure before and after.")
    ] = None,
    seed: RunSeed = None,
    settings: RecipeOverrides = None,
    device: options.Device = None,
    precision: options.Precision = None,
    workers: Workers = None,
    download: options.Download = False,
) -> None:
    """Pretrain a ViT without labels, by iBOT. The run then serves as --backbone."""
    check_extra("Pretraining", "pretrain", "lightly")
    from fewsight.encoder import choose_hardware
    from fewsight.episodes.data import open_images
    from fewsight.features.token_store import open_store
    from fewsight.training import pretraining
    from fewsight.training.process_group import join_process_group
    from fewsight.training.recipe import PretrainingRecipe
    from fewsight.training.unlabelled import open_unlabelled

    check_outside(output, images)
    hardware = choose_hardware(**given(device=device, precision=precision))
    recipe = recipe or ("adapt" if backbone else "ibot" if hardware.device.startswith("cuda") else "tiny")
    overrides = given(backbone=backbone, epochs=epochs, seed=seed) | parse_options(settings)
    if backbone and (fixed := overrides.keys() & {"size", "patch", "width", "depth", "heads"}):
        raise FewsightError(f"The backbone decides {', '.join(sorted(fixed))}, which is for a new ViT only.")
    with join_process_group(hardware) as group, open_store() as store:
        data = group.main_first(lambda: open_unlabelled(images, split, download))
        resolved = PretrainingRecipe.load("pretrain", recipe, data.split, overrides)
        held_out = open_images(validate_on, None, "val") if validate_on else None
        held_out = held_out or (open_images(images, split, "val") if split else None)
        metrics = pretraining.pretrain(data, held_out, resolved, output, group, store, workers)
    if group.is_main:
        _report(output, metrics)
    if data.unreadable:
        raise Exit(1)


def check_outside(output: Path, data: Path) -> None:
    if output.resolve().is_relative_to(data.resolve()):
        raise FewsightError(
            f"{output} is inside {data}, where its plots would be read as images. Put it elsewhere."
        )


def _report(folder: Path, metrics: "Metrics") -> None:
    from fewsight.figures.canvas import save_figure
    from fewsight.figures.curves import curves_figure

    save_figure(curves_figure(metrics), folder / "curves.png")
    echo(f"{metrics.summary()}\nUse them with --backbone {folder}\n")
