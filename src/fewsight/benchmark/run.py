"""Run every variant on the same episodes, and record all that is needed to do so again."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from platform import python_version
from typing import Any, Literal

import numpy as np

from fewsight import __version__
from fewsight.benchmark.published import pretraining_of
from fewsight.benchmark.variants import Variant
from fewsight.encoder import Hardware, find_backbone
from fewsight.episodes.data import ImageSet
from fewsight.episodes.drawn import describe_sizes, drawn_images, fingerprint
from fewsight.episodes.evaluation import episode_accuracies, estimate
from fewsight.episodes.features import StoredFeatures
from fewsight.episodes.sampling import EpisodeShape, Sampler
from fewsight.episodes.store import Store
from fewsight.errors import FewsightError
from fewsight.images import Preprocessing
from fewsight.methods import build_method, check_example_count

Record = dict[str, Any]


@dataclass(frozen=True)
class Protocol:
    ways: int = 5
    shots: tuple[int, ...] = (1, 5)
    queries: int = 15
    episodes: int = 1000
    seed: int = 0
    transform: Literal["whole", "crop"] = "whole"

    def __post_init__(self) -> None:
        if not self.shots or not all(type(shots) is int and shots >= 1 for shots in self.shots):
            raise FewsightError(f"shots must be whole numbers from 1 up, such as 1,5, not {self.shots}.")
        if self.episodes < 2:
            raise FewsightError(f"An interval needs at least 2 episodes, not {self.episodes}.")


def run_benchmark(
    images: ImageSet, variants: Sequence[Variant], protocol: Protocol, hardware: Hardware, store: Store
) -> list[Record]:
    """One record for each variant and number of shots."""
    shape = EpisodeShape(protocol.ways, max(protocol.shots), protocol.queries)
    sampler = Sampler(images.classes, shape, protocol.seed)
    preprocessing = Preprocessing(transform=protocol.transform)
    backbones = [find_backbone(variant.backbone) for variant in variants]
    methods = [
        build_method(variant.method, variant.options, backbone, preprocessing.size, hardware)
        for variant, backbone in zip(variants, backbones, strict=True)
    ]
    for variant, method in zip(variants, methods, strict=True):
        check_example_count(variant.method, method, shape.ways * shape.shots)
    drawn = drawn_images(images, sampler, range(protocol.episodes))
    stored_size = describe_sizes(list(drawn.values()))
    preprocessing = preprocessing.fitted_to(drawn.values())

    accuracies = np.zeros((len(variants), len(protocol.shots), protocol.episodes))
    for backbone in dict.fromkeys(backbones):
        rows = [row for row, used in enumerate(backbones) if used == backbone]
        sharing = [methods[row] for row in rows]
        features = StoredFeatures(
            drawn, [m.readout for m in sharing], backbone, preprocessing, hardware, store
        )
        accuracies[rows] = episode_accuracies(
            sharing, features.load, sampler, protocol.shots, protocol.episodes
        )

    shared = {
        **{name: value for name, value in asdict(protocol).items() if name != "shots"},
        "split": images.split,
        "part": images.part,
        "layout": images.layout,
        "classes": len(images.classes),
        "images": sum(map(len, images.classes.values())),
        "stored_size": stored_size,
        "drawn_images_sha256": fingerprint(list(features.digests.values())),
        **asdict(preprocessing),
        **asdict(hardware),
        "versions": _versions(hardware),
    }
    return [
        {
            "method": variant.method,
            "shots": shots,
            **dict(zip(("accuracy", "ci95"), estimate(accuracies[row, column]), strict=True)),
            "label": variant.label,
            "swept": variant.swept and dict([variant.swept]),
            "options": methods[row].options,
            "paired": _differences(variants, accuracies[:, column], row),
            "backbone": backbones[row].name,
            "weights_sha256": backbones[row].sha256,
            "pretraining": pretraining_of(backbones[row]),
            **shared,
        }
        for row, variant in enumerate(variants)
        for column, shots in enumerate(protocol.shots)
    ]


def _differences(variants: Sequence[Variant], accuracies: np.ndarray, row: int) -> list[Record]:
    """This row minus each other, episode by episode, which cancels how hard each episode is."""
    paired = ((other, estimate(accuracies[row] - accuracies[other])) for other in range(len(variants)))
    return [
        {"against": variants[other].label, "difference": difference.mean, "ci95": difference.ci95}
        for other, difference in paired
        if other != row
    ]


def _versions(hardware: Hardware) -> dict[str, str]:
    libraries = dict.fromkeys(["torch", "timm", "numpy", "pillow", hardware.runtime])
    return {
        "fewsight": __version__,
        "python": python_version(),
        **{name: version(name) for name in libraries},
    }
