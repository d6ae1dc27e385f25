"""Clients that stall, over real sockets."""

import socket
import threading
import time
from contextlib import ExitStack, suppress

import httpx
import pytest
import uvicorn

from fewsight.web import connections, server
from fewsight.web.access import Access
from fewsight.workspace.labeller import Labeller

PATIENCE = 60  # seconds, after which the server counts as hung
BRIEF = 0.3  # seconds between the server's checks
HEAD = b"POST /api/predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: multipart/form-data; boundary=b\r\n"
CHUNKED = HEAD + b"Transfer-Encoding: chunked\r\n\r\n5\r\n--b\r\n\r\n"
DECLARED = HEAD + b"Content-Length: 100000000\r\n\r\n--b\r\n"


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def running(examples, tiny, monkeypatch):
    """The uvicorn server of `fewsight serve`, in a thread, with its address."""
    started, run = [], uvicorn.Server.run

    def noted(self, sockets):
        self.address = sockets[0].getsockname()
        self.url = "http://{}:{}/".format(*self.address)
        started.append(self)
        run(self, sockets)

    monkeypatch.setattr(uvicorn.Server, "run", noted)
    thread = threading.Thread(target=server.serve, args=(examples, {"backbone": tiny}, Access(), 0))
    thread.start()
    while thread.is_alive() and not (started and started[0].started):
        time.sleep(0.02)
    yield started[0]
    started[0].should_exit = True
    thread.join()


@pytest.fixture
def send(running):
    """Open a connection, send these bytes, and return it still open."""
    with ExitStack() as stack:

        def send(data):
            connection = stack.enter_context(socket.create_connection(running.address, PATIENCE))
            connection.sendall(data)
            return connection

        yield send


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(connections, "SECONDS_BETWEEN_CHECKS", BRIEF)


@pytest.mark.parametrize(("start", "count"), [(CHUNKED, 5), (DECLARED, 5), (CHUNKED, 140)])
def test_others_are_served_while_uploads_stall(running, send, png, start, count):
    for _ in range(count):
        send(start)
    wait_for(lambda: len(running.server_state.tasks) == count)
    response = httpx.post(f"{running.url}api/predict", files={"files": png("heron")}, timeout=PATIENCE)
    assert response.raise_for_status().json()[0]["label"] == "heron"


def test_stalled_requests_time_out(impatient, running, send):
    uploads, unfinished_heads = [send(CHUNKED), send(DECLARED)], [send(b""), send(HEAD)]
    assert [each.recv(12) for each in uploads] == [b"HTTP/1.1 408"] * 2
    assert [each.recv(12) for each in unfinished_heads] == [b""] * 2
    wait_for(lambda: not running.server_state.tasks)


@pytest.mark.parametrize("start", [HEAD + b"X-Long: ", DECLARED, DECLARED.replace(b"localhost", b"refused")])
def test_a_trickle_times_out(impatient, send, start):
    connection = send(start)
    with pytest.raises(ConnectionError):
        wait_for(lambda: not connection.send(b"x"))


def test_a_client_that_does_not_read_times_out(impatient, running, send):
    connection = send(b"")
    wait_for(lambda: running.server_state.connections)
    with suppress(ConnectionError):
        connection.sendall(b"GET /panes.css HTTP/1.1\r\nHost: localhost\r\n\r\n" * 2000)
    (accepted,) = running.server_state.connections
    accepted.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
    wait_for(lambda: not running.server_state.connections)
    assert running.server_state.total_requests < 2000


def test_the_servers_own_slowness_is_not_held_against_the_client(impatient, running, png, monkeypatch):
    embed = Labeller.embed_as_needed
    monkeypatch.setattr(
        Labeller, "embed_as_needed", lambda *arguments: time.sleep(4 * BRIEF) or embed(*arguments)
    )
    response = httpx.post(f"{running.url}api/predict", files={"files": png("heron")}, timeout=PATIENCE)
    assert response.status_code == 200
