"""Accuracy, counts and labels that are safe to accept, from a sample of predictions that a person checks."""

from fewsight.classifier.analysis.audit.audit import Audit
from fewsight.classifier.analysis.audit.result import AuditResult

__all__ = ["Audit", "AuditResult"]
