"""Measure `fewsight serve`: throughput against the CLI, and endurance. page.py measures the page.

TASK is a folder of class folders. Run nothing else meanwhile.
"""

import argparse
import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from threading import Thread

import psutil
from inputs import copy_examples, copy_images
from processes import FEWSIGHT, measure, print_table

BOUNDARY = b"fewsight-benchmark-boundary"
MEMORY_SAMPLES = 10


@contextmanager
def serving(source: Path, *options: str) -> Iterator[tuple[str, psutil.Process]]:
    command = [*FEWSIGHT, "serve", str(source), "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(found[1] for line in server.stderr if (found := re.search("http://(.*?)/", line)))
            Thread(target=shutil.copyfileobj, args=(server.stderr, sys.stderr), daemon=True).start()
            yield address, psutil.Process(server.pid)
        finally:
            server.terminate()
            server.wait()


def form(*files: bytes) -> bytes:
    head = b'--%s\r\nContent-Disposition: form-data; name="files"; filename="a.jpg"\r\n\r\n' % BOUNDARY
    return b"".join(head + file + b"\r\n" for file in files) + b"--%s--\r\n" % BOUNDARY


def bad_forms(image: bytes) -> list[bytes]:
    too_many_pixels = b"P5 20000 20000 255\n"
    files = (
        b"",
        b"some text",
        image[: len(image) // 2],
        image[:20] + Random(0).randbytes(5000),
        too_many_pixels,
    )
    return [*map(form, files), form(), form(*[b"x"] * 300), form(image)[:-500], b"no form at all"]


def send_all(address: str, bodies: Sequence[bytes], clients: int) -> Counter[int | str]:
    """The count of each status. The client is the standard library's, as it shares the server's cores."""
    waiting = iter(bodies)
    headers = {"Content-Type": f"multipart/form-data; boundary={BOUNDARY.decode()}"}

    def client(_: int) -> Counter[int | str]:
        statuses: Counter[int | str] = Counter()
        with closing(HTTPConnection(address)) as connection:
            for body in waiting:
                try:
                    connection.request("POST", "/api/predict", body, headers)
                    (response := connection.getresponse()).read()
                    statuses[response.status] += 1
                except OSError as error:
                    statuses[type(error).__name__] += 1
                    connection.close()
        return statuses

    with ThreadPoolExecutor(clients) as pool:
        return sum(pool.map(client, range(clients)), Counter())


def throughput(examples: Path, folder: Path, arguments: argparse.Namespace) -> None:
    images = sorted(folder.iterdir())
    predict = (*FEWSIGHT, "predict", examples, "--no-cache")
    measure(*predict, images[0])  # compiles the graph, if need be
    start_up = measure(*predict, images[0]).seconds
    cli = (len(images) - 1) / (measure(*predict, folder).seconds - start_up)

    bodies = [form(image.read_bytes()) for image in images]
    with serving(examples) as (address, _):
        send_all(address, bodies[: arguments.clients], arguments.clients)
        start = time.perf_counter()
        statuses = send_all(address, bodies, arguments.clients)
        server = statuses[200] / (time.perf_counter() - start)
    rows = [
        ["", "Images a second", "Share of the CLI's"],
        ["CLI, not counting its start-up", f"{cli:.1f}", "100%"],
        [f"Server, {arguments.clients} clients with one image each", f"{server:.1f}", f"{server / cli:.0%}"],
    ]
    print_table(f"Throughput on {len(images):,} images", rows)


def endurance(examples: Path, folder: Path, arguments: argparse.Namespace) -> None:
    images = [image.read_bytes() for image in sorted(folder.iterdir())]
    good, bad = cycle(map(form, images)), cycle(bad_forms(images[0]))
    bodies = (next(good if number % 5 else bad) for number in range(arguments.requests))
    statuses: Counter[int | str] = Counter()
    rows: list[list[object]] = [["Requests", "Resident MB", "500s", "All statuses"]]
    with serving(examples) as (address, process):
        while some := list(islice(bodies, max(1, arguments.requests // MEMORY_SAMPLES))):
            statuses += send_all(address, some, arguments.clients)
            seen = ", ".join(sorted(f"{status}: {count}" for status, count in statuses.items()))
            rows.append([statuses.total(), f"{process.memory_info().rss / 2**20:.0f}", statuses[500], seen])
    print_table("Endurance, with every fifth upload bad", rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (throughput, endurance)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=Path, metavar="TASK")
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--requests", type=int, default=5000)
    parser.add_argument("--clients", type=int, default=16)
    arguments = parser.parse_args()
    with TemporaryDirectory() as temporary:
        examples = Path(temporary) / "examples"
        rest = copy_examples(arguments.task, examples)
        folder = copy_images(rest, arguments.images, Path(temporary) / "images")
        for name in [arguments.only] if arguments.only else parts:
            parts[name](examples, folder, arguments)
