"""Images to named features: presets, the feature cache, the token store, and the key that they share."""

from fewsight.features.embedder import Embedded, Embedder, stacked
from fewsight.features.extractor import Extractor, FeatureSpec

__all__ = ["Embedded", "Embedder", "Extractor", "FeatureSpec", "stacked"]
