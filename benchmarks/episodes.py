"""`fewsight benchmark` beside a loop that encodes every episode afresh. Run nothing else meanwhile.

DATA is CIFAR-100 as class folders.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from processes import FEWSIGHT, measure, print_table

EPISODES, LOOP_EPISODES = 1000, 10


def time_loop(data: Path, backbone: str) -> float:
    """Seconds for one 5-way 5-shot episode in torch float32, with nearest prototypes as the cheapest head."""
    import numpy as np
    import rival
    import timm

    from fewsight.episodes.data import split_classes

    vit = timm.create_model(backbone, pretrained=True, img_size=224, num_classes=0).eval()
    classes = [sorted((data / name).iterdir()) for name in split_classes("cifar-fs", "test")]
    random = np.random.default_rng(0)
    rival.cls_tokens(classes[0][:8], vit)
    start = time.perf_counter()
    for _ in range(LOOP_EPISODES):
        paths = [path for c in random.permutation(20)[:5] for path in random.choice(classes[c], 20, False)]
        tokens = rival.cls_tokens(paths, vit).reshape(5, 20, -1)
        np.linalg.norm(tokens[:, 5:, None] - tokens[:, :5].mean(1), axis=-1).argmin(-1)
    return (time.perf_counter() - start) / LOOP_EPISODES


def main(data: Path, backbone: str, precisions: list[str], methods: list[str]) -> None:
    loop = EPISODES * float(subprocess.check_output([sys.executable, *sys.argv, "--loop"]))
    rows: list[list[object]] = [
        ["Method", "Precision", "Cold, s", "Times faster", "Stored, s", "Of cold", "Peak MB"]
    ]
    for precision in precisions:
        for method in methods:
            with TemporaryDirectory() as cache:  # cold: no tokens and no compiled graph
                command = [
                    *FEWSIGHT,
                    "benchmark",
                    data,
                    "--split",
                    "cifar-fs",
                    "--shots",
                    5,
                    "--episodes",
                    EPISODES,
                ]
                command += ["--method", method, "--backbone", backbone, "--precision", precision]
                cold, warm = (measure(*command, FEWSIGHT_CACHE=cache) for _ in range(2))
            times = [f"{cold.seconds:.0f}", f"{loop / cold.seconds:.1f}", f"{warm.seconds:.0f}"]
            rows.append(
                [method, precision, *times, f"{warm.seconds / cold.seconds:.0%}", f"{cold.megabytes:.0f}"]
            )
    print_table(f"{EPISODES} episodes with {backbone}. The loop would take {loop:.0f} s.", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--backbone", default="vit_small_patch14_reg4_dinov2.lvd142m")
    parser.add_argument("--precision", nargs="+", default=["bfloat16", "float32"])
    parser.add_argument("--method", nargs="+", default=["imaformer", "cpes"])
    parser.add_argument("--loop", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.loop:
        print(time_loop(arguments.data, arguments.backbone))
    else:
        main(arguments.data, arguments.backbone, arguments.precision, arguments.method)
