"""Take a tree of dataclasses apart into JSON and named arrays, and put it together again."""

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from fewsight.classifier.defects import DefectHead
from fewsight.classifier.example_space import ExampleSpace
from fewsight.classifier.fit import Fit
from fewsight.classifier.heads import Cascade, ExampleHead, MixedHead, NameHead
from fewsight.methods.linear import FeatureMap, LinearScorer
from fewsight.methods.ridge import Uncertainty

# These names and their fields are part of the saved format. A field that is added needs a default.
FITTED_TYPES = (
    Fit,
    Cascade,
    ExampleHead,
    NameHead,
    MixedHead,
    DefectHead,
    ExampleSpace,
    FeatureMap,
    LinearScorer,
    Uncertainty,
)


def flatten(value: Any, key: str, arrays: dict[str, np.ndarray]) -> Any:
    """Give the value as JSON can hold it, and put its arrays into `arrays`, under keys that start so."""
    if isinstance(value, np.ndarray):
        arrays[key] = np.ascontiguousarray(value).reshape(value.shape)
        return {"@array": key}
    if is_dataclass(value):
        parts = {field.name: getattr(value, field.name) for field in fields(value) if field.compare}
        return {"@type": type(value).__name__, **flatten(parts, key, arrays)}
    if isinstance(value, Mapping):
        return {name: flatten(part, f"{key}.{name}", arrays) for name, part in value.items()}
    return value


def rebuild(flat: Any, arrays: Mapping[str, Any], **other_types: Callable[..., Any]) -> Any:
    """Undo `flatten`. other_types: by name, how to make a type that is not plain data."""
    if not isinstance(flat, dict):
        return flat
    if "@array" in flat:
        return arrays[flat["@array"]]
    parts = {name: rebuild(part, arrays, **other_types) for name, part in flat.items()}
    if "@type" not in parts:
        return parts
    types: dict[str, Callable[..., Any]] = {each.__name__: each for each in FITTED_TYPES}
    return (types | other_types)[parts.pop("@type")](**parts)
