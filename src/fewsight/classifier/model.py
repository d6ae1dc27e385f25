"""The part of a classifier that does not depend on its examples: backbone, preprocessing and method."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fewsight.classifier.feature_cache import Key, open_feature_cache
from fewsight.classifier.presets import find_preset
from fewsight.classifier.saved import Settings
from fewsight.encoder import Backbone, Encoder, Hardware, Readout, choose_hardware, find_backbone, to_half
from fewsight.encoder.readout import GRAPH_VERSION
from fewsight.episodes.store import STORE_VERSION
from fewsight.errors import FewsightError, listing
from fewsight.images import DECODER_VERSION, ImageInput, Preprocessing, UnreadableImage
from fewsight.methods import Method, check_example_count, check_options, method_for
from fewsight.methods.auto import ATTENTION, Auto
from fewsight.methods.registry import adapting_method, build_method

# The copies of an example, in the order that `auto` expects.
COPIES: tuple[Callable[[np.ndarray], np.ndarray], ...] = (np.asarray, np.fliplr, np.rot90, np.flipud)

_latest_encoder = lru_cache(maxsize=2)(Encoder)  # cross-validation and the page fit again and again
_ONE_AT_A_TIME = threading.Lock()


class Embedded(NamedTuple):
    """All that a classifier needs of an image. Any that has the same settings can label it."""

    source: ImageInput
    digest: str  # the picture's identity
    features: list[np.ndarray]  # for each of the model's readouts: (copies, rows, D), float16
    error: UnreadableImage | None = None


@dataclass(frozen=True)
class Model:
    name: str
    method: Method
    adapts: bool  # the method's head is trained on the examples
    preset: str
    backbone: Backbone
    preprocessing: Preprocessing
    hardware: Hardware
    caches: bool
    _encoder: list[Encoder] = field(default_factory=list, compare=False)  # shared with this model's copies

    @classmethod
    def create(
        cls,
        name: str | None,
        options: Mapping[str, Any],
        preset: str,
        backbone: str | os.PathLike[str] | None,
        transform: str | None,
        device: str,
        precision: str,
        caches: bool,
        saved: Settings | None = None,
    ) -> "Model":
        if name:
            check_options(name, options)  # before any download
        chosen, hardware = find_preset(preset), choose_hardware(device, precision)
        found = find_backbone(
            chosen.backbone if backbone is None else backbone, saved.backbone_sha256 if saved else None
        )
        if precision == "auto":
            quantises = chosen.quantises and found.name == chosen.backbone
            hardware = replace(hardware, precision=_suitable_precision(hardware, quantises, saved))
        name, preprocessing = name or method_for(found), found.preprocessing(transform)
        preprocessing = saved.preprocessing if saved else replace(preprocessing, size=chosen.size_for(found))
        adapting = adapting_method(name, options, found, preprocessing.size, hardware)
        method = adapting or build_method(name, options, found, preprocessing.size, hardware)
        return cls(name, method, bool(adapting), preset, found, preprocessing, hardware, caches)

    @classmethod
    def restore(
        cls,
        saved: Settings,
        backbone: str | os.PathLike[str] | None,
        device: str,
        precision: str,
        caches: bool,
    ) -> "Model":
        model = cls.create(
            saved.method, saved.options, saved.preset, backbone, None, device, precision, caches, saved
        )
        if model.settings.readouts != saved.readouts:
            raise FewsightError(f"This fewsight cannot use the saved features {saved.readouts}. Upgrade it.")
        return model

    @property
    def readouts(self) -> list[Readout]:
        """The descriptors of `auto`, which serve every method for novelty, and then any of its own."""
        return list(dict.fromkeys([Auto().readout, self.method.readout]))

    @property
    def settings(self) -> Settings:
        return Settings(
            self.name,
            self.method.options,
            self.preset,
            [readout.name for readout in self.readouts],
            self.backbone.name,
            self.backbone.sha256,
            self.preprocessing,
            self.hardware.precision,
        )

    def shared_with(self, other: "Model") -> "Model":
        """A model for the examples of both. A value range that only one has fixed suits the other too."""

        def completed(model: Model, donor: Model) -> Model:
            fixed = {name: value for name, value in asdict(model.preprocessing).items() if value is not None}
            return replace(model, preprocessing=replace(donor.preprocessing, **fixed))

        shared = completed(self, other)
        mine, theirs = asdict(shared.settings), asdict(completed(other, self).settings)
        names = ("method", "options", "preset", "backbone_sha256", "preprocessing")
        if differences := [
            f"{name} ({mine[name]} and {theirs[name]})" for name in names if mine[name] != theirs[name]
        ]:
            raise FewsightError(f"The classifiers cannot be merged: they differ in {listing(differences)}.")
        return shared

    def encoder(self) -> Encoder:
        """Made on first use: renaming a class needs none."""
        with _ONE_AT_A_TIME:
            if not self._encoder:
                readouts = (*self.readouts, ATTENTION)
                self._encoder.append(
                    _latest_encoder(self.backbone, self.preprocessing.size, readouts, self.hardware)
                )
        return self._encoder[0]

    def check_room(self, examples: int) -> None:
        check_example_count(self.name, self.method, examples)

    def copies_for(self, class_size: int) -> int:
        if isinstance(self.method, Auto):
            return len(COPIES) if find_preset(self.preset).turns_examples else 1
        return len(COPIES) if self.adapts and class_size == 1 else 1

    def encode(self, images: Iterable[ImageInput], copies: int = 1) -> Iterator[Embedded]:
        """One result for each image, in order. A file that has been seen before is not decoded."""
        made_with = (self.backbone.sha256, self.settings.readouts, self.preprocessing, self.hardware)
        waiting: deque[tuple[ImageInput, Key | None, tuple[str, list[np.ndarray]] | None]] = deque()
        versions = (STORE_VERSION, GRAPH_VERSION, DECODER_VERSION)
        with open_feature_cache((*made_with, copies, *versions), self.caches) as store:

            def unseen() -> Iterator[ImageInput | None]:
                for image in images:
                    key = store.key(image)
                    waiting.append((image, key, known := store.read(key)))
                    yield None if known else _checked(image)

            for encoded in self.encoder().encode(unseen(), self.preprocessing):
                image, key, known = waiting.popleft()
                if known:
                    yield Embedded(image, *known)
                elif encoded.pixels is None:
                    yield Embedded(image, "", [], encoded.error)
                else:
                    turned = self.encoder().run(turn(encoded.pixels) for turn in COPIES[1:copies])
                    embedded = Embedded(image, encoded.digest, stacked([encoded.features, *turned]))
                    if not encoded.unused_pages:  # so that every run names them
                        store.write(key, embedded.digest, embedded.features)
                    yield embedded


def stacked(outputs: Iterable[list[np.ndarray]]) -> list[np.ndarray]:
    """The encoder's outputs for some pictures, as one float16 array for each of a model's readouts."""
    return [to_half(np.stack(arrays)) for arrays in list(zip(*outputs, strict=True))[:-1]]


def _suitable_precision(hardware: Hardware, quantises: bool, saved: Settings | None) -> str:
    """A saved classifier keeps to its examples' arithmetic as far as this machine allows."""
    if saved and saved.precision == "float32":
        return "float32"  # it can be had everywhere, and gives the very same scores
    # bfloat16 is the sign of a CPU whose int8 is fast: with AVX2 alone it is slower than float32.
    wants_int8 = saved.precision == "int8" if saved else quantises and hardware.precision == "bfloat16"
    if wants_int8 and hardware.runtime == "openvino":
        return "int8"
    if hardware.precision == "float32" and hardware.device.startswith("cuda"):
        return "float16"  # cards from before bfloat16
    return hardware.precision


def _checked(image: ImageInput) -> ImageInput:
    if image is None:  # the encoder would take it for an image to pass over
        raise FewsightError("Images must be paths, PIL images or arrays, not None.")
    return image
