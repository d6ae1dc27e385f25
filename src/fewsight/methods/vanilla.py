"""The control: the cosine between a query's final CLS token and each class's mean."""

from timm.models import VisionTransformer
from torch import Tensor

from fewsight.encoder.tokens import Tokens
from fewsight.methods.cls_row import ClsRow
from fewsight.methods.token_method import TokenMethod, class_means, cosines


class Vanilla(TokenMethod):
    own_blocks = 1  # only its CLS row is needed, which costs far less than the block

    def __init__(self, vit: VisionTransformer, scale: float = 5.0) -> None:
        """Set up the method.

        scale: multiplies the cosine; the same as IMAformer's, for a fair comparison.
        """
        super().__init__(vit)
        self.scale = scale
        self.cls_row = ClsRow(vit.blocks[-1], vit.norm)

    def final_cls(self, tokens: Tokens) -> Tensor:
        return self.cls_row.attend(tokens.cls[:, None], tokens)[:, 0]  # (B, D)

    def absorb(self, support: Tokens, labels: Tensor) -> Tensor:
        return class_means(self.final_cls(support), labels)

    def score(self, absorbed: Tensor, queries: Tokens) -> Tensor:
        return self.scale * cosines(self.final_cls(queries), absorbed)
