"""The figures of the IMAformer and CPES papers, each made from one seeded episode."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from fewsight.encoder import Backbone, Encoder, Hardware, all_tokens
from fewsight.encoder.tokens import Tokens, Trunk, final_norm
from fewsight.encoder.vit import load_network
from fewsight.episodes.data import ImageSet
from fewsight.episodes.sampling import EpisodeShape, Sampler
from fewsight.errors import FewsightError
from fewsight.figures.canvas import literal
from fewsight.images.prefetch import each_readable
from fewsight.methods import check_options
from fewsight.methods.registry import on_network
from fewsight.methods.token_method import unit


class Shown(NamedTuple):
    """One episode, its support images first."""

    pixels: np.ndarray  # (B, H, W, 3)
    tokens: Tensor  # (B, T, D)
    labels: Tensor  # (B,)
    support: int
    names: list[str]


def paper_figure(
    name: str,
    images: ImageSet,
    shape: EpisodeShape,
    seed: int,
    options: Mapping[str, Any],
    backbone: Backbone,
    transform: str | None,
    hardware: Hardware,
) -> Figure:
    method_name, draw, uses_queries = FIGURES[name]
    check_options(method_name, options)
    preprocessing = backbone.preprocessing(transform)
    sampler = Sampler(
        images.classes, shape if uses_queries else EpisodeShape(shape.ways, shape.shots, 1), seed
    )
    network = load_network(backbone, preprocessing.size)
    method: Any = on_network(method_name, options, backbone, network, in_episodes=True).eval()
    if method.needs_training and not method.head_parameters():
        raise FewsightError("With block=added the figure needs a run that was trained so, as --backbone.")
    if method_name == "cpes" and method.m == 0:
        raise FewsightError("With m=0 no patch is kept, so there is nothing to draw.")

    episode, sampled = sampler.episode(0), sampler.images_in([0])
    numbers = episode.numbers if uses_queries else episode.support
    depth = len(method.vit.blocks)
    blocks_left = depth - method.depth if method_name == "cpes" else method.own_blocks
    encoder = Encoder(backbone, preprocessing.size, [all_tokens(blocks_left)], hardware)
    pixels = list(each_readable((sampled[n] for n in numbers), preprocessing.fitted_to(sampled.values())))
    classes = list(images.classes)
    shown = Shown(
        np.array(pixels),
        torch.from_numpy(np.array([tokens for (tokens,) in filter(None, encoder.run(pixels))])),
        torch.from_numpy(np.concatenate([episode.support_labels, episode.query_labels])[: len(numbers)]),
        len(episode.support),
        [literal(classes[place]) for place in sampler.classes_in(episode)],
    )
    with torch.no_grad():
        return draw(method, shown)


def masked_patches(cpes: Any, shown: Shown) -> Figure:
    """Draw each image beside a copy in which the patches that CPES drops are masked."""
    kept = cpes.selection.positions(final_norm(cpes.vit, cpes.tokens(shown.tokens)))
    rows, columns = cpes.vit.patch_embed.grid_size
    height, width = cpes.vit.patch_embed.patch_size
    ways, shots = len(shown.names), min(shown.support // len(shown.names), 4)
    figure = Figure((3 * shots + 0.4, 1.55 * ways + 0.5), layout="constrained")
    figure.suptitle(
        f"CPES keeps {cpes.m} of {rows * columns} patches by {cpes.ranking}, and drops the dark ones"
    )
    for index, axes in enumerate(figure.subplots(ways, shots, squeeze=False).T.flat):
        picture = shown.pixels[index, : rows * height, : columns * width]
        visible = np.isin(np.arange(rows * columns), kept[index]).reshape(rows, columns)
        masked = np.where(visible.repeat(height, 0).repeat(width, 1)[..., None], picture, picture // 8)
        axes.imshow(np.concatenate([picture, masked], axis=1))
        axes.set(xticks=[], yticks=[])
        if index < ways:
            axes.set_ylabel(shown.names[index], fontsize=8)
    return figure


def patch_embeddings(cpes: Any, shown: Shown) -> Figure:
    """Plot the examples' patches, all of them and only those that CPES keeps."""
    tokens = final_norm(cpes.vit, cpes.tokens(shown.tokens))
    views: dict[str, Tokens] = {
        "All patches": tokens,
        f"With selection (m = {cpes.m})": cpes.selection(tokens),
    }
    points = {title: view.patches.flatten(0, 1) for title, view in views.items()}
    labels = [shown.labels.repeat_interleave(view.patches.shape[1]) for view in views.values()]
    return _scatter_plots(points, labels, shown.names, size=4)


def query_embeddings(imaformer: Any, shown: Shown) -> Figure:
    """Plot the queries' final CLS tokens without the swap, and their mean over the classes with it."""
    vit, support = imaformer.vit, shown.support
    queries, labels = shown.tokens[support:], shown.labels[support:]
    before = final_norm(
        vit, Trunk(vit, queries, len(vit.blocks) - imaformer.own_blocks).at(len(vit.blocks))
    ).cls
    prototypes = imaformer.absorb(imaformer.tokens(shown.tokens[:support]), shown.labels[:support])
    after = imaformer.queries_seeing_classes(prototypes, imaformer.tokens(queries)).mean(1)
    points = {"Before mutual attention": before, "After mutual attention": after}
    return _scatter_plots(points, [labels, labels], shown.names, size=28)


def _scatter_plots(
    points: Mapping[str, Tensor], labels: Sequence[Tensor], names: list[str], size: int
) -> Figure:
    figure = Figure((10, 5), layout="constrained")
    axes: Axes
    for axes, (title, vectors), owners in zip(figure.subplots(1, 2), points.items(), labels, strict=True):
        flat = principal_plane(unit(vectors))
        for label, name in enumerate(names):
            dots = flat[owners == label].numpy().T
            axes.scatter(*dots, s=size, alpha=0.75, linewidths=0, label=f" {name}")  # "_x" would be hidden
        axes.set(
            title=title, xticks=[], yticks=[], xlabel="Principal component 1", ylabel="Principal component 2"
        )
    handles = axes.get_legend_handles_labels()
    figure.legend(
        *handles, loc="outside lower center", ncols=3, frameon=False, markerscale=(50 / size) ** 0.5
    )
    return figure


def principal_plane(vectors: Tensor) -> Tensor:
    centred = vectors - vectors.mean(0)
    return centred @ torch.linalg.svd(centred, full_matrices=False).Vh[:2].T  # (points, 2)


# For each figure: its method, what draws it, and whether it needs the episode's queries.
FIGURES: dict[str, tuple[str, Callable[[Any, Shown], Figure], bool]] = {
    "masked-patches": ("cpes", masked_patches, False),
    "patch-embeddings": ("cpes", patch_embeddings, False),
    "query-embeddings": ("imaformer", query_embeddings, True),
}
