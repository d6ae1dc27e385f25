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
    control: list[list[float]] = field(default_factory=list)  # untrained Vanilla's, with `vanilla_floor`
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
        if self.after and self._merit(by_episode) <= self._merit(self.after):
            return False
        self.after = by_episode
        if self._reaches_control(self.after) and self._merit(self.after) > self._merit(self.before):
            self.kept_step = self.step
        return self.kept_step == self.step

    def _reaches_control(self, accuracies: list[list[float]]) -> bool:
        return not self.control or bool(np.all(np.mean(accuracies, 1) >= np.mean(self.control, 1)))

    def _merit(self, accuracies: list[list[float]]) -> tuple[bool, float]:
        return self._reaches_control(accuracies), float(np.mean(accuracies))

    @property
    def keeps_vanilla(self) -> bool:
        """Tell whether the method has not reached untrained Vanilla, which the run then holds instead."""
        return not self.kept_step and not self._reaches_control(self.before)

    @property
    def kept(self) -> list[Estimate]:
        rows = self.after if self.kept_step else self.control if self.keeps_vanilla else self.before
        return [estimate(np.array(row)) for row in rows]

    def latest(self) -> str:
        accuracies = zip(self.shots, self.validations[-1]["accuracy"], strict=True)
        return f"Step {self.step}, validation: " + ", ".join(
            f"{value:.2f}% at {k}-shot" for k, value in accuracies
        )

    def summary(self) -> str:
        kept = "The weights kept are "
        kept += f"those after step {self.kept_step}" if self.kept_step else "the starting ones"
        if self.keeps_vanilla:
            kept += (
                ", and the run's method is vanilla, as training did not reach its accuracy. "
                "To keep the method whatever it scores, train with --set vanilla_floor=false."
            )
        else:
            kept += ": training did not help." if self.after and not self.kept_step else "."
        if not self.after:
            return f"{kept} No trained weights were validated."
        lines = [f"Accuracy in % on the same {len(self.before[0])} validation episodes:"]
        for row, shots in enumerate(self.shots):
            before, after = np.array(self.before[row]), np.array(self.after[row])
            control = f"; untrained vanilla {estimate(np.array(self.control[row]))}" if self.control else ""
            lines.append(
                f"  {shots}-shot: before {estimate(before)}, after {estimate(after)}, "
                f"paired change {estimate(after - before):+}{control}"
            )
        return "\n".join([*lines, kept])

    def as_json(self) -> str:
        return json.dumps(vars(self))
