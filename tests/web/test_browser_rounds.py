"""The page from start to end, in Chromium."""

import json
import shutil

import pytest
from pictures import picture, snapshot, write_classes
from playwright.sync_api import expect

from fewsight import Classifier


def test_from_a_bare_folder_of_real_images_to_counts(page, launch, tasks, tmp_path):
    photos, answers, kinds = tmp_path / "photos", tmp_path / "answers", ["crazing", "patches", "scratches"]
    for kind in kinds:
        (photos / kind).mkdir(parents=True)
        for image in sorted((tasks / "steel" / kind).iterdir())[:9]:
            shutil.copy(image, photos / kind)
    (photos / "broken.jpg").write_text("no image")
    before, server = snapshot(photos), launch(answers, "--images", photos)
    page.goto(server.url)
    expect(page.locator("#teaching-left")).to_have_text("12 left in this round")
    for left in range(11, 2, -1):
        page.keyboard.type(f"{page.selected().partition('/')[0]}\n")
        expect(page.locator("#teaching-left")).to_have_text(f"{left} left in this round")
    page.settle()
    assert page.class_names() == kinds

    server.process.kill()
    page.goto(launch(answers, "--images", photos).url)
    page.expect_count("confirmed", 9)
    page.settle()
    rows = page.rows()
    assert rows.pop(str(photos / "broken.jpg"))["error"]
    right = sum(f"/{row['label']}/" in path for path, row in rows.items())
    assert right >= 24
    guessed = {path: row["label"] for path, row in rows.items() if not row["confirmed"]}
    page.button("More").click()
    saved = Classifier.load(shutil.copy(page.download("Download classifier"), tmp_path / "steel.fewsight"))
    assert saved.predict(list(guessed)).tolist() == list(guessed.values())

    page.button("Check the result").click()
    page.button("Start checking").click()
    for checked in range(9, 27):
        expect(page.locator("#checking-left")).to_have_text(f"{checked} of 27 checked")
        page.keyboard.type(f"/{page.selected().partition('/')[0]}\n")
    expect(page.locator("#counts tr").first).to_contain_text("99 to 9")  # a count, and its range
    assert "crazing,9,9,9" in page.download("Download the counts").read_text().splitlines()
    page.button("More").click()
    result = json.loads(page.download("Download the figures (JSON)").read_text())
    assert [result["counts"][kind]["value"] for kind in kinds] == [9, 9, 9]
    assert snapshot(photos) == before


def test_by_keyboard_with_awkward_names(page, serve, examples, png, tmp_path):
    markup = "<img src=x onerror=alert(1)>"
    (inbox := examples / ".fewsight" / "inbox").mkdir(parents=True)
    for number in range(400):  # more than are fetched at first
        (inbox / f"{number:03}.png").write_bytes(png("heron", 10 + number))
    (inbox / f"{markup}.png").write_bytes(png("stork"))
    page.open(serve(examples))
    page.get_by_label("Order").select_option("name")
    page.settle()

    page.keyboard.press("ArrowRight")
    page.press("1", "Labelled 001.png as egret")
    assert (examples / "egret" / "001-2.png").exists()
    page.press("u", "Undone: Labelled 001.png")
    page.press("Delete", "Removed 001.png")
    assert page.selected() == "002.png"

    page.keyboard.press("End")
    page.keyboard.type("/white & stork")
    page.press("Enter", f"Labelled {markup}.png as white & stork")
    assert page.locator(".tile").count() < 60
    page.button("Rename egret").press("Enter")
    page.keyboard.type("ibis")
    page.press("Enter", "Renamed egret to ibis")
    page.drop("#classes", [write_classes(tmp_path / "more", ["crane", "rail"], each=1)])
    expect(page.locator(".class .name")).to_have_text(["crane", "heron", "ibis", "rail", "white & stork"])
    expect(page.locator(".class kbd")).to_have_text(["4", "2", "1", "5", "3"])


@pytest.fixture
def photos(tmp_path):
    return write_classes(tmp_path / "photos", ["egret", "heron"], each=4, first=10)


def test_keys_during_an_edit_go_to_the_images_that_were_seen(page, serve, examples, photos):
    page.open(serve(examples, images=photos))
    held, seen = page.hold("**/page/label"), []
    for key in "121":
        seen.append((photos / page.selected()).read_bytes())
        page.keyboard.press(key)
    page.keyboard.type("u2")
    held().continue_()
    page.settle()
    classes = {
        content: path.parent.name for path, content in snapshot(examples).items() if "trash" not in path.parts
    }
    assert [classes[content] for content in seen] == ["egret", "heron", "heron"]


def test_many_images_are_answered_and_undone_at_once(page, serve, examples, photos):
    client = page.open(serve(examples, images=photos))
    page.get_by_label("Order").select_option("name")
    page.tile("egret/010.png").click()
    page.tile("egret/012.png").click(modifiers=["Shift"])
    page.tile("heron/013.png").locator(".tick").click()
    page.press("2", "Labelled 4 images as heron")
    assert client.sizes() == {"egret": 3, "heron": 7}
    page.press("u", "Undone: Labelled 4 images")
    page.settle()
    guesses = [image["label"] for image in client.state()["images"]]
    page.keyboard.press("Control+a")
    page.press("Enter", "Confirmed")
    assert client.sizes() == {name: 3 + guesses.count(name) for name in ("egret", "heron")}


def test_finding_and_looking_closely(page, serve, pair, examples, photos):
    picture("egret", 10).resize((600, 100)).save(photos / "wide.png")
    page.open(serve(examples, images=photos, **pair))
    page.tile("wide.png").click()
    thumbnail = page.tile("wide.png").locator("img")
    shape = "async image => (await image.decode(), [image.naturalWidth, image.naturalHeight])"
    assert thumbnail.evaluate(shape) == [320, 53]
    expect(thumbnail).to_have_css("object-fit", "contain")
    page.keyboard.press("f")
    assert page.locator("#viewer img").evaluate(shape) == [600, 100]
    page.keyboard.press("Escape")
    page.keyboard.press("p")
    expect(page.locator("#patches")).to_be_visible()

    page.button("Find similar").click()
    expect(page.locator(".tile").nth(1)).to_have_attribute("title", "egret/010.png")
    page.get_by_label("Find by words").fill("a good cat")
    page.keyboard.press("Enter")
    expect(page.locator("#narrowed")).to_contain_text("Searched 9 of 9 images.")


def test_one_class_shows_the_defects_map(page, serve, photos, tmp_path):
    page.open(serve(write_classes(tmp_path / "parts", ["egret"], each=5), images=photos))
    expect(page.get_by_label("look for defects")).to_be_checked()
    expect(page.locator("#patches-note")).to_have_text("Red: where it differs from the good parts")
    expect(page.tile("heron/010.png")).to_contain_text("SuspectFaulty?")
    expect(page.chip("unknown")).to_contain_text("Suspect")
    assert float(page.rows()[str(photos / "heron/010.png")]["defect"]) > 0.5
    page.tile("egret/010.png").click()
    page.press("1", "Labelled egret/010.png as egret")
    page.settle()
    expect(page.get_by_label("look for defects")).to_be_checked()
    page.get_by_label("look for defects").click()
    expect(page.get_by_label("Show why")).not_to_be_checked()
    expect(page.tile("egret/011.png").locator(".badge")).to_have_text("Similar")


def test_emptying_the_trash_names_the_only_copies(page, serve, examples):
    page.open(serve(examples))
    page.button("Remove egret").click()
    page.says("Removed the class egret")
    for choice, left in [("Keep those, delete the rest", 3), ("Delete them too", 0)]:
        page.button("More").click()
        page.get_by_role("button", name="Empty the trash").click()
        expect(page.get_by_role("dialog")).to_contain_text("3 files in it may be the only copy")
        page.button(choice).click()
        page.says("Deleted the spare" if left else "Emptied")
        assert len(snapshot(examples / ".fewsight/trash")) == left
