import os
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from pictures import picture, write_classes
from tiny import write_tiny_vit

from fewsight import FewsightError, FewsightWarning
from fewsight.encoder import Encoder, all_tokens, choose_hardware, find_backbone
from fewsight.features import extractor
from fewsight.features.stored_features import StoredFeatures
from fewsight.features.token_store import TokenStore
from fewsight.images import Preprocessing

ENTRY = 19 * 32 * 2 + 128 + 4  # bytes for the tiny ViT's tokens


@pytest.fixture
def encoded(monkeypatch):
    """Every image that goes through the encoder."""
    seen, encode = [], Encoder.encode
    monkeypatch.setattr(
        Encoder, "encode", lambda e, images, p: encode(e, (seen.append(i) or i for i in images), p)
    )
    return seen


@pytest.fixture
def load(tiny, tmp_path):
    def load(images, blocks_left=0, cap=10**9, backbone=tiny, transform="whole"):
        readout, store = all_tokens(blocks_left), TokenStore(tmp_path / "store", cap)
        store.root.mkdir(exist_ok=True)
        settings = (find_backbone(backbone), Preprocessing(transform=transform), choose_hardware(), store)
        return StoredFeatures(dict(enumerate(images)), [readout], *settings).load(range(len(images)))[readout]

    return load


def stored(folder):
    return sorted((folder / "store").rglob("*.npy"))


def test_an_image_is_encoded_once_for_all_runs_methods_and_names(load, encoded, tmp_path):
    picture("a").save(tmp_path / "a.png")
    shutil.copy(tmp_path / "a.png", tmp_path / "copy.png")
    first = load([tmp_path / "a.png", tmp_path / "copy.png"])
    np.testing.assert_array_equal(load([tmp_path / "copy.png"])[0], first[0])
    assert not np.array_equal(load([tmp_path / "a.png"], blocks_left=1)[0], first[0])
    assert (len(encoded), first.dtype) == (1, np.float16)


def test_other_content_weights_or_preprocessing_never_reuse_an_entry(load, tmp_path):
    path = tmp_path / "a.bmp"
    picture("a").save(path)
    results, status = [load([path]), load([path], transform="crop")], path.stat()
    results.append(load([path], backbone=write_tiny_vit(tmp_path / "tiny", seed=5)))
    picture("b").save(path)  # the same name, size and time
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    results.append(load([path]))
    assert len({result.tobytes() for result in results}) == 4


def test_the_cap_evicts_the_least_recently_used_and_never_changes_the_result(load, encoded, tmp_path):
    images = [picture(number) for number in range(8)]
    with pytest.warns(FewsightWarning, match="3 images do not fit"):
        capped = load(images, cap=5 * ENTRY)
    for path in stored(tmp_path):
        os.utime(path, (0, 0))
    load(images[:2], cap=5 * ENTRY)
    load([picture("x"), picture("y"), picture("z")], cap=5 * ENTRY)
    assert sum(path.stat().st_size for path in stored(tmp_path)) == 5 * ENTRY
    encoded.clear()
    load(images[:2], cap=5 * ENTRY)
    assert encoded == []
    np.testing.assert_array_equal(load(images), capped)


def test_entries_that_were_cut_short_are_not_used(load, tmp_path):
    before = load([picture("a"), picture("b")])
    for number, path in enumerate(stored(tmp_path)):
        path.write_bytes(path.read_bytes()[: 200 * (number % 2)])
    for _ in ("dropped", "stored again"):
        np.testing.assert_array_equal(load([picture("a"), picture("b")]), before)
    assert sum(path.stat().st_size == ENTRY for path in stored(tmp_path)) == 4


def test_too_little_free_space_is_refused_before_anything_is_written(load, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=ENTRY))
    with pytest.raises(FewsightError, match="GB free"):
        load([picture("a"), picture("b")])
    assert stored(tmp_path) == []


def test_a_killed_run_and_two_at_once_give_the_same_number(cli, tiny, tmp_path, empty_cache):
    arguments = ["benchmark", write_classes(tmp_path, "abcde", 8, noise=90), "--backbone", tiny]
    arguments += ["--queries", 3, "--episodes", 20]
    expected = cli(*arguments, "--no-cache").out
    assert list((empty_cache / "tokens").iterdir()) == []

    die_while_writing = """
import itertools, os, fewsight.cli
from fewsight.storage import cache_entries
calls, checksum = itertools.count(), cache_entries.checksum
def dying(key, content):
    if key.endswith(b".npy") and next(calls) == 50:
        os.kill(os.getpid(), 9)
    return checksum(key, content)
cache_entries.checksum = dying
fewsight.cli.main()
"""
    killed = subprocess.run([sys.executable, "-c", die_while_writing, *map(str, arguments)], check=False)
    assert killed.returncode == -signal.SIGKILL
    assert len(list(empty_cache.rglob("*.npy"))) == 50
    command = [sys.executable, "-m", "fewsight", *map(str, arguments)]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") for _ in range(2)]
    assert [run.communicate()[0] for run in runs] == [expected] * 2
    assert list(empty_cache.rglob(".*")) == []

    assert "tokens/tiny_descriptors" in cli("cache", "list").out
    cli("cache", "clear", "tokens")
    assert list(empty_cache.rglob("*.npy")) == []
    assert "graphs/" in cli("cache").out


def test_a_new_version_of_the_graph_reuses_no_entry(load, encoded, tmp_path, monkeypatch):
    picture("a").save(path := tmp_path / "a.png")
    load([path]), load([path])
    assert len(encoded) == 1
    monkeypatch.setattr(extractor, "GRAPH_VERSION", extractor.GRAPH_VERSION + 1)
    load([path])
    assert len(encoded) == 2
