"""The CPU recipe from images to a trained IMAformer, and its step beside the literal form's.

DATA is CIFAR-100. Run nothing else meanwhile.
"""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from processes import FEWSIGHT, measure, print_table

sys.path.append(str(Path(__file__).parents[1] / "tests"))


def whole_recipe(data: Path, scratch: Path) -> None:
    command = (*FEWSIGHT, "train", data, "--split", "cifar-fs", "--device", "cpu", "-o", scratch / "run")
    cost = measure(*command, "--recipe", "cpu", FEWSIGHT_CACHE=str(scratch / "cache"))
    print(f"The CPU recipe, with nothing cached: {cost.seconds:.0f} s and {cost.megabytes:.0f} MB")


def one_step() -> None:
    """The last block on stored tokens: 5 ways, 5 shots, 10 queries a class, forward, backward and update."""
    import literal
    import torch

    from fewsight.encoder import choose_hardware, find_backbone
    from fewsight.episodes.sampling import EpisodeShape, Sampler
    from fewsight.training.learner import BackboneLearner
    from fewsight.training.recipe import TrainingRecipe

    recipe = TrainingRecipe.load("train", "cpu", None, {"shots": 5, "queries": 10})
    episode = Sampler({str(c): range(15) for c in range(5)}, EpisodeShape(5, 5, 10), seed=0).episode(0)
    labels, truth = torch.tensor(episode.support_labels), torch.tensor(episode.query_labels)
    tokens = torch.randn(75, 261, 384).half()

    def seconds(precision: str, loss_of: Callable[[BackboneLearner], torch.Tensor], repeats: int) -> float:
        learner = BackboneLearner(recipe, find_backbone(), choose_hardware("cpu", precision))
        optimiser, times = learner.optimiser(), []
        for _ in range(1 + repeats):
            start = time.perf_counter()
            loss_of(learner).backward()
            optimiser.step()
            optimiser.zero_grad()
            times.append(time.perf_counter() - start)
        return median(times[1:])

    def literal_loss(learner: BackboneLearner) -> torch.Tensor:
        with learner.hardware.autocast():
            logits = literal.imaformer_on_tokens(
                learner.network.vit, tokens[:25].float(), labels, tokens[25:].float()
            )
        return torch.nn.functional.cross_entropy(logits.float(), truth)

    rows: list[list[object]] = [["Precision", "Literal, s", "fewsight, s", "Times faster"]]
    for precision in dict.fromkeys([choose_hardware("cpu").precision, "float32"]):
        slow = seconds(precision, literal_loss, repeats=1)
        fast = seconds(precision, lambda learner: learner.loss(tokens, episode), repeats=9)
        rows.append([precision, f"{slow:.2f}", f"{fast:.3f}", f"{slow / fast:.0f}"])
    print_table("One training step of IMAformer's last block", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--keep", type=Path, help="A new folder in which to leave the run and its cache.")
    arguments = parser.parse_args()
    with TemporaryDirectory() as temporary:
        whole_recipe(arguments.data, arguments.keep or Path(temporary))
    one_step()
