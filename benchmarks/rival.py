"""The rivals: what a capable user writes today. Usage: rival.py EXAMPLES IMAGES OUTPUT.csv [--strong]"""

import csv
import os
import sys
from collections.abc import Sequence
from pathlib import Path

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import numpy as np
import timm
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from torchvision import transforms


def preparation(mean: Sequence[float], std: Sequence[float]) -> transforms.Compose:
    resize = transforms.Resize((224, 224), transforms.InterpolationMode.BICUBIC)
    return transforms.Compose([resize, transforms.ToTensor(), transforms.Normalize(mean, std)])


PREPARE = preparation(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)


def backbone() -> torch.nn.Module:
    return timm.create_model("vit_small_patch14_reg4_dinov2.lvd142m", pretrained=True, img_size=224).eval()


def features(paths: Sequence[Path], strong: bool = False) -> np.ndarray:
    """Give DINOv2's CLS tokens or, for the strong rival, SigLIP 2's pooled outputs."""
    if strong:
        from transformers import SiglipVisionModel

        vision = SiglipVisionModel.from_pretrained("google/siglip2-base-patch16-224").eval()
        model, prepare = (lambda batch: vision(batch).pooler_output), preparation([0.5] * 3, [0.5] * 3)
    else:
        model, prepare = backbone(), PREPARE
    with torch.inference_mode():
        batches = (paths[start : start + 8] for start in range(0, len(paths), 8))
        pixels = (
            torch.stack([prepare(Image.open(path).convert("RGB")) for path in batch]) for batch in batches
        )
        return np.concatenate([model(batch).numpy().copy() for batch in pixels])


def fit(features: np.ndarray, labels: np.ndarray) -> LogisticRegression:
    return LogisticRegression(max_iter=1000).fit(features, labels)


if __name__ == "__main__":
    examples, images = sorted(Path(sys.argv[1]).glob("*/*")), sorted(Path(sys.argv[2]).iterdir())
    known, unknown = np.split(features(examples + images, "--strong" in sys.argv), [len(examples)])
    classifier = fit(known, np.array([path.parent.name for path in examples]))
    with Path(sys.argv[3]).open("w", newline="") as file:
        rows = zip(images, classifier.predict(unknown), strict=True)
        csv.writer(file).writerows([("path", "label"), *rows])
