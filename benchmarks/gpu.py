"""Images a second from JPEG files on CUDA, beside an eager half-precision timm loop. Usage: gpu.py TASKS"""

import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import rival
import torch
from inputs import all_images, copy_images
from processes import print_table
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

from fewsight import Classifier

IMAGES, BATCH = 20_000, 128


def timm_loop(folder: Path, vit: torch.nn.Module) -> None:
    workers = min(16, os.cpu_count() or 1)
    with torch.inference_mode():
        for images, _ in DataLoader(
            ImageFolder(folder, rival.PREPARE), BATCH, num_workers=workers, pin_memory=True
        ):
            vit(images.to("cuda", torch.float16, non_blocking=True)).cpu()


if __name__ == "__main__":
    images, vit = all_images(Path(sys.argv[1])), rival.backbone().half().cuda()
    classifier = Classifier(device="cuda", cache=False).fit(images[:30], [number % 6 for number in range(30)])
    rows: list[list[object]] = [["", "Images a second"]]
    with TemporaryDirectory() as temporary:
        folder = copy_images(images, IMAGES, Path(temporary) / "images")
        for name, work in (
            ("timm", lambda: timm_loop(folder.parent, vit)),
            ("fewsight", lambda: list(classifier.classify(folder))),
        ):
            work()  # warms the page cache and the kernels
            start = time.perf_counter()
            work()
            rows.append([name, f"{IMAGES / (time.perf_counter() - start):,.0f}"])
    print_table(torch.cuda.get_device_name(), rows)
