"""The rival: what a capable user writes today. Usage: rival.py EXAMPLES IMAGES OUTPUT.csv"""

import csv
import os
import sys
from pathlib import Path

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import numpy as np
import timm
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from torchvision import transforms

PREPARE = transforms.Compose(
    [
        transforms.Resize((224, 224), transforms.InterpolationMode.BICUBIC),
        transforms.ToTensor(),
        transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD),
    ]
)


def cls_tokens(paths: list[Path], model: torch.nn.Module) -> np.ndarray:
    with torch.inference_mode():
        batches = (paths[start : start + 8] for start in range(0, len(paths), 8))
        pixels = (
            torch.stack([PREPARE(Image.open(path).convert("RGB")) for path in batch]) for batch in batches
        )
        return np.concatenate([model(batch).numpy().copy() for batch in pixels])


def backbone() -> torch.nn.Module:
    return timm.create_model("vit_small_patch14_reg4_dinov2.lvd142m", pretrained=True, img_size=224).eval()


def fit(features: np.ndarray, labels: np.ndarray) -> LogisticRegression:
    return LogisticRegression(max_iter=1000).fit(features, labels)


if __name__ == "__main__":
    examples, images = sorted(Path(sys.argv[1]).glob("*/*")), sorted(Path(sys.argv[2]).iterdir())
    vit = backbone()
    classifier = fit(cls_tokens(examples, vit), np.array([path.parent.name for path in examples]))
    with Path(sys.argv[3]).open("w", newline="") as file:
        rows = zip(images, classifier.predict(cls_tokens(images, vit)), strict=True)
        csv.writer(file).writerows([("path", "label"), *rows])
