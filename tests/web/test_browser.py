"""The page, in Chromium."""

import csv
import re
import shutil

import pytest
from pictures import write_classes
from playwright.sync_api import expect, sync_playwright

from fewsight import Classifier

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
expect.set_options(timeout=60_000)


@pytest.fixture
def page():
    """Fails the test at a script error, a breach of the content policy, or a request to another host."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        page, faults = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
        yield page
    assert faults == []


def choose(page, button, files):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name=button, exact=True).click()
    chooser.value.set_files(files)


def drop(page, selector, paths):
    """As from a file manager: Chromium itself opens the files and folders."""
    box, session = page.locator(selector).bounding_box(), page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send(
            "Input.dispatchDragEvent", {"type": kind, "x": box["x"] + 5, "y": box["y"] + 5, "data": data}
        )


def download(page, name, path):
    with page.expect_download() as started:
        page.get_by_role("link", name=name).click()
    started.value.save_as(path)
    return path


def press(page, key, message):
    page.keyboard.press(key)
    expect(page.get_by_role("status")).to_contain_text(message)


def expect_count(page, chip, count):
    expect(page.locator(f"#filters [name={chip}] span")).to_have_text(str(count))


def test_the_whole_round_on_real_images(page, launch, tasks, tmp_path):
    folder, batch, kinds = tmp_path / "steel", tmp_path / "batch", ["crazing", "patches", "scratches"]
    images = {kind: sorted((tasks / "steel" / kind).iterdir()) for kind in kinds}
    for kind in kinds:
        (batch / kind).mkdir(parents=True)
        for image in images[kind][3:7]:
            shutil.copy(image, batch / kind)
    shutil.copy(min(tasks.glob("birds/*/*")), batch / "bird.jpg")
    (batch / "broken.jpg").write_text("no image")

    server = launch(folder)
    page.goto(server.url)
    for kind in kinds:
        page.get_by_label("New class").fill(kind)
        press(page, "Enter", f"Made the class {kind}")
        choose(page, f"Add examples to {kind}", images[kind][:3])
        expect(page.get_by_label(f"Show the examples of {kind}")).to_have_text("3 examples")
    drop(page, "#welcome", [batch])
    expect_count(page, "all", 14)
    expect(page.locator("#progress")).to_be_hidden()
    expect(page.get_by_title("batch/bird.jpg")).to_contain_text("Unknown")
    expect(page.get_by_title("batch/broken.jpg")).to_contain_text("not an image")
    expect(page.locator("#patches")).to_be_visible()

    corrected = f"batch/crazing/{images['crazing'][3].name}"
    page.get_by_title(corrected, exact=True).click()
    before = page.locator("#grid .guessed .badge").all_inner_texts()
    page.locator("#choices").get_by_role("button", name="scratches").click()
    expect_count(page, "confirmed", 1)
    assert not set(page.locator("#grid .guessed .badge").all_inner_texts()) <= set(before)

    server.process.kill()
    page.goto(launch(folder).url)
    expect_count(page, "confirmed", 1)
    with download(page, "Download labels", tmp_path / "labels.csv").open(newline="") as file:
        rows = {row["path"]: row for row in csv.DictReader(file)}
    assert rows.pop(corrected)["label"] == "scratches"
    assert rows.pop("batch/broken.jpg")["error"]
    assert rows.pop("batch/bird.jpg")["unknown"] == "true"
    assert sum(row["label"] == path.split("/")[1] for path, row in rows.items()) >= 9

    saved = Classifier.load(download(page, "Download classifier", tmp_path / "steel.fewsight"))
    paths, labels = [tmp_path / path for path in rows], [row["label"] for row in rows.values()]
    assert saved.predict(paths).tolist() == Classifier.from_folder(folder).predict(paths).tolist() == labels


def test_by_keyboard_with_a_token_and_awkward_names(page, launch, examples, tiny, png, tmp_path):
    markup = "<img src=x onerror=alert(1)>"
    (inbox := examples / ".fewsight" / "inbox").mkdir(parents=True)
    for number in range(130):  # more than are drawn at first
        (inbox / f"{number:03}.png").write_bytes(png("heron", 10 + number))
    (inbox / f"{markup}.png").write_bytes(png("stork"))
    page.goto(launch(examples, "--backbone", tiny, "--token", "open sesame").url)
    expect(page.locator("#download-labels[href]")).to_be_visible()
    selected = page.locator("#file-name")
    page.get_by_label("Order").select_option("name")
    page.keyboard.press("Escape")

    page.keyboard.press("ArrowRight")
    press(page, "Enter", "Labelled 001.png as heron")
    press(page, "1", "Labelled 002.png as egret")
    assert (examples / "egret" / "002-2.png").exists()
    press(page, "u", "Undone: Labelled 002.png")
    press(page, "Delete", "Removed 002.png")
    expect(selected).to_have_text("003.png")
    expect(page.get_by_title("003.png")).to_be_focused()

    page.keyboard.press("End")
    expect(selected).to_have_text(f"{markup}.png")
    page.keyboard.press("n")
    page.keyboard.type("white & stork")
    press(page, "Enter", "Made the class white & stork")
    page.keyboard.press("Escape")
    page.keyboard.type("/sto")
    press(page, "Enter", f"Labelled {markup}.png as white & stork")

    page.get_by_label("Rename egret").press("Enter")
    page.keyboard.type("ibis")
    press(page, "Enter", "Renamed egret to ibis")
    drop(page, "#classes", [write_classes(tmp_path / "more", ["crane", "rail"], each=1)])
    expect(page.locator(".class .name")).to_have_text(["crane", "heron", "ibis", "rail", "white & stork"])
    expect(page.locator(".class kbd").filter(has_not_text=re.compile("[45]"))).to_have_text(["2", "1", "3"])

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_saved_classifier_offers_no_edits(page, launch, examples, tiny, png, tmp_path):
    Classifier.from_folder(examples, backbone=tiny).save(saved := tmp_path / "birds.fewsight")
    (photo := tmp_path / "photo.png").write_bytes(png("heron"))
    page.goto(launch(saved).url)
    expect(page.locator("#fixed-note")).to_be_visible()
    choose(page, "Choose images", [photo])
    expect(page.locator("#choices .chosen")).to_contain_text("heron")
    expect(page.locator("#choices button:enabled, #classes input:visible")).to_have_count(0)


def test_keys_during_an_edit_and_what_the_page_says(page, launch, examples, tiny, png, tmp_path):
    shutil.copy(examples / "egret/000.png", examples / "heron/twin.png")
    photos = [tmp_path / f"{name}.png" for name in "abcde"]
    for number, photo in enumerate(photos):
        photo.write_bytes(png("heron", 20 + number))
    page.goto(launch(examples, "--backbone", tiny).url)
    expect_count(page, "twice", 2)
    expect(page.locator("#download-labels")).to_have_attribute("title", "Add images first")
    choose(page, "Add images", photos)
    expect(page.locator("#download-labels[href]")).to_be_visible()
    expect(page.locator("#grid [aria-selected=true]")).to_be_focused()

    held, seen = [], []
    page.route("**/set-label", lambda route: route.continue_() if held else held.append(route))
    for key in "121":
        seen.append(page.locator("#file-name").inner_text())
        page.keyboard.press(key)
    page.keyboard.type("u2")
    while not held:
        page.wait_for_timeout(20)
    held[0].continue_()
    expect(page.get_by_role("status")).to_have_text(f"Labelled {seen[2]} as heron")
    labels = [[path.parent.name for path in examples.glob(f"*/{name}")] for name in seen]
    assert labels == [["egret"], ["heron"], ["heron"]]

    page.set_viewport_size({"width": 390, "height": 700})
    page.get_by_label("New class").fill("heron")
    press(page, "Enter", "already")
    message, link = (page.locator(each).bounding_box() for each in ("#toast", "#download-labels"))
    assert message["y"] >= link["y"] + link["height"]
    download(page, "Download labels", tmp_path / "labels.csv")
    expect(page.locator("#toast")).to_be_hidden()
    choose(page, "Add examples to heron", [tmp_path / seen[0]])
    expect(page.get_by_role("status")).to_have_text(f"Moved {seen[0]} from egret to heron")
