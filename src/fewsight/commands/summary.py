"""An evaluation in words."""

from collections import Counter
from collections.abc import Iterator

from fewsight.classifier.analysis.evaluation import Answer, Evaluation
from fewsight.errors import listing

MOST_LINES = 10  # in each list
MOST_CLASSES_IN_A_MATRIX = 20


def headline(evaluation: Evaluation) -> str:
    if len(evaluation.classes) == 1:
        return "With one class there is no accuracy to measure, only whether images are like it."
    if evaluation.accuracy is None:
        return "Accuracy cannot be estimated with under two examples a class. Add more, or give test images."
    value, low, high = evaluation.accuracy
    on = f"{len(evaluation.answers)} {'examples, each left out in turn' if evaluation.held_out else 'images'}"
    return f"Balanced accuracy {value:.0%} (95% interval {low:.0%} to {high:.0%}) on {on}."


def remarks(evaluation: Evaluation) -> Iterator[str]:
    """Yield what a reader of the headline should know too."""
    yield from _untested(evaluation)
    if evaluation.examples_passed_over:
        yield f"Images left out, as they are also examples: {evaluation.examples_passed_over}."
    if evaluation.near_examples:
        yield f"Near copies of examples, which flatter the result: {evaluation.near_examples}."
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
    if evaluation.confused:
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
    if evaluation.accuracy:
        sections += [_classes(evaluation), _calibration(evaluation)]
    confused = [f"{count:4}  {truth} taken for {guess}" for truth, guess, count in evaluation.confused]
    doubtful = ("Examples that may be mislabelled", evaluation.suspects)
    title, answers = doubtful if evaluation.held_out else ("Worst mistakes", evaluation.mistakes)
    strays = evaluation.strays if evaluation.held_out else []
    copies = [" = ".join(f"{p.name} ({p.label})" for p in group) for group in evaluation.duplicates]
    for heading, lines in (
        ("Most confused", confused),
        (title, [_mistake(answer) for answer in answers]),
        ("Unlike all the other examples", [f"{a.picture.name} (novelty {a.novelty:.1f})" for a in strays]),
        ("Examples that look duplicated, which flatters the estimate", copies),
    ):
        if lines:
            more = [f"and {len(lines) - MOST_LINES} more"] * (len(lines) > MOST_LINES)
            sections.append([f"{heading}:", *(f"  {line}" for line in lines[:MOST_LINES] + more)])
    return "\n\n".join("\n".join(section) for section in sections)


def _untested(evaluation: Evaluation) -> Iterator[str]:
    if evaluation.accuracy and (untested := evaluation.untested):
        cause = "with fewer than two examples" if evaluation.held_out else "with no image here"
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
    return [f"Calibration error {evaluation.calibration_error:.3f}:", heading, *rows]


def _mistake(answer: Answer) -> str:
    name, _, label = answer.picture
    return f"{name}: {label}, but looks like {answer.predicted} ({answer.confidence:.0%})"
