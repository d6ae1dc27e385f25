"""What a benchmark's records and tables say about each row."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from miniatures import all_classes
from pictures import write_classes
from sklearn.metrics import confusion_matrix, recall_score
from tiny import random_vit

from fewsight import Classifier, FewsightWarning
from fewsight.benchmark.typesetting import Section, Table, latex
from fewsight.encoder import Hardware, find_backbone
from fewsight.encoder.tokens import Trunk
from fewsight.episodes.evaluation import episode_answers
from fewsight.episodes.sampling import EpisodeShape, Sampler
from fewsight.methods import build_method
from fewsight.training.metrics import Metrics

SHAPE = ["--ways", 3, "--shots", 2, "--queries", 2, "--precision", "float32"]
RELEASED_RUN = Path(__file__).parents[1] / "released" / "format-1" / "run"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_classes(tmp_path_factory.mktemp("data"), "qrstu", each=5, noise=110)


@pytest.fixture(scope="module")
def cifar(tmp_path_factory):
    return write_classes(tmp_path_factory.mktemp("cifar"), all_classes("cifar-fs"), each=4)


@pytest.fixture
def records(cli, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*more, data=data):
        outcome = cli("benchmark", data, *SHAPE, "--episodes", 10, *more, "--format", "json")
        assert outcome.status == 0, outcome.err
        return json.loads(outcome.out)

    return run


@pytest.fixture
def train(cli, tiny, cifar):
    def run(folder, *more):
        brief = ["--episodes", 2, "--set", "validation_episodes=2", "--backbone", tiny, *SHAPE]
        assert cli("train", cifar, "--split", "cifar-fs", *brief, *more, "-o", folder).status == 0

    return run


def answers_of(settings, data, episodes=10):
    """The true classes and those that a classifier gives, fitted afresh on each episode's files."""
    paths, truth, given = np.array(sorted(data.glob("*/*"))), [], []
    sampler = Sampler({name: range(5) for name in "qrstu"}, EpisodeShape(3, 2, 2), seed=0)
    for episode in map(sampler.episode, range(episodes)):
        support, queries = list(paths[episode.support]), list(paths[episode.queries])
        classifier = Classifier(**settings).fit(support, [path.parent.name for path in support])
        given += classifier.prepare_for(queries).predict(queries).tolist()
        truth += [path.parent.name for path in queries]
    return truth, given


def assert_holds_these_answers(record, truth, given):
    found = [[record["confusion"][true].get(answer, 0) for answer in "qrstu"] for true in "qrstu"]
    assert found == confusion_matrix(truth, given).tolist()
    assert 0 < record["accuracy"] < 100
    assert [record["per_class"][name]["accuracy"] for name in "qrstu"] == pytest.approx(
        100 * recall_score(truth, given, average=None)
    )
    assert record["correct_by_episode"] == np.equal(truth, given).reshape(10, -1).sum(1).tolist()


def test_a_record_has_each_class_and_the_confusion(records, tiny, data):
    (record,) = records("--backbone", tiny, "--method", "vanilla")
    settings = {"method": "vanilla", "backbone": tiny, "precision": "float32"}
    assert_holds_these_answers(record, *answers_of(settings, data))


@pytest.mark.parametrize("preset", ["fast", "best"])
def test_a_preset_gives_the_answers_that_users_get(records, tiny, data, preset):
    (record,) = records("--backbone", tiny, "--preset", preset)
    assert record["description"] == f"preset {preset} (without the class names)"
    settings = {"preset": preset, "backbone": tiny, "precision": "float32"}
    assert_holds_these_answers(record, *answers_of(settings, data))


def test_a_preset_reads_class_names_on_request(records, siglip, data):
    (record,) = records("--backbone", siglip, "--preset", "balanced", "--class-names")
    assert (record["class_names"], record["state"]) == (True, "with the class names")
    assert_holds_these_answers(record, *answers_of({"backbone": siglip, "precision": "float32"}, data))


def test_a_preset_is_paired_with_the_methods(records, tiny):
    vanilla, fast = records("--backbone", tiny, "--sweep", "method=vanilla", "--preset", "fast")
    assert fast["paired"][0]["difference"] == pytest.approx(fast["accuracy"] - vanilla["accuracy"])
    assert (vanilla["size"], fast["size"]) == (224, 112)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--preset fats", "Did you mean 'fast'"),
        ("--class-names", "needs --preset"),
        ("--preset fast --class-names", "cannot read class names"),
    ],
)
def test_a_preset_that_cannot_run_is_refused(cli, data, tiny, arguments, message):
    status, _, err = cli("benchmark", data, "--backbone", tiny, *arguments.split())
    assert (status, message in err) == (2, True)


def test_too_few_episodes_get_no_interval(cli, records, data, tiny):
    few = ["--backbone", tiny, "--method", "vanilla,cpes", "--episodes", 2]
    assert {(record["ci95"], record["paired"][0]["ci95"]) for record in records(*few)} == {(None, None)}
    printed = cli("benchmark", data, *SHAPE, *few).out
    assert "±" not in printed
    assert "an interval needs 10 episodes" in printed


def test_each_row_says_how_its_weights_were_trained(records, train, tiny, monkeypatch):
    def descriptions(backbone, *more):
        return [r["description"] for r in records("--backbone", backbone, "--method", "cpes,vanilla", *more)]

    assert descriptions(tiny, "--set", "m=4") == [
        "cpes, m=4 (untrained; mean similarity in place of its MLP)",
        "vanilla (untrained)",
    ]
    add = Metrics.add_validation
    for folder, gain in (("kept", 100), ("discarded", -100)):
        monkeypatch.setattr(Metrics, "add_validation", lambda m, scores, g=gain: add(m, scores + g * m.step))
        train(folder, "--method", "cpes")
    assert descriptions("kept") == ["cpes (trained)", "vanilla (on weights tuned for cpes)"]
    assert descriptions("discarded")[1] == "vanilla (training for cpes discarded)"
    assert descriptions("discarded")[0].startswith("cpes (training discarded")


def test_a_record_describes_a_run_and_its_data(cli, records, train, data):
    train("run", "--method", "vanilla")
    (record,) = records("--backbone", "run")
    assert record["architecture"] == "ViT with 4 blocks of width 32 and 56 px patches"
    assert record["training"].items() >= {"recipe": "default", "started_from": "tiny", "length": 2}.items()
    assert record["warnings"] == ["The training classes had 4 images on average, where cifar-fs has 600."]
    printed = cli("benchmark", data, *SHAPE, "--episodes", 2, "--backbone", "run").out
    assert "It had 2 episodes of vanilla by the recipe default" in printed
    assert record["warnings"][0] in printed


def test_a_run_of_the_first_release_is_described_too(records):
    (record,) = records("--backbone", shutil.copytree(RELEASED_RUN, "run"))
    stored = json.loads((RELEASED_RUN / "settings.json").read_text())
    assert (record["description"], record["training"]["length"]) == ("cpes (trained)", stored["episodes"])


def test_published_figures_have_their_own_caption_with_citations(cli, cifar, tiny):
    shape = ["--shots", 1, "--queries", 1, "--episodes", 2, "--format", "latex"]
    printed = cli("benchmark", cifar, "--split", "cifar-fs", "--backbone", tiny, *shape).out
    ours, *papers = printed.split(r"\begin{table}")[1:]
    assert ("2 episodes" in ours, "published" in ours, len(papers)) == (True, False, 2)
    for table in papers:
        (caption,) = re.findall(r"\\caption.*", table)
        assert ("Jiang, Liu and He" in caption, "episodes" in caption, "tiny" in caption) == (
            True,
            False,
            False,
        )


def test_a_name_stays_text_in_latex():
    typeset = latex([Section("", [Table("", [["Method"], ["[a_b]\n\n<\\x>"], ["-1.50 ± 0.20"]])])])
    assert "{[}a\\_b{]} $<$\\textbackslash{}x$>$ \\\\\n$-$1.50 $\\pm$ 0.20" in typeset


@pytest.fixture
def authors_checkpoint(tmp_path):
    state = random_vit(patch_size=56, embed_dim=64, depth=4, num_heads=1).state_dict()
    torch.save({"state_dict": state, "epoch_index": 3, "best_prec1": 80.0}, tmp_path / "model_best.pth.tar")
    return tmp_path / "model_best.pth.tar"


def test_the_authors_checkpoint_gets_their_form(records, authors_checkpoint, data):
    (record,) = records("--backbone", authors_checkpoint, "--method", "imaformer")
    assert record["options"] == {"scale": 5.0, "block": 3, "pool": "queries"}
    assert record["description"] == "imaformer (trained; uses the other queries)"

    settings = {"method": "imaformer", "backbone": authors_checkpoint, "precision": "float32"}
    # The second options are those that a classifier of the first release saved.
    for options, block in (({}, 3), ({"scale": 5.0, "block": "last"}, "last")):
        with pytest.warns(FewsightWarning, match="Using pool=none"):
            method = Classifier.from_folder(data, **settings, options=options).fitted().model.method
        assert method.options == {"scale": 5.0, "block": block, "pool": "none"}


def test_pooling_over_the_queries_takes_in_all_of_an_episode(authors_checkpoint):
    backbone, hardware = find_backbone(authors_checkpoint), Hardware("cpu", "float32", "torch")
    method = build_method("imaformer", {}, backbone, 224, hardware, in_episodes=True)
    images = torch.randn(34, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    sampler, batches = Sampler({"a": range(17), "b": range(17)}, EpisodeShape(2, 1, 16), seed=0), []
    with torch.no_grad():
        tokens = method.readout.read(Trunk.from_images(method.vit, images)).numpy()
    episode_answers(
        [method], lambda n: batches.append(len(n)) or {method.readout: tokens[n]}, sampler, [1], [0]
    )
    assert batches == [2, 32]
