import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from filelock import FileLock
from pictures import snapshot, write_classes
from PIL import Image
from safetensors.torch import load_file

from fewsight import Classifier, FewsightWarning
from fewsight.encoder import Hardware, all_tokens, find_backbone
from fewsight.encoder.encoder import Encoder
from fewsight.episodes.data import split_classes
from fewsight.features.stored_features import StoredFeatures
from fewsight.features.token_store import TokenStore
from fewsight.images import Preprocessing
from fewsight.methods import METHODS
from fewsight.training.metrics import Metrics

LONGER = ["--episodes", 60, "--set", "learning_rate=3e-3", "--set", "validation_episodes=30"]
PIXELS = ["--tune-cls", "--set", "augmentation=resized-crop,flip", "--set", "dropout=true"]


@pytest.fixture
def always_better(monkeypatch):
    """Keep the last weights, whatever they score, so that a test sees what training did to them."""
    add = Metrics.add_validation
    monkeypatch.setattr(Metrics, "add_validation", lambda self, scores: add(self, scores + 100 * self.step))


def weights(folder):
    return load_file(Path(folder, "model.safetensors"))


@pytest.mark.parametrize("method", [name for name in METHODS if name != "auto"])
def test_every_method_learns_and_its_run_serves_as_a_backbone(train, cli, data, method):
    metrics = train("run", "--method", method, *LONGER, "--episodes", 40, "--set", "head_rate_factor=0.1")
    losses = metrics["curves"]["loss"]
    assert np.mean(losses[-12:]) < np.mean(losses[:12])
    assert {path.name for path in Path("run").glob("[!.]*")} == {
        *("settings.json", "metrics.json", "curves.png", "config.json", "model.safetensors")
    }
    assert json.loads(Path("run/settings.json").read_text())["classes"] == list("abcdefgh")
    assert Image.open("run/curves.png").width > 1000

    # The benchmark loads the run from disk, and on the validation episodes must find what training found.
    shape = ["--ways", 3, "--shots", "1,2", "--queries", 3, "--episodes", 30, "--precision", "float32"]
    records = json.loads(
        cli("benchmark", data, "--part", "val", "--backbone", "run", *shape, "--format", "json").out
    )
    kept = metrics["after" if metrics["kept_step"] else "before"]
    assert [record["method"] for record in records] == [method] * 2
    assert [record["accuracy"] for record in records] == pytest.approx(np.mean(kept, axis=1))


def test_a_run_works_in_fit_predict_and_train(train, cli, data, always_better):
    train("run", "--method", "cpea+cpes", "--set", "m=5")
    assert cli("fit", data / "test", "--backbone", "run", "-o", "saved.fewsight").status == 0
    direct = cli("predict", data / "test", data / "test" / "m", "--backbone", "run")
    assert (direct.status, direct.out) == (0, cli("predict", "saved.fewsight", data / "test" / "m").out)
    assert Classifier.load("saved.fewsight").options == {"m": 5, "ranking": "cosine"}
    assert (
        "trained with m = 5" in cli("predict", data / "test", data, "--backbone", "run", "--set", "m=6").err
    )

    train("again", "--backbone", "run", "--set", "learning_rate=1e-12")
    torch.testing.assert_close(weights("again"), weights("run"))

    for folder in ("run", "again"):
        shutil.rmtree(folder)
    assert cli("fit", "saved.fewsight", "-o", "copy.fewsight").status == 0
    cli("cache", "clear", "runs")
    assert cli("predict", "copy.fewsight", data / "test" / "m").out == direct.out


def test_resuming_from_stored_tokens_equals_the_compiled_run(
    train, data, always_better, tmp_path, monkeypatch
):
    train("run", "--method", "cpes", "--tune-blocks", 2, "--set", "learning_rate=1e-2")
    run, images = find_backbone("run"), dict(enumerate(sorted((data / "test" / "m").iterdir())))
    settings = (Preprocessing(), Hardware("cpu", "float32", "openvino"))
    compiled = Encoder(run, 224, [all_tokens(0)], settings[1]).encode(images.values(), settings[0])
    expected = np.stack([tokens for (tokens,) in compiled])

    base = find_backbone(run.provenance.base_name, run.provenance.base_sha256)
    untuned = StoredFeatures(
        images, [all_tokens(2), all_tokens(0)], base, *settings, TokenStore(tmp_path, 10**9)
    )
    monkeypatch.delattr(Encoder, "encode")  # from here on no image may be encoded
    tuned = StoredFeatures(images, [all_tokens(0)], run, *settings, TokenStore(tmp_path, 10**9))
    np.testing.assert_allclose(tuned.load(range(8))[all_tokens(0)], expected, atol=0.02)
    assert abs(untuned.load(range(8))[all_tokens(0)] - expected).max() > 0.2


@pytest.mark.parametrize("more", [["--method", "cpea", *PIXELS], ["--method", "imaformer"]])
def test_a_killed_and_resumed_run_ends_as_an_unbroken_one(train, arguments, killed_at, always_better, more):
    more = [*more, *LONGER, "--episodes", 24, "--set", "validate_every=12"]
    unbroken = train("unbroken", *more)
    assert unbroken["kept_step"] == 24
    killed_at(5, *arguments, *more, "-o", "killed")
    assert len(json.loads(Path("killed/metrics.json").read_text())["curves"]["loss"]) == 4
    with pytest.warns(FewsightWarning, match="has not finished"):
        assert find_backbone("killed").provenance.classes == list("abcdefgh")
    assert train("killed", *more) == unbroken
    torch.testing.assert_close(weights("killed"), weights("unbroken"), atol=0, rtol=0)


def test_two_processes_equal_one_that_takes_both_episodes(train, arguments, torchrun):
    more = [
        "--method",
        "cpea",
        "--set",
        "dropout=true",
        *LONGER,
        "--set",
        "optimiser=sgd",
        "--set",
        "learning_rate=0.05",
    ]
    alone = train("alone", *more, "--set", "episodes_per_step=2")
    printed = torchrun(*arguments, *more, "-o", "together")
    together = json.loads(Path("together/metrics.json").read_text())
    assert printed.count("validation episodes") == 1
    assert (together["kept_step"], together["before"]) == (30, alone["before"])
    assert together["curves"]["loss"] == pytest.approx(alone["curves"]["loss"], rel=1e-3)
    torch.testing.assert_close(weights("together"), weights("alone"), atol=1e-5, rtol=0)


def test_spawned_workers_give_the_same_run(train):
    assert train("spawned", *PIXELS, "--workers", 1) == train("plain", *PIXELS, "--workers", 0)


@pytest.mark.parametrize(
    ("rate", "report"), [(3, "before .* after .* did not help"), (1e30, "No trained weights")]
)
def test_training_that_makes_things_worse_keeps_the_start(cli, arguments, tiny, rate, report):
    status, out, _ = cli(*arguments, "-o", "run", "--method", "vanilla", "--set", f"learning_rate={rate}")
    assert status == 0
    assert re.search(report, out, re.DOTALL)
    torch.testing.assert_close(weights("run"), weights(tiny), atol=0, rtol=0)


@pytest.mark.parametrize(("kinds", "ways"), [("abcd", 3), ("abcdef", 4)])
def test_a_few_classes_get_fewer_ways_and_held_out_images(cli, arguments, kinds, ways):
    arguments[1] = write_classes(Path("few"), kinds, each=10)
    status, _, err = cli(*arguments, "--ways", 5, "-o", "run")
    settings = json.loads(Path("run/settings.json").read_text())
    assert (status, settings["ways"], settings["images"]) == (0, ways, 5 * len(kinds))
    assert f"{ways} ways, and validation uses held-out images" in err
    shutil.copytree("few/a", "few/a/copies")
    assert "'a' has 10" in cli(*arguments, "--ways", 5, "--queries", 4, "-o", "other").err
    assert "needs 12 different images" in cli(*arguments, "--ways", 5, "--queries", 4, "-o", "other").err


def test_a_run_is_refused_on_classes_that_it_was_trained_on(cli, arguments):
    every_class = [name for part in ("train", "val", "test") for name in split_classes("cifar-fs", part)]
    arguments[1] = write_classes(Path("cifar"), every_class, each=5)
    assert cli(*arguments, "--split", "cifar-fs", "-o", "run").status == 0
    benchmark = ["benchmark", "cifar", "--backbone", "run", "--shots", 1, "--queries", 1, "--episodes", 2]
    status, _, err = cli(*benchmark, "--split", "fc100")
    shared = set(split_classes("cifar-fs", "train")) & set(split_classes("fc100", "test"))
    assert (status, len(shared), all(name in err for name in shared)) == (2, 11, True)
    assert cli(*benchmark, "--split", "cifar-fs").status == 0
    assert cli(*benchmark, "--split", "fc100", "--allow-seen-classes").status == 0


@pytest.mark.parametrize("sweep", ["tune_blocks=0,1,1+cls", "m=0,4", "depth=2,4", "method=imaformer,vanilla"])
def test_a_sweep_trains_each_variant(cli, arguments, sweep):
    name, values = sweep.split("=")
    status, out, _ = cli(
        *arguments, "--method", "vanilla" if "+" in sweep else "cpes", "--sweep", sweep, "-o", "runs"
    )
    settings = [
        json.loads(Path(f"runs/{name}-{value}/settings.json").read_text()) for value in values.split(",")
    ]
    found = [f"{(s | s['options'])[name]}{'+cls' * s['tune_cls']}" for s in settings]
    assert (status, found, Path("runs/sweep.png").exists()) == (0, values.split(","), True)
    printed_command = shlex.split(out.splitlines()[-1])
    assert cli(*printed_command[1:], "--ways", 3, "--shots", 1, "--queries", 2, "--episodes", 2).status == 0


def test_a_run_that_never_improved_does_not_pass_as_trained(train, cli, data):
    train("run", "--tune-blocks", 0, "--set", "block=last")
    assert "not trained for imaformer" in cli("predict", data / "test", data / "val", "--backbone", "run").err


def test_nothing_in_a_folder_is_ever_replaced(train, cli, arguments, data):
    train("run")
    Path("mine").mkdir()
    Path("mine/config.json").write_text("{}")
    before = snapshot(Path())
    assert "not a training run" in cli(*arguments, "-o", "mine").err
    assert "episodes: 6, not 7" in cli(*arguments, "-o", "run", "--episodes", 7).err
    assert "is inside" in cli(*arguments, "-o", data / "run").err
    with FileLock("run/.lock"):
        assert "Another process" in cli(*arguments, "-o", "run").err
    assert cli(*arguments, "-o", "run").status == 0
    assert snapshot(Path()) == before


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("--method auto", "not meta-trained"),
        ("--recipe cpuu", "Did you mean 'cpu'"),
        ("--set learnig_rate=1", "Did you mean 'learning_rate'"),
        ("--sweep learning_rate=1e-4,-1", "learning_rate cannot be -1"),
        ("--episodes 0", "episodes cannot be 0"),
        ("--tune-blocks 5", "has 4 blocks"),
        ("--sweep tune_blocks=1,9", "has 4 blocks"),
        ("--tune-blocks some", "tune_blocks cannot be"),
        ("--queries 7", "needs 9 images"),
        ("--ways 5", "need 5 classes, but there are 4"),
    ],
)
def test_refusals_come_before_any_work(cli, arguments, more, message):
    status, _, err = cli(*arguments, "-o", "run", *more.split())
    assert (status, list(Path().iterdir())) == (2, [])
    assert message in err
