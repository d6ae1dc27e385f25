"""The server as a process: the manual's examples, a kill, and a port that is taken."""

import json
import re
import shutil
import subprocess
import threading
from contextlib import suppress
from itertools import count
from pathlib import Path

import httpx
import pytest

from fewsight.images import load_pixels, read_examples
from fewsight.images.preprocessing import Preprocessing

MANUAL = (Path(__file__).parents[2] / "docs" / "serving.md").read_text(encoding="utf-8")


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_manuals_examples(launch, examples, tiny, png, tmp_path, monkeypatch, capsys):
    start, curl, python = re.findall(r"```\w+\n(.*?)```", MANUAL, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    Path("photo.jpg").write_bytes(png("heron"))
    Path("notes.txt").write_text("no image")
    Path("photos").mkdir()
    server = launch(*start.splitlines()[1].partition("#")[0].split()[2:], "--backbone", tiny)
    curl, python = (code.replace("http://127.0.0.1:8000/", server.url) for code in (curl, python))

    photo, notes = json.loads(subprocess.run(curl, shell=True, capture_output=True, check=True).stdout)
    assert (photo["label"], photo["label_2"], notes["label"]) == ("heron", "egret", None)
    exec(python, {})
    assert capsys.readouterr().out == "photo.jpg heron\n"
    server.process.terminate()
    assert server.process.wait() == 0


def test_a_kill_during_edits_loses_no_example(launch, connect, examples, tiny, png):
    saved = {path.read_bytes() for path, _ in read_examples(examples)}
    server, under_way = launch(examples, "--backbone", tiny), threading.Event()

    def keep_editing():
        with suppress(httpx.TransportError), httpx.Client(base_url=f"{server.url}page/") as client:
            for turn in count():
                new = [png("heron", 100 + 5 * turn + number) for number in range(5)]
                files = [("files", ("a.png", content)) for content in new]
                client.post(f"drops/{turn:08}/files", files=files).raise_for_status()
                client.post(
                    f"drops/{turn:08}/examples", json={"sent": 5, "label": "heron"}
                ).raise_for_status()
                saved.update(new)
                if turn == 2:
                    under_way.set()

    (editor := threading.Thread(target=keep_editing)).start()
    assert under_way.wait(60)
    seen = set(examples.glob("heron/*"))
    while editor.is_alive() and set(examples.glob("heron/*")) == seen:
        pass  # until the next edit has moved its first file
    server.process.kill()
    editor.join()

    restarted = connect(examples)
    paths = [path for path, _ in read_examples(examples)]
    assert (len(paths) - 6) % 5 == 0, "An edit was left half made."
    assert saved <= {path.read_bytes() for path in paths}
    assert all(load_pixels(path, Preprocessing()).any() for path in paths)
    assert len(restarted.state()["examples"]) == len(paths)


def test_no_source_and_a_port_that_is_taken(launch, cli, tiny, tmp_path):
    server = launch("--backbone", tiny, cwd=tmp_path)
    httpx.post(f"{server.url}page/add-classes", json={"names": ["heron"]})
    assert (tmp_path / "fewsight-examples" / "heron").is_dir()
    outcome = cli("serve", "--port", httpx.URL(server.url).port)
    assert (outcome.status, "--port" in outcome.err) == (2, True)
