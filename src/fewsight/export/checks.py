"""Reasons not to export, found before any slow work."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewsight.classifier.saved import is_saved_classifier
from fewsight.encoder import find_backbone
from fewsight.errors import FewsightError, check_extra
from fewsight.methods import METHODS, method_for
from fewsight.methods.registry import is_exportable

if TYPE_CHECKING:
    from torch import nn

MOST_BYTES = 2**31 - 2**24  # protobuf's limit, less room for the nodes and the metadata


def check_request(source: Path, settings: Mapping[str, Any], path: Path) -> None:
    """Check all that can be told before a classifier is fitted to the source with these settings."""
    check_destination(path)
    check_libraries()
    if "method" in settings:
        check_method(settings["method"])
    if "backbone" not in settings or is_saved_classifier(source):
        return
    backbone = find_backbone(settings["backbone"][0])
    check_method(settings.get("method") or method_for(backbone))
    # The file's size is only a hint: it may be in half precision, or hold more than one network.
    if 2 * backbone.weights.stat().st_size > MOST_BYTES:
        from fewsight.encoder.vit import load_network

        check_size(load_network(backbone, backbone.provenance.size).vit)


def check_destination(path: Path) -> None:
    """Refuse a destination that is not an .onnx file, or that holds a saved classifier."""
    if path.is_dir() or path.suffix.lower() != ".onnx":
        raise FewsightError(f"The output must be a file whose name ends in .onnx, not {path}.")
    if is_saved_classifier(path):
        raise FewsightError(f"{path} is a saved classifier, so it is left as it is.")


def check_libraries() -> None:
    check_extra("Export", "onnx", "onnx", "onnxscript")


def check_method(name: str) -> None:
    if not is_exportable(name):
        others = ", ".join(filter(is_exportable, METHODS))
        raise FewsightError(f"{name} cannot be exported. These methods can: {others}.")


def check_precision(precision: str) -> None:
    if precision == "int8":
        raise FewsightError(
            "This classifier runs in int8, and an exported file would give other answers. Fit or load it "
            'with --precision float32, or precision="float32" in Python.'
        )


def check_size(module: "nn.Module") -> None:
    needed = sum(weights.nbytes for weights in module.parameters())
    if needed > MOST_BYTES:
        raise FewsightError(
            f"The weights take {needed / 2**30:.1f} GB, and one ONNX file holds 2 GB at most. "
            "Use a smaller backbone, or fewer classes or examples."
        )
