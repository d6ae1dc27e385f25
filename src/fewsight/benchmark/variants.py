"""The rows of a comparison."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from fewsight.encoder import DEFAULT_BACKBONE, find_backbone
from fewsight.errors import check_name
from fewsight.methods import check_options, method_for, option_types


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
    methods: Sequence[str] = (),
    backbone: str = DEFAULT_BACKBONE,
    options: Mapping[str, Any] | None = None,
    sweep: tuple[str, Sequence[Any]] | None = None,
) -> list[Variant]:
    """Pair every method with every swept value. An option goes to the methods that have it.

    Where no method is named, each backbone gets its own: auto, or the one that a run was trained for.
    """
    name, values = sweep or ("", ())
    methods = [str(value) for value in values] if name == "method" else methods
    bases = [
        Variant(method, str(source), swept={"backbone": (name, source), "method": (name, method)}.get(name))
        for source in (values if name == "backbone" else [backbone])
        for method in methods or [method_for(find_backbone(str(source)))]
    ]
    known = dict.fromkeys(option for base in bases for option in option_types(base.method))
    named = " or ".join(dict.fromkeys(base.method for base in bases))
    for option in options or {}:
        check_name(f"option for {named}", option, known)
    if sweep:
        check_name(f"setting to sweep for {named}", name, [*known, "method", "backbone"])

    variants = []
    for base in bases:
        takes = option_types(base.method)
        own = {option: value for option, value in (options or {}).items() if option in takes}
        if name in takes:
            variants += [replace(base, options=own | {name: value}, swept=(name, value)) for value in values]
        else:
            variants.append(replace(base, options=own))
    for variant in variants:
        check_options(variant.method, variant.options)
    return variants
