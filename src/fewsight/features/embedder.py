"""Images to features by name, from one or several backbones, with each image decoded at most once."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple, Protocol

import numpy as np

from fewsight.encoder.text import encode_texts, has_text_side
from fewsight.errors import FewsightError
from fewsight.features.cache import FeatureCache, HashedFile, open_feature_cache
from fewsight.features.extractor import Extractor, FeatureSpec
from fewsight.images import ImageInput, Preprocessing, UnreadableImage, decode_ahead
from fewsight.streams import batchwise, paired

IMAGES_AT_ONCE = 16  # for work in NumPy between the encoders
# The copies of an example, in the order that `Blend` expects.
COPIES: tuple[Callable[[np.ndarray], np.ndarray], ...] = (np.asarray, np.fliplr, np.rot90, np.flipud)


class Embedded(NamedTuple):
    """An image with its features, or with the reason that it has none."""

    source: ImageInput
    digest: str = ""  # the picture's identity
    features: Mapping[str, np.ndarray] = MappingProxyType({})  # each is (copies, ...), in float16
    error: UnreadableImage | None = None
    # These two are kept only while the image is on its way through the backbones.
    pixels: Mapping[int, np.ndarray] | None = None  # by size
    file: HashedFile | None = None


class FeatureSource(Protocol):
    """Something that turns pixels of one size into named features."""

    @property
    def size(self) -> int: ...

    def cache_key(self, preprocessing: Preprocessing) -> str | None:
        """Hash all that decides the features, or give None if they are not to be kept."""

    def run(self, pictures: Iterable[np.ndarray | None]) -> Iterator[dict[str, np.ndarray] | None]: ...


@dataclass(frozen=True)
class Embedder:
    extractors: tuple[Extractor, ...]  # the first is the quick one
    preprocessing: Preprocessing
    caches: bool
    # By digest, all the features of some pictures that were encoded a moment ago, with or without a cache.
    known: Mapping[str, Mapping[str, np.ndarray]] = field(default_factory=dict)

    @property
    def specs(self) -> tuple[FeatureSpec, ...]:
        return tuple(extractor.spec(self.preprocessing) for extractor in self.extractors)

    @cached_property
    def text_extractor(self) -> Extractor | None:
        """Find the extractor whose backbone can also embed text, if there is one."""
        return next((each for each in self.extractors if has_text_side(each.backbone)), None)

    def embed(
        self,
        images: Iterable[ImageInput],
        copies: int = 1,
        needs_all: Callable[[list[Embedded]], Iterable[bool]] | None = None,
        more: Sequence[FeatureSource] = (),
    ) -> Iterator[Embedded]:
        """Yield one result for each image, in order. A file that has been seen before is not decoded.

        needs_all: tells, from the first backbone's features, which images also need the others'.
        more: further features, of the original alone.
        """
        sizes = {source.size for source in (*self.extractors, *more)} - {self.preprocessing.size}
        with open_feature_cache(self.caches) as cache:
            stream: Iterator[Embedded] = (Embedded(_checked(i), file=cache.hashed(i)) for i in images)
            for extractor in self.extractors:
                if needs_all and extractor.prefix:
                    asked = paired(stream, readable, batchwise(needs_all, IMAGES_AT_ONCE))
                else:
                    asked = ((image, not image.error) for image in stream)
                stream = self._extended(asked, extractor, copies, sorted(sizes), cache)
            for source in more:
                asked = ((image, not image.error) for image in stream)
                stream = self._extended(asked, source, 1, sorted(sizes), cache)
            for image in stream:
                yield Embedded(image.source, image.digest, dict(image.features), image.error)

    def first_alone(self) -> "Embedder":
        """Give the embedder that runs only the first backbone."""
        return replace(self, extractors=self.extractors[:1])

    def is_complete(self, image: Embedded) -> bool:
        """Tell whether an image has every backbone's features."""
        return all(extractor.names[0] in image.features for extractor in self.extractors)

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Embed texts as (T, D), for comparing with the pooled descriptor of `text_extractor`."""
        assert self.text_extractor
        backbone, hardware = self.text_extractor.backbone, self.text_extractor.hardware
        spec = FeatureSpec(backbone.name, backbone.sha256, 0, ("text",), Preprocessing(), hardware.precision)
        key = spec.key(hardware.runtime)
        with open_feature_cache(self.caches) as cache:
            found = {text: entry[1]["text"] for text in texts if (entry := cache.read(key, ascii(text)))}
            if missing := [text for text in dict.fromkeys(texts) if text not in found]:
                found |= dict(zip(missing, encode_texts(backbone, missing, hardware), strict=True))
                for text in missing:
                    cache.write(key, ascii(text), "text", {"text": found[text]})
        return np.stack([found[text] for text in texts])

    def _extended(
        self,
        asked: Iterable[tuple[Embedded, object]],
        source: FeatureSource,
        copies: int,
        other_sizes: list[int],
        cache: FeatureCache,
    ) -> Iterator[Embedded]:
        """Add one source's features to the images that come with a true value."""
        key = (own_key := source.cache_key(self.preprocessing)) and f"{own_key} {copies}"
        known = self.known if copies == 1 and source in self.extractors else {}

        def looked_up() -> Iterator[tuple[Embedded, bool]]:
            for image, is_wanted in asked:
                if is_wanted and key and image.file and (entry := cache.read(key, image.file.sha256)):
                    yield image._replace(digest=entry[0], features={**image.features, **entry[1]}), False
                else:
                    yield image, bool(is_wanted)

        def pixels(pair: tuple[Embedded, bool]) -> np.ndarray | None:
            image, is_missing = pair
            return (
                image.pixels[source.size]
                if is_missing and image.pixels and image.digest not in known
                else None
            )

        for (image, is_missing), original in paired(
            self._decoded(looked_up(), other_sizes), pixels, source.run
        ):
            if original and image.pixels:
                turned = source.run(turn(image.pixels[source.size]) for turn in COPIES[1:copies])
                every = [original, *filter(None, turned)]
                features = {name: np.stack([copy[name] for copy in every]) for name in original}
                # A file that changed between hashing and decoding would be kept under its earlier content.
                if key and image.file and image.file.is_unchanged():
                    cache.write(key, image.file.sha256, image.digest, features)
                image = image._replace(features={**image.features, **features})
            elif is_missing and image.digest in known:
                image = image._replace(features={**image.features, **known[image.digest]})
            yield image

    def _decoded(
        self, pairs: Iterable[tuple[Embedded, bool]], other_sizes: list[int]
    ) -> Iterator[tuple[Embedded, bool]]:
        """Decode, at every size that is needed, the images that come with True and have no pixels yet."""
        for (image, is_missing), decoded in paired(
            pairs,
            lambda pair: pair[0].source if pair[1] and not pair[0].pixels else None,
            lambda sources: decode_ahead(sources, self.preprocessing, other_sizes),
        ):
            if decoded.error:
                image = Embedded(image.source, error=decoded.error)
            elif decoded.pixels is not None:
                file = None if decoded.unused_pages else image.file  # uncached, so that every run names them
                pixels = {self.preprocessing.size: decoded.pixels, **decoded.other_sizes}
                image = image._replace(digest=decoded.digest, pixels=pixels, file=file)
            yield image, is_missing


def readable(image: Embedded) -> Embedded | None:
    return None if image.error else image


def stacked(features: Sequence[Mapping[str, np.ndarray]], names: Iterable[str]) -> dict[str, np.ndarray]:
    """Stack these features of some images, without their copies, as (images, ...) each."""
    return {name: np.stack([each[name][0] for each in features]) for name in names}


def _checked(image: ImageInput) -> ImageInput:
    if image is None:  # the decoder would take it for an image to pass over
        raise FewsightError("Images must be paths, PIL images or arrays, not None.")
    return image
