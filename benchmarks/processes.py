"""Time a whole process and take its peak memory. Linux and macOS."""

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

FEWSIGHT = (sys.executable, "-m", "fewsight")


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measure(*command: object, **environment: str) -> Cost:
    """Call this from a small process: on Linux a child's peak starts at its parent's size."""
    start = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, env=os.environ | environment
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {command}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def forget_features(cache: Path) -> None:
    shutil.rmtree(cache / "features", ignore_errors=True)


def print_table(title: str, rows: list[list[object]]) -> None:
    header, *body = rows
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *body):
        print("|", " | ".join(map(str, row)), "|", flush=True)


def chosen_parts(
    description: str | None, *parts: Callable[..., Any], **files: str
) -> tuple[argparse.Namespace, list[Callable[..., Any]]]:
    """Parse the command line of a benchmark in parts. files: the help of each option that names a file."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tasks", type=Path, metavar="TASKS")
    parser.add_argument("--only", choices=by_name, nargs="+", default=list(by_name))
    for name, text in files.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=Path, metavar="FILE", help=text)
    arguments = parser.parse_args()
    return arguments, [by_name[name] for name in arguments.only]
