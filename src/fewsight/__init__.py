"""Few-shot image classification with Vision Transformers."""

import os
from typing import TYPE_CHECKING, Any

from fewsight.errors import FewsightError, FewsightWarning

if TYPE_CHECKING:
    from fewsight.classifier import Classifier, Prediction
    from fewsight.classifier.analysis.audit import Audit, AuditResult

__version__ = "0.1.0"
__all__ = ["Audit", "AuditResult", "Classifier", "FewsightError", "FewsightWarning", "Prediction"]

# Nothing reports home. These libraries read their switch on import, and worker processes inherit it.
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("NNCF_CI", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")


def __getattr__(name: str) -> Any:
    """Import the classifier on first use, so that `fewsight --help` does not wait for NumPy and Pillow."""
    if name in ("Classifier", "Prediction"):
        from fewsight import classifier

        return getattr(classifier, name)
    if name in ("Audit", "AuditResult"):
        from fewsight.classifier.analysis import audit

        return getattr(audit, name)
    raise AttributeError(f"module 'fewsight' has no attribute '{name}'")
