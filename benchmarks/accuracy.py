"""Balanced accuracy beside the rival's, on paired draws. Usage: accuracy.py TASKS"""

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import rival
from processes import print_table
from sklearn.metrics import recall_score

from fewsight.encoder import Encoder, Readout, choose_hardware, find_backbone, to_half
from fewsight.encoder.tokens import final_norm
from fewsight.images import Preprocessing, read_examples
from fewsight.methods.auto import Auto

DRAWS = 40
SHOTS = {"1-shot": [1], "5-shot": [5], "10-shot": [10], "1, 3 and 15 in turn": [1, 3, 15]}


def balanced_accuracies(
    labels: np.ndarray, shots: Sequence[int], predict: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> np.ndarray:
    """For each draw. All classes take part at once, and every image that is not an example is a query."""
    results = []
    for draw in range(DRAWS):
        random = np.random.default_rng(draw)
        sizes = random.permutation(np.resize(shots, labels.max() + 1))
        support = np.concatenate(
            [random.permutation(np.flatnonzero(labels == c))[:k] for c, k in enumerate(sizes)]
        )
        queries = np.setdiff1d(np.arange(len(labels)), support)
        results.append(100 * recall_score(labels[queries], predict(support, queries), average="macro"))
    return np.array(results)


def main(folder: Path) -> None:
    tasks = sorted(task for task in folder.iterdir() if task.is_dir())
    hardware, auto, vit = choose_hardware(), Auto(), rival.backbone()
    final_cls = Readout("final-cls", lambda trunk: final_norm(trunk.vit, trunk.at(trunk.depth)).cls)
    encoder = Encoder(find_backbone(), 224, [auto.readout, final_cls], hardware)
    results: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
    cosines = []
    for task in tasks:
        examples = read_examples(task)
        paths, labels = (
            [e.path for e in examples],
            np.unique([e.label for e in examples], return_inverse=True)[1],
        )
        encoded = [image.features for image in encoder.encode(paths, Preprocessing())]
        pooled, compiled = map(np.stack, zip(*encoded, strict=True))
        cls = rival.cls_tokens(paths, vit)
        cosines += list(
            (compiled * cls).sum(1) / np.linalg.norm(compiled, axis=1) / np.linalg.norm(cls, axis=1)
        )
        contenders = {
            "The rival": lambda s, q, x=cls, y=labels: rival.fit(x[s], y[s]).predict(x[q]),
            "fewsight": lambda s, q, x=pooled, y=labels: auto.fit(to_half(x[s]), y[s])(x[q]).argmax(1),
        }
        for setting, shots in SHOTS.items():
            for name, predict in contenders.items():
                results[setting, name].append(balanced_accuracies(labels, shots, predict))

    rows: list[list[object]] = [["Examples", "", *(task.name for task in tasks), "Mean", "Paired gain"]]
    for (setting, name), by_task in results.items():
        gains = np.mean(by_task, 0) - np.mean(results[setting, "The rival"], 0)
        gain = f"{gains.mean():+.1f} ± {1.96 * gains.std(ddof=1) / DRAWS**0.5:.1f}" if gains.any() else ""
        rows.append(
            [setting, name, *(f"{draws.mean():.1f}" for draws in by_task), f"{np.mean(by_task):.1f}", gain]
        )
    print_table(f"Balanced accuracy in %, mean of {DRAWS} paired draws ({hardware.precision})", rows)
    print(f"\nCLS cosine to torch float32: mean {np.mean(cosines):.5f}, lowest {min(cosines):.5f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
