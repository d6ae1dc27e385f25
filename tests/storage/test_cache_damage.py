"""Whatever happens to the cache or a journal, the answers stay the same."""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from random import Random

import numpy as np
import pytest
from pictures import picture

from fewsight import Classifier
from fewsight.classifier.embedded_run import FILES, unpack_run
from fewsight.encoder import find_backbone
from fewsight.episodes.data.converted import converted
from fewsight.features.cache import open_feature_cache
from fewsight.features.token_store import TokenFolder


def damaged_forms(content, count):
    """Yield the content cut short, and with flipped bits and zeroed stretches at seeded places."""
    random = Random(0)
    yield from (b"", content[: len(content) // 2], bytes(len(content)))
    for number in range(count):
        damaged, place = bytearray(content), random.randrange(len(content))
        if number % 4:
            damaged[place] ^= 1 << random.randrange(8)
        else:
            damaged[place : place + 4096] = bytes(len(damaged[place : place + 4096]))
        yield bytes(damaged)


def test_a_damaged_database_gives_right_features_or_none_and_is_mended(empty_cache, tmp_path):
    features = {tmp_path / f"{n}.png": np.full(700, n, np.float16) for n in range(8)}
    for path in features:
        path.write_text(path.name)

    def visit():
        """Check what the cache has, and store the rest. Returns how many entries it had."""
        found = 0
        with open_feature_cache(True) as cache:
            for path, array in features.items():
                if entry := cache.read("settings", subject := cache.hashed(path).sha256):
                    stored = {name: values.tobytes() for name, values in entry[1].items()}
                    assert (entry[0], stored) == (path.name, {"mean": array.tobytes()})
                    found += 1
                else:
                    cache.write("settings", subject, path.name, {"mean": array})
        return found

    visit()
    database = empty_cache / "features" / "features.sqlite"
    whole = database.read_bytes()
    schema = whole.index(b"CREATE TABLE")
    in_header_and_schema = [
        whole[:place] + bytes([whole[place] ^ 0x81]) + whole[place + 1 :]
        for place in (*range(0, 100, 3), *range(schema - 30, schema + 65, 3))
    ]
    for content in (*damaged_forms(whole, 40), *in_header_and_schema):
        database.write_bytes(content)
        assert [visit() for _ in range(3)][-1] == len(features)


def test_the_database_needs_no_shared_memory_even_if_it_once_did(run, own_cache):
    (database := own_cache / "features" / "features.sqlite").parent.mkdir()
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE other (a)")
    run("predict examples images")
    with closing(sqlite3.connect(database)) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("delete",)
        assert connection.execute("SELECT count(*) FROM features").fetchone() == (15 + 9,)  # with keypoints


def test_damaged_or_swapped_tokens_count_as_missing(tmp_path):
    folder, tokens = TokenFolder(tmp_path), np.random.default_rng(0).normal(size=(19, 32)).astype(np.float16)
    folder.write("a", tokens)
    folder.write("b", -tokens)
    np.testing.assert_array_equal(folder.read("a"), tokens)
    for content in (*damaged_forms(folder.path("a").read_bytes(), 40), folder.path("b").read_bytes()):
        folder.path("a").write_bytes(content)
        assert folder.read("a") is None


def test_a_damaged_conversion_is_made_again(empty_cache, tmp_path):
    (source := tmp_path / "source").touch()
    images = {name: np.array(picture(name)) for name in "ab"}
    converted([source], images.items, 100)
    for path in [path for path in (empty_cache / "datasets").iterdir() if path.stat().st_size]:
        for content in damaged_forms(path.read_bytes(), 12):
            path.write_bytes(content)
            classes = converted([source], images.items, 100)
            assert {n: classes[n][0].tobytes() for n in classes} == {
                n: a.tobytes() for n, a in images.items()
            }


def test_a_damaged_run_is_unpacked_again(empty_cache):
    files = {name: np.frombuffer(Random(name).randbytes(1_500_000), np.uint8) for name in FILES}
    for path in sorted(unpack_run(files, "run").iterdir()):
        whole = path.read_bytes()
        for content in (*damaged_forms(whole, 6), whole + b"more"):
            path.write_bytes(content)
            assert (unpack_run(files, "run") / path.name).read_bytes() == whole


def test_a_damaged_record_neither_misnames_nor_loses_a_backbone(empty_cache, tiny):
    backbone = find_backbone(tiny)
    for path in sorted(empty_cache.rglob("*.json")):
        for content in damaged_forms(path.read_bytes(), 20):
            path.write_bytes(content)
            assert find_backbone(tiny.name, backbone.sha256) == backbone
            path.write_bytes(content)
            assert find_backbone(tiny) == backbone


def test_a_record_without_a_checksum_still_leads_a_saved_classifier_to_its_backbone(empty_cache, tiny):
    sha256 = find_backbone(tiny).sha256
    shutil.rmtree(empty_cache)
    (empty_cache / "backbones").mkdir(parents=True)
    record = {"source": str(tiny), "name": tiny.name, "sha256": sha256, "is_local": True}
    (empty_cache / "backbones" / "0123.json").write_text(json.dumps(record))
    assert find_backbone(tiny.name, sha256).weights.parent == tiny


@pytest.mark.parametrize(
    ("old", "new"),
    [(b'"label": "', b'"label": "x'), (b'"label"', b'"lacel"'), (b'{"key', b'{"kex')],
    ids=["a label", "a column's name", "the start"],
)
def test_a_damaged_row_in_the_journal_is_labelled_again(run, monkeypatch, old, new):
    def stopped(classifier, paths, top, classify=Classifier.classify):
        yield from classify(classifier, paths[:3], top)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Classifier, "classify", stopped)
        run("predict examples images -o labels.jsonl")
    journal = Path("labels.jsonl.unfinished.jsonl")
    journal.write_bytes(journal.read_bytes().replace(old, new, 1))
    assert "Resuming: 2 of 6" in run("predict examples images -o labels.jsonl").err
    run("predict examples images -o whole.jsonl")
    resumed, whole = (Path(f"{name}.jsonl").read_text().splitlines() for name in ("labels", "whole"))
    assert list(map(json.loads, resumed)) == [pytest.approx(json.loads(line), abs=1e-4) for line in whole]


def test_a_cache_that_cannot_be_written_stops_no_job(run, cli, tiny, tmp_path, monkeypatch):
    expected = run("predict examples images")[:2]
    Path("a file").touch()  # nobody can make a folder in it, not even root
    Path("temporary").mkdir()
    monkeypatch.setenv("FEWSIGHT_CACHE", str(tmp_path / "a file" / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    unseen = shutil.copytree(tiny, tmp_path / "unseen")  # so that no encoder in memory serves
    for options in (["--no-cache"], []):
        assert cli("predict", "examples", "images", "--backbone", unseen, *options)[:2] == expected
