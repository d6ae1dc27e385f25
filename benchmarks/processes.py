"""Time a whole process and take its peak memory. Linux and macOS."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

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
