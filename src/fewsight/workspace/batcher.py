"""Requests that arrive together go through the encoder together."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from fewsight.classifier import Prediction
from fewsight.classifier.prediction import columns
from fewsight.commands.writers import rounded
from fewsight.workspace.labeller import Labeller
from fewsight.workspace.uploads import Upload

STREAMS = 2  # one keeps the cores busy while the other finishes a batch and takes the next
IMAGES_IN_A_BATCH = 32


class _Job(NamedTuple):
    uploads: Sequence[Upload]
    top: int
    rows: Future[list[dict[str, object]]]


class Batcher:
    """Labels whatever is waiting when a stream falls free, so a lone request never waits for others."""

    def __init__(self, labeller: Callable[[], Labeller]) -> None:
        self._labeller = labeller
        self._waiting: deque[_Job] = deque()
        self._streams = ThreadPoolExecutor(STREAMS, "fewsight-batch")

    def submit(self, uploads: Sequence[Upload], top: int) -> Future[list[dict[str, object]]]:
        """Queue a request. Its result is one row for each upload, with the CSV's columns."""
        job = _Job(uploads, top, Future())
        self._waiting.append(job)
        self._streams.submit(self._run_batch)
        return job.rows

    def _run_batch(self) -> None:
        jobs: list[_Job] = []
        with suppress(IndexError):
            while sum(len(job.uploads) for job in jobs) < IMAGES_IN_A_BATCH:
                if (job := self._waiting.popleft()).rows.set_running_or_notify_cancel():
                    jobs.append(job)
        if len(jobs) > 1:
            with suppress(Exception):  # the requests are then tried alone, so that one cannot fail the rest
                _label(self._labeller(), jobs)
        for job in jobs:
            try:
                if not job.rows.done():
                    _label(self._labeller(), [job])
            except Exception as error:  # it is raised again in the request
                job.rows.set_exception(error)


def _label(labeller: Labeller, jobs: list[_Job]) -> None:
    embedded = labeller.embed_as_needed(upload.content for job in jobs for upload in job.uploads)
    predictions = labeller.classify(embedded, max(job.top for job in jobs))
    for job in jobs:
        top = min(job.top, len(labeller.fitted.classes))
        names = columns(top, labeller.looks_for_defects)
        job.rows.set_result([_row(upload, next(predictions), top, names) for upload in job.uploads])


def _row(upload: Upload, prediction: Prediction, top: int, names: list[str]) -> dict[str, object]:
    prediction = replace(prediction, path=upload.name, runners_up=prediction.runners_up[: top - 1])
    return dict.fromkeys(names) | rounded(prediction.as_dict())
