"""What `--cluster local` costs against the plain command, and what 100 million images would take.

TASKS is a folder of tasks, each a folder of class folders. Run nothing else meanwhile, and run it where Ray
has only loopback:

    unshare -rn sh -c 'ip link set lo up && python benchmarks/cluster.py TASKS'

The default backbone must be cached already.
"""

import argparse
import math
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from inputs import all_images, copy_examples, copy_images
from processes import FEWSIGHT, measure, print_table

FEW = 64  # enough to start the workers of a small machine
GOAL = 100_000_000
IMAGES_IN_JOB = 10_000_000
CORES_IN_MACHINE = 64
WAYS = {"Plain": (), "`--cluster local`": ("--cluster", "local")}


class Pace(NamedTuple):
    """The straight line through a short run and a long one."""

    start_up: float  # seconds
    rate: float  # images a second


def paces(tasks: Path, count: int, repeats: int, scratch: Path) -> dict[str, Pace]:
    examples = scratch / "examples"
    copy_examples(max(tasks.iterdir()), examples)
    images = all_images(tasks)
    few, many = (copy_images(images, number, scratch / str(number)) for number in (FEW, count))

    def seconds(folder: Path, options: tuple[str, ...]) -> float:
        output = scratch / "labels.csv"
        output.unlink(missing_ok=True)
        command = (*FEWSIGHT, "predict", examples, folder, "-o", output, "--no-cache", "--device", "cpu")
        return measure(*command, *options, HF_HUB_OFFLINE="1", RAY_USAGE_STATS_ENABLED="0").seconds

    found = {}
    for name, options in WAYS.items():
        seconds(few, options)  # compile, and bring the libraries into the page cache
        short, long = (min(seconds(folder, options) for _ in range(repeats)) for folder in (few, many))
        rate = (count - FEW) / (long - short)
        found[name] = Pace(short - FEW / rate, rate)
    return found


def report(found: dict[str, Pace], count: int, cores: int) -> None:
    plain, cluster = found.values()
    rows: list[list[object]] = [["", "Start-up, seconds", "Images a second", "Share of plain"]]
    rows += [
        [n, f"{p.start_up:.1f}", f"{p.rate:.1f}", f"{p.rate / plain.rate:.0%}"] for n, p in found.items()
    ]
    print_table(f"Whole process on {cores} cores, from runs of {FEW} and {count:,} images", rows)

    each_core, jobs = cluster.rate / cores, math.ceil(GOAL / IMAGES_IN_JOB)
    rows = [[f"Machines of {CORES_IN_MACHINE} cores", "Images a second", "Hours"]]
    for machines in (1, 4, 16):
        rate = machines * CORES_IN_MACHINE * each_core
        rows.append([machines, f"{rate:,.0f}", f"{(GOAL / rate + jobs * cluster.start_up) / 3600:.1f}"])
    print_table(
        f"On paper, {GOAL:,} images in {jobs} jobs at {each_core:.1f} a second for each core take "
        f"{GOAL / each_core / 3600:,.0f} core-hours, if storage keeps up. Listing and writing come on top.",
        rows,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", type=Path, metavar="TASKS")
    parser.add_argument("--count", type=int, default=4000, help="images in the long run")
    parser.add_argument("--repeats", type=int, default=1, help="take the quickest of this many runs")
    arguments = parser.parse_args()
    if arguments.count <= FEW:
        parser.error(f"--count must be above {FEW}")
    with TemporaryDirectory() as temporary:
        found = paces(arguments.tasks, arguments.count, arguments.repeats, Path(temporary))
    report(found, arguments.count, len(os.sched_getaffinity(0)))
