"""Few-shot accuracy of weights that are still in training, always on the same episodes."""

from collections.abc import Iterator, Sequence

import numpy as np

from fewsight.encoder import Backbone, all_tokens
from fewsight.encoder.eager import EagerRuntime
from fewsight.encoder.graph import Graph
from fewsight.encoder.vit import Network
from fewsight.episodes.data import ImageSet
from fewsight.episodes.evaluation import episode_accuracies
from fewsight.episodes.sampling import EpisodeShape, Sampler
from fewsight.features.stored_features import StoredFeatures
from fewsight.features.stored_readouts import StoredReadouts
from fewsight.features.token_store import TokenFolder, TokenStore, open_store
from fewsight.images import Preprocessing
from fewsight.images.prefetch import each_readable
from fewsight.methods.token_method import TokenMethod
from fewsight.training.process_group import ProcessGroup
from fewsight.training.recipe import Recipe

HALF_LIMIT = np.finfo(np.float16).max


class Validation:
    """Measures few-shot accuracy during training. Each process takes its share of the episodes."""

    def __init__(
        self,
        images: ImageSet,
        recipe: Recipe,
        preprocessing: Preprocessing,
        group: ProcessGroup,
        store: TokenStore,
    ) -> None:
        self._sampler = Sampler(
            images.classes, EpisodeShape(recipe.ways, max(recipe.shots), recipe.queries), seed=0
        )
        self._shots, self._preprocessing, self._group, self._store = recipe.shots, preprocessing, group, store
        self._episodes = np.array_split(np.arange(recipe.validation_episodes), group.world_size)[
            group.rank
        ].tolist()
        self._images = self._sampler.images_in(self._episodes)
        self._tokens: StoredFeatures | None = None
        self._blocks_left: int | None = None

    def start_from_tokens(self, backbone: Backbone, blocks_left: int) -> None:
        """Validate from stored tokens, as all but the last `blocks_left` blocks are frozen."""
        settings = (backbone, self._preprocessing, self._group.hardware, self._store)
        self._tokens = StoredFeatures(self._images, [all_tokens(blocks_left)], *settings)
        self._blocks_left = blocks_left

    def __call__(self, network: Network, method: TokenMethod) -> np.ndarray:
        """Return the percent correct: (shots, episodes)."""
        readout = method.eval().readout
        runtime = EagerRuntime(Graph(network, [readout], self._blocks_left), self._group.hardware)

        def encode(numbers: Sequence[int]) -> Iterator[list[np.ndarray]]:
            # A model that has diverged should score badly, not stop the run.
            return (
                [np.nan_to_num(rows).clip(-HALF_LIMIT, HALF_LIMIT)]
                for (rows,) in runtime.run_all(self._inputs(numbers))
            )

        with open_store(self._store.cap / 1e9, keep=False) as scratch:
            features: StoredReadouts | StoredFeatures
            if self._tokens and readout == all_tokens(self._blocks_left or 0):
                features = self._tokens
            else:
                names = {number: str(number) for number in self._images}
                features = StoredReadouts(names, {readout: TokenFolder(scratch.root)}, [readout], encode)
                features.fill(scratch, in_use=set())
            share = episode_accuracies([method], features.load, self._sampler, self._shots, self._episodes)[0]
        return np.concatenate(self._group.all_gather(share), axis=1)

    def _inputs(self, numbers: Sequence[int]) -> Iterator[np.ndarray]:
        if self._tokens:
            yield from (rows[0] for number in numbers for rows in self._tokens.load([number]).values())
        else:
            yield from each_readable((self._images[number] for number in numbers), self._preprocessing)
