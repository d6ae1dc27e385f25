import json
from pathlib import Path

import numpy as np
import pytest
import torch
from pictures import write_classes
from PIL import Image
from sklearn.neighbors import KNeighborsClassifier

from fewsight.encoder import find_backbone
from fewsight.encoder.vit import load_network
from fewsight.episodes.data import split_classes
from fewsight.episodes.sampling import EpisodeShape, Sampler


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_classes(tmp_path_factory.mktemp("data"), "abcdefg", each=9, noise=110, in_grey_too=True)


@pytest.fixture
def benchmark(cli, tiny, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    usual = ["--backbone", tiny, "--episodes", 12, "--queries", 4, "--precision", "float32"]
    return lambda *arguments, data=data: cli("benchmark", data, *usual, *arguments)


def records_of(outcome):
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)


def test_vanilla_equals_an_independent_nearest_mean_classifier(benchmark, tiny, data):
    network, paths = load_network(find_backbone(tiny)), sorted(data.glob("*/*"))
    pixels = np.stack([Image.open(path).resize((224, 224), Image.Resampling.BICUBIC) for path in paths])
    with torch.no_grad():
        cls = network.vit(
            torch.tensor((pixels / 255 - network.mean) / network.std).permute(0, 3, 1, 2).float()
        )
    for record in records_of(benchmark("--method", "vanilla", "--format", "json", "--seed", 7)):
        sampler = Sampler({name: range(9) for name in "abcdefg"}, EpisodeShape(5, record["shots"], 4), seed=7)
        scores = []
        for episode in map(sampler.episode, range(12)):
            means = [cls[episode.support[episode.support_labels == c]].mean(0).numpy() for c in range(5)]
            nearest = KNeighborsClassifier(1, metric="cosine").fit(means, range(5))
            scores.append(100 * nearest.score(cls[episode.queries], episode.query_labels))
        assert 30 < record["accuracy"] < 99
        assert record["accuracy"] == pytest.approx(np.mean(scores))
        assert record["ci95"] == pytest.approx(2.201 * np.std(scores, ddof=1) / 12**0.5, rel=1e-4)


def test_a_number_depends_on_the_seed_but_not_on_its_company_or_the_store(benchmark):
    def accuracy(*arguments):
        return records_of(benchmark("--format", "json", *arguments))[-1]["accuracy"]

    alone = accuracy("--method", "cpes", "--shots", 1)
    assert accuracy("--method", "auto,fewture,cpes", "--shots", "5,1") == alone
    assert accuracy("--method", "cpes", "--shots", 1, "--no-cache") == alone
    assert accuracy("--method", "cpes", "--shots", 1, "--cache-gb", 0, "--no-cache") == alone
    assert accuracy("--method", "cpes", "--shots", 1, "--seed", 1) != alone


def test_a_record_has_paired_differences_and_every_setting(benchmark, tiny):
    benchmark("--method", "vanilla,cpes,imaformer", "--set", "m=0", "--shots", 1, "--json", "records.json")
    vanilla, cpes, imaformer = json.loads(Path("records.json").read_text())
    # With no patches CPES is Vanilla, so pairing leaves no difference and no doubt.
    assert cpes["paired"][0] == {"against": "vanilla", "difference": 0, "ci95": 0}
    assert imaformer["paired"][0]["difference"] == pytest.approx(imaformer["accuracy"] - vanilla["accuracy"])
    expected = {
        "seed": 0,
        "split": None,
        "stored_size": "32x32",
        "transform": "whole",
        "precision": "float32",
    }
    expected |= {"weights_sha256": find_backbone(tiny).sha256, "ways": 5, "queries": 4, "episodes": 12}
    assert expected.items() <= cpes.items()
    assert cpes["options"] == {"m": 0, "ranking": "cosine", "depth": 4, "scale": 5.0, "adapter": False}
    assert cpes["versions"]["torch"] == torch.__version__.partition("+")[0]


@pytest.mark.parametrize(
    "sweep",
    ["m=0,3,8,all", "ranking=cosine,dot,manhattan,euclidean", "depth=2,3,4", "method=imaformer,vanilla"],
)
def test_each_ablation_is_one_command_with_a_table_and_a_plot(benchmark, sweep):
    name, values = sweep.split("=")
    status, out, _ = benchmark("--method", "cpes", "--sweep", sweep, "--json", "records.json")
    records = json.loads(Path("records.json").read_text())
    assert status == 0
    assert [str(record["swept"][name]) for record in records[::2]] == values.split(",")
    assert len({record["accuracy"] for record in records[::2]}) > 1
    assert all(f"{record['accuracy']:.2f} ± {record['ci95']:.2f}" in out for record in records)
    assert Image.open(f"sweep-{name}.png").width > 1000


def test_published_figures_stand_in_the_table_of_their_own_kind(benchmark, tmp_path):
    cifar = write_classes(tmp_path / "cifar", split_classes("cifar-fs", "test"), each=9)
    markdown = benchmark("--split", "cifar-fs", "--format", "markdown", data=cifar).out
    tables = dict(zip(*[iter(markdown.split("**")[1:])] * 2, strict=True))
    assert "| auto | " in tables["Pretraining data not stated"]
    assert "| 78.96 | 90.63 |" in tables["Pretrained on the training classes alone"]
    assert "| 81.34 | 91.30 |" in tables["Pretrained on outside data"]
    assert "published" not in benchmark("--split", "cifar-fs", "--ways", 3, data=cifar).out

    latex = benchmark("--split", "cifar-fs", "--format", "latex", data=cifar).out
    assert latex.count(r"\begin{tabular}{lcc}") == 3
    assert latex.count("%") == latex.count(r"\%")
    assert latex.isascii()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--shots 6", "Each class needs 10 images (6 shots and 4 queries), but 'a' has 9"),
        ("--ways 8", "need 8 classes, but there are 7"),
        ("--shots one", "whole numbers"),
        ("--episodes 0", "at least 2 episodes"),
        ("--seed -1", "seed must be"),
        ("--method cpes --sweep rankng=dot", "Did you mean 'ranking'"),
        ("--method cpes --sweep m=3,99", "from 0 to 16"),
        ("--sweep m=1,2", "setting to sweep for auto"),
        ("--split cifarfz", "Did you mean 'cifar-fs'"),
        ("--part tset", "Did you mean 'test'"),
        ("--format latx", "Did you mean 'latex'"),
        ("--method cpea", "fewsight train"),
        ("--json other.json", "left as it is"),
    ],
)
def test_refusals_come_before_any_work(benchmark, empty_cache, arguments, message):
    Path("other.json").write_text("{}")
    status, out, err = benchmark(*arguments.split())
    assert (status, out, list(empty_cache.glob("graphs/*"))) == (2, "", [])
    assert message in err


def test_a_damaged_image_stops_a_benchmark_by_name(benchmark, tmp_path):
    data = write_classes(tmp_path / "data", "abcde", each=9)
    (data / "c" / "004.png").write_bytes(b"junk")
    status, _, err = benchmark(data=data)
    assert (status, "004.png" in err) == (2, True)
