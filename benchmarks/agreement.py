"""One saved classifier through the CLI, Python, HTTP, ONNX and Ray, with the default preset.

TASKS is a folder of tasks, each a folder of class folders. Run it where Ray has only loopback, with the
default backbone cached:

    unshare -rn sh -c 'ip link set lo up && python benchmarks/agreement.py TASKS'
"""

import json
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
from inputs import copy_examples
from processes import FEWSIGHT, measure, print_table
from server import serving

from fewsight import Classifier
from fewsight.images import load_pixels

IMAGES = 50  # of each task


def probabilities(task: Path, scratch: Path) -> dict[str, np.ndarray]:
    import onnxruntime  # after fewsight, which switches its telemetry off

    rest = copy_examples(task, scratch / "examples")
    paths, saved = rest[:: max(1, len(rest) // IMAGES)][:IMAGES], scratch / "saved.fewsight"
    classifier = Classifier.from_folder(scratch / "examples", unlabelled=rest[1::2], cache=False)
    classifier.save(saved)
    classes = classifier.classes_.tolist()

    def table(rows: list[dict[str, object]]) -> np.ndarray:
        ranks = ["", *(f"_{rank}" for rank in range(2, len(classes) + 1))]
        by_label = [{row[f"label{rank}"]: row[f"confidence{rank}"] for rank in ranks} for row in rows]
        return np.array([[shares[label] for label in classes] for shares in by_label])

    found = {"Python": classifier.predict_proba(paths)}
    for name, options in (("CLI", ()), ("Ray", ("--cluster", "local"))):
        output = scratch / f"{name}.jsonl"
        measure(
            *FEWSIGHT, "predict", saved, *paths, "-o", output, "--top", len(classes), "--no-cache", *options
        )
        found[name] = table([json.loads(line) for line in output.read_text().splitlines()])
    with serving(saved) as (address, _):
        files = [("files", (path.name, path.read_bytes())) for path in paths]
        url = f"http://{address}/api/predict?top={len(classes)}"
        found["HTTP"] = table(httpx.post(url, files=files, timeout=None, trust_env=False).json())
    measure(*FEWSIGHT, "export", saved, "-o", scratch / "model.onnx")
    session = onnxruntime.InferenceSession(scratch / "model.onnx")
    pixels = (load_pixels(path, classifier.settings_.preprocessing)[None] for path in paths)
    return found | {"ONNX": np.concatenate([session.run(None, {"pixels": each})[0] for each in pixels])}


if __name__ == "__main__":
    gaps, changed = defaultdict(list), defaultdict(int)
    for task in sorted(Path(sys.argv[1]).iterdir()):
        with TemporaryDirectory() as temporary:
            found = probabilities(task, Path(temporary))
        expected = found.pop("Python")
        for name, shares in found.items():
            gaps[name] += list(np.abs(shares - expected).max(1))
            changed[name] += int((shares.argmax(1) != expected.argmax(1)).sum())
    rows = [[n, len(g), changed[n], f"{max(g):.4f}", sum(gap > 0.02 for gap in g)] for n, g in gaps.items()]
    print_table("Against Python", [["", "Images", "Other label", "Largest difference", "Over 0.02"], *rows])
