"""Run every variant on the same episodes, and record all that is needed to do so again."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from platform import python_version
from typing import Any, Literal, NamedTuple

import numpy as np

from fewsight import __version__
from fewsight.benchmark.origin import Origin, data_warnings
from fewsight.benchmark.presets import EpisodeClassifier, classifier_answers
from fewsight.benchmark.variants import Variant
from fewsight.encoder import Backbone, Hardware, find_backbone
from fewsight.episodes.data import ImageSet, describe_sizes, fingerprint
from fewsight.episodes.evaluation import Estimate, episode_answers, estimate
from fewsight.episodes.sampling import EpisodeShape, Sampler
from fewsight.errors import FewsightError, listing
from fewsight.features.stored_features import StoredFeatures
from fewsight.features.token_store import TokenStore
from fewsight.images import ImageInput, content_hash
from fewsight.methods import Method, build_method, check_example_count
from fewsight.methods.auto import Auto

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
            raise FewsightError(f"A benchmark needs at least 2 episodes, not {self.episodes}.")

    def sampler(self, images: ImageSet) -> Sampler[ImageInput]:
        return Sampler(images.classes, EpisodeShape(self.ways, max(self.shots), self.queries), self.seed)


class _Row(NamedTuple):
    """One method's or one preset's answers."""

    about: Record
    answers: np.ndarray  # (shots, episodes, queries)


def run_benchmark(
    images: ImageSet,
    variants: Sequence[Variant],
    protocol: Protocol,
    hardware: Hardware,
    store: TokenStore,
    classifiers: Sequence[EpisodeClassifier] = (),
) -> list[Record]:
    """Run the episodes, and return one record for each variant or classifier and each number of shots."""
    sampler = protocol.sampler(images)
    backbones = [find_backbone(variant.backbone) for variant in variants]
    preprocessings = {backbone: backbone.preprocessing(protocol.transform) for backbone in backbones}
    every_backbone = list(dict.fromkeys([*backbones, *(b for each in classifiers for b in each.backbones)]))
    if not protocol.allow_seen_classes:
        refuse_seen_classes(images, every_backbone)
    methods = [
        build_method(v.method, v.options, backbone, preprocessings[backbone].size, hardware, in_episodes=True)
        for v, backbone in zip(variants, backbones, strict=True)
    ]
    for variant, method in zip(variants, methods, strict=True):
        check_example_count(variant.method, method, protocol.ways * max(protocol.shots))
    origins = {backbone: Origin.of(backbone) for backbone in every_backbone}
    sampled = sampler.images_in(range(protocol.episodes))
    stored_size = describe_sizes(list(sampled.values()))

    by_place, digests = {}, list[str]()
    for backbone, preprocessing in preprocessings.items():
        preprocessing = preprocessing.fitted_to(sampled.values())
        places = [place for place, used in enumerate(backbones) if used == backbone]
        sharing = [methods[place] for place in places]
        features = StoredFeatures(
            sampled, [m.readout for m in sharing], backbone, preprocessing, hardware, store
        )
        digests = list(features.digests.values())
        answers = episode_answers(sharing, features.load, sampler, protocol.shots, range(protocol.episodes))
        for place, given in zip(places, answers, strict=True):
            about = _describe_variant(variants[place], methods[place], origins[backbone])
            by_place[place] = _Row(about | asdict(preprocessing) | asdict(hardware), given)
    rows = [by_place[place] for place in range(len(variants))]
    for classifier in classifiers:
        given = classifier_answers(
            classifier, list(images.classes), sampler, protocol.shots, protocol.episodes
        )
        rows.append(_Row(_describe_classifier(classifier, [origins[b] for b in classifier.backbones]), given))
    data = {
        "split": images.split,
        "part": images.part,
        "layout": images.layout,
        "classes": len(images.classes),
        "images": sum(map(len, images.classes.values())),
        "stored_size": stored_size,
        "drawn_images_sha256": fingerprint(digests or [content_hash(image) for image in sampled.values()]),
    }
    return _records(rows, images, protocol, data)


def paired_difference(record: Record, other: Record) -> Estimate:
    """Subtract another record's accuracy episode by episode, to cancel how hard each episode is."""
    correct = np.subtract(record["correct_by_episode"], other["correct_by_episode"])
    return estimate(100 * correct / (record["ways"] * record["queries"]))


def _describe_variant(variant: Variant, method: Method, origin: Origin) -> Record:
    swept = dict([variant.swept]) if variant.swept else None
    chosen = [f"{name}={value}" for name, value in variant.options.items() if name not in (swept or ())]
    state = origin.state_of(variant.method, method)
    return {
        "method": variant.method,
        "label": variant.label,
        "description": ", ".join([variant.label, *chosen]) + (f" ({state})" if state else ""),
        "state": state,
        "swept": swept,
        "options": method.options,
        "transductive": getattr(method, "transductive", False),
        **origin.as_record(),
        "warnings": origin.warnings,
    }


def _describe_classifier(classifier: EpisodeClassifier, origins: Sequence[Origin]) -> Record:
    each = [origin.as_record() for origin in origins]
    names = f"{'with' if classifier.reads_names else 'without'} the class names"
    state = "; ".join(filter(None, [*(origin.state_of("auto", Auto()) for origin in origins), names]))
    kinds = {record["pretraining"] for record in each}
    return {
        "method": "auto",
        "label": f"preset {classifier.preset}",
        "description": f"preset {classifier.preset} ({state})",
        "state": state,
        "swept": None,
        "options": {},
        "transductive": False,
        "preset": classifier.preset,
        "class_names": classifier.reads_names,
        **{key: " and ".join(r[key] for r in each) for key in ("backbone", "architecture", "weights_sha256")},
        "pretraining": next(kind for kind in ("outside data", "not stated", *kinds) if kind in kinds),
        "training": each[0]["training"],
        "warnings": [warning for origin in origins for warning in origin.warnings],
        **classifier.settings,
    }


def _records(rows: Sequence[_Row], images: ImageSet, protocol: Protocol, data: Record) -> list[Record]:
    sampler = protocol.sampler(images)
    episodes = [sampler.episode(index) for index in range(protocol.episodes)]
    truth = np.array([episode.query_labels for episode in episodes])  # (episodes, queries)
    classes = np.array([sampler.classes_in(episode) for episode in episodes])  # (episodes, ways)
    shape = {name: value for name, value in asdict(protocol).items() if name not in ("shots", "transform")}
    shortfalls = data_warnings("tested", images.split, data["classes"], data["images"], data["stored_size"])

    records = []
    for about, answers in rows:
        for shots, given in zip(protocol.shots, answers, strict=True):
            accuracy, ci95 = estimate(100 * (given == truth).mean(1))
            records.append(
                {"method": about["method"], "shots": shots, "accuracy": accuracy, "ci95": ci95}
                | about
                | {"warnings": about["warnings"] + shortfalls, **shape, **data}
                | {"versions": _versions(about["runtime"])}
                | _by_class(
                    list(images.classes), *(np.take_along_axis(classes, a, 1) for a in (truth, given))
                )
                | {"correct_by_episode": (given == truth).sum(1).tolist()}
            )
    for record in records:
        others = (other for other in records if other is not record and other["shots"] == record["shots"])
        differences = ((other["label"], paired_difference(record, other)) for other in others)
        record["paired"] = [
            {"against": label, "difference": mean, "ci95": ci95} for label, (mean, ci95) in differences
        ]
    return records


def _by_class(names: Sequence[str], truth: np.ndarray, given: np.ndarray) -> Record:
    """Count, over all episodes, the answers that each class's queries got. Both arrays hold classes."""
    confusion: dict[str, dict[str, int]] = {}
    pairs, counts = np.unique(truth * len(names) + given, return_counts=True)
    for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
        confusion.setdefault(names[pair // len(names)], {})[names[pair % len(names)]] = count
    totals = {name: sum(answers.values()) for name, answers in confusion.items()}
    per_class = {
        name: {"accuracy": 100 * confusion[name].get(name, 0) / total, "queries": total}
        for name, total in totals.items()
    }
    return {"per_class": per_class, "confusion": confusion}


def refuse_seen_classes(images: ImageSet, backbones: Sequence[Backbone]) -> None:
    for backbone in backbones:
        if seen := images.among(backbone.provenance.classes):
            raise FewsightError(
                f"{backbone.name} was trained on {len(seen)} of the classes to be tested, which would "
                f"inflate its accuracy: {listing(seen, 20)}. For namesakes, add --allow-seen-classes."
            )


def _versions(runtime: str) -> dict[str, str]:
    libraries = dict.fromkeys(["torch", "timm", "numpy", "pillow", runtime])
    return {
        "fewsight": __version__,
        "python": python_version(),
        **{name: version(name) for name in libraries},
    }
