"""Each method transcribed step by step from its paper, with no shortcut. Slow on purpose.

support, queries: (B, 3, H, W) normalised images. Each function gives (Q, N) scores.
"""

from functools import partial

import torch
from timm.models.vision_transformer import Block
from torch.func import functional_call
from torch.nn.functional import cosine_similarity, cross_entropy, gelu, layer_norm, linear


def run_blocks(vit, images, depth):
    tokens = vit.norm_pre(vit._pos_embed(vit.patch_embed(images)))
    return vit.blocks[:depth](tokens)


def prototypes_of(tokens, labels):
    return [tokens[labels == label].mean(0) for label in range(labels.max() + 1)]


def table(rows):
    return torch.stack([torch.stack(row) for row in rows])


def imaformer(vit, support, labels, queries, scale=5.0, block="last", pool="none", head=None):
    if block == "added":
        added = Block(vit.embed_dim, vit.blocks[0].attn.num_heads, qkv_bias=True)
        weights = {name.removeprefix("added."): value for name, value in head.items()}
        support, queries = vit.forward_features(support), vit.forward_features(queries)
        last_step = partial(functional_call, added, weights)
    else:
        before = -1 if block == "last" else block - 1
        support, queries = run_blocks(vit, support, before), run_blocks(vit, queries, before)
        last_step = torch.nn.Sequential(vit.blocks[before:], vit.norm)
    return imaformer_on_tokens(vit, support, labels, queries, scale, last_step, pool)


def imaformer_on_tokens(vit, support, labels, queries, scale=5.0, last_step=None, pool="none"):
    prototypes = prototypes_of(support, labels)

    def final_cls(pairs):
        sequences = torch.stack(
            [torch.cat([cls_owner[:1], patch_owner[1:]]) for cls_owner, patch_owner in pairs]
        )
        return (last_step(sequences) if last_step else vit.norm(vit.blocks[-1](sequences)))[:, 0]

    rows = []
    for query in queries:
        seen = {"none": [query], "queries": queries, "examples": support}[pool]
        p = [final_cls([(prototype, image) for image in seen]) for prototype in prototypes]
        q = final_cls([(query, prototype) for prototype in prototypes])
        rows.append([scale * cosine_similarity(q[:, None], p_j[None], -1).mean() for p_j in p])
    return table(rows)


def vanilla(vit, support, labels, queries, scale=5.0):
    means = prototypes_of(vit.forward_features(support)[:, 0], labels)
    return table(
        [[scale * cosine_similarity(q, m, 0) for m in means] for q in vit.forward_features(queries)[:, 0]]
    )


def ranked(vit, image, m, ranking):
    """The positions of an image's first m patches."""
    cls, patches = image[0].detach(), image[vit.num_prefix_tokens :].detach()
    distance = {
        "cosine": lambda patch: -cosine_similarity(patch, cls, 0),
        "dot": lambda patch: -patch.dot(cls),
        "manhattan": lambda patch: (patch - cls).abs().sum(),
        "euclidean": lambda patch: (patch - cls).square().sum().sqrt(),
    }[ranking]
    return sorted(range(len(patches)), key=lambda position: float(distance(patches[position])))[:m]


def selected(vit, image, m, ranking, judged=None):
    prefix = vit.num_prefix_tokens
    return torch.cat(
        [image[:prefix], image[prefix:][ranked(vit, image if judged is None else judged, m, ranking)]]
    )


def mlp(head, name, values):
    hidden = gelu(linear(values, head[f"{name}.fc1.weight"], head[f"{name}.fc1.bias"]))
    return linear(hidden, head[f"{name}.fc2.weight"], head[f"{name}.fc2.bias"])


def cpes(vit, support, labels, queries, m, ranking, depth, scale, adapter=False, head=None):
    early = depth < len(vit.blocks)

    def final_tokens(images):
        if not early:
            return vit.forward_features(images)
        kept = [selected(vit, image, m, ranking, vit.norm(image)) for image in run_blocks(vit, images, depth)]
        return vit.norm(vit.blocks[depth:](torch.stack(kept)))

    def fused(image):
        kept = image if early else selected(vit, image, m, ranking)
        patches = kept[vit.num_prefix_tokens :] + 2 * kept[0]
        return (
            patches + linear(patches, head["correction.weight"], head["correction.bias"])
            if adapter
            else patches
        )

    def score(query, prototype):
        if m == 0:
            return scale * cosine_similarity(query[0], prototype[0], 0)
        similarities = cosine_similarity(fused(query)[:, None], fused(prototype)[None], 2) ** 2
        return mlp(head, "scorer", similarities.flatten())[0] if head else similarities.mean()

    prototypes = prototypes_of(final_tokens(support), labels)
    return table([[score(query, prototype) for prototype in prototypes] for query in final_tokens(queries)])


def cpea(vit, support, labels, queries, head, m=None, ranking=None):
    def class_aware(image):
        image = image if m is None else selected(vit, image, m, ranking)
        x = torch.cat([image[:1], image[vit.num_prefix_tokens :]])
        y = x + mlp(head, "adapter", x.mean(0))
        y = layer_norm(y, y.shape[1:], head["adapter_norm.weight"], head["adapter_norm.bias"], 1e-5)
        return y[1:] + 2 * y[0]

    def normalised(z):
        z = z / z.norm(dim=1, keepdim=True)
        return z - z.mean(1, keepdim=True)

    classes = prototypes_of(
        torch.stack([class_aware(image) for image in vit.forward_features(support)]), labels
    )
    return table(
        [
            [
                mlp(head, "scorer", ((normalised(z) @ normalised(class_aware(query)).T) ** 2).flatten())[0]
                for z in classes
            ]
            for query in vit.forward_features(queries)
        ]
    )


def fewture(vit, support, labels, queries, head, steps, m=None, ranking=None):
    """For even classes, with the support images in the order in which their patches are numbered."""
    tau, ways, grid = head["log_temperature"].exp(), int(labels.max()) + 1, vit.patch_embed.num_patches

    def patches_of(images):
        tokens = vit.forward_features(images)
        positions = torch.tensor(
            [ranked(vit, image, m, ranking) if m else list(range(grid)) for image in tokens]
        )
        patches = [
            image[vit.num_prefix_tokens :][kept] for image, kept in zip(tokens, positions, strict=True)
        ]
        return torch.stack(patches), positions

    patches, positions = patches_of(support)
    flat = patches.flatten(0, 1)
    image_of = torch.arange(len(support)).repeat_interleave(patches.shape[1])
    index = image_of * grid + positions.flatten()

    def logits(c, v, tau):  # c: (s, q, j)
        terms = (c + v[:, None, None]) / tau
        return torch.stack([terms[labels[image_of] == n].logsumexp((0, 2)) for n in range(ways)], 1)

    masked = image_of[:, None] == image_of if len(support) > ways else (index[:, None] - index).abs() <= 4
    c = cosine_similarity(flat[:, None, None], patches[None], 3).detach()
    c = c - 100 * masked.view(c.shape)
    v = torch.zeros(len(flat), requires_grad=True)
    optimiser = torch.optim.SGD([v], lr=0.1)
    for _ in range(steps):
        optimiser.zero_grad()
        cross_entropy(logits(c, v, tau.detach()), labels).backward()
        optimiser.step()
    return logits(cosine_similarity(flat[:, None, None], patches_of(queries)[0][None], 3), v.detach(), tau)
