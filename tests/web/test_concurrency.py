"""The server's threads, and what an error in one of them does."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from fewsight.threads import one_blas_thread
from fewsight.workspace.batcher import STREAMS
from fewsight.workspace.labeller import Labeller
from fewsight.workspace.learner import Learner
from fewsight.workspace.uploads import Upload

PATIENCE = 30  # seconds, after which a request counts as blocked


def test_the_api_answers_while_an_edit_is_fitted_and_so_does_the_page(client, png, monkeypatch):
    learn, fitting, may_end = Learner.learn, threading.Event(), threading.Event()

    def long_fit(*arguments):
        with one_blas_thread(False):
            fitting.set()
            may_end.wait()
        return learn(*arguments)

    monkeypatch.setattr(Learner, "learn", long_fit)
    with ThreadPoolExecutor() as pool:
        try:
            client.send_drop({"stork/a.png": png("stork")}, kind="classes").raise_for_status()
            assert fitting.wait(PATIENCE)
            state = pool.submit(client.get, "/page/state").result(PATIENCE).json()
            assert (len(state["classes"]), state["progress"]["learning"]) == (3, True)
            for _ in range(5):
                response = pool.submit(client.predict, {"a.png": png("heron")}).result(PATIENCE)
                assert response.json()[0]["label"] == "heron"
        finally:
            may_end.set()
    client.state()
    assert client.predict({"a.png": png("stork", 1)}).json()[0]["label"] == "stork"


@pytest.mark.parametrize("error", [torch.OutOfMemoryError("CUDA out of memory"), OSError(5, "Input error")])
def test_an_unexpected_error_gives_its_cause_and_the_server_goes_on(client, png, monkeypatch, capsys, error):
    def fail(*_):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(Labeller, "embed_as_needed", fail)
        response = client.predict({"a.png": png("heron")})
    assert (response.status_code, "Content-Security-Policy" in response.headers) == (500, True)
    assert str(error) in response.json()["detail"]
    assert str(error) in capsys.readouterr().err
    assert client.predict({"a.png": png("heron")}).status_code == 200


def test_a_request_that_fails_spares_the_others_in_its_batch(client, png, monkeypatch):
    embed, go, held = Labeller.embed_as_needed, threading.Event(), threading.Semaphore(0)

    def fussy(self, images):
        held.release()
        go.wait(PATIENCE)
        if b"fatal" in (images := list(images)):
            raise MemoryError
        return embed(self, images)

    monkeypatch.setattr(Labeller, "embed_as_needed", fussy)
    batcher = client.app.state.batcher
    for _ in range(STREAMS):
        batcher.submit([Upload("first", png("egret"))], 1)
        assert held.acquire(timeout=PATIENCE)
    before, fatal, after = (
        batcher.submit([Upload("a", data)], 1) for data in (png("egret"), b"fatal", png("heron"))
    )
    go.set()
    assert [rows.result()[0]["label"] for rows in (before, after)] == ["egret", "heron"]
    assert isinstance(fatal.exception(), MemoryError)


def test_with_mps_no_two_threads_are_ever_inside_torch(connect, examples, png, monkeypatch):
    client = connect(examples, method="vanilla", device="cpu")
    inside, crowds, normalize = [], [], torch.nn.functional.normalize

    @torch.overrides.wrap_torch_function(lambda tensor, **_: (tensor,))
    def slow_normalize(tensor, **options):
        inside.append(None)
        time.sleep(0.01)
        crowds.append(len(inside))
        inside.pop()
        return normalize(tensor, **options)

    monkeypatch.setattr(torch.nn.functional, "normalize", slow_normalize)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    client.drop({"dropped.png": png("heron")})
    patches = f"/page/patches/{client.image('dropped.png')['id']}"
    with ThreadPoolExecutor(8) as pool:
        requests = []
        for number in range(20, 26):
            files = {f"{number}.png": png("heron", number)}
            requests += [pool.submit(client.predict, files), pool.submit(client.get, patches)]
            requests += [pool.submit(client.send_drop, files, "heron")]
    assert {request.result().status_code for request in requests} == {200}
    assert set(crowds) == {1}
