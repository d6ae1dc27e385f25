"""Whole-process time and peak memory beside the rival's, on images that no cache has seen.

TASKS is a folder of tasks, each a folder of class folders. Run nothing else meanwhile.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from inputs import all_images, copy_examples, copy_images, resized_images
from processes import FEWSIGHT, Cost, forget_features, measure, print_table

RIVAL = "The rival"
# Each library's own switch, to act as on a laptop with neither AVX-512 nor bfloat16.
AVX2_ONLY = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}
Command = Sequence[object]


def main(
    tasks: Path,
    counts: Sequence[int],
    photos: int,
    scales_rival: bool,
    environment: Mapping[str, str],
    scratch: Path,
) -> None:
    examples, images, output = scratch / "examples", all_images(tasks), scratch / "labels.csv"
    copy_examples(max(tasks.iterdir()), examples)
    rows: list[list[object]] = [["Job", "", "Seconds", "Times faster", "Peak MB"]]

    def rival(folder: Path, *options: str) -> Command:
        return (sys.executable, Path(__file__).with_name("rival.py"), examples, folder, output, *options)

    def ours(folder: Path, *options: object, source: Path = examples) -> Command:
        return (*FEWSIGHT, "predict", source, folder, "-o", output, *options)

    def race(job: str, commands: Mapping[str, Command], repeats: int = 1, rival: Cost | None = None) -> Cost:
        """Time the commands, and give the rival's cost. rival: its cost, if it is not to be run."""
        runs: dict[str, list[Cost]] = defaultdict(list)
        for name in [*commands] * repeats:
            if "first run" in name and runs[name]:
                continue  # once is enough
            output.unlink(missing_ok=True)
            if "again" not in name:
                forget_features(scratch / "cache")
            cache = scratch / (f"empty-{name}-{len(runs[name])}" if "first run" in name else "cache")
            # Offline, the rival is spared its check for newer weights.
            runs[name].append(
                measure(*commands[name], FEWSIGHT_CACHE=str(cache), HF_HUB_OFFLINE="1", **environment)
            )
        costs = {name: sorted(each)[len(each) // 2] for name, each in runs.items()}
        costs = {RIVAL: rival} | costs if rival else costs
        for name, (seconds, megabytes) in costs.items():
            rows.append(
                [job, name, f"{seconds:.2f}", f"{costs[RIVAL].seconds / seconds:.1f}", f"{megabytes:.0f}"]
            )
        return costs[RIVAL]

    # Download, compile, and bring the libraries into the page cache.
    few, best = copy_images(images, 20, scratch / "few"), scratch / "best.fewsight"
    fit_best = (*FEWSIGHT, "fit", examples, "-o", best, "--preset", "best")
    for command in (fit_best, rival(few), ours(few), ours(few, "--preset", "fast")):
        measure(*command, FEWSIGHT_CACHE=str(scratch / "cache"), HF_HUB_VERBOSITY="error", **environment)

    def usual(folder: Path) -> dict[str, Command]:
        return {RIVAL: rival(folder), "fast": ours(folder, "--preset", "fast"), "balanced": ours(folder)}

    starts = {"balanced, first run ever": ours(few), "`--help`": (*FEWSIGHT, "--help")}
    small = race("20 images", usual(few) | {"The strong rival": rival(few, "--strong")} | starts, repeats=3)
    least, *larger = sorted(counts)
    many = copy_images(images, least, scratch / "many")
    more = {"balanced, again": ours(many), "best, saved": ours(many, source=best)}
    measured = race(f"{least:,} images", usual(many) | more)
    for count in larger:
        many = copy_images(images, count, scratch / str(count))
        if scales_rival:
            seconds = small.seconds + (measured.seconds - small.seconds) * (count - 20) / (least - 20)
            race(
                f"{count:,} images, the rival scaled",
                {"balanced": ours(many)},
                rival=measured._replace(seconds=seconds),
            )
        else:
            race(f"{count:,} images", usual(many))
    if photos:
        race(
            f"{photos} 12-megapixel photos",
            usual(resized_images(images, (4032, 3024), photos, scratch / "photos")),
        )
    print_table(f"Whole process, with {len(list(examples.glob('*/*')))} examples", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path, metavar="TASKS")
    parser.add_argument("--images", type=int, nargs="+", default=[2000, 10_000])
    parser.add_argument("--photos", type=int, default=200)
    parser.add_argument("--scale-rival", action="store_true", help="run it on the smallest count alone")
    parser.add_argument("--avx2", action="store_true", help="switch AVX-512 and bfloat16 off")
    arguments = parser.parse_args()
    with TemporaryDirectory() as temporary:
        main(
            arguments.tasks,
            arguments.images,
            arguments.photos,
            arguments.scale_rival,
            AVX2_ONLY if arguments.avx2 else {},
            Path(temporary),
        )
