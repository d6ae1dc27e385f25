"""An audit's result in words."""

import math

from fewsight.classifier.analysis.audit import AuditResult


def summary(result: AuditResult) -> str:
    """Give each figure with a few words on what it means."""
    value, low, high = (100 * share for share in result.accuracy)
    limits = f"{math.floor(10 * low + 1e-9) / 10:.1f}% to {math.ceil(10 * high - 1e-9) / 10:.1f}%"
    sections = [
        [
            f"Checked {result.checked:,} of {result.images:,} images. "
            "Ranges like these hold the true figure in 95 of 100 audits.",
            f"Accuracy, the share of all the images that are labelled right: {value:.1f}% ({limits}).",
        ],
        _counts(result),
        [_acceptance(result), *_next_steps(result)],
    ]
    return "\n\n".join("\n".join(section) for section in sections)


def _counts(result: AuditResult) -> list[str]:
    width = max(len(f"{result.images:,}"), len("Count"))
    rows = [
        f"  {value:{width},}  {low:{width},} to {high:<{width},}  {label}"
        for label, (value, low, high) in sorted(result.counts.items(), key=lambda item: -item[1].value)
    ]
    heading = f"  {'Count':>{width}}  {'Range':^{2 * width + 4}}  Class"
    return ["How many images each class truly has, allowing for wrong labels:", heading, *rows]


def _acceptance(result: AuditResult) -> str:
    rate, threshold, images = result.accept
    claim = f"at least {100 * rate:g}% right"
    if threshold is None:
        return f"Safe to accept unseen: none. The checks cannot show that even the surest labels are {claim}."
    return (
        f"Safe to accept unseen: the {images:,} labels with a confidence of {threshold:g} or more that are "
        f"not marked unknown. The checks show, with 95% certainty, that as a group they are {claim}."
    )


def _next_steps(result: AuditResult) -> list[str]:
    if result.skipped:
        return [
            f"Images in the sample that have no answer: {result.skipped:,}. The ranges allow for the worst "
            "in each, so answering them narrows the ranges most."
        ]
    return [f"About {result.more_checks:,} more checks would halve the ranges."] * bool(result.more_checks)
