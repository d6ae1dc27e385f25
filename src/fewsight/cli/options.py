"""Options that several commands share. None means that the user did not give it."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fewsight.errors import FewsightError
from fewsight.methods.registry import DEFAULT_METHOD, METHODS

METHOD_NAMES = ", ".join(name + " (the default)" * (name == DEFAULT_METHOD) for name in METHODS)

SOURCE_HELP = (
    "A folder of class folders or of good parts, a CSV of path,label, a .txt file of class names, "
    "or a saved classifier."
)

Source = Annotated[Path, Argument(help=SOURCE_HELP)]
Images = Annotated[list[Path], Argument(help="Images, or folders of them.")]
RowsFile = Annotated[
    Path | None, Option("--output", "-o", help="A .csv, .jsonl or .parquet file. Default: standard output.")
]
Preset = Annotated[str | None, Option(metavar="NAME", help="fast, balanced (the default) or best.")]
Method = Annotated[str | None, Option(metavar="NAME", help=f"{METHOD_NAMES}.")]
MethodOptions = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="An option of the method, such as m=64.")
]
Backbone = Annotated[
    str | None,
    Option(
        metavar="NAME|PATH",
        help="A timm or hub name, a checkpoint, or a training run. Default: DINOv2 ViT-S/14.",
    ),
]
Transform = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="whole (the default) sees the whole frame; crop sees the centre, as the papers do.",
    ),
]
Device = Annotated[str | None, Option(metavar="NAME", help="auto (the default), cpu, cuda, cuda:N or mps.")]
Precision = Annotated[
    str | None,
    Option(metavar="NAME", help="auto (bfloat16 where the device has it), bfloat16, float32 or int8."),
]

Data = Annotated[Path, Argument(help="A benchmark's data, or any folder of class folders.")]
Split = Annotated[
    str | None, Option(metavar="NAME", help="mini-imagenet, tiered-imagenet, cifar-fs, fc100 or cub.")
]
Part = Annotated[str, Option(metavar="NAME", help="Which classes: train, val or test.")]
Download = Annotated[bool, Option("--download", help="Fetch CIFAR-100 or CUB into DATA if it is not there.")]
Ways = Annotated[int, Option(help="Classes in an episode.")]
Queries = Annotated[int, Option(help="Queries a class in an episode.")]
SweepPlot = Annotated[
    Path | None, Option("--plot", help="Where a sweep's plot goes. Default: sweep-NAME.png.")
]
Seed = Annotated[int, Option(help="The same seed draws the same episodes.")]
CacheGb = Annotated[
    float, Option(min=0, envvar="FEWSIGHT_CACHE_GB", help="The cap on the token store, in gigabytes.")
]
NoCache = Annotated[bool, Option("--no-cache", help="Neither use stored tokens nor keep any.")]


def given(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None and value != {}}


def parse_value(text: str) -> Any:
    """Parse text as a number, a list, true or false. Any other text is returned as it is."""
    with suppress(ValueError):
        return json.loads(text)
    return text.strip()


def parse_assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals and value):
        raise FewsightError(f"Expected NAME=VALUE, not '{text}'.")
    return name.strip(), value


def parse_options(assignments: list[str] | None) -> dict[str, Any]:
    return {name: parse_value(value) for name, value in map(parse_assignment, assignments or [])}


def parse_shares(assignments: list[str] | None) -> dict[str, Any]:
    """Parse each CLASS=SHARE. A class's name may itself hold an equals sign."""
    if wrong := [text for text in assignments or [] if "=" not in text]:
        raise FewsightError(f"Expected CLASS=SHARE, such as good=0.9, not '{wrong[0]}'.")
    return {
        name: parse_value(share) for name, _, share in (text.rpartition("=") for text in assignments or [])
    }


def parse_list(text: str) -> list[Any]:
    return list(dict.fromkeys(parse_value(item) for item in text.split(",")))


def parse_sweep(text: str | None) -> tuple[str, list[Any]] | None:
    if text is None:
        return None
    name, values = parse_assignment(text)
    return name, parse_list(values)
