"""The options of every command that makes a classifier, written once."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from typer import Option

from fewsight.cli import options

Keywords = dict[str, Any]  # those of `Classifier`'s keywords that the user gave

_OPTIONS: dict[str, Any] = {
    "preset": options.Preset,
    "unknown_above": Annotated[
        float | None,
        Option(metavar="NOVELTY", help="Call an image unknown above this novelty. Default: 1. inf: never."),
    ],
    "share": Annotated[
        list[str] | None,
        Option(
            metavar="CLASS=SHARE",
            help="How common a class is, such as good=0.9. It changes confidence, not labels.",
        ),
    ],
    "good": Annotated[
        str | None, Option(metavar="CLASS", help="The class of good parts. Adds the chance of any defect.")
    ],
    "false_alarms": Annotated[
        float | None,
        Option(metavar="SHARE", help="The share of good parts that may be flagged. Default: 0.05."),
    ],
    "method": options.Method,
    "method_options": options.MethodOptions,
    "backbone": Annotated[
        list[str] | None,
        Option(
            metavar="NAME|PATH",
            help="A timm or hub name, a checkpoint, or a training run, in place of the preset's backbones. "
            "Give it twice for a quick backbone and a careful one.",
        ),
    ],
    "transform": options.Transform,
    "device": options.Device,
    "precision": options.Precision,
    "no_cache": Annotated[bool, Option("--no-cache", help="Neither reuse files' features nor keep any.")],
}


def takes_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the shared options in place of the command's `settings` parameter."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        shared = {name: arguments.pop(name) for name in _OPTIONS}
        shared["options"] = options.parse_options(shared.pop("method_options"))
        shared["shares"] = options.parse_shares(shared.pop("share"))
        shared["cache"] = False if shared.pop("no_cache") else None
        shared["backbone"] = shared["backbone"] or None
        command(**arguments, settings=options.given(**shared))

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=False if name == "no_cache" else None,
            annotation=kind,
        )
        for name, kind in _OPTIONS.items()
    ]
    run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
    return run
