"""A training run's curves."""

import numpy as np
from matplotlib.figure import Figure

from fewsight.training.metrics import Metrics

TITLES = {"loss": "Training loss", "spread": "Spread of the CLS tokens (0 is collapse)"}


def curves_figure(metrics: Metrics) -> Figure:
    names = [name for name in TITLES if name in metrics.curves]
    count = max(1, len(names) + bool(metrics.validations))
    figure = Figure((4.6 * count, 3.6), layout="constrained")
    panels = figure.subplots(1, count, squeeze=False)[0]
    for axes, name in zip(panels, names, strict=False):
        values = np.array(metrics.curves[name])
        steps, window = np.arange(1, len(values) + 1), max(1, len(values) // 20)
        axes.plot(steps, values, color="C0", alpha=0.2, linewidth=0.8)
        axes.plot(
            *(np.convolve(row, np.ones(window) / window, "valid") for row in (steps, values)), color="C0"
        )
        axes.set(title=TITLES[name], xlabel="Step")
    if metrics.validations:
        axes, at = panels[-1], [validation["step"] for validation in metrics.validations]
        for column, shots in enumerate(metrics.shots):
            means = [validation["accuracy"][column] for validation in metrics.validations]
            intervals = [validation["ci95"][column] or 0 for validation in metrics.validations]
            axes.errorbar(at, means, intervals, fmt="o-", capsize=3, label=f"{shots}-shot")
        axes.axvline(metrics.kept_step, color="grey", linestyle=":", label="kept")
        axes.set(title="Validation accuracy, %", xlabel="Step")
        axes.legend(frameon=False)
    return figure
