"""What runs in each of the cluster's processes: one classifier, with its own encoder."""

import os
import pickle
import socket
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fewsight.classifier import Classifier, Prediction
from fewsight.cluster.attempts import Attempts
from fewsight.errors import FewsightError, describe_error

DEATHS_TO_SUSPECT = 2  # one may be chance, such as a machine that is taken away
KILLS_WORKERS = "it killed a worker twice, by a crash or by using too much memory"


class Task(NamedTuple):
    number: int
    paths: list[str]


class TaskResult(NamedTuple):
    host: str
    predictions: list[Prediction]
    out_of_reach: list[str]  # the files that this worker cannot open
    failure: str | None = None  # as a value, since Ray would wrap an exception in its traceback


def pack(value: object) -> dict[str, bytes]:
    """Pickle a value into a row of a Ray data set. Arrow's strings cannot hold a name that is not UTF-8."""
    return {"pickled": pickle.dumps(value)}


def unpack(row: dict[str, bytes]) -> Any:
    return pickle.loads(row["pickled"])


class Worker:
    """Labels the images of one task after another. Ray repeats a task whose worker has died."""

    def __init__(self, classifier: Any, attempts: Attempts, top: int, cores: int, folder: str) -> None:
        """Set up the process.

        classifier: Ray's reference to the packed classifier. folder: where relative paths start.
        """
        self._reference, self._attempts, self._top = classifier, attempts, top
        os.environ["FEWSIGHT_THREADS"] = str(cores)  # Ray limits torch and NumPy, through OMP_NUM_THREADS
        with suppress(OSError):  # absolute paths can do without it
            os.chdir(folder)

    def __call__(self, row: dict[str, bytes]) -> dict[str, bytes]:
        task, host = unpack(row), socket.gethostname()
        try:
            with self._attempts.attempt(task.number) as deaths:
                is_suspect = deaths >= DEATHS_TO_SUSPECT
                predictions = self._label_one_by_one(task) if is_suspect else self._label(task.paths)
        except Exception as error:
            return pack(TaskResult(host, [], [], describe_error(error)))
        failed = [path for path, prediction in zip(task.paths, predictions, strict=True) if prediction.error]
        return pack(TaskResult(host, predictions, [path for path in failed if not os.access(path, os.R_OK)]))

    def _label(self, images: list[Any]) -> list[Prediction]:
        return list(self._classifier.classify(images, self._top))

    def _label_one_by_one(self, task: Task) -> list[Prediction]:
        """Label a task at which workers keep dying, with an error row for each image that kills them."""
        with self._attempts.attempt((task.number, "blank")) as deaths:
            if deaths >= DEATHS_TO_SUSPECT:
                raise FewsightError(
                    "Workers die even on a blank image. If memory is short, use fewer with --workers."
                )
            self._label([np.zeros((8, 8, 3), np.uint8)])
        predictions = []
        for index, path in enumerate(task.paths):
            with self._attempts.attempt((task.number, index)) as deaths:
                is_fatal = deaths >= DEATHS_TO_SUSPECT
                predictions += (
                    [Prediction(path=path, error=KILLS_WORKERS)] if is_fatal else self._label([path])
                )
        return predictions

    @cached_property
    def _classifier(self) -> Classifier:
        import ray

        return unpack(ray.get(self._reference))
