"""The front door for people with their own images: fit, predict, edit, save."""

from fewsight.classifier.classifier import Classifier
from fewsight.classifier.prediction import Prediction

__all__ = ["Classifier", "Prediction"]
