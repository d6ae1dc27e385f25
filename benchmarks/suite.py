"""Real tasks, their features, and paired draws of examples from them.

Features are encoded once and stored in the cache, so that an experiment takes minutes. TASKS is a folder of
tasks, each a folder of class folders. `suite.py TASKS` encodes all that the other scripts need.
"""

import hashlib
import sys
import warnings
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from fewsight import Classifier, FewsightWarning
from fewsight.classifier import learning
from fewsight.classifier.analysis.measures import calibration_error, reliability
from fewsight.classifier.analysis.suggestion import suggest
from fewsight.classifier.classifier import UNKNOWN_ABOVE
from fewsight.classifier.examples import Evidence, Example
from fewsight.classifier.fit import Fit
from fewsight.classifier.fitted import Fitted
from fewsight.classifier.fitting import fit
from fewsight.classifier.model import Model, Placement, create_model
from fewsight.classifier.names import embed_names
from fewsight.classifier.tuning import BY_BACKBONE_COUNT, ONE_BACKBONE, Tuning
from fewsight.features import Embedded
from fewsight.features.embedder import COPIES, FeatureSource
from fewsight.features.keypoints import KEYPOINTS, KeypointFinder
from fewsight.images import Preprocessing, content_hash, decode_ahead, read_examples
from fewsight.methods.descriptors import normalised
from fewsight.progress import track
from fewsight.storage import cache_folder

DRAWS = 20
CODES = [f"{letter}{number}" for number in (7, 41, 3, 58) for letter in "KQBZMRHPDV"]
# The shares of N classes in a folder.
SPREADS = {
    "even": np.ones,
    "tail": lambda classes: np.geomspace(1, 0.1, classes),
    "one at 90%": lambda classes: np.array([9 * (classes - 1), *[1] * (classes - 1)]),
}
warnings.simplefilter("ignore", FewsightWarning)

Rows = np.ndarray


@cache
def model_of(preset: str, *backbones: str) -> Model:
    return create_model(None, {}, preset, None, Placement(backbones, "auto", "auto", caches=True))


def tuning_of(model: Model) -> Tuning:
    return BY_BACKBONE_COUNT[len(model.embedder.extractors)]


@dataclass(eq=False)
class Task:
    name: str
    paths: np.ndarray
    labels: np.ndarray  # numbers
    class_names: list[str]

    def __post_init__(self) -> None:
        self.features, self.values, self.names = map(cache, (self._features, self._values, self._names))
        self.rival_features, self.keypoints = cache(self._rival_features), cache(self._keypoints)

    def draws(self, shots: int | Sequence[int], seeds: range = range(DRAWS)) -> Iterator[tuple[Rows, Rows]]:
        """Yield examples and queries. All classes take part at once, and the queries come shuffled."""
        for seed in seeds:
            random = np.random.default_rng(seed)
            sizes = random.permutation(np.resize(shots, len(self.class_names)))
            members = (random.permutation(np.flatnonzero(self.labels == c)) for c in range(len(sizes)))
            support = np.concatenate([rows[:size] for rows, size in zip(members, sizes, strict=True)])
            yield support, random.permutation(np.setdiff1d(np.arange(len(self.labels)), support))

    def half_of_the_classes(self, seed: int) -> np.ndarray:
        """Draw half of the classes, and tell for each image whether it is of one of them."""
        classes = np.random.default_rng(seed).permutation(len(self.class_names))
        return np.isin(self.labels, classes[: (len(classes) + 1) // 2])

    def folder(self, rows: Rows, spread: str, seed: int) -> Rows:
        """Take up to nine tenths of the rows, with the classes as common as `SPREADS` says."""
        random = np.random.default_rng([seed, 4])
        shares = SPREADS[spread](len(self.class_names))
        members = [random.permutation(rows[self.labels[rows] == c]) for c in random.permutation(len(shares))]
        sizes = [0.9 * len(own) * share / shares.max() for own, share in zip(members, shares, strict=True)]
        kept = [
            own[: int(size + random.random())]
            for own, size in zip(members, np.maximum(sizes, spread == "tail"), strict=True)
        ]
        return random.permutation(np.concatenate(kept))

    def suggested(
        self, model: Model, folder: Rows, rounds: int, tuning: Tuning | None = None, start: Sequence[int] = ()
    ) -> Iterator[Rows]:
        """Yield the examples after each round of `suggest`, of as many images as there are classes."""
        features, chosen, fitted = self.features(model, 1), np.array(start, int), None
        images = [
            Embedded(str(row), str(row), {name: f[row] for name, f in features.items()}) for row in folder
        ]
        for _ in range(rounds):
            if len(chosen):
                evidence = self.evidence(model, chosen, names="codes")
                fitted = Fitted(
                    model, evidence, fit(evidence, model.scoring, tuning_of(model)), UNKNOWN_ABOVE
                )
            picks = suggest(
                fitted, images, len(self.class_names), (), (tuning or tuning_of(model)).suggestions
            )
            yield (chosen := np.append(chosen, [int(pick.image) for pick in picks]).astype(int))

    def evidence(
        self,
        model: Model,
        support: Rows,
        unlabelled: Rows | None = None,
        names: str = "true",
        named: Sequence[int] = (),
        picked: Container[int] = (),
    ) -> Evidence:
        """Gather stored features as a classifier would hold them. An image is known by its row number.

        names: "true", "codes" or "rotated". named: classes to know by name, even without examples.
        """
        features, originals = self.features(model, model.scoring.copies_for(2)), self.features(model, 1)
        examples = [
            Example(
                int(self.labels[row]),
                str(row),
                str(row),
                {n: f[row] for n, f in features.items()},
                (),
                self.keypoints()[row],
                row in picked,
            )
            for row in support
        ]
        sample = [] if unlabelled is None else unlabelled[: learning.sample_size(len(self.class_names))]
        evidence = Evidence(
            examples, unlabelled={str(r): {n: f[r] for n, f in originals.items()} for r in sample}
        )
        if extractor := model.embedder.text_extractor:
            embedded = {label: self.names(model, names)[label] for label in {*evidence.classes, *named}}
            evidence = replace(evidence, names=embedded, named_feature=f"{extractor.prefix}pooled")
        return evidence

    def fit(
        self,
        model: Model,
        *rows: Rows | None,
        tuning: Tuning | None = None,
        quick: bool = True,
        **naming: Any,
    ) -> Fit:
        """Fit as the product does. The other arguments are those of `evidence`."""
        tuning = tuning or tuning_of(model)
        quick_tuning = replace(ONE_BACKBONE, quick=tuning.quick) if quick and model.has_quick_head else None
        return fit(self.evidence(model, *rows, **naming), model.scoring, tuning, quick_tuning)

    def fit_for_job(self, model: Model, support: Rows, queries: Rows, **settings: Any) -> Fit:
        """Fit as `fewsight predict` does from examples: a small job is all careful."""
        is_large = model.has_quick_head and not learning.is_small_job(len(queries), len(self.class_names))
        return self.fit(model, support, queries, quick=is_large, **settings)

    def answers(self, model: Model, fitted: Fit, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Give probabilities, with a column for each class that was fitted in order, and novelty."""
        probabilities, novelty = fitted.cascade({name: v[rows] for name, v in self.values(model).items()})
        return probabilities[:, np.argsort(fitted.classes)], novelty

    def confidence(self, model: Model, fitted: Fit, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Give the labels, and the confidence in each."""
        answers = fitted.answers(*fitted.cascade({name: v[rows] for name, v in self.values(model).items()}))
        best = answers.probabilities.argmax(1)
        return np.array(fitted.classes)[best], answers.confidences[np.arange(len(rows)), best]

    def accuracy_of(self, model: Model, support: Rows, queries: Rows, **naming: Any) -> float:
        """Give the careful head's balanced accuracy, in %. A class may have no example."""
        labels, _ = self.confidence(model, self.fit(model, support, quick=False, **naming), queries)
        return self.accuracy(queries, np.eye(len(self.class_names))[labels])

    def classifier(self, rows: Rows, **settings: Any) -> Classifier:
        """Fit the real thing on the image files, for what stored features cannot show."""
        return Classifier(**settings).fit(self.paths[rows].tolist(), self.labels[rows])

    def accuracy(self, queries: Rows, scores: np.ndarray) -> float:
        """Give the balanced accuracy, in %."""
        truth = self.labels[queries]
        return 100 * np.mean([np.mean(scores[truth == label].argmax(1) == label) for label in set(truth)])

    def calibration_error(self, draws: Sequence[tuple[Rows, np.ndarray]]) -> float:
        """Measure it on the queries and probabilities of all draws, pooled."""
        queries, probabilities = map(np.concatenate, zip(*draws, strict=True))
        return calibration_error(
            reliability(probabilities.max(1), probabilities.argmax(1) == self.labels[queries])
        )

    def rival_probabilities(self, support: Rows, queries: Rows, strong: bool = False) -> np.ndarray:
        """Run a rival's regression. Its features come from our runtime; `accuracy.py` checks them."""
        import rival

        features = self.rival_features(strong)
        return rival.fit(features[support], self.labels[support]).predict_proba(features[queries])

    def _rival_features(self, strong: bool) -> np.ndarray:
        first, second = model_of("best").embedder.extractors
        extractor = second if strong else replace(first, size=224)
        return self._stored(extractor, Preprocessing(224), 0)[f"{extractor.prefix}pooled"].astype(np.float32)

    def _features(self, model: Model, copies: int) -> dict[str, np.ndarray]:
        """Give each feature as (images, copies, D)."""
        features = {}
        for extractor in model.embedder.extractors:
            stored = [self._stored(extractor, model.preprocessing, copy) for copy in range(copies)]
            features |= {name: np.stack([each[name] for each in stored], 1) for name in extractor.names}
        return features

    def _values(self, model: Model) -> dict[str, np.ndarray]:
        return normalised({name: feature[:, 0] for name, feature in self.features(model, 1).items()})

    def _names(self, model: Model, kind: str) -> list[np.ndarray]:
        own = self.class_names
        names = {"true": own, "rotated": [*own[1:], own[0]], "codes": CODES[: len(own)]}[kind]
        return list(embed_names(model.embedder, dict.fromkeys(names, "")).values())

    def _keypoints(self) -> np.ndarray:
        return self._stored(KeypointFinder(224), Preprocessing(224), 0)[KEYPOINTS]

    def _stored(
        self, extractor: FeatureSource, preprocessing: Preprocessing, copy: int
    ) -> dict[str, np.ndarray]:
        key = extractor.cache_key(preprocessing)
        file = cache_folder("features") / f"suite-{self._digest}-{key[:16]}-{copy}.safetensors"
        if not file.exists():
            decoded = decode_ahead(self.paths.tolist(), preprocessing, [extractor.size])
            encoded = extractor.run(COPIES[copy](image.other_sizes[extractor.size]) for image in decoded)
            rows = list(track(encoded, f"Encoding {self.name}", len(self.paths)))
            save_file({name: np.stack([row[name] for row in rows]) for name in rows[0]}, file)
        return load_file(file)

    @cached_property
    def _digest(self) -> str:
        return hashlib.sha256("".join(map(content_hash, self.paths.tolist())).encode()).hexdigest()[:16]


def read_tasks(folder: Path) -> list[Task]:
    tasks = []
    for task in sorted(task for task in folder.iterdir() if task.is_dir()):
        paths, labels = zip(*read_examples(task), strict=True)
        names, numbers = np.unique(labels, return_inverse=True)
        tasks.append(Task(task.name, np.array(list(map(str, paths))), numbers, names.tolist()))
    return tasks


def cells(by_task: Sequence[Sequence[float]], digits: int = 1) -> list[str]:
    """Format each task's mean over its draws, and the mean of those."""
    means = [np.mean(draws) for draws in by_task]
    return [f"{value:.{digits}f}" for value in (*means, np.mean(means))]


def paired_gain(ours: Sequence[Sequence[float]], theirs: Sequence[Sequence[float]]) -> str:
    gains = np.mean(ours, 0) - np.mean(theirs, 0)
    return f"{gains.mean():+.1f} ± {1.96 * gains.std(ddof=1) / len(gains) ** 0.5:.1f}"


if __name__ == "__main__":
    suite = read_tasks(Path(sys.argv[1]))
    for each in suite:
        each.features(model_of("balanced"), 1)
    for each in suite:
        each.rival_features(strong=False)
    for preset in ("fast", "best"):
        for each in suite:
            each.features(model_of(preset), model_of(preset).scoring.copies_for(2))
