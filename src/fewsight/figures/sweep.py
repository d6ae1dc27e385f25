"""Accuracy against a swept setting."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from fewsight.benchmark.run import Record
from fewsight.figures.canvas import literal


def sweep_figure(records: Sequence[Record], name: str) -> Figure:
    """Draw a panel for each number of shots. A method that the sweep does not touch is a level line."""
    shots = list(dict.fromkeys(record["shots"] for record in records))
    values = list(dict.fromkeys(record["swept"][name] for record in records if record["swept"]))
    ordered = not isinstance(values[0], str)
    figure = Figure((5 * len(shots), 3.8), layout="constrained")
    for axes, k in zip(figure.subplots(1, len(shots), squeeze=False)[0], shots, strict=True):
        series: dict[str, list[Record]] = {}
        for record in (record for record in records if record["shots"] == k):
            swept_method = "" if name == "method" else record["method"]
            series.setdefault(swept_method if record["swept"] else record["label"], []).append(record)
        for colour, (method, points) in enumerate(series.items()):
            means, intervals = [p["accuracy"] for p in points], [p["ci95"] or 0 for p in points]
            if points[0]["swept"]:
                style = f"C{colour}o{'-' if ordered else ''}"
                places = [values.index(point["swept"][name]) for point in points]
                axes.errorbar(places, means, intervals, fmt=style, capsize=3, label=method)
            else:
                axes.axhline(means[0], color=f"C{colour}", linestyle="--", label=method)
        labels = [literal(value) for value in values]
        axes.set_xticks(range(len(values)), labels, rotation=15 if len("".join(labels)) > 40 else 0)
        axes.set(
            title=f"{k}-shot",
            xlabel=name,
            ylabel="Accuracy, % (95% interval)",
            xlim=(-0.5, len(values) - 0.5),
        )
        axes.grid(axis="y", alpha=0.3)
        if any(series):
            axes.legend(frameon=False)
    return figure
