import hashlib
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from miniatures import (
    assert_holds,
    cifar_members,
    cub_members,
    open_miniature,
    write,
    write_class_folders,
    write_tar,
)

from fewsight.episodes.data import open_images, split_classes
from fewsight.episodes.data.download import DOWNLOADS
from fewsight.errors import FewsightError

CIFAR = "cifar-100-python.tar.gz"
CUB = "CUB_200_2011.tgz"


def write_copy(folder, archive, members, form):
    if form == "unpacked":
        for name, content in members.items():
            write(folder / name, content)
        return folder
    path = write_tar(folder / archive, members)
    return path if form == "the file itself" else folder


@pytest.mark.parametrize("form", ["packed", "unpacked", "the file itself"])
def test_cifar_archive(tmp_path, form):
    data = write_copy(tmp_path, CIFAR, cifar_members(), form)
    for split, part in [("cifar-fs", "test"), ("fc100", "val")]:
        found = open_miniature(data, split, part)
        assert_holds(found, split_classes(split, part), size=(32, 32))
        assert (found.split, found.layout) == (split, "CIFAR-100 archive")
    with pytest.raises(FewsightError, match="--split cifar-fs or --split fc100"):
        open_images(data)
    with pytest.raises(FewsightError, match="holds cifar-fs and fc100, not cub"):
        open_images(data, "cub")


@pytest.mark.parametrize("form", ["packed", "unpacked"])
def test_cub_archive(tmp_path, form):
    found = open_miniature(write_copy(tmp_path, CUB, cub_members(), form))
    assert_holds(found, split_classes("cub", "test"))
    assert (found.split, found.part, found.layout) == ("cub", "test", "CUB archive")


def test_an_archive_is_read_by_a_python_without_tar_filters(tmp_path, monkeypatch):
    """They came in 3.11.4, and Debian 12 has 3.11.2."""
    write_tar(tmp_path / CUB, cub_members())
    monkeypatch.delattr("tarfile.data_filter", raising=False)
    assert_holds(open_miniature(tmp_path), split_classes("cub", "test"))


def test_a_member_that_leaves_the_folder_is_refused(tmp_path):
    write_tar(tmp_path / "data" / CUB, {"../outside.jpg": b"x"})
    with pytest.raises(FewsightError, match="outside the destination"):
        open_images(tmp_path / "data")
    assert not (tmp_path / "outside.jpg").exists()


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-5000], lambda data: data[:-8] + bytes(4) + data[-4:], lambda _: b"<html></html>"],
    ids=["truncated", "wrong CRC", "web page"],
)
def test_a_damaged_archive_is_refused(tmp_path, damage):
    path = write_tar(tmp_path / CIFAR, cifar_members())
    write(path, damage(path.read_bytes()))
    with pytest.raises(FewsightError, match="download it again"):
        open_images(tmp_path, "fc100")


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Stands in for every download site, on loopback."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            mock.requests.append(self.path)
            self.send_response(200 if self.path in mock.files else 404)
            self.end_headers()
            self.wfile.write(mock.files.get(self.path, b""))

        def log_message(self, *_):
            """Keep the output quiet."""

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.requests = []
        mock.files = {
            f"/{name}": write_tar(tmp_path / "site" / name, members).read_bytes()
            for name, members in {CIFAR: cifar_members(), CUB: cub_members()}.items()
        }
        for split, real in list(DOWNLOADS.items()):
            md5 = hashlib.md5(mock.files[f"/{real.name}"]).hexdigest()
            site = f"http://127.0.0.1:{mock.server_port}"
            monkeypatch.setitem(DOWNLOADS, split, replace(real, site=site, md5=md5, megabytes=1))
        threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
        yield mock
        mock.shutdown()


def test_each_archive_is_downloaded_once(tmp_path, server):
    data = tmp_path / "new" / "data"
    for split, size in [("cifar-fs", (32, 32)), ("fc100", (32, 32)), ("cub", (3, 4))]:
        assert_holds(open_miniature(data, split, download=True), split_classes(split, "test"), size=size)
    assert server.requests == [f"/{CIFAR}", f"/{CUB}"]
    assert {path.name for path in data.iterdir()} == {CIFAR, CUB}


def test_only_what_is_absent_is_downloaded(tmp_path, server):
    data = tmp_path / "data"
    write_class_folders(data / "FC100" / "test", split_classes("fc100", "test"))
    assert open_miniature(data, "fc100", download=True).layout == "class folders"
    assert open_miniature(data, "cub", download=True).layout == "CUB archive"
    assert server.requests == [f"/{CUB}"]


@pytest.mark.parametrize(("files", "message"), [({f"/{CIFAR}": b"<html></html>"}, "checksum"), ({}, "404")])
def test_a_failed_download_keeps_nothing(tmp_path, server, empty_cache, files, message):
    server.files = files
    with pytest.raises(FewsightError, match=message):
        open_images(tmp_path / "data", "cifar-fs", download=True)
    assert [*(tmp_path / "data").iterdir(), *empty_cache.iterdir()] == []


@pytest.mark.parametrize(("split", "message"), [(None, "needs --split"), ("mini-imagenet", "image-net.org")])
def test_what_cannot_be_downloaded(tmp_path, server, split, message):
    with pytest.raises(FewsightError, match=message):
        open_images(tmp_path / "data", split, download=True)
    assert server.requests == []
