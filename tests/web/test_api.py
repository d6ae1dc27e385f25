"""Predictions over HTTP, and their limits."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

from fewsight import Classifier
from fewsight.classifier.prediction import COLUMNS
from fewsight.web.limits import Limits
from fewsight.workspace.batcher import STREAMS, Batcher
from fewsight.workspace.labeller import Labeller
from fewsight.workspace.uploads import Upload

PART = b'--b\r\nContent-Disposition: form-data; name="files"; filename="a.png"\r\n\r\n'
MULTIPART = {"Content-Type": "multipart/form-data; boundary=b"}


@pytest.fixture
def held_encoder(monkeypatch):
    """Batches wait at the encoder until `go` is set. `sizes` has the size of each."""
    embed, go, sizes = Labeller.embed_as_needed, threading.Event(), []

    def held(self, images):
        sizes.append(len(images := list(images)))
        assert go.wait(60)
        return embed(self, images)

    monkeypatch.setattr(Labeller, "embed_as_needed", held)
    yield go, sizes
    go.set()


def wait_for(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("It never happened.")


def test_rows_are_those_of_the_cli(client, cli, examples, tiny, png, tmp_path, monkeypatch):
    files = {"a.png": png("heron"), "bad.png": png("heron")[:60], "é, b.png": png("stork")}
    monkeypatch.chdir(tmp_path)
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    cli("fit", examples, "--backbone", tiny, "-o", "birds.fewsight")
    cli("predict", "birds.fewsight", *files, "--top", 5, "-o", "out.jsonl")
    expected = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]

    rows = client.predict(files, "?top=5").json()
    assert rows == [pytest.approx(row, abs=1e-4) for row in expected]
    assert [(row["unknown"], bool(row["error"])) for row in rows] == [
        (False, False),
        (None, True),
        (True, False),
    ]


def test_the_schema_and_the_health_check(connect, tmp_path, png):
    client = connect(tmp_path / "new")
    schema = client.get("/openapi.json").json()
    assert set(schema["paths"]) == {"/api/predict", "/api/health"}
    assert tuple(schema["components"]["schemas"]["Row"]["properties"]) == COLUMNS
    assert client.get("/docs").status_code == 404

    assert client.get("/api/health").json() == {"status": "ok", "ready": False}
    assert client.predict({"a.png": png("heron")}).status_code == 409
    client.drop({"a.png": png("heron")}, "heron")
    assert client.get("/api/health").json()["ready"]
    assert client.predict({"a.png": png("heron", 1)}).json()[0]["label"] == "heron"


def test_a_saved_classifier_gives_predictions_only(connect, examples, tiny, png, tmp_path):
    paths = sorted(examples.glob("*/*"))
    Classifier(backbone=tiny).fit(paths, [1, 1, 1, 2, 2, 2]).save(saved := tmp_path / "numbers.fewsight")
    client = connect(saved)
    assert client.predict({"a.png": png("heron")}).json()[0]["label"] == 2
    client.drop({"a.png": png("egret")})
    assert client.image("a.png")["label"] == "1"
    assert list(client.sizes()) == ["1", "2"]
    assert client.post("/page/add-classes", json={"names": ["stork"]}).status_code == 403
    assert client.send_drop({"a.png": png("egret")}, "1").status_code == 403
    assert set(tmp_path.iterdir()) == {examples, saved}


def test_waiting_requests_share_a_batch_and_each_gets_its_own_rows(client, png, held_encoder):
    go, sizes = held_encoder
    batcher, futures = Batcher(lambda: client.app.state.workspace.labeller), []
    kinds = ["heron", "egret"] * 5
    for number, kind in enumerate(kinds):
        futures.append(batcher.submit([Upload(str(number), png(kind, number))], top=1 + number % 2))
        wait_for(lambda: len(sizes) >= min(len(futures), STREAMS))
    go.set()
    rows = [future.result()[0] for future in futures]
    assert [(row["path"], row["label"], "label_2" in row) for row in rows] == [
        (str(number), kind, kind == "egret") for number, kind in enumerate(kinds)
    ]
    assert len(sizes) <= 2 * STREAMS


@pytest.mark.parametrize("limits", [Limits(queued_requests=1), Limits(queued_bytes=8000)])
def test_a_full_queue_answers_503(connect, examples, png, held_encoder, limits):
    client, (go, sizes) = connect(examples, limits=limits), held_encoder
    files = {"a.png": png("heron").ljust(5000)}
    with ThreadPoolExecutor() as pool:
        first = pool.submit(client.predict, files)
        wait_for(lambda: sizes)
        refused = client.predict(files)
        assert client.get("/api/health").status_code == 200
        go.set()
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert (first.result().status_code, client.predict(files).status_code) == (200, 200)


@pytest.mark.parametrize(
    ("chunk", "length", "status", "most_read"),
    [(b"x" * 1000, None, 413, 11), (b"x" * 1000, 10**9, 413, 0), (b"x\r\n" + PART, None, 400, 5)],
    ids=["bytes", "declared bytes", "files"],
)
def test_an_endless_body_is_refused_as_it_comes(connect, examples, chunk, length, status, most_read):
    app = connect(examples, limits=Limits(request_bytes=10_000, request_files=3)).app
    headers = {"host": "localhost", "content-type": MULTIPART["Content-Type"], "content-length": length}
    scope = {"type": "http", "method": "POST", "path": "/api/predict", "query_string": b""}
    scope["headers"] = [(name.encode(), str(value).encode()) for name, value in headers.items() if value]
    read, sent = [], []

    async def receive():
        read.append(chunk if read else PART)
        assert len(read) <= most_read
        return {"type": "http.request", "body": read[-1], "more_body": True}

    async def send(message):
        sent.append(message)

    anyio.run(app, scope, receive, send)
    assert sent[0]["status"] == status
    assert len(read) <= most_read


def test_too_many_pixels_are_refused_before_any_encoding(client, png, held_encoder):
    response = client.predict({"a.png": png("heron"), "vast.pgm": b"P5 20000 20000 255\n"})
    assert (response.status_code, held_encoder[1]) == (413, [])
    assert "vast.pgm" in response.json()["detail"]


def test_malformed_requests_get_4xx(client):
    responses = [
        client.post("/api/predict"),
        client.post("/api/predict", json={"files": ["a.png"]}),
        client.post("/api/predict", data={"files": "a.png"}),
        client.post("/api/predict", content=b"nonsense", headers=MULTIPART),
        client.post("/api/predict", content=PART + b"cut short", headers=MULTIPART),
        client.predict({"a.png": b""}, "?top=0"),
        client.post(
            "/page/add-classes",
            content=b'{"names": ["\\ud800"]}',
            headers={"Content-Type": "application/json"},
        ),
        client.get("/page/image/picture/nothing"),
        client.get("/%00"),
    ]
    assert [response.status_code // 100 for response in responses] == [4] * len(responses)


def test_a_bad_form_is_refused_with_its_cause(connect, examples, png):
    client, whole = connect(examples, limits=Limits(request_bytes=500_000)), PART + png("heron") + b"\r\n"
    assert client.post("/api/predict", content=whole + b"--b--", headers=MULTIPART).status_code == 200
    for response, status, cause in [
        (client.post("/api/predict", content=whole + PART + b"cut", headers=MULTIPART), 400, "cut short"),
        (client.post("/api/predict", files={"image": png("heron")}), 422, "named 'files'"),
        (client.predict({"a.png": bytes(500_001)}), 413, "0.5 MB"),
    ]:
        assert (response.status_code, cause in response.json()["detail"]) == (status, True)
