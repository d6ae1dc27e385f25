"""Run every variant on the same episodes, and record all that is needed to do so again."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from platform import python_version
from typing import Any, Literal

import numpy as np

from fewsight import __version__
from fewsight.benchmark.variants import Variant
from fewsight.encoder import Backbone, Hardware, find_backbone
from fewsight.episodes.data import ImageSet, describe_sizes, fingerprint
from fewsight.episodes.evaluation import episode_accuracies, estimate
from fewsight.episodes.sampling import EpisodeShape, Sampler
from fewsight.errors import FewsightError, listing
from fewsight.features.stored_features import StoredFeatures
from fewsight.features.token_store import TokenStore
from fewsight.methods import build_method, check_example_count

Record = dict[str, Any]


@dataclass(frozen=True)
class Protocol:
    ways: int = 5
    shots: tuple[int, ...] = (1, 5)
    queries: int = 15
    episodes: int = 1000
    seed: int = 0
    transform: Literal["whole", "crop"] | None = None  # by default the backbone's own
    allow_seen_classes: bool = False  # test a run on classes with the names of those it was trained on

    def __post_init__(self) -> None:
        if not self.shots or not all(type(shots) is int and shots >= 1 for shots in self.shots):
            raise FewsightError(f"shots must be whole numbers from 1 up, such as 1,5, not {self.shots}.")
        if self.episodes < 2:
            raise FewsightError(f"An interval needs at least 2 episodes, not {self.episodes}.")


def run_benchmark(
    images: ImageSet, variants: Sequence[Variant], protocol: Protocol, hardware: Hardware, store: TokenStore
) -> list[Record]:
    """Run the episodes, and return one record for each variant and number of shots."""
    shape = EpisodeShape(protocol.ways, max(protocol.shots), protocol.queries)
    sampler = Sampler(images.classes, shape, protocol.seed)
    backbones = [find_backbone(variant.backbone) for variant in variants]
    preprocessings = {backbone: backbone.preprocessing(protocol.transform) for backbone in backbones}
    if not protocol.allow_seen_classes:
        _refuse_seen_classes(images, backbones)
    methods = [
        build_method(variant.method, variant.options, backbone, preprocessings[backbone].size, hardware)
        for variant, backbone in zip(variants, backbones, strict=True)
    ]
    for variant, method in zip(variants, methods, strict=True):
        check_example_count(variant.method, method, shape.ways * shape.shots)
    sampled = sampler.images_in(range(protocol.episodes))
    stored_size = describe_sizes(list(sampled.values()))

    accuracies = np.zeros((len(variants), len(protocol.shots), protocol.episodes))
    for backbone in preprocessings:
        preprocessing = preprocessings[backbone] = preprocessings[backbone].fitted_to(sampled.values())
        rows = [row for row, used in enumerate(backbones) if used == backbone]
        sharing = [methods[row] for row in rows]
        features = StoredFeatures(
            sampled, [m.readout for m in sharing], backbone, preprocessing, hardware, store
        )
        accuracies[rows] = episode_accuracies(
            sharing, features.load, sampler, protocol.shots, range(protocol.episodes)
        )

    shared = {
        **{name: value for name, value in asdict(protocol).items() if name not in ("shots", "transform")},
        "split": images.split,
        "part": images.part,
        "layout": images.layout,
        "classes": len(images.classes),
        "images": sum(map(len, images.classes.values())),
        "stored_size": stored_size,
        "drawn_images_sha256": fingerprint(list(features.digests.values())),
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
            "pretraining": backbones[row].provenance.pretraining,
            **asdict(preprocessings[backbones[row]]),
            **shared,
        }
        for row, variant in enumerate(variants)
        for column, shots in enumerate(protocol.shots)
    ]


def _refuse_seen_classes(images: ImageSet, backbones: Sequence[Backbone]) -> None:
    for backbone in backbones:
        if seen := images.among(backbone.provenance.classes):
            raise FewsightError(
                f"{backbone.name} was trained on {len(seen)} of the classes to be tested, which would "
                f"inflate its accuracy: {listing(seen, 20)}. For namesakes, add --allow-seen-classes."
            )


def _differences(variants: Sequence[Variant], accuracies: np.ndarray, row: int) -> list[Record]:
    """Subtract each other row from this one, episode by episode, to cancel how hard each episode is."""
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
