"""Run the rival and fewsight side by side: accuracy, whole-process time and peak memory.

TASKS is a folder of tasks, each a folder of class folders. Run nothing else meanwhile.
"""

import argparse
import csv
import shutil
import subprocess
import sys
from collections import defaultdict
from itertools import cycle, islice
from pathlib import Path
from random import Random
from statistics import mean
from tempfile import TemporaryDirectory

from processes import FEWSIGHT, Cost, measure, print_table

HERE = Path(__file__).parent
PYTHON_CALL = (
    "import sys, fewsight; "
    "print(sum(1 for _ in fewsight.Classifier.from_folder(sys.argv[1]).classify(sys.argv[2])))"
)


def copy_examples(task: Path, target: Path) -> list[Path]:
    """Five examples of each class. Gives the task's other images."""
    rest = []
    for folder in sorted(task.iterdir()):
        images = sorted(folder.iterdir())
        (target / folder.name).mkdir(parents=True)
        for image in images[:5]:
            shutil.copy(image, target / folder.name)
        rest += images[5:]
    return rest


def copy_images(images: list[Path], count: int, target: Path) -> Path:
    """Each copy ends in other bytes, so that no cache could know it."""
    target.mkdir()
    for number, image in enumerate(islice(cycle(images), count)):
        copy = target / f"{number:05} {image.parent.name}{image.suffix}"
        copy.write_bytes(image.read_bytes() + Random().randbytes(8))
    return target


def speed(tasks: list[Path], scratch: Path) -> None:
    examples, output = scratch / "examples", scratch / "labels.csv"
    copy_examples(tasks[-1], examples)
    images = [image for task in tasks for image in sorted(task.glob("*/*"))]
    Random(0).shuffle(images)
    commands = {
        "The rival": lambda folder: (sys.executable, HERE / "rival.py", examples, folder, output),
        "CLI": lambda folder: (*FEWSIGHT, "predict", examples, folder, "-o", output),
        "CLI, float32": lambda folder: (*commands["CLI"](folder), "--precision", "float32"),
        "Python": lambda folder: (sys.executable, "-c", PYTHON_CALL, examples, folder),
    }
    for command in commands.values():  # download, compile, and bring the libraries into the page cache
        measure(*command(images[0].parent), HF_HUB_VERBOSITY="error")

    rows: list[list[object]] = [["Images", "", "Seconds", "Times faster", "Peak MB"]]
    for count, repeats, names in ((20, 3, commands), (1000, 1, commands), (10_000, 1, ["CLI"])):
        folder = copy_images(images, count, scratch / str(count))
        runs: dict[str, list[Cost]] = defaultdict(list)
        for name in [*names] * repeats:  # the rival is spared its check for newer weights
            runs[name].append(measure(*commands[name](folder), HF_HUB_OFFLINE="1"))
        costs = {name: sorted(each)[repeats // 2] for name, each in runs.items()}
        for name, (seconds, megabytes) in costs.items():
            ratio = f"{costs['The rival'].seconds / seconds:.1f}" if "The rival" in costs else ""
            rows.append([f"{count:,}", name, f"{seconds:.1f}", ratio, f"{megabytes:.0f}"])
    print_table(f"Whole process, with {len(list(examples.glob('*/*')))} examples and the graph cached", rows)


def methods(tasks: list[Path], scratch: Path) -> None:
    names, output = ["auto", "vanilla", "cpes", "imaformer"], scratch / "labels.csv"
    results: dict[str, list[str]] = {name: [] for name in names}
    for task in tasks:
        examples = scratch / f"{task.name}-examples"
        rest = copy_examples(task, examples)
        images = copy_images(rest, len(rest), scratch / task.name)
        for name in names:
            cost = measure(*FEWSIGHT, "predict", examples, images, "-o", output, "--method", name)
            right = defaultdict(list)
            for row in csv.DictReader(output.read_text(encoding="utf-8").splitlines()):
                truth = Path(row["path"]).stem.partition(" ")[2]
                right[truth].append(row["label"] == truth)
            results[name].append(f"{100 * mean(map(mean, right.values())):.1f} ({cost.seconds:.0f} s)")
    rows = [["Method", *(task.name for task in tasks)], *([name, *cells] for name, cells in results.items())]
    print_table("`fewsight predict` with each class's first five images as examples: balanced accuracy", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path, metavar="TASKS")
    parser.add_argument("--only", choices=["accuracy", "speed", "methods"])
    arguments = parser.parse_args()
    if arguments.only in (None, "accuracy"):
        subprocess.run([sys.executable, HERE / "accuracy.py", arguments.tasks], check=True)
    for part in (speed, methods):
        if arguments.only in (None, part.__name__):
            with TemporaryDirectory() as temporary:
                part(sorted(task for task in arguments.tasks.iterdir() if task.is_dir()), Path(temporary))
