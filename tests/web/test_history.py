"""Undo, redo and the trash: every edit is whole, and no file is lost."""

import shutil

import pytest
from pictures import snapshot
from released.questions import STORED
from web.clients import outside_the_trash

from fewsight.workspace import history, trash


def in_the_trash(folder):
    return {
        content for path, content in snapshot(folder / ".fewsight/trash").items() if path.suffix != ".json"
    }


@pytest.mark.parametrize("route", ["drop", "undo", "redo"])
def test_a_full_disk_leaves_all_as_it_was(client, examples, png, monkeypatch, route):
    files = {f"{number}.png": png("heron", 10 + number) for number in range(3)}
    client.drop({f"x{name}": png("egret", 20 + n) for n, name in enumerate(files)}, "heron")
    if route == "redo":
        client.edit("undo")
    before, state, move, moves = outside_the_trash(examples), client.state(), history._move, []

    def fail_once(path, target):
        moves.extend(each for each in (path, target) if each.parent == examples / "heron")
        if len(moves) == 2:
            moves.append(None)
            raise OSError(28, "No space left on device")
        move(path, target)

    monkeypatch.setattr(history, "_move", fail_once)
    response = client.send_drop(files, "heron") if route == "drop" else client.post(f"/page/{route}")
    assert response.status_code == 507
    assert (outside_the_trash(examples), client.state()) == (before, state)


def test_an_edit_that_a_kill_cut_short_is_taken_back_at_the_next_start(connect, client, examples, png):
    before = outside_the_trash(examples)
    client.drop({"a.png": png("stork"), "b.png": png("stork", 1)}, "stork")
    (record,) = examples.rglob(history.DONE)
    record.rename(record.with_name(history.UNDER_WAY))
    (examples / "stork/b.png").rename(record.parent / "files/stork/b.png")
    restarted = connect(examples)
    assert (outside_the_trash(examples), restarted.sizes()) == (before, {"egret": 3, "heron": 3})
    restarted.edit("redo")
    assert restarted.sizes()["stork"] == 2


def test_a_drop_that_lacks_files_adds_none(client, examples, png):
    client.send_files("/page/drops/abcdefgh/files", {"a.png": png("heron")})
    assert client.post("/page/drops/abcdefgh/images", json={"sent": 2}).status_code == 400
    assert (client.state()["images"], snapshot(examples / ".fewsight")) == ([], {})


def test_undo_leaves_alone_a_file_that_was_replaced_by_hand(client, examples, png):
    client.drop({"a.png": png("heron")}, "heron")
    (examples / "heron/a.png").write_bytes(own := png("heron", 30) + b"longer")
    assert "heron/a.png has been changed" in client.post("/page/undo").json()["detail"]
    assert (examples / "heron/a.png").read_bytes() == own


def test_merging_keeps_every_file_and_is_undone_whole(client, examples):
    (examples / "egret/notes.txt").write_text("seen in May")
    before = outside_the_trash(examples)
    client.edit("merge-classes", name="egret", into="heron")
    assert client.sizes() == {"heron": 6}
    assert sorted(outside_the_trash(examples).values()) == sorted(before.values())
    client.edit("undo")
    assert outside_the_trash(examples) == before


def test_folders_that_spell_one_name_are_one_class(connect, examples, png):
    for folder, number in [("Glass", 1), ("glass", 2)]:
        (examples / folder).mkdir(exist_ok=True)
        (examples / folder / f"{number}.png").write_bytes(png("glass", number))
    client = connect(examples)
    (name,) = set(client.sizes()) - {"egret", "heron"}
    client.edit("rename-class", name=name, to="pane")
    assert client.sizes() == {"egret": 3, "heron": 3, "pane": 2}


def test_old_edits_lose_their_spare_copies_and_keep_the_only_ones(client, examples, png, monkeypatch):
    monkeypatch.setattr(history, "MOST_EDITS", 2)
    only = (examples / "egret/000.png").read_bytes()
    client.edit("remove", files=[client.state()["examples"][0]["id"]])
    client.drop({"a.png": png("stork")})
    for _ in range(4):
        client.label(client.image("a.png")["id"], "stork")
        client.edit("remove-class", name="stork")
    assert len(list((examples / ".fewsight/trash").iterdir())) == 3
    client.edit("undo")
    client.edit("undo")
    assert client.state()["undo"] is None
    client.edit("add-classes", names=["ibis"])
    assert in_the_trash(examples) == {only}


def test_emptying_deletes_an_only_copy_only_when_told_to(client, examples, png):
    client.drop({"spare.png": png("stork")})
    client.label(client.image("spare.png")["id"], "egret")
    (examples / "egret/notes.txt").write_text("seen in May")
    precious = {content for path, content in snapshot(examples / "egret").items() if path.name != "spare.png"}
    client.edit("remove-class", name="egret")
    assert client.get("/page/trash").json()["onlyCopies"] == 4

    client.edit("empty-trash")
    assert (in_the_trash(examples), client.state()["undo"]) == (precious, None)
    assert client.post("/page/empty-trash", json={"agreed": 3}).status_code == 409
    assert in_the_trash(examples) == precious
    client.edit("empty-trash", agreed=4)
    assert (list((examples / ".fewsight/trash").iterdir()), client.state()["trashBytes"]) == ([], 0)


def test_a_copy_that_was_deleted_by_hand_no_longer_counts(client, examples, png):
    client.drop({"a.png": png("stork")})
    client.label(client.image("a.png")["id"], "stork")
    client.edit("remove-class", name="stork")
    shutil.rmtree(examples / ".fewsight/inbox")
    client.edit("empty-trash")
    assert in_the_trash(examples) == {png("stork")}


def test_emptying_does_not_follow_links(client, examples, tmp_path):
    outside = shutil.copytree(examples / "egret", tmp_path / "elsewhere")
    (examples / "linked").symlink_to(outside)
    before = snapshot(outside)
    client.edit("remove-class", name="linked")
    client.edit("empty-trash", agreed=0)
    assert snapshot(outside) == before


def test_a_full_trash_takes_no_more_until_it_is_emptied(client, monkeypatch):
    monkeypatch.setattr(trash, "MOST_BYTES", 100)
    client.edit("remove-class", name="egret")
    assert client.post("/page/remove-class", json={"name": "heron"}).json()["trashFull"]
    client.edit("empty-trash", agreed=3)
    client.edit("remove-class", name="heron")


def test_the_first_releases_edits_can_be_undone_and_redone_and_its_trash_is_kept(connect, tmp_path):
    shutil.unpack_archive(STORED / "served.zip", folder := tmp_path / "served")
    whole, before, removed = snapshot(folder), outside_the_trash(folder), in_the_trash(folder)
    client = connect(folder)
    assert (client.state()["undo"]["description"], snapshot(folder)) == (
        "Renamed egret to little egret",
        whole,
    )
    for _ in range(6):
        client.edit("undo")
    assert client.sizes() == {"egret": 4, "heron": 3, "stork": 2}
    for _ in range(6):
        client.edit("redo")
    client.edit("empty-trash")
    assert (outside_the_trash(folder), in_the_trash(folder), len(removed)) == (before, removed, 4)
