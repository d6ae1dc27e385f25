"""The dropped images: each encoded once, in the background, and scored again after every edit."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from fewsight.classifier import Prediction
from fewsight.errors import FewsightError, describe_error
from fewsight.features import Embedded
from fewsight.images import Preprocessing, UnreadableImage
from fewsight.workspace.folder import File
from fewsight.workspace.labeller import Labeller

LABELS_RANKED = 3


class Inbox:
    """The dropped images and their predictions. Use it from one thread at a time."""

    def __init__(self) -> None:
        self._worker, self._closed = ThreadPoolExecutor(1, "fewsight-inbox"), Event()
        self._labeller: Labeller | None = None
        self._preprocessing: Preprocessing | None = None
        self._embedded: dict[str, Embedded | None] = {}  # by id; None while the worker has it
        self._predictions: dict[str, Prediction] = {}
        self._to_retry: set[str] = set()  # after the next edit: the failure was not the image's own

    def follow(self, files: Mapping[str, File], labeller: Labeller | None) -> None:
        if labeller is not self._labeller:
            self._labeller, self._predictions = labeller, {}
            for key in self._to_retry.copy():
                self._to_retry.discard(key)
                self._embedded.pop(key, None)
        if labeller and labeller.fitted.model.preprocessing != self._preprocessing:
            # The examples have changed a value range, and with it the pixels of deep images.
            self._preprocessing, self._embedded = labeller.fitted.model.preprocessing, {}
        for gone in set(self._embedded).difference(files):
            del self._embedded[gone]
            self._predictions.pop(gone, None)
        if labeller and (new := [file for file in files.values() if file.id not in self._embedded]):
            self._embedded |= dict.fromkeys(file.id for file in new)
            self._worker.submit(self._embed, labeller, new, self._embedded)

    def predictions(self) -> Mapping[str, Prediction]:
        """Return the predictions by id, for the images that have been encoded so far."""
        if self._labeller:
            ready = self._embedded.copy().items()
            unscored = {key: image for key, image in ready if image and key not in self._predictions}
            try:
                scored = list(self._labeller.classify(unscored.values(), LABELS_RANKED))
            except Exception as error:
                scored = [
                    Prediction(path=str(each.source), error=_cause(error)) for each in unscored.values()
                ]
            self._predictions.update(zip(unscored, scored, strict=True))
        return self._predictions

    def digest(self, file: File) -> str | None:
        embedded = self._embedded.get(file.id)
        return embedded.digest if embedded else None

    def close(self) -> None:
        self._closed.set()
        self._worker.shutdown(cancel_futures=True)

    def _embed(self, labeller: Labeller, files: list[File], results: dict[str, Embedded | None]) -> None:
        try:
            for file, embedded in zip(files, labeller.embed(file.path for file in files), strict=True):
                results[file.id] = embedded
                if self._closed.is_set() or results is not self._embedded:
                    return
        except BaseException as error:  # it would end in this thread, and the page would wait for ever
            for file in files:
                if not results.get(file.id):
                    results[file.id] = Embedded(file.path, error=UnreadableImage(file.name, _cause(error)))
                    self._to_retry.add(file.id)


def _cause(error: BaseException) -> str:
    if isinstance(error, FewsightError):
        return str(error)
    return f"labelling failed ({describe_error(error)}); it is tried again after the next edit"
