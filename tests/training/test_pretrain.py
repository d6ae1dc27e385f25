import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from fewsight.encoder import find_backbone
from fewsight.encoder.vit import load_network
from fewsight.training.ibot import Ibot
from fewsight.training.recipe import PretrainingRecipe

SMALL = {"batch": 16, "head_width": 32, "bottleneck": 8, "prototypes": 16, "local_views": 2}


@pytest.fixture
def pretrain(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = [part for name, value in SMALL.items() for part in ("--set", f"{name}={value}")]
    return ["pretrain", data / "train", "--epochs", 2, "--precision", "float32", *settings]


def test_a_pretrained_run_resumes_exactly_and_serves_every_command(cli, pretrain, data, killed_at):
    assert cli(*pretrain, "-o", "unbroken").status == 0
    killed_at(6, *pretrain, "-o", "killed")
    assert cli(*pretrain, "-o", "killed").status == 0
    assert Path("killed/model.safetensors").read_bytes() == Path("unbroken/model.safetensors").read_bytes()
    assert Path("killed/metrics.json").read_text() == Path("unbroken/metrics.json").read_text()

    shape = ["--backbone", "killed", "--ways", 3, "--shots", 1, "--queries", 2, "--episodes", 2]
    assert json.loads(cli("benchmark", data, *shape, "--format", "json").out)[0]["size"] == 32
    assert "was trained on 8" in cli("benchmark", data, *shape, "--part", "train").err
    assert cli("train", data, *shape, "--set", "validation_episodes=2", "-o", "trained").status == 0
    assert cli("predict", data / "test", data / "val", "--backbone", "trained").status == 0


def test_adapting_starts_from_the_backbone_and_moves_it(cli, pretrain, tiny):
    assert cli(*pretrain, "--backbone", tiny, "-o", "run").status == 0
    before, after = load_file(tiny / "model.safetensors"), load_file("run/model.safetensors")
    changes = [float((after[name] - before[name]).abs().max()) for name in before]
    assert 0 < max(changes) < 1e-3


def test_validation_reports_before_and_after_under_torchrun(pretrain, data, torchrun):
    validate = [
        "--validate-on",
        data / "val",
        "--set",
        "ways=3",
        "--set",
        "queries=2",
        "--set",
        "validation_episodes=5",
    ]
    assert torchrun(*pretrain, *validate, "-o", "run").count("paired change") == 2
    metrics = json.loads(Path("run/metrics.json").read_text())
    assert [validation["step"] for validation in metrics["validations"]] == [0, 4, 8]
    assert len(metrics["before"][0]) == 5


def test_a_damaged_image_is_named_and_left_out(cli, pretrain):
    from pictures import write_classes

    pretrain[1] = write_classes(Path("images"), "a", each=5) / "a"
    Path("images/a/bad.jpg").write_text("junk")
    status, _, err = cli(*pretrain, "-o", "run")
    assert (status, "bad.jpg" in err, json.loads(Path("run/settings.json").read_text())["images"]) == (
        1,
        True,
        5,
    )


def test_the_loss_equals_ibots_definition(tiny):
    torch.manual_seed(0)
    model = Ibot(load_network(find_backbone(tiny)), PretrainingRecipe(**SMALL, drop_path=0), 224)
    whole, local, masks = torch.randn(4, 3, 224, 224), torch.randn(4, 3, 112, 112), torch.rand(4, 4, 4) < 0.3
    masks[0] = False
    loss = model(whole, local, masks, temperature=0.05)[0]

    vit, head = model.student.encoder.vit, model.student.head  # the teacher starts as a copy
    targets = (head(vit.forward_features(whole)) / 0.05).softmax(-1)
    embedded = vit.patch_embed(whole).masked_fill(masks[..., None], 0)
    guesses = (head(vit.norm(vit.blocks(vit._pos_embed(embedded)))) / 0.1).log_softmax(-1)
    views = [
        *guesses[:, 0].split(2),
        *(head(vit.forward_features(local)[:, 0]) / 0.1).log_softmax(-1).split(2),
    ]
    pairs = [
        -(t * views[s]).sum(-1).mean()
        for i, t in enumerate(targets[:, 0].split(2))
        for s in range(4)
        if s != i
    ]
    by_patch = -(targets * guesses).sum(-1)[:, 3:] * masks.flatten(1)
    torch.testing.assert_close(
        loss, torch.stack(pairs).mean() + (by_patch.sum(1) / masks.sum((1, 2)).clamp(min=1)).mean()
    )
