"""Deal the images out over Ray Data, and take the answers back in order."""

import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from fewsight.batches import batched
from fewsight.classifier import Classifier, Prediction
from fewsight.classifier.job import Predictions
from fewsight.classifier.judge import IMAGES_SCORED_AT_ONCE
from fewsight.cluster.connection import connected, gist
from fewsight.cluster.layout import lay_out
from fewsight.cluster.worker import Answer, Worker, packed, unpacked
from fewsight.errors import FewsightError, listing
from fewsight.progress import say

MOST_IMAGES_IN_TASK = 256  # seconds of work: little to schedule, and little to lose with a worker
TASKS_A_WORKER = 8  # where there are enough images, so that the workers finish together


def label_on_cluster(
    address: str, workers: int | None, classifier: Classifier, paths: Sequence[str], top: int
) -> Predictions:
    with connected(address):
        from ray.exceptions import RayError

        try:
            for answer in _answers(workers, classifier, paths, top):
                yield from _checked(answer)
        except (RayError, TimeoutError) as error:
            raise FewsightError(f"The cluster could not finish the job: {gist(error)}") from error


def _answers(workers: int | None, classifier: Classifier, paths: Sequence[str], top: int) -> Iterator[Answer]:
    import ray
    from ray.data import ActorPoolStrategy, DataContext, from_items

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    layout = lay_out(nodes, workers, may_use_gpus=classifier.device != "cpu")
    # Scores differ in their last digit between batches, so tasks are cut where a plain run's batches end.
    batches = math.ceil(len(paths) / (layout.workers * TASKS_A_WORKER * IMAGES_SCORED_AT_ONCE))
    size = min(MOST_IMAGES_IN_TASK, batches * IMAGES_SCORED_AT_ONCE)
    tasks = [packed(batch) for batch in batched(paths, size)]
    workers = min(layout.workers, len(tasks))
    say(f"Workers: {workers}. Cores each: {layout.cores}.{' GPUs each: 1.' * layout.gpus}")

    DataContext.get_current().execution_options.preserve_order = True
    # By default, Ray Data restarts a worker that dies and gives out its unfinished tasks again.
    answers = from_items(tasks, override_num_blocks=len(tasks)).map(
        Worker,
        fn_constructor_args=(ray.put(packed(classifier)), top, layout.cores, str(Path.cwd())),
        compute=ActorPoolStrategy(size=workers),
        num_cpus=layout.cores,
        num_gpus=layout.gpus,
    )
    return map(unpacked, answers.iter_rows())


def _checked(answer: Answer) -> list[Prediction]:
    if answer.failure:
        raise FewsightError(f"A worker on {answer.host} failed: {answer.failure}")
    # Otherwise a missing mount would pass for millions of unreadable images.
    if unshared := [path for path in answer.out_of_reach if os.access(path, os.R_OK)]:
        raise FewsightError(
            f"A worker on {answer.host} cannot see {listing(unshared, 3)}. "
            "Every machine of the cluster needs the images under the same paths as this one."
        )
    return answer.predictions
