"""Who is let in, and where a client's names can reach. Nothing here listens on any address."""

import json

import pytest
from pictures import snapshot

from fewsight import FewsightError
from fewsight.web.access import Access

TOKEN = "a secret/token"


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example.com"])
def test_any_address_but_loopback_needs_a_token(host):
    with pytest.raises(FewsightError, match="needs a token"):
        Access(host)
    with pytest.raises(FewsightError, match="at least"):
        Access(host, "")


def test_the_command_refuses_before_it_listens(cli, monkeypatch):
    monkeypatch.delenv("FEWSIGHT_TOKEN", raising=False)
    monkeypatch.setattr("fewsight.web.server.serve", lambda *_: pytest.fail("It would have listened."))
    outcome = cli("serve", "--host", "0.0.0.0")
    assert (outcome.status, "needs a token" in outcome.err) == (2, True)


def test_the_token(connect, examples):
    client = connect(examples, Access("0.0.0.0", TOKEN))
    for path in ("/", "/main.js", "/page/state", "/openapi.json", "/?token=wrong"):
        assert client.get(path, headers={"Authorization": "Bearer wrong"}).status_code == 401
    assert client.predict({"a.png": b""}).status_code == 401
    assert client.get("/api/health").status_code == 200
    assert client.get("/page/state", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200

    assert "token" not in str(client.get("/", params={"token": TOKEN}).raise_for_status().url)
    assert client.predict({"a.png": b""}).status_code == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "example.com:8000"}, 400),
        ({"Host": "127.0.0.1.example.com"}, 400),
        ({"Origin": "http://example.com"}, 403),
        ({"Origin": "http://127.0.0.1:9000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}, 403),
        ({"Origin": "http://127.0.0.1:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
    ],
)
def test_foreign_hosts_and_origins(client, examples, headers, status):
    assert client.post("/page/remove-class", json={"name": "heron"}, headers=headers).status_code == status
    assert (examples / "heron").exists() == (status != 200)


def test_class_names_that_cannot_be_folders_are_refused(client, png, tmp_path):
    before, egret = snapshot(tmp_path), client.state()["examples"][0]["id"]
    names = [
        "..",
        "../x",
        str(tmp_path / "x"),
        "a\\b",
        ".fewsight",
        "_unknown",
        "__MACOSX",
        "NUL",
        "a\0",
        " ",
    ]
    for name in [*names, "x" * 300, "None of these"]:
        assert client.post("/page/add-classes", json={"names": [name]}).status_code == 400
        assert client.post("/page/rename-class", json={"name": "egret", "to": name}).status_code == 400
        assert client.post("/page/remove-class", json={"name": name}).status_code == 404
        assert client.send_drop({"a.png": png("x")}, name).status_code == 404
        assert client.post("/page/label", json={"answers": {egret: name}}).status_code == 400
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("label", [None, "heron"])
def test_file_names_stay_inside(client, examples, png, tmp_path, label):
    before = snapshot(tmp_path)
    names = [
        "../../../a.png",
        str(tmp_path / "b.png"),
        "..\\..\\c.png",
        "C:d.png",
        "é" * 300,
        "run.bat",
        "..",
    ]
    assert client.drop({name: png("heron", 10 + n) for n, name in enumerate(names)}, label) == []
    new = [path for path in snapshot(tmp_path).keys() - before if path.name != "edit.json"]
    folder = examples / (label or ".fewsight/inbox")
    assert [(path.is_relative_to(folder), path.suffix) for path in new] == [(True, ".png")] * len(names)


def test_a_forged_record_cannot_move_files_outside(client, examples, tmp_path):
    client.edit("add-classes", names=["stork"])
    (record,) = examples.rglob("edit.json")
    record.write_text(json.dumps({"description": "", "moves": [["../out.png", "heron/000.png"]]}))
    assert client.post("/page/undo").status_code == 409
    assert not (tmp_path / "out.png").exists()
