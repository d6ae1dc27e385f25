"""Share, kill and damage: check through the command line that no work is lost and no answer changes.

sharing: eight processes use one cache, one sort folder and one classifier, and some are killed.
damage: the cache's files are damaged at seeded places, one after another.
checking: the time that the checksums add to a warm start.

It draws its own pictures, and ends with status 1 if anything went wrong. Linux and macOS.
"""

import argparse
import csv
import io
import os
import pickle
import shutil
import signal
import statistics
import subprocess
import sys
import time
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import cycle, islice
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from processes import FEWSIGHT, print_table

LABELLERS, FITTERS = 5, 3
IMAGES_EACH = 12  # for each labeller in each round
SHARE_KILLED = 0.35
ROUNDS_BETWEEN_EMPTY_CACHES = 10
TOLERANCE = 1e-4  # scores differ in their last digits with the images that are scored together
MOST_CHECKING_SECONDS = 0.15
CLASSES = ("a", "b", "c")
# It runs the command, and prints the bytes that were checksummed and the seconds that this took.
TIMED_CHECKSUMS = """
import atexit, sys, time, zlib
crc32, total = zlib.crc32, [0, 0.0]
def timed(content, *start):
    before = time.perf_counter()
    value = crc32(content, *start)
    total[:] = total[0] + len(content), total[1] + time.perf_counter() - before
    return value
zlib.crc32 = timed
atexit.register(lambda: print(*total))
from fewsight.cli import main
main()
"""

Job = Sequence[object]  # a command's arguments
Rows = dict[str, dict[str, str]]  # by path


class Runner:
    """Runs fewsight with one cache."""

    def __init__(self, cache: Path, backbone: str | None) -> None:
        self.cache, self._options = cache, ["--backbone", backbone] if backbone else []

    def run(
        self, job: Job, kill_after: float | None = None, program: Sequence[str] = FEWSIGHT
    ) -> subprocess.CompletedProcess[str]:
        command = [*program, *map(str, job), *self._options]
        environment = os.environ | {"FEWSIGHT_CACHE": str(self.cache)}
        try:
            return subprocess.run(
                command, env=environment, capture_output=True, text=True, timeout=kill_after, check=False
            )
        except subprocess.TimeoutExpired:
            return subprocess.CompletedProcess(command, -signal.SIGKILL, "", "")

    def output(self, job: Job, program: Sequence[str] = FEWSIGHT) -> str:
        """Run a job that must succeed."""
        done = self.run(job, program=program)
        if done.returncode:
            sys.exit(f"Failed: {done.args}\n{done.stderr}")
        return done.stdout


def pixels(kind: str, number: int) -> np.ndarray:
    """Draw a noisy copy of the class's own coarse pattern, which even a random ViT tells apart."""
    seed = zlib.crc32(kind.encode())
    pattern = np.random.default_rng(seed).integers(0, 256, (4, 4, 3))
    noisy = pattern + np.random.default_rng([seed, number]).normal(0, 40, pattern.shape)
    return noisy.clip(0, 255).astype(np.uint8).repeat(8, 0).repeat(8, 1)


def write_examples(folder: Path, kinds: Sequence[str]) -> Path:
    for kind in kinds:
        (folder / kind).mkdir(parents=True)
        for number in range(3):
            Image.fromarray(pixels(kind, number)).save(folder / kind / f"{number}.png")
    return folder


def write_images(folder: Path, batch: int) -> Path:
    """Every batch has other pictures under the same names, so that their sorted copies clash."""
    folder.mkdir(parents=True)
    for number, kind in zip(range(IMAGES_EACH), cycle(CLASSES)):
        Image.fromarray(pixels(kind, 10 + batch * IMAGES_EACH + number)).save(folder / f"{number}.png")
    return folder


def rows_of(text: str) -> Rows:
    return {row["path"]: row for row in csv.DictReader(io.StringIO(text))}


def agree(rows: Rows, reference: Rows) -> bool:
    return all(
        row["label"] == reference[path]["label"]
        and all(abs(float(row[n]) - float(reference[path][n])) < TOLERANCE for n in ("confidence", "novelty"))
        for path, row in rows.items()
    )


class Sharing:
    """Labellers read the classifier while fitters add classes to it."""

    def __init__(self, folder: Path, backbone: str | None, random: Random) -> None:
        self._folder, self._random = folder, random
        self._shared, self._alone = Runner(folder / "cache", backbone), Runner(folder / "own-cache", backbone)
        self._classifier, self._sorted = folder / "shared.fewsight", folder / "sorted"
        self._classes, self._pictures = set(CLASSES), Counter[bytes]()
        self.kills = 0
        self._alone.output(["fit", write_examples(folder / "examples", CLASSES), "-o", self._classifier])
        shutil.copytree(self._alone.cache, self._shared.cache)
        start = time.monotonic()
        self._alone.output(["predict", self._classifier, folder / "examples"])
        # Kills fall anywhere in the time that a process takes, which each round measures for the next.
        self._seconds = (time.monotonic() - start) * max(1, (LABELLERS + FITTERS) / (os.cpu_count() or 1))

    def play_round(self, number: int) -> Iterator[str]:
        """Run eight processes, then the killed ones again. Yields what went wrong."""
        place = self._folder / f"round-{number}"
        if number % ROUNDS_BETWEEN_EMPTY_CACHES == 0:
            shutil.rmtree(self._shared.cache)
        batches = [write_images(place / f"images-{n}", number * LABELLERS + n) for n in range(LABELLERS)]
        self._pictures.update(path.read_bytes() for batch in batches for path in batch.iterdir())
        outputs = [place / f"{n}.csv" if n % 2 else None for n in range(LABELLERS)]
        jobs: list[Job] = [
            ["predict", self._classifier, batch, "--sort-into", self._sorted, *["-o", output] * bool(output)]
            for batch, output in zip(batches, outputs, strict=True)
        ]
        for name in (f"class-{number}-{n}" for n in range(FITTERS)):
            self._classes.add(name)
            more = write_examples(place / name, [name, CLASSES[0]])
            jobs.append(["fit", self._classifier, more, "-o", self._classifier])

        versions: dict[bytes, None] = {}
        delays = [self._kill_time() for _ in jobs]
        start = time.monotonic()
        results = self._run_together(jobs, delays, versions)
        self._seconds = time.monotonic() - start
        killed = [n for n, result in enumerate(results) if result.returncode == -signal.SIGKILL]
        self.kills += len(killed)
        again = self._run_together([jobs[n] for n in killed], [None] * len(killed), versions)
        for n, result in zip(killed, again, strict=True):
            results[n] = result
        if failed := [result for result in results if result.returncode]:
            yield from (f"status {result.returncode}: {result.stderr.strip()}" for result in failed)
            return

        references = [self._reference(version, batches) for version in versions]
        for batch, output, result in zip(batches, outputs, results, strict=False):
            rows = rows_of(output.read_text(encoding="utf-8") if output else result.stdout)
            if len(rows) != IMAGES_EACH or not any(agree(rows, reference) for reference in references):
                yield f"the rows of {batch.name} are not those of any version of the classifier"
        yield from self._losses(batches[0] / "0.png")

    def _kill_time(self) -> float | None:
        share = self._random.random()
        return share * self._seconds if self._random.random() < SHARE_KILLED else None

    def _run_together(
        self, jobs: list[Job], delays: Sequence[float | None], versions: dict[bytes, None]
    ) -> list[subprocess.CompletedProcess[str]]:
        """Run the jobs at once, and note every version that the classifier has meanwhile."""
        versions[self._classifier.read_bytes()] = None
        with ThreadPoolExecutor(LABELLERS + FITTERS) as pool:
            running = [pool.submit(self._shared.run, *pair) for pair in zip(jobs, delays, strict=True)]
            while wait(running, timeout=0.01).not_done:
                versions[self._classifier.read_bytes()] = None
        versions[self._classifier.read_bytes()] = None
        return [future.result() for future in running]

    def _reference(self, version: bytes, batches: list[Path]) -> Rows:
        (copy := self._folder / "version.fewsight").write_bytes(version)
        return rows_of(self._alone.output(["predict", copy, *batches]))

    def _losses(self, image: Path) -> Iterator[str]:
        copies = Counter(path.read_bytes() for path in self._sorted.glob("*/[!.]*"))
        if copies != self._pictures:
            missing, extra = self._pictures - copies, copies - self._pictures
            yield f"{missing.total()} copies are missing, and {extra.total()} are doubled or broken"
        ranked = self._shared.output(["predict", self._classifier, image, "--top", len(self._classes)])
        (row,) = rows_of(ranked).values()
        if lost := self._classes - set(row.values()):
            yield f"the classifier has lost {', '.join(sorted(lost))}"
        if left := [
            path.name for ending in ("partial", "lock") for path in self._folder.rglob(f"*.{ending}")
        ]:
            yield f"left behind: {', '.join(left)}"


def sharing(folder: Path, arguments: argparse.Namespace) -> list[str]:
    shared = Sharing(folder, arguments.backbone, Random(arguments.seed))
    faults = [f"Round {n}: {fault}" for n in range(1, arguments.rounds + 1) for fault in shared.play_round(n)]
    row = [arguments.rounds, LABELLERS + FITTERS, shared.kills, len(faults)]
    print_table("Sharing", [["Rounds", "Processes", "Kills", "Faults"], row])
    return faults


def damage_file(path: Path, random: Random) -> str:
    """Flip a bit, zero a stretch, overwrite one or cut the file short. Returns what was done."""
    content = bytearray(path.read_bytes())
    place = random.randrange(len(content))
    length = min(random.choice([8, 4096, 65536]), len(content) - place)
    match kind := random.choice(["a flipped bit", "zeros", "noise", "a cut"]):
        case "a flipped bit":
            content[place] ^= 1 << random.randrange(8)
        case "zeros":
            content[place : place + length] = bytes(length)
        case "noise":
            content[place : place + length] = random.randbytes(length)
        case _:
            del content[place:]
    path.write_bytes(content)
    return f"{kind} at byte {place} of {path.parent.name}/{path.name}"


def has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def write_data_set(folder: Path) -> Path:
    """Write a miniature in the form of FC100's pickles, which are converted into the cache."""
    labels = np.arange(20).repeat(2).tolist()
    images = np.stack([pixels(str(label), number) for number, label in enumerate(labels)])
    folder.mkdir()
    (folder / "FC100_test.pickle").write_bytes(pickle.dumps({"data": images, "labels": labels}))
    return folder


def damage(folder: Path, arguments: argparse.Namespace) -> list[str]:
    """The cache is never restored, so a wrong entry that a repair left behind would show later."""
    runner, random = Runner(folder / "cache", arguments.backbone), Random(arguments.seed)
    predict = ["predict", write_examples(folder / "examples", CLASSES), write_images(folder / "images", 0)]
    benchmark = ["benchmark", write_data_set(folder / "data"), "--method", "vanilla", "--format", "json"]
    benchmark += ["--ways", 20, "--shots", 1, "--queries", 1, "--episodes", 30]
    readers: dict[Path, tuple[Job, str]] = {}  # for each file, the job that made it and that job's answer
    for job in (predict, benchmark):
        answer = runner.output(job)
        readers = dict.fromkeys(filter(has_content, runner.cache.rglob("*")), (job, answer)) | readers
    sections = sorted({runner.cache / path.relative_to(runner.cache).parts[0] for path in readers})

    faults, places = [], Counter[str]()
    for section in islice(cycle(sections), arguments.places):
        path = random.choice(
            [path for path in sorted(readers) if section in path.parents and has_content(path)]
        )
        what, (job, answer) = damage_file(path, random), readers[path]
        places[section.name] += 1
        # With the features at hand, a graph would have nothing to encode.
        for options in [["--no-cache"]] * (section.name == "graphs") + [[]]:
            done = runner.run([*job, *options])
            if done.returncode or done.stdout != answer:
                faults.append(f"After {what}: status {done.returncode}, other answers. {done.stderr[-300:]}")
    print_table("Damage", [[*places, "Faults"], [*places.values(), len(faults)]])
    return faults


def checking(folder: Path, arguments: argparse.Namespace) -> list[str]:
    runner = Runner(folder / "cache", arguments.backbone)
    write_examples(folder / "examples", CLASSES)
    # From examples and without stored features, so that every graph is loaded.
    runner.output(job := ["predict", folder / "examples", write_images(folder / "images", 0), "--no-cache"])
    runs = [runner.output(job, (sys.executable, "-c", TIMED_CHECKSUMS)).split()[-2:] for _ in range(7)]
    size, seconds = (statistics.median(map(float, column)) for column in zip(*runs, strict=True))
    print_table("Checking, at a warm start", [["MB", "Seconds"], [f"{size / 1e6:.1f}", f"{seconds:.3f}"]])
    return [f"Checking the cache took {seconds:.3f} s."] * (seconds >= MOST_CHECKING_SECONDS)


def main() -> None:
    parts = {part.__name__: part for part in (sharing, damage, checking)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--places", type=int, default=100)
    parser.add_argument("--backbone")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    arguments = parser.parse_args()
    faults = []
    for name in arguments.only:
        with TemporaryDirectory() as folder:
            faults += parts[name](Path(folder), arguments)
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
