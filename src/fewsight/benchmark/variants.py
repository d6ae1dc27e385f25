"""The rows of a comparison."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from fewsight.encoder import DEFAULT_BACKBONE
from fewsight.errors import check_name
from fewsight.methods import check_options, option_types


@dataclass(frozen=True)
class Variant:
    method: str = "auto"
    backbone: str = DEFAULT_BACKBONE
    options: Mapping[str, Any] = field(default_factory=dict)
    swept: tuple[str, Any] | None = None  # the name and value that set it apart in a sweep

    @property
    def label(self) -> str:
        if self.swept is None or self.swept[0] == "method":
            return self.method
        return f"{self.method}, {self.swept[0]}={self.swept[1]}"


def variants_of(
    methods: Sequence[str],
    backbone: str = DEFAULT_BACKBONE,
    options: Mapping[str, Any] | None = None,
    sweep: tuple[str, Sequence[Any]] | None = None,
) -> list[Variant]:
    """Every method with every swept value. An option goes to those of the methods that have it."""
    name, values = sweep or ("", ())
    if name == "method":
        methods = [str(value) for value in values]
    known = dict.fromkeys(option for method in methods for option in option_types(method))
    for option in options or {}:
        check_name(f"option for {' or '.join(methods)}", option, known)
    if sweep:
        check_name(f"setting to sweep for {' or '.join(methods)}", name, [*known, "method", "backbone"])

    variants = []
    for method in methods:
        own = {option: value for option, value in (options or {}).items() if option in option_types(method)}
        base = Variant(method, backbone, own, ("method", method) if name == "method" else None)
        if name == "backbone":
            variants += [replace(base, backbone=str(value), swept=(name, value)) for value in values]
        elif name in option_types(method):
            variants += [replace(base, options=own | {name: value}, swept=(name, value)) for value in values]
        else:
            variants.append(base)
    for variant in variants:
        check_options(variant.method, variant.options)
    return variants
