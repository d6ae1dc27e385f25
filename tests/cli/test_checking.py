import csv
import io
import re
import shutil
from pathlib import Path

import pytest
from pictures import picture, snapshot, write_classes
from PIL import Image

from fewsight import Classifier


@pytest.fixture
def run(cli, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_classes(Path("examples"), "abc", each=4)
    write_classes(Path("images"), "abz", each=2, first=10)
    return lambda *arguments: cli(*arguments, "--backbone", tiny)


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_unknown_images_are_set_apart_and_never_come_back_as_examples(run):
    Path("examples/a").rename("examples/_Unknown")
    assert (
        "; 2 unknown" in run("predict", "examples", "images", "--sort-into", "sorted", "-o", "labels.csv").err
    )
    assert [row["unknown"] for row in rows_of(Path("labels.csv").read_text())] == ["false"] * 4 + ["true"] * 2
    assert {f.name: len(list(f.iterdir())) for f in Path("sorted").glob("[!.]*")} == {
        "%5FUnknown": 2,
        "b": 2,
        "_unknown": 2,
    }
    Path("sorted/.fewsight-sorted").unlink()
    assert "Skipped" in run("fit", "sorted", "-o", "sorted.fewsight").err
    assert len(Classifier.load("sorted.fewsight").examples_) == 4
    never = run("predict", "sorted.fewsight", "images", "--unknown-above", "inf")
    assert {row["unknown"] for row in rows_of(never.out)} == {"false"}


def test_fit_and_evaluate_name_a_wrong_label_and_a_copy(run):
    picture("a", 9).save("examples/b/stray.png")
    shutil.copy("examples/c/000.png", "examples/c/again.png")
    short, full = run("fit", "examples", "-o", "abc.fewsight").err, run("evaluate", "examples").out
    for text in (short, full):
        assert "on 13 examples, each left out" in text
        assert "stray.png" in text
        assert re.search(r"000\.png.* = .*again\.png", text)
    assert re.search(r"80% +5 +1 +4 +\. +2\. b", full)


def test_evaluating_on_a_folder_lists_the_classes_that_differ(run):
    status, out, _ = run("evaluate", "examples", "images")
    assert (status, "Balanced accuracy 100%" in out) == (0, True)
    assert "with no image here: c." in out
    assert "lacks: z. Of their images, 2 of 2 are called unknown" in out


@pytest.mark.parametrize("kinds", ["a", "ab"])
@pytest.mark.parametrize("each", [1, 2])
def test_every_command_works_with_the_fewest_examples(run, kinds, each):
    write_classes(Path("few"), kinds, each=each)
    assert run("fit", "few", "-o", "few.fewsight").status == 0
    assert run("evaluate", "few", "--report", "own.html").status == 0
    assert run("evaluate", "few", "images", "--report", "other.html").status == 0
    assert run("explain", "few", "images/a/010.png").status == 0
    assert len(rows_of(run("suggest", "few", "images").out)) == 6


def test_the_report_holds_its_pictures_keeps_names_as_text_and_hides_folders(run, tmp_path):
    picture("a", 9).save("examples/b/<b>&.png")
    Path("examples/a").rename("examples/<script>x")
    run("fit", "examples", "-o", "abc.fewsight")
    pages = []
    for arguments in ([tmp_path / "examples"], ["abc.fewsight"], ["abc.fewsight", "--examples", "examples"]):
        run("evaluate", *arguments, "--report", "report.html")
        pages.append(page := Path("report.html").read_text(encoding="utf-8"))
        assert "&lt;script&gt;x" in page and "&lt;b&gt;&amp;.png" in page
        assert not re.search(rf"<script|http://|https://|{re.escape(str(tmp_path))}", page)
    assert [page.count('src="data:image/jpeg') for page in pages] == [14, 0, 14]
    assert run("evaluate", "examples", "--report", "examples/b/000.png").status == 2


def test_explanations_overwrite_nothing_and_are_not_read_back(run):
    Path("images/a/cut.png").write_bytes(b"\x89PNG")
    Path("examples/a").rename("examples/$a^$ 猫")
    before = snapshot(Path("images"))
    for _ in range(2):
        status, _, err = run("explain", "examples", "images/a", "images/b/010.png", "-o", "images/a/why")
        assert (status, "cut.png" in err, "Warning: Glyph" in err) == (1, True, False)
    made = sorted(Path("images/a/why").glob("*.png"))
    assert [path.name for path in made] == ["010.why-2.png", "010.why.png", "011.why.png"]
    assert Image.open(made[0]).width > 800
    assert before.items() <= snapshot(Path("images")).items()
    assert run("explain", "examples", "images/a", "-o", "examples/b").status == 2


def test_a_filled_in_shortlist_is_a_source(run):
    assert run("suggest", "examples", "images", "-n", 3, "-o", "out/next.csv").status == 0
    rows = rows_of(Path("out/next.csv").read_text())
    assert (len(rows), Path(rows[0]["path"]).parent.name, {row["label"] for row in rows}) == (3, "z", {""})
    Path("out/next.csv").write_text(Path("out/next.csv").read_text().replace(".png,,", ".png,z,", 1))
    assert run("fit", "examples", "out/next.csv", "-o", "more.fewsight").status == 0
    assert Classifier.load("more.fewsight").classes_.tolist() == list("abcz")


def test_a_later_source_corrects_an_earlier_one(run):
    Path("fixes.csv").write_text("path,label\nexamples/a/000.png,b\n")
    run("fit", "examples", "fixes.csv", "-o", "fixed.fewsight")
    assert sorted(label for _, label in Classifier.load("fixed.fewsight").examples_) == list("aaabbbbbcccc")
    run("predict", "examples", "images", "-o", "labels.jsonl")
    assert "only CSV" in run("fit", "labels.jsonl", "-o", "no.fewsight").err


def test_fit_names_a_stray_picture_and_the_classes_that_it_could_not_test(run):
    picture("z").save("examples/b/stray.png")
    write_classes(Path("examples"), "d", each=1)
    said = run("fit", "examples", "-o", "abc.fewsight").err
    assert re.search(r"Unlike all the rest: .*stray\.png\.", said)
    assert "Not tested, with fewer than two different pictures: d." in said


def test_a_folder_with_other_pictures_of_the_same_names_is_not_taken_for_the_examples(run):
    run("fit", "examples", "-o", "abc.fewsight")
    write_classes(Path("other"), "xyz")
    assert "None of the classifier's examples" in run("evaluate", "abc.fewsight", "--examples", "other").err
