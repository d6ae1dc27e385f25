"""Time each method, preset, interface and command, varying one thing at a time. No features are cached.

TASKS is a folder of tasks, each a folder of class folders. Run nothing else meanwhile.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from inputs import all_images, copy_images, cropped_classes, resized_images
from processes import FEWSIGHT, chosen_parts, measure, print_table
from server import form, send_all, serving

from fewsight import Classifier
from fewsight.encoder import DEFAULT_BACKBONE, Encoder, all_tokens
from fewsight.features.presets import PRESETS
from fewsight.methods import METHODS

PYTHON_CALL = (
    "import sys, fewsight; list(fewsight.Classifier.load(sys.argv[1], cache=False).classify(sys.argv[2]))"
)
FILES_A_REQUEST = 25


def seconds(work: Callable[..., object], *arguments: object, **keywords: object) -> float:
    start = time.perf_counter()
    work(*arguments, **keywords)
    return time.perf_counter() - start


def cli(*arguments: object) -> float:
    return measure(*FEWSIGHT, *arguments, "--no-cache").seconds


def over_http(address: str, folder: Path) -> float:
    files = [path.read_bytes() for path in folder.iterdir()]
    bodies = [form(*files[at : at + FILES_A_REQUEST]) for at in range(0, len(files), FILES_A_REQUEST)]
    start = time.perf_counter()
    if (statuses := send_all(address, bodies, 2)).keys() != {200}:
        sys.exit(f"Failed: {statuses}")
    return time.perf_counter() - start


def interfaces(images: list[Path], scratch: Path) -> None:
    examples, saved = cropped_classes(images, 20, 5, scratch / "examples"), scratch / "saved.fewsight"
    one, hundred = (copy_images(images, count, scratch / str(count)) for count in (1, 100))
    rows: list[list[object]] = [["", "`fit`", "CLI, 1", "100", "Python, 1", "100", "HTTP, 1", "100"]]
    for option, name in [*(("preset", p) for p in PRESETS), *(("method", m) for m in METHODS if m != "auto")]:
        list(Classifier(**{option: name}).fit(images[:2], [0, 1]).classify(one))  # compiles
        times = [cli("fit", examples, "-o", saved, f"--{option}", name)]
        times += [cli("predict", saved, folder) for folder in (one, hundred)]
        times += [measure(sys.executable, "-c", PYTHON_CALL, saved, f).seconds for f in (one, hundred)]
        with serving(saved) as (address, _):
            times += [over_http(address, folder) for folder in (one, one, hundred)][1:]
        rows.append([f"`{name}`", *(f"{each:.2f}" for each in times)])
    print_table("Seconds, for 20 classes of 5 examples and then 1 or 100 images from the saved file", rows)


def sizes(images: list[Path], scratch: Path) -> None:
    saved = scratch / "saved.fewsight"
    cli("fit", cropped_classes(images, 20, 5, scratch / "examples"), "-o", saved, "--preset", "fast")
    folders = {
        "1,000 images": copy_images(images, 1000, scratch / "thousand"),
        "10,000 images": copy_images(images, 10_000, scratch / "many"),
        "1,000 thumbnails of 64 px": resized_images(images, (64, 64), 1000, scratch / "small"),
        "100 12-megapixel photos": resized_images(images, (4032, 3024), 100, scratch / "large"),
    }
    rows: list[list[object]] = [["", "CLI", "Peak MB", "Python", "HTTP"]]
    with serving(saved) as (address, _):
        for name, folder in folders.items():
            cost = measure(*FEWSIGHT, "predict", saved, folder, "--no-cache")
            others = (
                measure(sys.executable, "-c", PYTHON_CALL, saved, folder).seconds,
                over_http(address, folder),
            )
            rows.append([name, f"{cost.seconds:.1f}", f"{cost.megabytes:.0f}", *(f"{t:.1f}" for t in others)])
    print_table("Seconds with `fast`, in which all but the encoder weighs most", rows)


def examples(images: list[Path], scratch: Path) -> None:
    rows: list[list[object]] = [
        ["Classes", "Examples each", "`fit`", "Of that, the heads", "`evaluate`", "`save`", "`load`"]
    ]
    rows[0] += ["`add` one", "100 images", "`explain`", "`suggest` from 100"]
    saved, queries = scratch / "saved.fewsight", images[-100:]
    for classes, each in ((2, 1), (2, 20), (2, 200), (20, 200), (100, 5), (1000, 5)):
        paths = sorted(cropped_classes(images, classes, each, scratch / f"{classes}-{each}").glob("*/*"))
        classifier = Classifier(cache=False).fit(queries[:2], [0, 1])  # opens the encoder
        times = [seconds(classifier.fit, paths, [path.parent.name for path in paths])]
        times += [seconds(classifier.fitted().model.fit, classifier.fitted().evidence)]
        times += [seconds(classifier.evaluate), seconds(classifier.save, saved)]
        times += [seconds(Classifier.load, saved)]
        times += [seconds(classifier.add, queries[0], "0")]
        times += [seconds(classifier.predict, queries), seconds(classifier.explain, queries[1])]
        times += [seconds(classifier.suggest, queries)]
        rows.append([f"{classes:,}", each, *(f"{each:.2f}" for each in times)])
    print_table("Seconds in Python with the defaults.", rows)


def heads(images: list[Path], scratch: Path) -> None:
    folder, queries = cropped_classes(images, 20, 5, scratch / "examples"), images[-400:]
    rows: list[list[object]] = [["", "Images a second", "The encoder alone", "Share"]]
    for name in ("auto", "imaformer", "cpes"):
        classifier = Classifier.from_folder(folder, method=name, backbone=DEFAULT_BACKBONE, cache=False)
        model = classifier.fitted().model
        (extractor,) = model.embedder.extractors
        bare = Encoder(extractor.backbone, extractor.size, [all_tokens(0)], extractor.hardware)
        runs = [
            (
                seconds(classifier.predict, queries),
                seconds(list, (0 for _ in bare.encode(queries, model.preprocessing))),
            )
            for _ in range(3)
        ]
        ours, alone = (len(queries) / min(times) for times in zip(*runs, strict=True))
        rows.append([f"`{name}`", f"{ours:.1f}", f"{alone:.1f}", f"{ours / alone:.0%}"])

    import torch

    vit = model.method.vit
    tokens, width = vit.patch_embed.num_patches + vit.num_prefix_tokens, vit.embed_dim
    operations = len(vit.blocks) * tokens * (24 * width**2 + 4 * tokens * width)
    square = torch.randn(3072, 3072).to(getattr(torch, extractor.hardware.precision))
    peak = 2 * len(square) ** 3 / min(seconds(torch.mm, square, square) for _ in range(10))
    print_table("Labelling with 20 classes", rows)
    print(
        f"\nThe encoder alone: {operations * alone / 1e9:.0f} GFLOP/s. One large product: {peak / 1e9:.0f}."
    )


if __name__ == "__main__":
    arguments, parts = chosen_parts(__doc__, interfaces, sizes, examples, heads)
    for part in parts:
        with TemporaryDirectory() as temporary:
            part(all_images(arguments.tasks), Path(temporary))
