import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from miniatures import all_classes
from pictures import snapshot, write_classes
from scipy import stats
from tiny import write_tiny_vit

from fewsight.benchmark.published import every_figure
from fewsight.benchmark.reproduction import runner
from fewsight.benchmark.reproduction.differences import protocol_differences, training_differences
from fewsight.benchmark.reproduction.experiments import catalogue
from fewsight.encoder import Hardware, find_backbone
from fewsight.encoder.vit import load_network
from fewsight.episodes.data import open_images
from fewsight.training import episodic
from fewsight.training.process_group import ProcessGroup
from fewsight.training.recipe import TrainingRecipe
from fewsight.training.run import Run

BRIEF = [
    "ways=3",
    "queries=2",
    "episodes=4",
    "validate_every=2",
    "validation_episodes=4",
    "learning_rate=1e-2",
]


@pytest.fixture(scope="module")
def cifar(tmp_path_factory):
    return write_classes(
        tmp_path_factory.mktemp("cifar"), all_classes("cifar-fs"), each=7, noise=110, in_grey_too=True
    )


@pytest.fixture
def reproduce(cli, cifar, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(table, *more):
        usual = ["--split", "cifar-fs", "--backbone", tiny, "--test-episodes", 10, "--precision", "float32"]
        return cli(
            "reproduce", table, cifar, *usual, *(f"--set={each}" for each in BRIEF), "-o", "out", *more
        )

    return run


def rows_of(name):
    (report,) = json.loads(Path(f"out/{name}.json").read_text(encoding="utf-8"))
    return report["rows"]


def test_a_table_from_a_data_folder_to_every_format(reproduce, cli, cifar):
    longer = [
        f"--set={each}"
        for each in ("tune_blocks=2", "episodes=30", "validate_every=30", "learning_rate=1e-3")
    ]
    status, out, err = reproduce("imaformer-vit-b", *longer, "--format", "markdown")
    assert status == 0, err
    assert out == Path("out/imaformer-vit-b-cifar-fs-minutes.md").read_text(encoding="utf-8")
    best, at_one, ours, _ = (row["results"]["5"] for row in rows_of("imaformer-vit-b-cifar-fs-minutes"))

    # The control has the same training, and the scale that validates best.
    trainings = [result["record"]["training"]["settings"] for result in (best, at_one, ours)]
    assert len({json.dumps(each | {"method": "", "options": ""}) for each in trainings}) == 1
    validated = {}
    for run in Path("out/runs/cifar-fs").glob("vanilla-*"):
        metrics, settings = (
            json.loads((run / f"{name}.json").read_text()) for name in ("metrics", "settings")
        )
        validated[settings["options"]["scale"]] = np.mean(
            metrics["after" if metrics["kept_step"] else "before"]
        )
    assert (set(validated), len(set(validated.values())) > 1) == ({1, 5, 20}, True)
    assert validated[best["record"]["options"]["scale"]] == max(validated.values())
    assert ours["record"]["options"] == {"scale": 5, "block": "last", "pool": "none"}

    shape = ["--ways", 3, "--queries", 2, "--episodes", 10, "--precision", "float32", "--format", "json"]
    run = f"out/runs/cifar-fs/{ours['record']['backbone']}"
    _, alone = json.loads(cli("benchmark", cifar, "--split", "cifar-fs", "--backbone", run, *shape).out)
    assert alone["correct_by_episode"] == ours["record"]["correct_by_episode"]
    paired = stats.ttest_rel(alone["correct_by_episode"], best["record"]["correct_by_episode"])
    change, margin = ours["difference"]
    assert [change - margin, change + margin] == pytest.approx(
        np.array(paired.confidence_interval()) * 100 / 6
    )

    assert f"| {alone['accuracy']:.2f} ± {alone['ci95']:.2f} |" in out
    assert f"| {change:+.2f} ± {margin:.2f} | 81.34 | 91.30 |" in out
    for difference in (
        *("episodes 30 (54000)", "tune_cls false (true)", "augmentation none (resized-crop, flip)"),
        *("episodes 10 (1000)", "transform whole (crop)", "The paper's is facebook/vit-mae-base"),
        *("The training classes had 7 images", "The tested classes had 7 images", "cannot be ranked"),
    ):
        assert difference in out
    assert "tune_blocks" not in out
    typeset = Path("out/imaformer-vit-b-cifar-fs-minutes.tex").read_text(encoding="utf-8")
    assert (typeset.isascii(), "Jiang, Liu and He" in typeset, "& 81.34 & 91.30" in typeset) == (True,) * 3


def test_it_resumes_and_repeats_no_work(reproduce, monkeypatch):
    unbroken = reproduce("cpes-ranking", "-o", "unbroken")
    checkpoint, count = Run.checkpoint, iter(range(99))

    def interrupted_in_the_second_run(*arguments):
        checkpoint(*arguments)
        if next(count) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(Run, "checkpoint", interrupted_in_the_second_run)
    assert reproduce("cpes-ranking").status != 0
    status, out, err = reproduce("cpes-ranking")
    assert (status, out, err.count("Resuming"), err.count("Step 0")) == (0, unbroken.out, 1, 2)

    next(Path("out/tests").rglob("*.json")).write_text('[{"shots":')
    assert reproduce("cpes-ranking").out == out
    before = snapshot(Path("out"))
    monkeypatch.delattr(runner, "run_benchmark")
    monkeypatch.delattr(episodic.Trainer, "train")
    assert (reproduce("cpes-ranking").out, snapshot(Path("out"))) == (out, before)


def test_saved_tables_combine_across_data_sets(reproduce, cli):
    for split in ("cifar-fs", "fc100"):
        assert reproduce("cpes", "--split", split, "--set", "shots=1").status == 0
    shutil.rmtree("out/runs")
    saved = sorted(Path("out").glob("*.json"))
    status, out, _ = cli("reproduce", "combine", *saved, saved[0], "-o", "both", "--format", "markdown")
    assert (status, out.count("| Data |"), out.count("Vanilla, best scale")) == (0, 1, 2)
    for split, published in (("cifar-fs", "78.96"), ("fc100", "48.72")):
        accuracy = rows_of(f"cpes-{split}-minutes")[-1]["results"]["1"]["accuracy"][0]
        assert re.search(rf"\| CPES[^|]*\| {accuracy:.2f} ± .* \| {published} \|", out)
        assert re.search(rf"On {split}: The training classes had 7 images", out)
    assert out.count("CPES has no public code") == 1
    assert cli("reproduce", "combine", "both/combined.json", "-o", "again", "--format", "markdown").out == out

    Path("edited.json").write_text(
        saved[0].read_text(encoding="utf-8").replace("78.96", "1"), encoding="utf-8"
    )
    assert "different results" in cli("reproduce", "combine", saved[0], "edited.json").err
    Path("other.json").write_text('[{"ci95": 1}]')
    assert "is not a .json file that" in cli("reproduce", "combine", "other.json").err


def test_rows_that_a_budget_leaves_out_keep_their_published_figures(reproduce):
    status, out, err = reproduce("imaformer-blocks", "--set", "shots=5")
    assert status == 0, err
    assert re.search(r"2 tuned blocks and CLS +not run +93.28†", out)
    assert re.search(r"no tuned block +\d+\.\d\d ± .* 38.82†", out)
    assert "† Published for mini-imagenet" in out


def test_the_papers_budget_trains_a_model_for_each_number_of_shots(reproduce, monkeypatch):
    experiments = catalogue().experiments
    rows = experiments["imaformer-vit-b"].rows[2:3]
    monkeypatch.setitem(
        experiments, "one-row", experiments["imaformer-vit-b"].model_copy(update={"rows": rows})
    )
    assert reproduce("one-row", "--budget", "paper").status == 0
    for shots, result in rows_of("one-row-cifar-fs-paper")[0]["results"].items():
        expected = {"shots": [int(shots)], "tune_cls": True, "augmentation": ["resized-crop", "flip"]}
        assert result["record"]["training"]["settings"].items() >= expected.items()
        assert result["record"]["transform"] == "crop"


def test_the_full_recipe_differs_in_nothing():
    recipe = TrainingRecipe.load("train", "cpes", "cub", {})
    assert training_differences([(recipe.model_copy(update={"episodes_per_step": 1}), recipe)]) == []
    test = {"episodes": 1000, "ways": 5, "queries": 15, "transform": "crop"}
    assert protocol_differences([(test, recipe)]) == []
    assert "episodes_per_step 4 (1)" in str(
        training_differences([(recipe.model_copy(update={"episodes_per_step": 4}), recipe)])
    )


@pytest.mark.filterwarnings("ignore::fewsight.errors.FewsightWarning")
@pytest.mark.parametrize("budget", catalogue().budgets)
def test_every_row_of_every_table_resolves(cifar, tmp_path, budget, monkeypatch):
    backbone = write_tiny_vit(tmp_path / "vit", depth=12, patch=16, width=8, heads=1, registers=0)
    network = load_network(find_backbone(backbone))
    monkeypatch.setattr("fewsight.training.learner.load_network", lambda *_: network)
    overrides = {"backbone": str(backbone), "queries": 1}
    request = runner.Request(list(catalogue().experiments), budget, overrides, 2, tmp_path / "out")
    group = ProcessGroup(Hardware("cpu", "float32", "torch"))
    runner.Reproduction(request, cifar, open_images(cifar, "cifar-fs", "train"), group, None, None)
    assert not (tmp_path / "out").exists()


def test_every_published_figure_is_in_a_table():
    named = {row.published for each in catalogue().experiments.values() for row in each.rows} - {None}
    assert named == {figure.method for figure in every_figure("mini-imagenet")}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("cpes-rankng", "Did you mean 'cpes-ranking'"),
        ("cpes --budget hour", "Did you mean 'hours'"),
        ("cpes --set epsiodes=1", "Did you mean 'episodes'"),
        ("cpes --set queries=9", "needs 14 images"),
        ("cpes --test-episodes 0", "at least 2 episodes"),
        ("cpes-ranking,cpes-depth", "depth must be from 1 to 4"),
    ],
)
def test_refusals_come_before_any_work(reproduce, arguments, message):
    status, _, err = reproduce(*arguments.split())
    assert (status, list(Path().iterdir())) == (2, [])
    assert message in err


def test_it_lists_its_tables_and_needs_divided_data(cli, cifar):
    assert [line.split()[0] for line in cli("reproduce").out.splitlines()] == list(catalogue().experiments)
    assert "Give one data set" in cli("reproduce", "cpes").err
    assert "is not divided" in cli("reproduce", "cpes", cifar).err
