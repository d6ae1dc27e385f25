"""Methods by name."""

import inspect
import math
import pkgutil
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from fewsight.encoder import Backbone, Hardware
from fewsight.errors import FewsightError, check_name
from fewsight.methods.contract import Method

if TYPE_CHECKING:
    from fewsight.encoder.vit import Network
    from fewsight.methods.token_method import TokenMethod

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
    name: str, options: Mapping[str, object], backbone: Backbone, size: int, hardware: Hardware
) -> Method:
    """A method that is ready to fit, with the backbone's trained head if it has one for this method."""
    check_options(name, options)
    if "vit" not in inspect.signature(method_class(name)).parameters:
        return method_class(name)(**options)

    from fewsight.encoder.vit import load_network

    method, trained = on_network(name, options, load_network(backbone, size))
    if method.needs_training and not trained:
        raise FewsightError(
            f"{name} scores at random without a trained head, and {backbone.name} has none for it. "
            f"Train one with `fewsight train DATA --method {name} -o RUN`, then pass `--backbone RUN`."
        )
    method.eval().place(hardware)
    return method


def on_network(name: str, options: Mapping[str, object], network: "Network") -> tuple["TokenMethod", bool]:
    """A papers' method over this network, and whether the network brought its trained head."""
    head = network.head if network.head and network.head.method == name else None
    method: TokenMethod = method_class(name)(network.vit, **options)
    if head:
        method.add_head()
        parameters = method.head_parameters()
        if {key: value.shape for key, value in head.state.items()} != {
            key: value.shape for key, value in parameters.items()
        }:
            raise FewsightError(
                f"The backbone's trained {name} head does not fit its patch grid or these options."
            )
        method.load_state_dict(head.state, strict=False)
    return method, head is not None
