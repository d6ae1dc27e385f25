"""An evaluation, and the outcome of a job, in words."""

import shlex
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from fewsight.classifier.analysis.detection import Detection
from fewsight.classifier.analysis.evaluation import Answer, Evaluation
from fewsight.classifier.analysis.measures import Share
from fewsight.commands.predict import Tally
from fewsight.errors import class_listing, listing

MOST_LINES = 10  # in each list
MOST_CLASSES_IN_A_MATRIX = 20
DOUBTFUL_BELOW = 0.7  # a label's mean confidence


def tally_summary(tally: Tally, output: Path | None) -> str:
    """Say which labels were given, in words that do not pass for an estimate of the true counts."""
    given = [(label, count) for label, count in tally.labels.most_common() if label is not None]
    unknown = f"{tally.labels[None]} {'unknown' if tally.good is None else 'flagged'}" * bool(
        tally.labels[None]
    )
    parts = filter(None, [class_listing([f"{count} {label}" for label, count in given]), unknown])
    lines = [f"Labelled {tally.labels.total()}: {'; '.join(parts) or 'none'}."]
    if tally.good is not None:
        lines.append(
            f"Each image was compared with the good parts in '{tally.good}'. A flagged one is `unknown`."
        )
    doubtful = [
        f"about {right:.0f} of the {count} labelled {label}"
        for label, count in given
        if count >= 5 and (right := tally.expected_right[label]) < DOUBTFUL_BELOW * count
    ]
    if doubtful:
        lines.append(f"Expect only some to be right: {listing(doubtful, 4)}.")
    if tally.labels.total() > 1:
        command = (
            shlex.join(["fewsight", "audit", str(output), "-o", "check.csv"])
            if output
            else "see `fewsight audit`."
        )
        lines.append(
            f"These are counts of guesses. To estimate the true counts{':' if output else ','} {command}"
        )
    return "\n".join(lines)


def headline(evaluation: Evaluation) -> str:
    if detection := evaluation.detection:
        return (
            f"It flags {_share(detection.recall)} of {detection.faulty_parts} faulty parts, and "
            f"{_share(detection.false_alarms)} of {detection.good_parts} good ones (with 95% intervals)."
        )
    return _accuracy(evaluation)


def _accuracy(evaluation: Evaluation) -> str:
    if len(evaluation.classes) == 1:
        return (
            "With one class there is no accuracy to measure. To see how well defects are found, test on a "
            f"folder that has a class folder '{evaluation.classes[0]}' and others with faulty parts."
        )
    if evaluation.picked:
        return (
            "Accuracy cannot be estimated from these examples: some were suggested or "
            "corrected, so they are not typical. To measure it, label your images and run `fewsight audit`."
        )
    if evaluation.accuracy is None:
        return (
            "Accuracy cannot be estimated with under two different pictures a class. Add more, give test "
            "images, or label your images and run `fewsight audit`."
        )
    value, low, high = evaluation.accuracy
    on = f"{len(evaluation.answers)} {'examples, each left out in turn' if evaluation.held_out else 'images'}"
    return f"Balanced accuracy {value:.0%} (95% interval {low:.0%} to {high:.0%}) on {on}."


def remarks(evaluation: Evaluation) -> Iterator[str]:
    """Yield what a reader of the headline should know too."""
    if evaluation.detection:
        yield (
            f"AUROC {evaluation.detection.auroc:.3f}: how often a faulty part scores above a good one. "
            "1 is perfect, and 0.5 is chance."
        )
        if evaluation.accuracy:
            yield _accuracy(evaluation)
    if evaluation.accuracy:
        yield "Balanced accuracy is the share of right labels, with every class counting the same."
    if evaluation.accuracy and evaluation.held_out:
        yield "It holds if the examples are typical of your images. `fewsight audit` measures on the images."
    yield from _untested(evaluation)
    if evaluation.near_copies:
        yield f"Near copies, counted together with the picture that they copy: {evaluation.near_copies}."
    if evaluation.examples_passed_over:
        yield f"Images left out, as they are also examples: {evaluation.examples_passed_over}."
    if evaluation.near_examples:
        yield f"Images left out, as they are near copies of examples: {evaluation.near_examples}."
    if evaluation.unreadable:
        yield f"Images left out, as they cannot be read: {len(evaluation.unreadable)}."
    if answers := evaluation.answers:
        unknown = Counter(answer.picture.label for answer in answers if answer.unknown)
        by_class = [f"{count} {label}" for label, count in unknown.most_common()]
        which = f" ({listing(by_class, 4)})" if unknown else ""
        yield f"Called unknown, though of a known class: {unknown.total()} of {len(answers)}{which}."
    if foreign := evaluation.foreign:
        names = listing(sorted({str(answer.picture.label) for answer in foreign}))
        caught = f"{sum(answer.unknown for answer in foreign)} of {len(foreign)}"
        yield f"Classes that the classifier lacks: {names}. Of their images, {caught} are called unknown."


def short_summary(evaluation: Evaluation) -> str:
    lines = [headline(evaluation), *_untested(evaluation)]
    if evaluation.confused and not evaluation.picked:
        pairs = [f"{truth} as {guess} ({count})" for truth, guess, count in evaluation.confused[:3]]
        lines.append(f"Most confused: {', '.join(pairs)}.")
    if evaluation.suspects:
        lines.append(f"Check the labels of: {listing([a.picture.name for a in evaluation.suspects], 3)}.")
    if evaluation.strays:
        lines.append(f"Unlike all the rest: {listing([a.picture.name for a in evaluation.strays], 3)}.")
    if evaluation.duplicates:
        lines.append(
            f"Look duplicated: {listing([' = '.join(p.name for p in g) for g in evaluation.duplicates], 3)}."
        )
    return "\n".join([*lines, *["`fewsight evaluate` says more."] * (len(lines) > 1)])


def full_summary(evaluation: Evaluation) -> str:
    sections = [[headline(evaluation), *remarks(evaluation)]]
    if evaluation.detection:
        sections.append(_trade(evaluation.detection))
    if evaluation.accuracy:
        sections += [_classes(evaluation), _calibration(evaluation)]
    unknown = Counter(
        (answer.picture.label, answer.predicted) for answer in evaluation.answers if answer.unknown
    )
    confused = [
        f"{count:4}  {truth} taken for {guess}"
        + f" ({unknown[truth, guess]} marked unknown)" * bool(unknown[truth, guess])
        for truth, guess, count in evaluation.confused
    ]
    doubtful = ("Examples that may be mislabelled", evaluation.suspects)
    title, answers = doubtful if evaluation.held_out else ("Worst mistakes", evaluation.mistakes)
    strays = evaluation.strays if evaluation.held_out else []
    copies = [" = ".join(f"{p.name} ({p.label})" for p in group) for group in evaluation.duplicates]
    for heading, lines in (
        ("Most confused", [] if evaluation.picked else confused),
        (title, [_mistake(answer) for answer in answers]),
        (
            "Unlike all the other examples (novelty is 0 for a typical one, and 1 at the edge)",
            [f"{a.picture.name} (novelty {a.novelty:.1f})" for a in strays],
        ),
        ("Examples that look duplicated", copies),
    ):
        if lines:
            more = [f"and {len(lines) - MOST_LINES} more"] * (len(lines) > MOST_LINES)
            sections.append([f"{heading}:", *(f"  {line}" for line in lines[:MOST_LINES] + more)])
    return "\n\n".join("\n".join(section) for section in sections)


def _untested(evaluation: Evaluation) -> Iterator[str]:
    if evaluation.accuracy and (untested := evaluation.untested):
        cause = "with fewer than two different pictures" if evaluation.held_out else "with no image here"
        yield f"Not tested, {cause}: {listing(untested)}."


def _classes(evaluation: Evaluation) -> list[str]:
    """Format each class's accuracy and, unless there are too many, its row of the confusion matrix."""
    numbers = {label: number for number, label in enumerate(evaluation.classes, 1)}
    columns = numbers if len(numbers) <= MOST_CLASSES_IN_A_MATRIX else {}
    width = len(str(max(*evaluation.confusion.values(), len(numbers)))) + 1
    heading = "".join(f"{number:{width}}" for number in columns.values())
    lines = [f"Right      Of  {heading}  Class" + " (columns: the label given)" * bool(columns)]
    for label, (right, size) in evaluation.by_class.items():
        row = "".join(f"{evaluation.confusion[label, guess] or '.':>{width}}" for guess in columns)
        lines.append(f"{right / size:5.0%} {size:7}  {row}  {numbers[label]}. {label}")
    return lines


def _calibration(evaluation: Evaluation) -> list[str]:
    rows = [
        f"  {b.low:4.0%} to {b.high:4.0%} {b.size:7} {b.confidence:9.0%} {b.accuracy:6.0%}"
        for b in evaluation.reliability
    ]
    heading = "  Confidence    Images  Expected  Right"
    return [
        f"Calibration error {evaluation.calibration_error:.3f}, the mean gap between Expected and Right:",
        heading,
        *rows,
    ]


def _trade(detection: Detection) -> list[str]:
    rows = [f"  {p.threshold:12.3g} {p.false_alarms:19.0%} {p.recall:21.0%}" for p in detection.trade]
    heading = "  defect above  Good parts flagged  Faulty parts flagged"
    return [
        "If you filter on the column `defect`, or move the threshold with --false-alarms:",
        heading,
        *rows,
    ]


def _share(share: Share) -> str:
    return f"{share.value:.0%} ({share.low:.0%} to {share.high:.0%})"


def _mistake(answer: Answer) -> str:
    name, _, label = answer.picture
    return f"{name}: {label}, but looks like {answer.predicted} ({answer.confidence:.0%})"
