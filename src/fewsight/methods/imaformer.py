"""IMAformer (Jiang, Liu and He): queries and prototypes swap patches before the last block."""

from typing import NamedTuple

from timm.models import VisionTransformer
from torch import Tensor

from fewsight.encoder.tokens import Tokens
from fewsight.methods.cls_row import ClsRow, KeysAndValues
from fewsight.methods.token_method import TokenMethod, class_means, unit


class Prototypes(NamedTuple):
    cls: Tensor  # (N, D)
    context: KeysAndValues


class Imaformer(TokenMethod):
    own_blocks = 1
    untrained = "is then much less accurate than auto, and with DINOv2 little better than chance"

    def __init__(self, vit: VisionTransformer, scale: float = 5.0) -> None:
        """scale: multiplies the mean cosine. 5 at 5 ways is the paper's sum."""
        super().__init__(vit)
        self.scale = scale
        self.cls_row = ClsRow(vit)

    def absorb(self, support: Tokens, labels: Tensor) -> Prototypes:
        prototypes = self.tokens(class_means(support.sequence, labels))
        return Prototypes(prototypes.cls, self.cls_row.project(prototypes))

    def swap(self, prototypes: Prototypes, queries: Tokens) -> tuple[Tensor, Tensor]:
        """The paper's p_i and q_i for each query: (Q, N, D) each."""
        folds = self.cls_row.folds(len(prototypes.cls))
        context = queries if folds else self.cls_row.project(queries)
        classes_seeing_query = self.cls_row.attend(prototypes.cls[None], context)
        query_seeing_classes = self.cls_row.attend(queries.cls[None], prototypes.context).transpose(0, 1)
        return classes_seeing_query, query_seeing_classes

    def score(self, absorbed: Prototypes, queries: Tokens) -> Tensor:
        p, q = self.swap(absorbed, queries)
        # The mean over i of cos(q_i, p_j) is one dot product with the mean of the unit vectors.
        return self.scale * (unit(p.float()) * unit(q.float()).mean(1, keepdim=True)).sum(-1)
