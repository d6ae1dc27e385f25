"""Methods by name."""

from __future__ import annotations

import inspect
import math
import pkgutil
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from fewsight.errors import FewsightError, check_name, warn
from fewsight.methods.contract import Method

if TYPE_CHECKING:
    from fewsight.encoder import Backbone, Hardware
    from fewsight.encoder.vit import Network, TrainedHead
    from fewsight.methods.token_method import TokenMethod

DEFAULT_METHOD = "auto"
# Import paths, so that `auto` never loads torch.
METHODS = {
    "auto": "fewsight.methods.auto:Auto",
    "imaformer": "fewsight.methods.imaformer:Imaformer",
    "cpes": "fewsight.methods.cpes:Cpes",
    "vanilla": "fewsight.methods.vanilla:Vanilla",
    "fewture": "fewsight.methods.fewture:Fewture",
    "cpea": "fewsight.methods.cpea:Cpea",
    "fewture+cpes": "fewsight.methods.fewture:FewtureWithCpes",
    "cpea+cpes": "fewsight.methods.cpea:CpeaWithCpes",
}


def method_class(name: str) -> Any:
    check_name("method", name, METHODS)
    return pkgutil.resolve_name(METHODS[name])


def method_for(backbone: Backbone) -> str:
    """Give the method to use when none is named."""
    return backbone.provenance.method or DEFAULT_METHOD


def is_trainable(name: str) -> bool:
    return "vit" in inspect.signature(method_class(name)).parameters


def is_exportable(name: str) -> bool:
    return bool(method_class(name).exportable)


def option_types(name: str) -> dict[str, Any]:
    parameters = inspect.signature(method_class(name)).parameters
    return {option: parameter.annotation for option, parameter in parameters.items() if option != "vit"}


def check_options(name: str, options: Mapping[str, object]) -> None:
    types = option_types(name)
    for option, value in options.items():
        check_name(f"{name} option", option, types)
        if types[option] is float:
            wanted, fits = "a positive number", isinstance(value, int | float) and 0 < value < math.inf
        else:
            wanted, fits = inspect.formatannotation(types[option]), isinstance(value, types[option])
        if not fits or isinstance(value, bool) != (types[option] is bool):
            raise FewsightError(f"The {name} option '{option}' must be {wanted}, not {value!r}.")


def build_method(
    name: str,
    options: Mapping[str, object],
    backbone: Backbone,
    size: int,
    hardware: Hardware,
    *,
    in_episodes: bool = False,
) -> Method:
    """Build a method that is ready to fit, with the backbone's trained head if it has one for this method.

    in_episodes: all the queries come at once, so the method may be transductive.
    """
    check_options(name, options)
    if not is_trainable(name):
        return method_class(name)(**options)

    from fewsight.encoder.vit import load_network

    network = load_network(backbone, size)
    method = on_network(name, options, backbone, network, in_episodes=in_episodes)
    if not (network.head and network.head.method == name) and method.untrained:
        message = (
            f"{backbone.name} was not trained for {name}, which {method.untrained}. "
            f"Train it with `fewsight train DATA --method {name} -o RUN`, then pass `--backbone RUN`."
        )
        if method.needs_training:
            raise FewsightError(message)
        warn(message)
    method.eval().place(hardware)
    return method


def adapting_method(
    name: str, options: Mapping[str, object], backbone: Backbone, size: int, hardware: Hardware
) -> TokenMethod | None:
    """Build the method with a neutral head, if it adapts and the backbone was not trained for it."""
    defaults = getattr(method_class(name), "adapts_with", None)
    if defaults is None or backbone.provenance.method == name:
        return None
    check_options(name, options)

    import torch

    from fewsight.encoder.vit import load_network

    network = load_network(backbone, size)
    if network.head and network.head.method == name:
        return None
    method = on_network(name, {**defaults, **options}, backbone, network)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        method.add_head(neutral=True)
    if method.untrained and not method.head_parameters():  # with these options, only `train` can help it
        return None
    method.eval().place(hardware)
    return method


def trained_options(name: str, backbone: Backbone, head: TrainedHead | None) -> Mapping[str, Any]:
    """Give the options with which the backbone was trained for this method, if it was."""
    if backbone.provenance.method == name:
        return backbone.provenance.options
    return head.options if head and head.method == name else {}


def on_network(
    name: str,
    options: Mapping[str, object],
    backbone: Backbone,
    network: Network,
    *,
    in_episodes: bool = False,
) -> TokenMethod:
    """Build a papers' method on this network, with any options and head that it was trained with."""
    from fewsight.encoder.tokens import require_cls_token

    require_cls_token(network.vit, f"The method '{name}'")
    trained_with = dict(trained_options(name, backbone, network.head))
    if trained_with.get("pool") == "queries" and not in_episodes:
        trained_with["pool"] = "none"
        if "pool" not in options:
            warn(f"{backbone.name} was trained with pool=queries, which is for benchmarks. Using pool=none.")
    method: TokenMethod = method_class(name)(network.vit, **{**trained_with, **options})
    if method.transductive and not in_episodes:
        raise FewsightError(
            "With pool=queries an image's label depends on the other images, so it works only in "
            "`fewsight benchmark` and `fewsight train`. Use pool=examples or pool=none."
        )
    if network.head and network.head.method == name and (state := network.head.state):
        has_layers = any(tensor.ndim for tensor in state.values())  # more than a temperature
        changed = [
            key for key, value in trained_with.items() if key != "pool" and method.options[key] != value
        ]
        if has_layers and changed:
            raise FewsightError(
                f"The {name} head of {backbone.name} was trained with "
                f"{changed[0]} = {trained_with[changed[0]]}. For another value, train again."
            )
        method.add_head()
        shapes = {key: value.shape for key, value in method.head_parameters().items()}
        if shapes != {key: value.shape for key, value in state.items()}:
            raise FewsightError(f"The trained {name} head of {backbone.name} does not fit its patch grid.")
        method.load_state_dict(state, strict=False)
    return method
