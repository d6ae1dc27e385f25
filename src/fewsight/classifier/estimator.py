"""What scikit-learn asks of a classifier, without importing it until it asks."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from fewsight.classifier.arguments import Images
from fewsight.errors import check_name


class Estimator(ABC):
    """A base class that gives scikit-learn's estimator interface.

    The constructor keeps each argument, unchanged, in an attribute of the same name.
    """

    @abstractmethod
    def predict(self, images: Images) -> np.ndarray: ...

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **settings: Any) -> Self:
        """Change settings. They take effect at the next `fit`, except `unknown_above`, which does at once."""
        for name, value in settings.items():
            check_name("setting", name, self.get_params())
            setattr(self, name, value)
        return self

    def score(self, images: Images, labels: Iterable[object]) -> float:
        """Return the share of images that get the right label."""
        return float(
            np.mean([ours == given for ours, given in zip(self.predict(images), labels, strict=True)])
        )

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        changed = [f"{k}={v!r}" for k, v in self.get_params().items() if v != defaults[k].default]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=True),
            classifier_tags=ClassifierTags(),
            input_tags=InputTags(one_d_array=True, three_d_array=True, string=True),
        )
