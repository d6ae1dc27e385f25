from pathlib import Path

import pytest

from fewsight.errors import FewsightWarning
from fewsight.images import read_examples


def test_only_the_rows_confirmed_on_the_page_are_examples(connect, png, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"a.png": png("heron"), "b.png": png("heron", 8), "c.png": png("egret")}
    client = connect(tmp_path / "birds")
    client.drop(files)
    for name, label in [("a.png", "heron"), ("c.png", "egret")]:
        client.edit("add-classes", names=[label])
        client.label(client.image(name)["id"], label)
    assert client.image("b.png")["label"] == "heron"

    for name, content in (files | {"labels.csv": client.get("/page/labels.csv").content}).items():
        Path(name).write_bytes(content)
    with pytest.warns(FewsightWarning, match="Using 2 of the 3"):
        assert read_examples(Path("labels.csv")) == [(Path("a.png"), "heron"), (Path("c.png"), "egret")]
