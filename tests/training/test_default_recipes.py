"""Which recipe a device gets. The devices are faked, and training itself is left out."""

import pytest

from fewsight import encoder
from fewsight.errors import FewsightError
from fewsight.training import episodic, pretraining
from fewsight.training.recipe import PretrainingRecipe, TrainingRecipe


@pytest.mark.parametrize(
    ("device", "names"),
    [("cpu", ["default", "tiny"]), ("mps", ["default", "tiny"]), ("cuda:1", ["default", "ibot"])],
)
def test_only_pretraining_on_cuda_gets_a_papers_long_recipe(cli, data, tmp_path, monkeypatch, device, names):
    chosen = []

    def stop(data, images, recipe, *_):
        chosen.append(recipe)
        raise FewsightError("stopped")

    monkeypatch.setattr(encoder, "choose_hardware", lambda **_: encoder.Hardware(device, "float32", "torch"))
    monkeypatch.setattr(episodic, "train", stop)
    monkeypatch.setattr(pretraining, "pretrain", stop)
    for command in ("train", "pretrain"):
        cli(command, data, "-o", tmp_path / "run")
    assert chosen == [
        TrainingRecipe.load("train", names[0], None, {}),
        PretrainingRecipe.load("pretrain", names[1], None, {}),
    ]
