"""Tokens to class scores. One file a method; what is exported here imports no torch."""

from fewsight.methods.contract import Method, Scorer, check_example_count
from fewsight.methods.registry import METHODS, build_method, check_options, method_for, option_types

__all__ = [
    "METHODS",
    "Method",
    "Scorer",
    "build_method",
    "check_example_count",
    "check_options",
    "method_for",
    "option_types",
]
