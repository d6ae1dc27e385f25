import csv
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewsight.errors import FewsightError, FewsightWarning
from fewsight.images import LabelledFile, escape_cell, read_examples, unescape_cell

A, B = Path("set/img/a.jpg"), Path("set/img/b.jpg")
BOTH = [LabelledFile(A, "héron"), LabelledFile(B, "007")]


@pytest.fixture(autouse=True)
def two_images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    A.parent.mkdir(parents=True)
    A.touch()
    B.touch()


def read(text, encoding="utf-8"):
    Path("set/labels.csv").write_bytes(text.encode(encoding))
    return read_examples(Path("set/labels.csv"))


@pytest.mark.parametrize(
    "text",
    [
        "path,label\nimg/a.jpg,héron\nimg/b.jpg,007",
        "\ufeffPath;Label\r\nimg\\a.jpg;héron\r\n;\r\n\r\nimg\\b.jpg;007\r\n",
        "Class\tnote\tFile name\nhéron\tx, y\timg/a.jpg\n007\t\timg/b.jpg\n",
        "img/a.jpg,héron\rimg/b.jpg,007\r",
        "héron;img/a.jpg\n007;img/b.jpg\n",
        "Datei;Art\nimg/a.jpg;héron\nimg/b.jpg;007\n",
        "Birds, spring,\n,,\n,path,label\n,img/a.jpg,héron\n,img/b.jpg,007\n",
        'sep=;\n"path"; "label"\nimg/a.jpg ; "héron"\nimg/b.jpg; 007 ;;\n',
        "path,label\nimg/a.jpg,héron\npath,label\nimg/b.jpg,007\nimg/a.jpg,héron\n",
        "path,label\nset/img/a.jpg,héron\nset/img/b.jpg,007\n",
    ],
)
def test_spellings_of_one_table(text):
    assert read(text) == BOTH


def test_absolute_paths_and_quoted_labels():
    assert read(f'{A.absolute()},"a, ""b""; c"') == [LabelledFile(A.absolute(), 'a, "b"; c')]


@pytest.mark.parametrize(("on_disk", "in_file"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_accents_composed_either_way(on_disk, in_file):
    Path("set", unicodedata.normalize(on_disk, "é.jpg")).touch()
    [example] = read(unicodedata.normalize(in_file, "é.jpg,x"))
    assert example.path.exists()


def test_labels_that_look_alike_are_one_class():
    examples = read("img/a.jpg,h\u00e9ron gris\nimg/b.jpg,he\u0301ron\u00a0gris")
    assert [example.label for example in examples] == ["héron gris"] * 2


def test_our_own_output_reads_back():
    Path("set/set/img").mkdir(parents=True)
    for decoy in (A, B):
        ("set" / decoy).touch()
    with Path("set/out.csv").open("w", newline="") as file:
        formula = escape_cell("=1+1")
        rows = [[A, formula, "", formula, "x"], ["bad.jpg", "", "empty", "", ""], [B, " b ", "", " b ", "x"]]
        csv.writer(file).writerows([["path", "label", "error", "guess", "confirmed"], *rows])
    assert read_examples(Path("set/out.csv")) == [LabelledFile(A, "=1+1"), LabelledFile(B, " b ")]


def test_a_missing_file_keeps_its_place_and_an_unlabelled_row_is_named():
    with pytest.warns(FewsightWarning, match="lines: 3"):
        examples = read("path,label\nimg/a.jpg,x\nimg/b.jpg,\ngone.jpg,y\n")
    assert examples == [LabelledFile(A, "x"), LabelledFile(Path("set/gone.jpg"), "y")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "which columns"),
        ("path,label\n", "no row"),
        ("img/a.jpg,x,y\n", "which columns"),
        ("path,label\nimg/a.jpg,heron, grey\n", "line 2: too many cells"),
        ('path,label\nimg/a.jpg,"heron\nimg/b.jpg,egret\n', "line 2: a quote"),
        ("path,label\na.jpg,x\n", "None of the images"),
    ],
)
def test_unclear_tables_are_refused(text, message):
    with pytest.raises(FewsightError, match=message):
        read(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_refused(encoding):
    with pytest.raises(FewsightError, match="not UTF-8"):
        read("img/a.jpg,héron", encoding)


@given(
    st.text("'=+-@\t\r\n a", max_size=5)
    | st.text()
    | st.lists(st.sampled_from(["\\", "udce9", "u005c", "\udce9", "="]), max_size=5).map("".join)
)
def test_escaping_is_safe_and_can_be_undone(text):
    assert not escape_cell(text).lstrip(" ").startswith(("=", "+", "-", "@"))
    assert unescape_cell(escape_cell(text).encode().decode()) == text


@pytest.mark.parametrize("text", ["heron", "'tis", "a=b", ""])
def test_ordinary_text_is_not_escaped(text):
    assert escape_cell(text) == unescape_cell(text) == text
