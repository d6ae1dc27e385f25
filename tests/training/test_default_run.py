"""A run with the default recipe: its floor at untrained Vanilla, and the runs that keep other settings."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from fewsight.encoder import find_backbone
from fewsight.methods import METHODS
from fewsight.training.metrics import Metrics
from fewsight.training.plans import plan_training
from fewsight.training.run import Run


def planned(settings, source=None, sweep=None, folder=Path("absent")):
    return plan_training(source, None, settings, sweep, folder)[0]


def test_every_default_run_has_the_floor_and_no_experiment_does(tiny):
    usual = {"backbone": str(tiny), "shots": 1}
    assert all(planned(usual | {"method": m}).recipe.vanilla_floor for m in METHODS if m != "auto")
    others = [planned({"block": "last"}), planned({}, "cpu"), planned(usual, sweep=("seed", [1, 2]))]
    assert not any(plan.recipe.vanilla_floor for plan in others)


@pytest.mark.parametrize(
    ("validations", "kept_step", "kept"),
    [
        ([(60, 80), (69, 89)], 0, [70, 90]),  # better than its start, but below Vanilla
        ([(60, 80), (99, 89)], 0, [70, 90]),  # above it on average, but not at 5 shots
        ([(60, 80), (99, 89), (71, 90), (99, 88)], 2, [71, 90]),
        ([(75, 95), (72, 92)], 0, [75, 95]),
    ],
)
def test_nothing_below_the_control_is_kept(validations, kept_step, kept):
    metrics = Metrics([1, 5], control=[[70], [90]])
    for accuracies in validations:
        metrics.add_validation(np.array(accuracies)[:, None])
        metrics.add_step(loss=0)
    assert (metrics.kept_step, [each.mean for each in metrics.kept]) == (kept_step, kept)


def test_a_run_that_ends_below_vanilla_holds_vanilla(cli, arguments, data, tiny):
    hopeless = ["--method", "cpea", "--set", "neutral_head=false", "--set", "learning_rate=1e-9"]
    status, out, _ = cli(*arguments, *hopeless, "--set", "vanilla_floor=true", "-o", "run")
    assert (status, "the run's method is vanilla" in out) == (0, True)
    torch.testing.assert_close(load_file("run/model.safetensors"), load_file(tiny / "model.safetensors"))
    shape = ["--ways", 3, "--shots", "1,2", "--queries", 3, "--episodes", 8, "--precision", "float32"]
    records = json.loads(
        cli("benchmark", data, "--part", "val", "--backbone", "run", *shape, "--format", "json").out
    )
    assert records[0]["description"] == "vanilla (training for cpea discarded)"
    control = json.loads(Path("run/metrics.json").read_text())["control"]
    assert [record["accuracy"] for record in records] == pytest.approx(np.mean(control, axis=1))


def as_the_first_release_wrote_it(folder, device="cpu"):
    settings = json.loads((folder / "settings.json").read_text())
    del settings["vanilla_floor"], settings["images_per_class"], settings["options"]["pool"]
    settings["made_with"] = {"fewsight": "0.1.0", "device": device}
    (folder / "settings.json").write_text(json.dumps(settings))


def test_a_run_of_the_first_release_keeps_its_defaults(cli, arguments, train, monkeypatch):
    unbroken = train("unbroken", "--recipe", "cpu")

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Run, "finish", interrupt)
        assert cli(*arguments, "--recipe", "cpu", "-o", "old").status != 0
    as_the_first_release_wrote_it(Path("old"))
    assert train("old") == unbroken
    assert find_backbone("old").provenance.options["block"] == "last"
    assert (planned({}).recipe.options["block"], planned({"backbone": "old"}).recipe.options["block"]) == (
        "added",
        "last",
    )
    as_the_first_release_wrote_it(Path("unbroken"), "cuda:0")
    assert planned({}, folder=Path("unbroken")).recipe_name == "imaformer-vit-s"
