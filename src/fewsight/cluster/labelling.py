"""Distribute the images over Ray Data, and collect their predictions in order."""

import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from fewsight.classifier import Classifier, Prediction
from fewsight.cluster.allocation import allocate
from fewsight.cluster.attempts import Attempts
from fewsight.cluster.connection import cause_of, connected, node_types
from fewsight.cluster.worker import Task, TaskResult, Worker, pack, unpack
from fewsight.commands.predict import Predictions
from fewsight.errors import FewsightError, listing
from fewsight.features.embedder import IMAGES_AT_ONCE
from fewsight.progress import say
from fewsight.streams import batched

MOST_IMAGES_IN_TASK = 256  # seconds of work: little to schedule, and little to lose with a worker
TASKS_A_WORKER = 8  # where there are enough images, so that the workers finish together


def label_on_cluster(
    address: str, workers: int | None, classifier: Classifier, paths: Sequence[str], top: int
) -> Predictions:
    """Yield a prediction for each path, in order, from the workers of the cluster at this address."""
    with connected(address):
        from ray.data.exceptions import ExecutionTimeoutError
        from ray.exceptions import RayError

        try:
            for result in _run_tasks(workers, classifier, paths, top):
                yield from _checked(result)
        except ExecutionTimeoutError as error:
            raise FewsightError(
                "The cluster timed out: its workers did not start, or have stopped answering. "
                "`ray status` shows what they are waiting for."
            ) from error
        except (RayError, TimeoutError) as error:
            raise FewsightError(f"The cluster could not finish the job: {cause_of(error)}") from error


def _run_tasks(
    workers: int | None, classifier: Classifier, paths: Sequence[str], top: int
) -> Iterator[TaskResult]:
    import ray
    from ray.data import ActorPoolStrategy, DataContext, from_items

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    allocation = allocate(nodes, workers, classifier.device != "cpu", node_types())
    # Scores differ in their last digit between batches, so tasks are cut where a plain run's batches end.
    batches = math.ceil(len(paths) / (allocation.workers * TASKS_A_WORKER * IMAGES_AT_ONCE))
    size = min(MOST_IMAGES_IN_TASK, batches * IMAGES_AT_ONCE)
    tasks = [pack(Task(number, batch)) for number, batch in enumerate(batched(paths, size))]
    workers = min(allocation.workers, len(tasks))
    say(f"Workers: {workers}. Cores each: {allocation.cores}.{' GPUs each: 1.' * allocation.gpus}")

    DataContext.get_current().execution_options.preserve_order = True
    # By default, Ray Data restarts a worker that dies and gives out its unfinished tasks again.
    results = from_items(tasks, override_num_blocks=len(tasks)).map(
        Worker,
        fn_constructor_args=(ray.put(pack(classifier)), Attempts(), top, allocation.cores, str(Path.cwd())),
        compute=ActorPoolStrategy(size=workers),
        num_cpus=allocation.cores,
        num_gpus=allocation.gpus,
    )
    return map(unpack, results.iter_rows())


def _checked(result: TaskResult) -> list[Prediction]:
    """Return a task's predictions, unless its worker failed or cannot see the files."""
    if result.failure:
        raise FewsightError(f"A worker on {result.host} failed: {result.failure}")
    # Otherwise a missing mount would pass for millions of unreadable images.
    if unshared := [path for path in result.out_of_reach if os.access(path, os.R_OK)]:
        raise FewsightError(
            f"A worker on {result.host} cannot see {listing(unshared, 3)}. "
            "Every machine of the cluster needs the images under the same paths as this one."
        )
    return result.predictions
