"""Real tasks, paired draws of examples from them, and the answers of fewsight and the rival."""

import hashlib
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fewsight import Classifier, FewsightWarning
from fewsight.classifier.measures import calibration_error, reliability
from fewsight.classifier.model import Embedded
from fewsight.images import read_examples
from fewsight.storage import cache_folder

DRAWS = 40
warnings.simplefilter("ignore", FewsightWarning)


@dataclass
class Task:
    name: str
    paths: np.ndarray
    labels: np.ndarray
    _embedded: dict[str, list[Embedded]] = field(default_factory=dict)

    def draws(
        self, shots: int | Sequence[int], count: int = DRAWS
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Examples and queries. All classes take part at once, and every other image is a query."""
        for draw in range(count):
            random = np.random.default_rng(draw)
            sizes = random.permutation(np.resize(shots, self.labels.max() + 1))
            members = (random.permutation(np.flatnonzero(self.labels == c)) for c in range(len(sizes)))
            support = np.concatenate([rows[:size] for rows, size in zip(members, sizes, strict=True)])
            yield support, np.setdiff1d(np.arange(len(self.labels)), support)

    def fit(self, rows: np.ndarray, **settings: Any) -> Classifier:
        return Classifier(**settings).fit(self.paths[rows].tolist(), self.labels[rows])

    def embedded(self, classifier: Classifier, rows: np.ndarray) -> list[Embedded]:
        model = classifier.judge().model
        if (key := repr(model.settings)) not in self._embedded:
            self._embedded[key] = list(model.encode(self.paths.tolist(), model.copies_for(2)))
        return [self._embedded[key][row] for row in rows]

    def answers(self, classifier: Classifier, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Probabilities (Q, N) and novelty (Q,)."""
        verdicts = [verdict for _, verdict in classifier.judge().stream(self.embedded(classifier, rows))]
        return np.stack([v.probabilities for v in verdicts]), np.array([v.novelty for v in verdicts])

    def rival_probabilities(self, support: np.ndarray, queries: np.ndarray) -> np.ndarray:
        import rival

        return rival.fit(self._rival_cls[support], self.labels[support]).predict_proba(
            self._rival_cls[queries]
        )

    def accuracy(self, queries: np.ndarray, scores: np.ndarray) -> float:
        truth = self.labels[queries]
        return 100 * np.mean([np.mean(scores[truth == label].argmax(1) == label) for label in set(truth)])

    def calibration_error(self, draws: Sequence[tuple[np.ndarray, np.ndarray]]) -> float:
        """Of the queries and probabilities of all draws, pooled."""
        queries, probabilities = map(np.concatenate, zip(*draws, strict=True))
        return calibration_error(
            reliability(probabilities.max(1), probabilities.argmax(1) == self.labels[queries])
        )

    @cached_property
    def _rival_cls(self) -> np.ndarray:
        import rival

        key = hashlib.sha256(b"".join(Path(path).read_bytes() for path in self.paths)).hexdigest()[:16]
        if not (file := cache_folder("features") / f"rival-{key}.npy").exists():
            np.save(file, rival.cls_tokens(list(self.paths), rival.backbone()))
        return np.load(file)


def read_tasks(folder: Path) -> list[Task]:
    tasks = []
    for task in sorted(task for task in folder.iterdir() if task.is_dir()):
        paths, labels = zip(*read_examples(task), strict=True)
        tasks.append(
            Task(task.name, np.array(list(map(str, paths))), np.unique(labels, return_inverse=True)[1])
        )
    return tasks


def cells(by_task: Sequence[Sequence[float]], digits: int = 1) -> list[str]:
    """Each task's mean over its draws, and the mean of those."""
    means = [np.mean(draws) for draws in by_task]
    return [f"{value:.{digits}f}" for value in (*means, np.mean(means))]


def paired_gain(ours: Sequence[Sequence[float]], theirs: Sequence[Sequence[float]]) -> str:
    gains = np.mean(ours, 0) - np.mean(theirs, 0)
    return f"{gains.mean():+.1f} ± {1.96 * gains.std(ddof=1) / len(gains) ** 0.5:.1f}"
