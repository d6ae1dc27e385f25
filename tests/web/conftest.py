import io
import re
import subprocess
import sys
import time
import warnings
from collections import namedtuple
from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient
from pictures import picture, write_classes

from fewsight import FewsightWarning
from fewsight.web.access import Access
from fewsight.web.app import create_app
from fewsight.web.limits import Limits
from fewsight.web.server import open_workspace

Server = namedtuple("Server", "url process")


class Client(TestClient):
    """Does what the page does."""

    def state(self):
        while True:
            state = self.get("/page/state").raise_for_status().json()
            if not state["ready"] or all(image["status"] != "waiting" for image in state["images"]):
                return state
            time.sleep(0.02)

    def image(self, name, among="images"):
        (found,) = (image for image in self.state()[among] if image["name"] == name)
        return found

    def edit(self, route, **fields):
        return self.post(f"/page/{route}", json=fields).raise_for_status()

    def send_files(self, route, files, **fields):
        return self.post(route, files=[("files", pair) for pair in files.items()], data=fields)

    def predict(self, files, query=""):
        return self.send_files(f"/api/predict{query}", files)

    def drop(self, files, label=None):
        if label is None:
            return self.send_files("/page/add-images", files).raise_for_status().json()["refused"]
        return self.send_files("/page/add-examples", files, label=label).raise_for_status().json()["refused"]


@pytest.fixture
def png():
    def encode(kind, number=9):
        picture(kind, number).save(file := io.BytesIO(), "PNG")
        return file.getvalue()

    return encode


@pytest.fixture
def examples(tmp_path):
    return write_classes(tmp_path / "examples", ["egret", "heron"])


@pytest.fixture
def connect(tiny):
    """A client of a server in this process."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore", category=FewsightWarning))

        def connect(source, access=None, limits=None, **settings):
            workspace = stack.enter_context(open_workspace(source, {"backbone": tiny, **settings}))
            app = create_app(workspace, access or Access(), limits or Limits())
            return stack.enter_context(Client(app, base_url="http://127.0.0.1:8000"))

        yield connect


@pytest.fixture
def client(connect, examples):
    return connect(examples)


@pytest.fixture
def launch(tmp_path_factory):
    """Start `fewsight serve` as a process of its own."""
    processes = []

    def launch(*arguments, cwd=None):
        log = tmp_path_factory.mktemp("server") / "log"
        with log.open("w") as file:
            command = [sys.executable, "-m", "fewsight", "serve", "--port", "0", *map(str, arguments)]
            processes.append(process := subprocess.Popen(command, stderr=file, cwd=cwd))
        while not (found := re.search(r"Open (\S+) ", log.read_text())):
            assert process.poll() is None, log.read_text()
            time.sleep(0.05)
        return Server(found[1], process)

    yield launch
    for process in processes:
        process.kill()
        process.wait()
