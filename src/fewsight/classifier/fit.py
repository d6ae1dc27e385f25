"""All that fitting gives, and how its parts make an answer. The ONNX export runs this same code in torch."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from fewsight.classifier.calibration import sigmoid
from fewsight.classifier.defects import DefectHead
from fewsight.classifier.examples import Label
from fewsight.classifier.heads import Cascade
from fewsight.classifier.shares import weighted
from fewsight.methods.groups import Groups

TINY = 1e-6


class Answers(NamedTuple):
    probabilities: Any  # (Q, N), as if the classes were equally common. The largest is the label.
    novelty: Any  # (Q,)
    confidences: Any  # (Q, N): the chance that each label would be right
    defect: Any  # (Q,): the chance of any defect, or None


@dataclass(frozen=True)
class Fit:
    """All that fitting gives. A saved classifier holds it."""

    classes: list[Label]  # in the order of the heads' columns: first the classes that have examples
    cascade: Cascade
    # For each example, the careful head's answer if it were left out: (S, classes with examples), and (S,).
    held_out_probabilities: np.ndarray
    held_out_novelty: np.ndarray
    groups: np.ndarray | None = None  # (S,): near copies have the same number
    shares: np.ndarray | None = None  # (N,): how common each class is, if that is known
    defects: DefectHead | None = None

    @property
    def near_copies(self) -> Groups:
        return Groups.of_one_each(len(self.held_out_novelty)) if self.groups is None else Groups(self.groups)

    def reordered(self, rows: np.ndarray) -> Self:
        """Give the fit for the same examples in another order."""
        return replace(
            self,
            held_out_probabilities=self.held_out_probabilities[rows],
            held_out_novelty=self.held_out_novelty[rows],
            groups=self.near_copies.numbers[rows],
        )

    def answers(self, probabilities: Any, novelty: Any, patches: Any = None, xp: Any = np) -> Answers:
        """Complete the cascade's answer with the class shares and, given patches, with defects."""
        confidences = probabilities if self.shares is None else weighted(probabilities, self.shares)
        if not (head := self.defects) or patches is None:
            return Answers(probabilities, novelty, confidences, None)
        scores, good = head.score(patches, novelty, xp), head.good
        faulty = confidences.sum(1) - confidences[:, good] + TINY
        # Known faults add to what the patches say. They cannot clear a part, which may have a new kind.
        defect = sigmoid(head.odds(scores) + xp.log(faulty / (confidences[:, good] + TINY)).clip(min=0), xp)
        kinds = confidences * (defect / faulty)[:, None]
        seems_good = probabilities[:, good] >= xp.amax(probabilities, 1)
        return Answers(
            probabilities,
            xp.where(seems_good, head.novelty(scores), novelty),
            xp.concatenate([kinds[:, :good], 1 - defect[:, None], kinds[:, good + 1 :]], 1),
            defect,
        )
