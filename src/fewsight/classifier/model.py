"""The part of a classifier that does not depend on its examples: backbone, preprocessing and method."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from fewsight.classifier.arguments import path_of
from fewsight.classifier.examples import Example, Label
from fewsight.classifier.saved import Settings
from fewsight.encoder import Backbone, Encoded, Encoder, choose_hardware, find_backbone, to_half
from fewsight.errors import FewsightError, listing, warn
from fewsight.images import ImageInput, Preprocessing, UnreadableImage, content_hash
from fewsight.methods import Method, build_method, check_example_count, check_options, method_for
from fewsight.progress import track


@dataclass(frozen=True)
class Model:
    name: str
    method: Method
    backbone: Backbone
    preprocessing: Preprocessing
    precision: str
    encoder: Callable[[], Encoder]  # made on first use: renaming a class needs none

    @classmethod
    def create(
        cls,
        name: str | None,
        options: Mapping[str, Any],
        backbone: str | os.PathLike[str],
        transform: str | None,
        device: str,
        precision: str,
        sha256: str | None = None,
    ) -> "Model":
        if name:
            check_options(name, options)  # before any download
        hardware = choose_hardware(device, precision)
        found = find_backbone(backbone, sha256)
        name, preprocessing = name or method_for(found), found.preprocessing(transform)
        method = build_method(name, options, found, preprocessing.size, hardware)
        encoder = cache(partial(Encoder, found, preprocessing.size, [method.readout], hardware))
        return cls(name, method, found, preprocessing, hardware.precision, encoder)

    @classmethod
    def restore(
        cls, saved: Settings, backbone: str | os.PathLike[str], device: str, precision: str
    ) -> "Model":
        if precision == "auto" and saved.precision == "float32":
            precision = "float32"  # it can be had everywhere, and gives the very same scores
        model = cls.create(
            saved.method, saved.options, backbone, None, device, precision, saved.backbone_sha256
        )
        if model.method.readout.name != saved.readout:
            raise FewsightError(f"This fewsight cannot use the saved features '{saved.readout}'. Upgrade it.")
        return replace(model, preprocessing=saved.preprocessing)

    @property
    def settings(self) -> Settings:
        return Settings(
            self.name,
            self.method.options,
            self.method.readout.name,
            self.backbone.name,
            self.backbone.sha256,
            self.preprocessing,
            self.precision,
        )

    def shared_with(self, other: "Model") -> "Model":
        """A model for the examples of both. A value range that only one has fixed suits the other too."""

        def completed(model: Model, donor: Model) -> Model:
            fixed = {name: value for name, value in asdict(model.preprocessing).items() if value is not None}
            return replace(model, preprocessing=replace(donor.preprocessing, **fixed))

        shared = completed(self, other)
        mine, theirs = asdict(shared.settings), asdict(completed(other, self).settings)
        names = ("method", "options", "backbone_sha256", "preprocessing")
        if differences := [
            f"{name} ({mine[name]} and {theirs[name]})" for name in names if mine[name] != theirs[name]
        ]:
            raise FewsightError(f"The classifiers cannot be merged: they differ in {listing(differences)}.")
        return shared

    def check_room(self, examples: int) -> None:
        check_example_count(self.name, self.method, examples)

    def encode(self, images: Iterable[ImageInput]) -> Iterator[Encoded]:
        return self.encoder().encode(images, self.preprocessing)

    def learn(self, pairs: list[tuple[ImageInput, Label]]) -> tuple[list[Example], list[UnreadableImage]]:
        """Encode labelled images. Those that cannot be read are named in warnings and left out."""
        examples, skipped = [], []
        stream = track(self.encode(image for image, _ in pairs), "Reading examples", len(pairs))
        for encoded, (image, label) in zip(stream, pairs, strict=True):
            if encoded.error:
                skipped.append(encoded.error)
            elif encoded.pixels is not None:
                path = path_of(image)
                name = Path(path).name if path else None
                examples.append(
                    Example(label, name, content_hash(encoded.pixels), to_half(encoded.features[0]))
                )
        if not examples:
            raise FewsightError(f"None of the examples can be read. {listing(skipped, 3)}")
        for error in skipped:
            warn(f"An example is left out. {error}")
        if lost := {label for _, label in pairs} - {example.label for example in examples}:
            warn(f"No example could be read for {listing(sorted(map(repr, lost)))}.")
        return examples, skipped
