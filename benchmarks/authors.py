"""IMAformer and CPEA beside their authors' own modules, on the same weights and inputs.

IMAFORMER is a checkout of JHL-HUST/IMAformer, and CPEA one of FushengHao/CPEA. This runs their code.
Each network is saved as its authors save it, and fewsight reads that file. The exit status is 1 if any score
differs by more than 1e-4.
"""

import argparse
import importlib
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType, SimpleNamespace

import torch
from processes import print_table
from torch import Tensor, nn

from fewsight.encoder import Hardware, find_backbone
from fewsight.encoder.tokens import Trunk
from fewsight.methods import build_method

TOLERANCE = 1e-4
WAYS, QUERIES = 5, 2  # IMAformer's module has the five ways built in


def authors_module(checkout: Path, name: str) -> ModuleType:
    """Import one file, without its package's __init__.py, which needs libraries of its time."""
    folder = (checkout / name).parent
    if not (checkout / name).is_file():
        sys.exit(f"{checkout} has no {name}. Is it the authors' repository?")
    package = sys.modules[f"authors_{Path(name).stem}"] = ModuleType(f"authors_{Path(name).stem}")
    package.__path__ = [str(folder)]
    return importlib.import_module(f"{package.__name__}.{Path(name).stem}")


def randomised(module: nn.Module) -> nn.Module:
    """Give every parameter a value that matters. Fresh biases and norms would hide a wrong use of them."""
    for name, parameter in module.named_parameters():
        noise = torch.randn(parameter.shape)
        if not name.endswith("weight"):
            parameter.data = 0.1 * noise
        else:
            parameter.data = 1 + 0.1 * noise if noise.ndim == 1 else noise / noise[0].numel() ** 0.5
    return module.eval()


def episode(shots: int) -> tuple[Tensor, Tensor]:
    """Make images that differ by class: the support and the queries, each (ways, images, 3, H, W)."""
    colours = torch.randn(WAYS, 1, 3, 1, 1)
    support, queries = (colours + torch.randn(WAYS, count, 3, 224, 224) for count in (shots, QUERIES))
    return support, queries


def our_scores(name: str, weights: Path, support: Tensor, queries: Tensor, **options: object) -> Tensor:
    hardware = Hardware("cpu", "float32", "torch")
    method = build_method(name, options, find_backbone(weights), 224, hardware, in_episodes=True)
    tokens = [method.readout.read(Trunk.from_images(method.vit, x.flatten(0, 1))) for x in (support, queries)]
    return method(tokens[0], torch.arange(WAYS).repeat_interleave(support.shape[1]), tokens[1])


def imaformer(checkout: Path, scratch: Path, shots: int) -> tuple[Tensor, Tensor]:
    module = authors_module(checkout, "models/models_vit_fsl.py")
    network = randomised(module.vit_small_patch16(num_classes=0, params=SimpleNamespace(n_query=QUERIES)))
    weights = scratch / "model_best.pth.tar"
    torch.save({"state_dict": network.state_dict(), "epoch_index": 0, "best_prec1": 0.0}, weights)
    support, queries = episode(shots)
    q, p = network.forward_features(torch.cat([support, queries], 1).flatten(0, 1))
    # The repository lacks the function that compares these. Its caller asks for cosines, and sums them so.
    q, p = q.unflatten(0, (-1, WAYS)), p.unflatten(0, (WAYS, -1))  # (Q, N, D) and (N, Q, D)
    theirs = torch.einsum("aid,jbd->aj", *(nn.functional.normalize(each, dim=-1) for each in (q, p)))
    return our_scores("imaformer", weights, support, queries, scale=WAYS * len(q)), theirs


def cpea(checkout: Path, scratch: Path, shots: int) -> tuple[Tensor, Tensor]:
    encoder = randomised(authors_module(checkout, "models/vit.py").vit_small())
    head, weights = randomised(authors_module(checkout, "cpea.py").CPEA()), scratch / "max_acc.pth"
    torch.save({"params": encoder.state_dict(prefix="module.encoder.")}, weights)
    torch.save({"params": head.state_dict()}, scratch / "max_acc_dense_predict.pth")
    support, queries = episode(shots)
    features = encoder(queries.flatten(0, 1)), encoder(support.transpose(0, 1).flatten(0, 1))
    theirs, _ = head(*features, SimpleNamespace(shot=shots))
    return our_scores("cpea", weights, support, queries), torch.cat(theirs)


@torch.no_grad()
def main(checkouts: dict[str, Path]) -> bool:
    torch.manual_seed(0)
    rows: list[list[object]] = [["Method", "Shots", "Largest difference", "Spread of a query's scores"]]
    agree = True
    for (name, checkout), compare in zip(checkouts.items(), (imaformer, cpea), strict=True):
        for shots in (1, 5):
            with TemporaryDirectory() as scratch:
                ours, theirs = compare(checkout, Path(scratch), shots)
            difference = float((ours - theirs).abs().max())
            agree &= difference <= TOLERANCE
            rows.append([name, shots, f"{difference:.1e}", f"{theirs.std(1).mean():.1e}"])
    print_table("Scores of ViT-S/16 with random weights, in float32", rows)
    return agree


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("imaformer", type=Path, metavar="IMAFORMER")
    parser.add_argument("cpea", type=Path, metavar="CPEA")
    arguments = parser.parse_args()
    sys.exit(0 if main({"IMAformer": arguments.imaformer, "CPEA": arguments.cpea}) else 1)
