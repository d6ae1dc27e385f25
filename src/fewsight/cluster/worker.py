"""What runs in each of the cluster's processes: one classifier, with its own encoder."""

import os
import pickle
import socket
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from fewsight.classifier import Classifier, Prediction
from fewsight.errors import FewsightError


class Answer(NamedTuple):
    host: str
    predictions: list[Prediction]
    out_of_reach: list[str]  # the files that this worker cannot open
    failure: str | None = None  # as a value, since Ray would wrap an exception in its traceback


def packed(value: object) -> dict[str, bytes]:
    """As one row of a Ray data set. Arrow's own strings cannot hold a file name that is not UTF-8."""
    return {"pickled": pickle.dumps(value)}


def unpacked(row: dict[str, bytes]) -> Any:
    return pickle.loads(row["pickled"])


class Worker:
    def __init__(self, classifier: Any, top: int, cores: int, folder: str) -> None:
        """classifier: Ray's reference to the packed classifier. folder: where relative paths start."""
        self._reference, self._top = classifier, top
        os.environ["FEWSIGHT_THREADS"] = str(cores)  # Ray limits torch and NumPy, through OMP_NUM_THREADS
        with suppress(OSError):  # absolute paths can do without it
            os.chdir(folder)

    def __call__(self, row: dict[str, bytes]) -> dict[str, bytes]:
        paths, host = unpacked(row), socket.gethostname()
        try:
            predictions = list(self._classifier.classify(paths, self._top))
        except (FewsightError, OSError) as error:
            return packed(Answer(host, [], [], str(error)))
        failed = [path for path, prediction in zip(paths, predictions, strict=True) if prediction.error]
        return packed(Answer(host, predictions, [path for path in failed if not os.access(path, os.R_OK)]))

    @cached_property
    def _classifier(self) -> Classifier:
        import ray

        return unpacked(ray.get(self._reference))
