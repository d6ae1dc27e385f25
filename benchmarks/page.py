"""Measure the page in Chromium on a large folder that is opened in place.

TASKS is a folder of tasks, each a folder of class folders. It needs Linux, and Chromium on the PATH.
Run nothing else meanwhile. The images and the cache are kept in WORK, so a later run makes no images and
compiles nothing. It still encodes the images afresh, unless --keep-features is given.
"""

import argparse
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import cycle, islice
from pathlib import Path
from random import Random
from statistics import median, quantiles

import psutil
from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright
from processes import forget_features, print_table
from server import serving

QUIET_CHROMIUM = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
PATIENCE = 120_000  # ms
ANSWERS = 12  # at each stage
# Times in ms from the next Enter: to the frame that shows the answer, to the one after the server has saved
# it, and to the one after every label has followed.
TIME_NEXT_ANSWER = """async () => {
    const { store } = await import("./store.js");
    const tile = document.getElementById(`tile-${store.cursor.image.id}`), edit = store.server.undo?.id;
    const frame = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    window.times = new Promise((resolve) => addEventListener("keydown", async ({ timeStamp }) => {
        const times = [];
        for (const isDone of [
            () => tile.classList.contains("confirmed") || !tile.isConnected,
            () => store.server.undo?.id !== edit,
            () => !store.server.progress.learning,
        ]) {
            do await frame(); while (!isDone());
            times.push(performance.now() - timeStamp);
        }
        resolve(times);
    }, { once: true, capture: true }));
}"""
# The ms between frames while the grid scrolls at 2,400 px a second, and the share of frames with a bare tile.
TIME_SCROLLING = """async () => {
    const grid = document.getElementById("grid"), gaps = [];
    let bare = 0;
    for (let last = await new Promise(requestAnimationFrame); gaps.length < 360; ) {
        grid.scrollTop += 40;
        const now = await new Promise(requestAnimationFrame);
        gaps.push(now - last);
        bare += Boolean(grid.querySelector(".tile:not([id])"));
        last = now;
    }
    return [gaps, bare / gaps.length];
}"""
PROGRESS = "async () => (await (await fetch('page/state?count=0')).json()).progress"


def write_crops(task: Path, count: int, folder: Path) -> Path:
    """Write random crops of a task's images, named after their classes, unless they are there."""
    if not folder.exists():
        (partial := folder.with_suffix(".partial")).mkdir(parents=True, exist_ok=True)
        random, sources = Random(0), sorted(task.glob("*/*"))
        for number, source in enumerate(islice(cycle(random.sample(sources, len(sources))), count)):
            image = Image.open(source).convert("RGB")
            left, top, right, bottom = (random.uniform(0, 0.2) * side for side in image.size * 2)
            crop = image.crop((left, top, image.width - right, image.height - bottom))
            crop.save(partial / f"{number:05} {source.parent.name}.jpg", quality=90)
        partial.rename(folder)
    return folder


@contextmanager
def opened(page: Page, answers: Path, images: Path, options: list[str]) -> Iterator[psutil.Process]:
    """Start a server, and wait for its first question."""
    with serving(answers, "--images", str(images), *options) as (address, process):
        page.goto(f"http://{address}/#teach")
        expect(page.locator(".tile img").first).to_be_visible(timeout=PATIENCE)
        yield process


def answer_some(page: Page) -> list[list[float]]:
    """Answer questions as someone would who knows the classes, and give each answer's times."""
    times = []
    for _ in range(ANSWERS):
        expect(page.locator(".tile.cursor:not(.confirmed)")).to_be_visible(timeout=PATIENCE)
        page.get_by_label("Class", exact=True).fill(Path(page.locator("#file-name").inner_text()).stem[6:])
        page.evaluate(TIME_NEXT_ANSWER)
        page.keyboard.press("Enter")
        times.append(page.evaluate("times"))
        page.wait_for_timeout(700)
    return times


def answer_rows(stage: str, times: list[list[float]]) -> list[list[object]]:
    titles = ["An answer shows", "It is saved", "Every label follows"]
    return [
        [f"{title}, {stage}", f"median {median(ms) / 1000:.2f} s, slowest {max(ms) / 1000:.2f} s"]
        for title, ms in zip(titles, zip(*times, strict=True), strict=True)
    ]


def scrolling_row(stage: str, page: Page) -> list[object]:
    page.locator("#steps [name=review]").click()
    expect(page.locator(".tile img").first).to_be_visible(timeout=PATIENCE)
    gaps, bare = page.evaluate(TIME_SCROLLING)
    page.locator("#steps [name=teach]").click()
    frames = f"median {median(gaps):.0f} ms, 95% within {quantiles(gaps, n=20)[-1]:.0f} ms"
    return [f"Frames while scrolling, {stage}", f"{frames}; a bare tile in {bare:.0%}"]


def wait_until(page: Page, counter: str) -> None:
    while page.evaluate(PROGRESS)[counter]:
        page.wait_for_timeout(1000)


def cache_entries(cache: Path) -> int:
    """Count the writes to the feature cache so far. Each encoding of a file makes one."""
    with closing(sqlite3.connect(cache / "features" / "features.sqlite")) as database:
        return database.execute("SELECT max(rowid) FROM features").fetchone()[0]


def peak_megabytes(process: psutil.Process) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def main(arguments: argparse.Namespace, options: list[str]) -> None:
    work, task = arguments.work, arguments.tasks / arguments.task
    os.environ["FEWSIGHT_CACHE"] = str(cache := work / "cache")
    images = write_crops(task, arguments.images, work / f"{task.name}-{arguments.images}")
    rows: list[list[object]] = [["", "Measured"]]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET_CHROMIUM)
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        with serving(work / "no examples", *options):
            pass  # so that the start that is timed is a warm one
        shutil.rmtree(answers := work / "answers", ignore_errors=True)
        if not arguments.keep_features:
            forget_features(cache)

        start = time.perf_counter()

        def note(title: str) -> None:
            rows.append([title, f"{time.perf_counter() - start:.0f} s"])

        with opened(page, answers, images, options) as process:
            note("From the command to the first question")
            rows += answer_rows("while reading", answer_some(page))
            rows.append(scrolling_row("while reading", page))
            wait_until(page, "unread")
            note("Until every image has a label")
            rows += answer_rows("with all read", answer_some(page))
            wait_until(page, "busy")
            note("Until every label is final")
            rows.append(scrolling_row("at rest", page))
            rows.append(["The server's peak memory", f"{peak_megabytes(process):,.0f} MB"])
        entries, start = cache_entries(cache), time.perf_counter()
        with opened(page, answers, images, options):
            note("A restart, to the first question")
            wait_until(page, "busy")
            note("A restart, until every label is final")
        rows.append(["Images encoded after the restart", cache_entries(cache) - entries])
    print_table(f"The page on {arguments.images:,} images of {task.name}", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path, metavar="TASKS")
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("--task", default="waste")
    parser.add_argument("--images", type=int, default=20_000)
    parser.add_argument("--keep-features", action="store_true", help="Start from the last run's features.")
    parser.add_argument("--preset", default="balanced")
    parsed = parser.parse_args()
    main(parsed, ["--preset", parsed.preset])
