"""A classifier as one ONNX file, from pixels to calibrated probabilities and novelty."""

from fewsight.export.onnx_file import export_onnx

__all__ = ["export_onnx"]
