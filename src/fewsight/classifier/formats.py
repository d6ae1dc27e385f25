"""What a saved classifier holds: a fitted classifier as JSON and named arrays, and back."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from fewsight import __version__
from fewsight.classifier import format_1
from fewsight.classifier.conditions import Conditions
from fewsight.classifier.embedded_run import pack_run, unpack_run
from fewsight.classifier.examples import Evidence, Example
from fewsight.classifier.fitted import Fitted
from fewsight.classifier.model import Placement, Settings, restore_model
from fewsight.classifier.state import flatten, rebuild
from fewsight.features import FeatureSpec
from fewsight.features.keypoints import NO_KEYPOINTS
from fewsight.images import Preprocessing

FORMAT_VERSION = 3

Arrays = dict[str, np.ndarray]


def pack(fitted: Fitted, with_run: bool = True) -> tuple[str, Arrays]:
    """Describe a classifier in the present format. with_run: include a training run that is its backbone."""
    evidence, backbone = fitted.evidence, fitted.model.embedder.extractors[0].backbone
    arrays = _joined("examples.", [example.features for example in evidence.examples])
    arrays |= _joined("unlabelled.", list(evidence.unlabelled.values()))
    arrays |= {"names": np.stack(list(evidence.names.values()))} if evidence.names else {}
    arrays |= {"keypoints": np.stack([e.keypoints for e in evidence.examples])} if evidence.examples else {}
    arrays |= {"patches": np.stack(list(evidence.patches.values()))} if evidence.patches else {}
    arrays |= {f"run.{name}": content for name, content in (pack_run(backbone) if with_run else {}).items()}
    fields = {
        "written_by": __version__,
        "settings": asdict(fitted.model.settings),
        "unknown_above": fitted.unknown_above if fitted.unknown_above < math.inf else None,
        "examples": [
            {
                "label": e.label,
                "name": e.name,
                "digest": e.digest,
                "copies": min(map(len, e.features.values())),
                "picked": e.is_picked,
            }
            for e in evidence.examples
        ],
        "named_classes": list(evidence.names),
        "named_feature": evidence.named_feature,
        "unlabelled": list(evidence.unlabelled),
        "conditions": asdict(evidence.conditions) | {"shares": list(evidence.conditions.shares.items())},
        "good_parts": list(evidence.patches),
        "patch_image_size": evidence.patch_image_size,
        "fit": flatten(fitted.fit, "fit", arrays),
    }
    return json.dumps(fields), arrays


def unpack(version: int, text: str, arrays: Arrays, placement: Placement) -> Fitted:
    """Make the classifier that these describe, on this machine."""
    fields = json.loads(text)
    if version == 1:
        fields, arrays = format_1.renamed(fields, arrays)
    settings, evidence = _settings(fields["settings"]), _evidence(fields, arrays)
    if (run := _part("run.", arrays)) and not placement.backbones:
        placement = placement._replace(backbones=[unpack_run(run, settings.backbone)])
    model = restore_model(settings, placement)
    scoring: Any = model.scoring
    if version == 1:
        fit = format_1.fitted_state(evidence, scoring, _part("head.", arrays))
    else:
        ordered, _ = evidence.in_order_of_content()
        labels = ordered.numbered(fields["fit"]["classes"])
        fit = rebuild(
            fields["fit"], arrays, TokenScorer=lambda head: scoring.scorer(head, ordered.examples, labels)
        )
    return Fitted(
        model, evidence, fit, math.inf if fields["unknown_above"] is None else fields["unknown_above"]
    )


def _settings(fields: dict[str, Any]) -> Settings:
    specs = (
        spec
        | {"names": tuple(spec["names"]), "preprocessing": Preprocessing.from_dict(spec["preprocessing"])}
        for spec in fields["features"]
    )
    return replace(Settings(**fields), features=tuple(FeatureSpec(**spec) for spec in specs))


def _evidence(fields: dict[str, Any], arrays: Arrays) -> Evidence:
    listed, digests = fields["examples"], fields["unlabelled"]
    features = _split(_part("examples.", arrays), [about["copies"] for about in listed])
    # Formats 1 and 2 lack the keypoints, the conditions and the patches.
    keypoints, conditions = (
        arrays.get("keypoints", [NO_KEYPOINTS] * len(listed)),
        fields.get("conditions", {}),
    )
    return Evidence(
        [
            Example(e["label"], e["name"], e["digest"], own, (), points, e.get("picked", False))
            for e, own, points in zip(listed, features, keypoints, strict=True)
        ],
        dict(zip(fields["named_classes"], arrays.get("names", ()), strict=True)),
        fields["named_feature"],
        dict(zip(digests, _split(_part("unlabelled.", arrays), [1] * len(digests)), strict=True)),
        Conditions(**conditions | {"shares": dict(conditions.get("shares", ()))}),
        dict(zip(fields.get("good_parts", ()), arrays.get("patches", ()), strict=True)),
        fields.get("patch_image_size", 0),
    )


def _joined(prefix: str, images: Sequence[Mapping[str, np.ndarray]]) -> Arrays:
    """Make one array of each feature, with a row for each copy of each image."""
    return {prefix + name: np.concatenate([each[name] for each in images]) for name in (images or [{}])[0]}


def _split(joined: Arrays, copies: list[int]) -> list[Arrays]:
    ends = np.cumsum(copies)
    return [
        {name: rows[end - count : end] for name, rows in joined.items()}
        for count, end in zip(copies, ends, strict=True)
    ]


def _part(prefix: str, arrays: Arrays) -> Arrays:
    return {key.removeprefix(prefix): arrays[key] for key in sorted(arrays) if key.startswith(prefix)}
