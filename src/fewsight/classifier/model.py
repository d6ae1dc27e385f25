"""The part of a classifier that does not depend on its examples: backbones, preprocessing and method."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from fewsight.classifier.examples import Evidence
from fewsight.classifier.fit import Fit
from fewsight.classifier.fitting import fit, teach
from fewsight.classifier.scoring import RidgeScoring, Scoring, TokenScoring
from fewsight.classifier.tuning import BY_BACKBONE_COUNT, ONE_BACKBONE, Tuning
from fewsight.encoder import DEFAULT_BACKBONE, Backbone, Hardware, choose_hardware, find_backbone
from fewsight.errors import FewsightError, listing
from fewsight.features import Embedder, Extractor, FeatureSpec
from fewsight.features.presets import HASHES, find_own_backbones, find_preset
from fewsight.images import Preprocessing
from fewsight.methods import Method, build_method, check_example_count, check_options, method_for
from fewsight.methods.descriptors import descriptor_of, descriptor_readout
from fewsight.methods.registry import DEFAULT_METHOD, adapting_method, is_trainable

Location = str | os.PathLike[str]
PREFIXES = ("", "second/")  # of each backbone's features


class Placement(NamedTuple):
    """Where and how a classifier runs. None of this is saved with it."""

    backbones: Sequence[Location]  # those that the user named
    device: str
    precision: str
    caches: bool


@dataclass(frozen=True)
class Settings:
    """The settings that decided the examples' features, and so must hold for the images too."""

    method: str
    options: dict[str, Any]
    preset: str
    features: Sequence[FeatureSpec]  # one for each backbone
    preset_chose_backbones: bool

    @property
    def backbone(self) -> str:
        return " and ".join(spec.backbone for spec in self.features)

    @property
    def backbone_sha256(self) -> str:
        return " and ".join(spec.backbone_sha256 for spec in self.features)

    @property
    def preprocessing(self) -> Preprocessing:
        return self.features[0].preprocessing

    @property
    def precision(self) -> str:
        return self.features[0].precision


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    method: Method
    scoring: Scoring
    preset: str
    embedder: Embedder
    preset_chose_backbones: bool

    @property
    def preprocessing(self) -> Preprocessing:
        return self.embedder.preprocessing

    @property
    def settings(self) -> Settings:
        specs = self.embedder.specs
        return Settings(self.name, self.method.options, self.preset, specs, self.preset_chose_backbones)

    @property
    def has_quick_head(self) -> bool:
        return len(self.embedder.extractors) > 1 and find_preset(self.preset).has_quick_head

    @property
    def patch_image_size(self) -> int:
        """Choose the image size at which to look for defects."""
        first = self.embedder.extractors[0]
        return (
            find_preset(self.preset).defect_size if first.backbone.sha256 in HASHES.values() else first.size
        )

    @property
    def tuning(self) -> Tuning:
        tuning = BY_BACKBONE_COUNT[len(self.embedder.extractors)]
        if isinstance(self.scoring, TokenScoring):  # the rule of separation was fitted to ridge's scores
            return replace(tuning, calibration=replace(tuning.calibration, separation=None))
        return tuning

    def fit(self, evidence: Evidence) -> Fit:
        ordered, rows = evidence.in_order_of_content()
        quick_tuning = ONE_BACKBONE if self.has_quick_head else None
        return fit(ordered, self.scoring, self.tuning, quick_tuning).reordered(np.argsort(rows))

    def teach(self, fitted: Fit, evidence: Evidence, quick: bool = True) -> Fit:
        """Fit anew for other unlabelled images, keeping the careful head. quick: with a quick head."""
        ordered, rows = evidence.in_order_of_content()
        quick_tuning = ONE_BACKBONE if quick and self.has_quick_head else None
        return teach(fitted.reordered(rows), ordered, self.tuning, quick_tuning).reordered(np.argsort(rows))

    def knowing(self, features: Mapping[str, Mapping[str, np.ndarray]]) -> Self:
        """Give a model that does not encode these pictures again, given their features by digest."""
        return replace(self, embedder=replace(self.embedder, known=features))

    def check_room(self, examples: int) -> None:
        check_example_count(self.name, self.method, examples)

    def with_preprocessing(self, preprocessing: Preprocessing) -> Self:
        return replace(self, embedder=replace(self.embedder, preprocessing=preprocessing))

    def shared_with(self, other: "Model") -> "Model":
        """Give a model for the examples of both. A value range that one has fixed suits the other too."""

        def completed(model: Model, donor: Model) -> Model:
            fixed = {name: value for name, value in asdict(model.preprocessing).items() if value is not None}
            return model.with_preprocessing(replace(donor.preprocessing, **fixed))

        def traits(model: Model) -> dict[str, object]:
            settings = model.settings
            return {
                **{name: getattr(settings, name) for name in ("method", "options", "preset")},
                "backbones": [f"{spec.backbone_sha256[:12]} at {spec.size} px" for spec in settings.features],
                "features": [spec.names for spec in settings.features],
                "preprocessing": asdict(settings.preprocessing),
            }

        shared = completed(self, other)
        mine, theirs = traits(shared), traits(completed(other, self))
        if differing := [name for name in mine if mine[name] != theirs[name]]:
            name = differing[0]
            raise FewsightError(
                f"The classifiers cannot be merged: they differ in {name} ({mine[name]} and {theirs[name]})."
            )
        return shared


def create_model(
    method: str | None, options: Mapping[str, Any], preset: str, transform: str | None, placement: Placement
) -> Model:
    """Resolve every default, and download the backbones if need be."""
    if method or not placement.backbones:
        check_options(method or DEFAULT_METHOD, options)  # before any download
    chosen, hardware = find_preset(preset), choose_hardware(placement.device, placement.precision)
    if len(placement.backbones) > len(PREFIXES):
        raise FewsightError(f"Give one backbone or two, not {len(placement.backbones)}.")
    if placement.backbones:
        backbones = [find_backbone(name) for name in placement.backbones]
    else:
        backbones = find_own_backbones([chosen.alone] if method and is_trainable(method) else chosen.pair)
    if placement.precision == "auto":
        # bfloat16 is the sign of a CPU whose int8 is fast: with AVX2 alone it is slower than float32.
        is_own = [backbone.sha256 for backbone in backbones] == [HASHES[DEFAULT_BACKBONE]]
        quantises = chosen.quantises and is_own and hardware.precision == "bfloat16"
        hardware = _nearest_to("int8" if quantises else hardware.precision, hardware)

    sizes, wanted = chosen.sizes(backbones), BY_BACKBONE_COUNT[len(backbones)].blend.descriptors
    preprocessing = replace(backbones[0].preprocessing(transform), size=max(sizes))
    passes = [
        (backbone, size, [name for name in wanted if name.rpartition("/")[0] == prefix.rstrip("/")])
        for backbone, size, prefix in zip(backbones, sizes, PREFIXES, strict=False)
    ]
    name = method or method_for(backbones[0])
    return _assemble(
        name, options, preset, passes, preprocessing, hardware, placement, not placement.backbones
    )


def restore_model(saved: Settings, placement: Placement) -> Model:
    """Make the model that gives the saved features. Its backbones are the saved ones, or it is refused."""
    hardware = choose_hardware(placement.device, placement.precision)
    if placement.precision == "auto":
        # float32 can be had everywhere, and gives the very same scores.
        exact = replace(hardware, precision="float32")
        hardware = exact if saved.precision == "float32" else _nearest_to(saved.precision, hardware)
    moved = {find_backbone(place, allow_flawed=True).sha256: place for place in placement.backbones}
    for sha256, place in moved.items():
        if sha256 not in (spec.backbone_sha256 for spec in saved.features):
            raise FewsightError(
                f"This needs the backbone it was made with, '{saved.backbone}'. {place} has different "
                f"weights or settings (hash {sha256[:12]})."
            )
    passes = [
        (
            find_backbone(moved.get(spec.backbone_sha256, spec.backbone), spec.backbone_sha256),
            spec.size,
            [name for name in spec.names if descriptor_of(name)],
        )
        for spec in saved.features
    ]
    model = _assemble(
        saved.method,
        saved.options,
        saved.preset,
        passes,
        saved.preprocessing,
        hardware,
        placement,
        saved.preset_chose_backbones,
    )
    names = {name for spec in saved.features for name in spec.names}
    if differing := names ^ {name for spec in model.embedder.specs for name in spec.names}:
        raise FewsightError(
            f"This fewsight cannot use the saved features {listing(sorted(differing))}. Upgrade it."
        )
    return model


def _assemble(
    name: str,
    options: Mapping[str, Any],
    preset: str,
    passes: Sequence[tuple[Backbone, int, list[str]]],
    preprocessing: Preprocessing,
    hardware: Hardware,
    placement: Placement,
    preset_chose_backbones: bool,
) -> Model:
    """Build the method and the embedder. passes: each backbone, its image size and its descriptors."""
    extractors = [
        Extractor(
            backbone, size, (descriptor_readout(n.removeprefix(prefix) for n in names),), hardware, prefix
        )
        for (backbone, size, names), prefix in zip(passes, PREFIXES, strict=False)
    ]
    first = extractors[0]
    if is_trainable(name) and len(extractors) > 1:
        raise FewsightError(f"{name} takes one backbone. Only {DEFAULT_METHOD} can use two.")
    adapting = adapting_method(name, options, first.backbone, first.size, hardware)
    method: Any = adapting or build_method(name, options, first.backbone, first.size, hardware)
    scoring: Scoring = RidgeScoring(find_preset(preset).copies)
    if is_trainable(name):  # it reads tokens of its own. The descriptors then serve novelty alone.
        scoring = TokenScoring(name, method, bool(adapting), ONE_BACKBONE.calibration.adapted_power)
        extractors = [replace(first, readouts=(*first.readouts, method.readout))]
    embedder = Embedder(tuple(extractors), preprocessing, placement.caches)
    return Model(name, method, scoring, preset, embedder, preset_chose_backbones)


def _nearest_to(precision: str, hardware: Hardware) -> Hardware:
    """Give the hardware at the reduced precision that comes nearest to this one."""
    if precision == "int8" and hardware.runtime == "openvino":
        return replace(hardware, precision="int8")
    if hardware.precision == "float32" and hardware.device.startswith("cuda"):
        return replace(hardware, precision="float16")  # cards from before bfloat16
    return hardware
