"""What a run has measured so far."""

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fewsight.episodes.evaluation import Estimate, estimate


@dataclass
class Metrics:
    """A run's loss curves and validation accuracies, as metrics.json holds them."""

    shots: list[int]
    curves: dict[str, list[float]] = field(default_factory=dict)  # one value a step, such as "loss"
    validations: list[dict[str, Any]] = field(default_factory=list)  # step, and accuracy and ci95 by shots
    # Percent correct, [shots][episode], on the same validation episodes.
    before: list[list[float]] = field(default_factory=list)
    after: list[list[float]] = field(default_factory=list)
    kept_step: int = 0
    finished: bool = False

    @property
    def step(self) -> int:
        return len(self.curves.get("loss", ()))

    def add_step(self, **values: float) -> None:
        for name, value in values.items():
            self.curves.setdefault(name, []).append(float(f"{value:.5g}"))

    def add_validation(self, accuracies: np.ndarray) -> bool:
        """Record a validation, and return whether these weights are the best yet.

        accuracies: (shots, episodes).
        """
        means, intervals = zip(*map(estimate, accuracies), strict=True)
        self.validations.append({"step": self.step, "accuracy": means, "ci95": intervals})
        by_episode = accuracies.tolist()
        if not self.before:
            self.before = by_episode
            return True
        # `after` is the best of the trained models, even if it is no better than the start.
        if self.after and np.mean(by_episode) <= np.mean(self.after):
            return False
        self.after = by_episode
        if np.mean(self.after) > np.mean(self.before):
            self.kept_step = self.step
        return self.kept_step == self.step

    @property
    def kept(self) -> list[Estimate]:
        return [estimate(np.array(row)) for row in (self.after if self.kept_step else self.before)]

    def latest(self) -> str:
        accuracies = zip(self.shots, self.validations[-1]["accuracy"], strict=True)
        return f"Step {self.step}, validation: " + ", ".join(
            f"{value:.2f}% at {k}-shot" for k, value in accuracies
        )

    def summary(self) -> str:
        kept = f"those after step {self.kept_step}" if self.kept_step else "the starting ones"
        if not self.after:
            return f"The weights kept are {kept}. No trained weights were validated."
        lines = [f"Accuracy in % on the same {len(self.before[0])} validation episodes:"]
        for shots, before, after in zip(self.shots, self.before, self.after, strict=True):
            gain = estimate(np.subtract(after, before))
            lines.append(
                f"  {shots}-shot: before {estimate(np.array(before))}, after {estimate(np.array(after))}, "
                f"paired change {gain.mean:+.2f} ± {gain.ci95:.2f}"
            )
        return "\n".join(
            [*lines, f"The weights kept are {kept}{'' if self.kept_step else ': training did not help'}."]
        )

    def as_json(self) -> str:
        return json.dumps(vars(self))
