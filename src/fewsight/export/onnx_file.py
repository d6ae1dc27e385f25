"""Write a classifier's graph, with all that a program needs to know in order to use it."""

import json
import math
from dataclasses import asdict
from pathlib import Path

from fewsight import __version__
from fewsight.classifier.classifier import Classifier
from fewsight.classifier.fitted import Fitted
from fewsight.classifier.model import Location
from fewsight.export.checks import (
    check_destination,
    check_libraries,
    check_method,
    check_precision,
    check_size,
)
from fewsight.progress import working
from fewsight.storage import atomic_write


def export_onnx(classifier: Classifier, path: Location) -> None:
    """Write one self-contained file. A different file that is at the path is copied aside first."""
    destination = Path(path).expanduser()
    check_destination(destination)
    check_libraries()
    check_method(classifier.settings_.method)
    check_precision(classifier.settings_.precision)

    from fewsight.export.pipeline import Pipeline
    from fewsight.export.tracing import trace

    pipeline = Pipeline(fitted := classifier.fitted())
    check_size(pipeline)
    with atomic_write(destination, keep_earlier=True) as partial, partial.open("wb") as file:
        with working("Exporting to ONNX"):
            model = trace(pipeline)
        model.producer_name, model.producer_version = "fewsight", __version__
        for key, value in _metadata(fitted, pipeline.size).items():
            model.metadata_props.add(key=key, value=json.dumps(value))
        file.write(model.SerializeToString())


def _metadata(fitted: Fitted, size: int) -> dict[str, object]:
    settings, threshold = fitted.model.settings, fitted.unknown_above
    return {
        "classes": list(fitted.classes),
        "preprocessing": asdict(settings.preprocessing) | {"size": size, "resample": "bicubic"},
        "unknown_above": threshold if threshold < math.inf else None,  # JSON has no infinity
        "good": fitted.good,
        "method": settings.method,
        "options": settings.options,
        "backbone": settings.backbone,
        "backbone_sha256": settings.backbone_sha256,
    }
