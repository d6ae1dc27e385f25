"""The peer for defects: anomalib's AnomalyDINO, with its defaults, on fewsight's backbone.

Run it with the Python of an environment that has anomalib. It reads a job as JSON from standard input.
"""

import json
import os
import sys
import time
from collections.abc import Iterator

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")

import torch
from anomalib.data.utils import read_image
from anomalib.models import AnomalyDINO

BACKBONE, BATCH = "vit_small_patch14_reg4_dinov2.lvd142m", 8


def batches(paths: list[str], transform: torch.nn.Module) -> Iterator[torch.Tensor]:
    for start in range(0, len(paths), BATCH):
        yield torch.stack([transform(read_image(p, as_tensor=True)) for p in paths[start : start + BATCH]])


@torch.no_grad()
def run(job: dict[str, list]) -> dict[str, object]:
    """Score the tests for each draw of examples. The first is timed, and the others reuse its features."""
    peer = AnomalyDINO(encoder_name=BACKBONE)
    model, transform, scores, seconds = peer.model, peer.pre_processor.transform, [], 0
    extract, features = model.extract_features, {}

    def extract_once(images: torch.Tensor) -> torch.Tensor:
        key = images[:, :, ::7, ::7].numpy().tobytes()
        if key not in features:
            features[key] = extract(images)
        return features[key]

    model.extract_features = extract_once
    for examples in job["draws"]:
        model.train()
        for batch in batches(examples, transform):
            model(batch)
        model.fit()
        model.eval()
        start = time.perf_counter()
        scores.append(
            [
                s
                for batch in batches(job["tests"], transform)
                for s in model(batch).pred_score.flatten().tolist()
            ]
        )
        seconds = seconds or time.perf_counter() - start
    return {"scores": scores, "seconds": seconds}


if __name__ == "__main__":
    sys.stdout.write("\n" + json.dumps(run(json.load(sys.stdin))))
