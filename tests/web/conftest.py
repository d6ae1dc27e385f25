import io
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
import warnings
from collections import namedtuple
from contextlib import ExitStack

import pytest
import uvicorn
from pictures import picture, write_classes
from playwright.sync_api import sync_playwright
from web.clients import Client, Page

from fewsight import FewsightWarning
from fewsight.web.access import Access
from fewsight.web.app import create_app
from fewsight.web.limits import Limits
from fewsight.web.server import open_workspace

Server = namedtuple("Server", "url process")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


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

        def connect(source, access=None, limits=None, images=None, **settings):
            workspace = stack.enter_context(open_workspace(source, {"backbone": tiny, **settings}, images))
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


@pytest.fixture
def serve(connect):
    """Start a server in a thread, which is much quicker than a process. Gives a client, with its `url`."""
    with ExitStack() as stack:

        def serve(*arguments, **settings):
            client = connect(*arguments, **settings)
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            server = uvicorn.Server(uvicorn.Config(client.app, log_config=None, ws="none"))
            (thread := threading.Thread(target=server.run, args=([listener],))).start()
            stack.callback(thread.join)
            stack.callback(vars(server).update, should_exit=True, force_exit=True)
            client.url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
            return client

        yield serve


@pytest.fixture(scope="module")  # no longer, as Playwright's event loop is in the way of other tests'
def chromium():
    if not (program := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET).new_context()


@pytest.fixture
def page(chromium, serve):
    """Fails the test at a script error, a breach of the content policy, or a request to another host."""
    faults = []

    def watch(page):
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))

    chromium.on("page", watch)
    yield Page(chromium.new_page())
    chromium.remove_listener("page", watch)
    for page in chromium.pages:
        page.close()
    assert faults == []
