"""Work on a stream of inputs in order, holding only a few at a time.

A stage is a function from a stream to a stream, with one result for each input. It may read ahead, and it
passes None through, so that an input which needs no work keeps its place.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Input = TypeVar("Input")
Result = TypeVar("Result")


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Cut a stream into lists, as `itertools.batched` does from Python 3.12."""
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def paired(
    items: Iterable[Item],
    select: Callable[[Item], Input],
    stage: Callable[[Iterator[Input]], Iterable[Result]],
) -> Iterator[tuple[Item, Result]]:
    """Yield each item with the stage's result for the input that `select` takes from it."""
    waiting: deque[Item] = deque()

    def inputs() -> Iterator[Input]:
        for item in items:
            waiting.append(item)
            yield select(item)

    for result in stage(inputs()):
        yield waiting.popleft(), result


def batchwise(
    function: Callable[[list[Input]], Iterable[Result]], size: int
) -> Callable[[Iterable[Input | None]], Iterator[Result | None]]:
    """Make a stage of a function that takes a list of inputs."""

    def stage(inputs: Iterable[Input | None]) -> Iterator[Result | None]:
        for batch in batched(inputs, size):
            present = [item for item in batch if item is not None]
            yield from with_gaps(function(present) if present else (), batch)

    return stage


def with_gaps(results: Iterable[Result], inputs: Iterable[object]) -> Iterator[Result | None]:
    """Put None back among the results, wherever the inputs have it."""
    remaining = iter(results)
    return (None if item is None else next(remaining) for item in inputs)
