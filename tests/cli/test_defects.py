"""Defects from good parts alone, or with a few faulty ones: fitted, saved, explained and exported."""

import csv
import io
import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from pictures import picture
from PIL import Image
from sklearn.metrics import roc_auc_score

from fewsight import Classifier, FewsightError
from fewsight.features.patches import PATCHES

pytestmark = pytest.mark.filterwarnings("ignore:There is only one class")
FAULTS = {"spot": ((8, 16), (60, 255, 255)), "hole": ((24, 0), (0, 0, 0))}  # a corner, and a colour


def part(number, fault=None):
    grain = np.random.default_rng(number).normal(0, 6, (32, 32, 3))
    pixels = (grain + np.array([200, 60, 60])).astype(np.uint8)
    if fault:
        (top, left), colour = FAULTS[fault]
        pixels[top : top + 8, left : left + 8] = colour
    return Image.fromarray(pixels)


def write(folder, numbers, fault=None):
    Path(folder).mkdir(parents=True)
    for number in numbers:
        part(number, fault).save(f"{folder}/{number}.png")


@pytest.fixture
def run(cli, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("train/good", range(8))
    write("test/good", range(20, 30))
    write("test/spot", range(30, 33), "spot")
    write("test/hole", range(40, 43), "hole")
    return lambda *arguments: cli(*arguments, "--backbone", tiny, "--precision", "float32")


def rows_of(outcome):
    assert outcome.status == 0, outcome.err
    return list(csv.DictReader(io.StringIO(outcome.out)))


def test_a_plain_folder_of_good_parts_flags_the_faulty_and_none_reads_as_a_pass(run):
    rows = rows_of(run("predict", "train/good", "test"))
    assert [row["unknown"] == "true" for row in rows] == ["/good/" not in row["path"] for row in rows]
    for row in rows:
        assert float(row["confidence"]) == pytest.approx(1 - float(row["defect"]), abs=1e-5)
        assert (float(row["confidence"]) < 0.5) == (row["unknown"] == "true")
    run("fit", "train/good", "-o", "parts.fewsight")
    run("predict", "parts.fewsight", "test", "-o", "labels.csv")
    assert list(csv.DictReader(io.StringIO(Path("labels.csv").read_text()))) == rows


def test_more_false_alarms_lower_the_threshold_and_leave_the_chance(run):
    run("fit", "train", "-o", "parts.fewsight")
    strict, loose = (
        rows_of(run("predict", "parts.fewsight", "test/spot", "--false-alarms", s)) for s in (0.01, 0.3)
    )
    assert float(strict[0]["novelty"]) < float(loose[0]["novelty"]) / 3
    assert strict[0]["defect"] == loose[0]["defect"]
    assert "such as 0.05" in run("predict", "train", "test", "--false-alarms", 5).err


def test_with_faulty_examples_a_new_kind_is_a_defect_too(run):
    write("train/spot", range(50, 53), "spot")
    rows = rows_of(run("predict", "train", "test", "--good", "good"))
    assert [float(row["defect"]) > 0.5 for row in rows] == ["/good/" not in row["path"] for row in rows]
    assert {(row["label"], row["unknown"]) for row in rows if "/spot/" in row["path"]} == {("spot", "false")}
    for row in (row for row in rows if row["label"] == "spot"):  # it is the only kind that is known
        assert float(row["confidence"]) == pytest.approx(float(row["defect"]), abs=1e-3)
    assert "defect" not in rows_of(run("predict", "train", "test"))[0]
    assert "'fine'" in run("predict", "train", "test", "--good", "fine").err
    run("fit", "train", "-o", "plain.fewsight")
    assert "needs pictures of 'good'" in run("predict", "plain.fewsight", "test", "--good", "good").err


def test_the_map_peaks_on_the_fault_as_a_picture_and_as_data(run):
    assert run("explain", "train", "test/spot/30.png", "test/hole/40.png", "-o", "why").status == 0
    peaks = [np.loadtxt(f"why/{name}.map.csv", delimiter=",").argmax() for name in (30, 40)]
    assert [divmod(int(peak), 4) for peak in peaks] == [(1, 2), (3, 0)]
    assert Image.open("why/30.why.png").width > 800


def test_evaluate_gives_scikit_learns_auroc_and_the_trade(run, tiny):
    part(99).save("test/spot/mislabelled.png")
    said = run("evaluate", "train", "test", "--json", "result.json", "--report", "report.html").out
    figures = json.loads(Path("result.json").read_text())["defects"]
    answers = list(Classifier.from_folder("train", backbone=tiny, precision="float32").classify("test"))
    chances, is_faulty = (
        np.array([a.defect for a in answers]),
        np.array(["/good/" not in a.path for a in answers]),
    )
    assert figures["auroc"] == pytest.approx(roc_auc_score(is_faulty, chances))
    assert (figures["recall"]["value"], figures["false_alarms"]["value"]) == (pytest.approx(6 / 7), 0)
    for point in figures["trade"]:
        is_flagged = chances > point["threshold"] * (1 + 1e-6)
        assert [point["false_alarms"], point["recall"]] == [
            is_flagged[~is_faulty].mean(),
            is_flagged[is_faulty].mean(),
        ]
    assert f"AUROC {figures['auroc']:.3f}" in said
    assert "Faulty parts flagged" in Path("report.html").read_text()


def test_edits_turn_the_search_for_defects_on_and_off(tiny):
    good, query = list(map(part, range(6))), part(9, "spot")
    whole = Classifier(backbone=tiny).fit(good, ["good"] * 6)
    grown = Classifier(backbone=tiny).add(good[:2], "good").add(good[2:], "good")
    assert list(grown.classify(query)) == list(whole.classify(query))
    (embedded,) = grown.add(picture("other"), "other").embed(query)
    assert PATCHES not in embedded.features and not grown.fitted().evidence.patches
    with pytest.raises(FewsightError, match="embed the images again"):
        list(whole.classify_embedded([embedded]))
    assert (
        next(Classifier(backbone=tiny, defects=False).fit(good, ["good"] * 6).classify(query)).defect is None
    )


def test_the_exported_file_gives_confidence_and_the_chance_of_a_defect(run):
    runtime = pytest.importorskip("onnxruntime")
    write("train/spot", range(50, 53), "spot")
    options = ["--good", "good", "--share", "good=0.9"]
    assert run("export", "train", "-o", "parts.onnx", *options).status == 0
    rows, session = rows_of(run("predict", "train", "test", *options)), runtime.InferenceSession("parts.onnx")
    pixels = np.stack([Image.open(row["path"]).resize((224, 224), Image.Resampling.BICUBIC) for row in rows])
    names = ["novelty", "confidence", "defect"]
    for name, values in zip(names, session.run(names, {"pixels": pixels}), strict=True):
        assert values == pytest.approx([float(row[name]) for row in rows], abs=0.02, rel=0.02), name


@pytest.mark.slow
def test_real_specks_are_found_from_four_good_parts(test_data, tmp_path):
    with tarfile.open(test_data / "data" / "defects.tar.gz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path, [member for member in archive if "/paper/" in member.name])
    paper = tmp_path / "defects" / "paper"
    classifier = Classifier(preset="fast").fit(sorted(paper.glob("train/good/*"))[:4], ["good"] * 4)
    detection = classifier.evaluate(paper / "test").detection
    assert detection.auroc > 0.97
    assert detection.false_alarms.value < 0.15 < 0.7 < detection.recall.value
