"""After any edits, undos and redos, the screen, the folder and a restarted server agree."""

from random import Random

import numpy as np
import pytest
from pictures import picture
from PIL import Image
from web.clients import outside_the_trash

STEPS = 30
NAMES = ["egret", "heron", "stork", "ibis"]
SCREEN = """tiles => tiles.map(tile =>
    [tile.title, tile.classList[1], tile.querySelector(".name").textContent])"""


def write_pictures(folder, random):
    """Write 8-bit pictures, and 16-bit ones of several ranges, some of which clip the others."""
    folder.mkdir(parents=True)
    for number in range(4):
        image = picture(random.choice(NAMES), random.randrange(10, 10**6), in_grey_too=True)
        if gain := random.choice([0, 1, 16, 200]):
            image = Image.fromarray(np.asarray(image.convert("L"), np.uint16) * gain + 300)
        image.save(folder / f"{number}.png")
    return folder


def edit_at_random(page, random, scratch):
    classes, tiles = page.class_names(), page.locator(".tile")
    kinds = ["drop"] + ["label", "label", "label many", "reject", "remove"] * bool(tiles.count())
    kind = random.choice(kinds + ["examples", "rename", "remove class"] * bool(classes))
    name, other = random.choice(classes or NAMES), random.choice(NAMES)
    if kind in ("drop", "examples"):
        target = "#images" if kind == "drop" else f".class >> nth={classes.index(name)}"
        page.drop(target, [write_pictures(scratch / "batch", random)])
        page.says("Added 4")
    elif kind == "remove class":
        page.button(f"Remove {name}").click()
    elif kind == "rename":
        page.button(f"Rename {name}").click()
        page.keyboard.type(f"{other}\n")
        if other != name and other in classes:
            page.get_by_role("dialog").get_by_role("button", name="Merge").click()
            page.says("Merged")
    else:
        tiles.nth(random.randrange(tiles.count())).click()
        if kind == "label many":
            tiles.nth(random.randrange(tiles.count())).click(modifiers=["Shift"])
        page.settle()
        if kind == "remove" or page.locator("#choosing").is_hidden():
            page.keyboard.press("Delete")
        else:
            page.keyboard.type("x" if kind == "reject" else f"/{other}\n")


def shown_by(client):
    state = client.state()
    images = [(i["name"], i["status"], i["label"], i["note"], i["confidence"]) for i in state["images"]]
    return images, [state[key] for key in ("classes", "counts", "undo", "redo")]


def assert_agreement(page, client, restarted, root):
    (images, rest), (images_again, rest_again) = shown_by(client), shown_by(restarted)
    assert (images, rest) == ([pytest.approx(image, abs=2e-3) for image in images_again], rest_again)

    folders = {folder.name: len(list(folder.iterdir())) for folder in sorted(root.glob("[!.]*"))}
    assert page.class_names() == list(folders)
    assert len(restarted.state()["examples"]) == sum(folders.values())
    assert page.locator(".class .examples").all_inner_texts() == [
        f"{count} example{'s' * (count != 1)}" for count in restarted.sizes().values()
    ]
    examples = {path.read_bytes(): path.parent.name for path in root.glob("[!.]*/*")}
    screen = page.locator(".tile").evaluate_all(SCREEN)
    assert [tile[:2] for tile in screen] == [list(image[:2]) for image in images]
    workspace = restarted.app.state.workspace
    for (_, status, caption), image, file in zip(
        screen, images, workspace.contents.images.values(), strict=True
    ):
        assert image[2] in (None, caption)
        assert examples.get(file.path.read_bytes()) == (caption if status == "confirmed" else None)


def test_edits_undos_and_redos(page, serve, connect, examples, tmp_path):
    random, photos = Random(1), tmp_path / "photos"
    page.set_viewport_size({"width": 1800, "height": 1300})  # every tile is in view
    client = page.open(serve(examples, images=write_pictures(photos, random)))
    page.get_by_label("Order").select_option("name")
    done, undone = [outside_the_trash(examples)], []
    for step in range(STEPS):
        page.settle()
        last, move = client.listed()["undo"], random.random()
        if move < 0.25 and len(done) > 1:
            page.locator("#undo").click()
            undone.append(done.pop())
        elif move < 0.55 and undone:
            page.locator("#redo").click()
            done.append(undone.pop())
        else:
            edit_at_random(page, random, tmp_path / str(step))
            page.settle()
            if client.listed()["undo"] != last:
                done, undone = [*done, outside_the_trash(examples)], []
        page.settle()
        if page.chip("examples").and_(page.locator("[aria-pressed=true]")).count():
            page.chip("all").click()
            page.settle()
        assert outside_the_trash(examples) == done[-1]
        assert_agreement(page, client, restarted := connect(examples, images=photos), examples)
        restarted.app.state.workspace.background.close()
