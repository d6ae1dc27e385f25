"""What keys, clicks, drops and undo do on the page, in Chromium."""

import shutil
import unicodedata

import pytest
from pictures import snapshot, write_classes
from playwright.sync_api import expect
from web.clients import Page, outside_the_trash, wait_for

from fewsight import Classifier
from fewsight.web.access import Access


@pytest.fixture
def photos(tmp_path, png):
    """Pictures to drop: 0.png to 3.png of herons, and 4.png and 5.png of no class."""
    (folder := tmp_path / "photos").mkdir()
    for number, kind in enumerate(["heron"] * 4 + ["stork"] * 2):
        (folder / f"{number}.png").write_bytes(png(kind, 10 + number))
    return sorted(folder.iterdir())


@pytest.fixture
def many(tmp_path):
    """A folder that takes three requests to send."""
    return write_classes(tmp_path / "many", ["heron"], each=120, first=100) / "heron"


@pytest.fixture
def client(page, serve, examples, photos):
    """The server of the page, which is open on the photos, by name."""
    (client := serve(examples, unknown_above=3)).drop({path.name: path.read_bytes() for path in photos})
    page.open(client)
    page.get_by_label("Order").select_option("name")
    page.settle()
    return client


def undo_title(page):
    page.settle()
    return page.locator("#undo").get_attribute("title")


def test_enter_on_an_unknown_image_asks_for_a_class(page, client):
    page.tile("4.png").click()
    page.press("Enter", "Choose a class")
    expect(page.get_by_label("Class", exact=True)).to_be_focused()
    page.keyboard.press("Enter")
    page.get_by_role("button", name="None of these").click()
    page.says("Labelled 4.png as none of these")
    expect(page.tile("4.png")).to_contain_text("✓ AnsweredNone of these")
    assert client.sizes() == {"egret": 3, "heron": 3}
    assert [(row["label"], row["unknown"]) for row in client.rows()][4] == ("", "true")


@pytest.mark.parametrize("control", ["#undo", "#toast-action", "#remove", "#filters [name=all]"])
def test_after_a_click_enter_is_for_the_images(page, client, control):
    page.press("1", "Labelled 0.png as egret")
    page.locator(control).click()
    page.settle()
    expect(page.locator("#grid")).to_be_focused()
    page.keyboard.press("ArrowRight")
    page.press("Enter", f"Labelled {page.selected()} as heron")


def test_a_click_between_typed_names_leaves_their_letters_text(page, client):
    page.button("Teach").click()
    page.settle()
    expect(page.locator("#teaching-text")).to_contain_text("It will say when")
    page.locator("#find-class").click()
    for control in ("#reject", "#undo", ".tile >> nth=1"):
        page.locator(control).click()
        page.settle()
        expect(page.locator("#find-class")).to_be_focused()
    page.keyboard.type("fulmar")  # F, U, L and R are commands
    page.press("Enter", "as fulmar")
    expect(page.locator("#teaching-text")).to_contain_text("fulmar has fewer")
    page.button("Review").click()
    expect(page.locator("#grid")).to_be_focused()


def test_a_list_that_cannot_be_fetched_says_why_each_time(page, client):
    page.route("**/page/state*", lambda route: route.abort())
    for chip in ("unknown", "all"):
        page.chip(chip).click()
        page.says("The server does not answer")


def test_keys_act_on_the_classes_while_the_user_is_there(page, client, examples):
    page.button("Rename heron").press("Enter")
    page.keyboard.type("ibis")
    page.press("Enter", "Renamed heron to ibis")
    expect(page.button("Show only ibis")).to_be_focused()
    page.keyboard.press("Delete")
    page.keyboard.press("Enter")
    expect(page.locator("#narrowed")).to_contain_text("Only ibis")
    assert undo_title(page) == "Undo: Renamed heron to ibis"

    page.button("Remove egret").press("Enter")
    expect(page.button("Show only ibis")).to_be_focused()
    page.keyboard.press("Delete")
    page.keyboard.press("Enter")
    assert undo_title(page) == "Undo: Removed the class egret"


def test_a_double_click_is_one_action(page, client):
    def slow_double_click(target):
        box = target.bounding_box()
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        for count in (1, 2):
            page.mouse.down(click_count=count)
            page.mouse.up(click_count=count)
            page.settle()

    slow_double_click(page.locator("#choices").get_by_role("button", name="egret"))
    assert client.sizes() == {"egret": 4, "heron": 3}
    slow_double_click(page.button("Remove egret"))
    assert client.sizes() == {"heron": 3}


@pytest.mark.parametrize(
    ("target", "edit"), [("#images", "Added 120 images"), (".class", "Added 120 examples to egret")]
)
def test_undo_names_a_whole_drop_and_redo_brings_it_back(page, client, examples, many, target, edit):
    page.press("2", "Labelled 0.png as heron")
    before = outside_the_trash(examples)
    page.drop(f"{target} >> nth=0", [many])
    page.says(edit)
    assert undo_title(page) == f"Undo: {edit}"
    after = outside_the_trash(examples)
    page.locator("#toast").get_by_role("button", name="Undo").click()
    page.says(f"Undone: {edit}")
    assert outside_the_trash(examples) == before
    page.press("Control+Shift+z", f"Redone: {edit}")
    assert outside_the_trash(examples) == after


def test_undo_during_a_drop_stops_that_drop(page, client, examples, many):
    page.press("2", "Labelled 0.png as heron")
    before, held = outside_the_trash(examples), page.hold("**/files", after=1)
    page.drop("#images", [many])
    request = held()
    page.press("u", "None of those files was added")
    request.continue_()
    wait_for(lambda: page.wait_for_timeout(10) or not any((examples / ".fewsight/uploads").iterdir()))
    assert outside_the_trash(examples) == before


def test_undo_tells_the_truth_with_two_windows(page, client, examples):
    page.press("1", "Labelled 0.png as egret")
    held = page.hold("**/undo")
    page.keyboard.press("u")
    (other := Page(page.context.new_page())).open(client)
    other.button("Remove heron").click()
    other.says("Removed the class heron")
    held().continue_()
    page.says("Nothing was changed")
    assert (client.sizes(), undo_title(page)) == ({"egret": 4}, "Undo: Removed the class heron")


def test_undo_tells_the_truth_after_a_rename_by_hand(page, client, examples):
    page.press("1", "Labelled 0.png as egret")
    (examples / "egret").rename(examples / "ibis")
    page.press("u", "Nothing was changed: egret/0.png is no longer there")
    assert page.class_names() == ["heron", "ibis"]
    page.button("Skip that edit").click()
    assert (undo_title(page), client.sizes()) == ("Undo: Added 6 images", {"heron": 3, "ibis": 4})


def test_files_copied_into_a_new_class_outlast_its_undo(page, client, examples, photos):
    page.get_by_label("New class").fill("stork")
    page.press("Enter", "Made the class stork")
    shutil.copy(photos[4], examples / "stork")
    page.locator("#undo").click()
    page.says("The class stork stays")
    expect(page.locator("#toast")).not_to_contain_text("Undone")
    assert client.sizes()["stork"] == 1


def test_clear_takes_only_what_is_shown_and_a_new_batch_is_never_hidden(page, client, photos):
    page.chip("unknown").click()
    expect(page.locator(".tile")).to_have_count(2)
    page.button("More").click()
    page.button("Clear the 2 images shown").click()
    page.says("Removed 2 images")
    assert [image["name"] for image in client.state()["images"]] == ["0.png", "1.png", "2.png", "3.png"]
    page.button("Show only egret").click()
    page.choose("Add images", photos[4:])
    expect(page.locator(".tile")).to_have_count(6)


def test_importing_splits_gives_the_classes_inside(page, serve, tmp_path):
    for first, split in enumerate(["train", "test"]):
        write_classes(tmp_path / "data" / split, ["egret", "heron"], each=2, first=10 * first)
    page.open(serve(tmp_path / "new"))
    page.choose("Import class folders", tmp_path / "data")
    page.says("Imported 8 examples in 2 classes")
    assert serve(tmp_path / "new").sizes() == {"egret": 4, "heron": 4}


def test_importing_reads_subfolders_and_names_loose_pictures(page, serve, photos, tmp_path):
    birds = write_classes(tmp_path / "birds", ["egret", "heron"], each=2)
    write_classes(birds / "heron", ["young"], each=2)
    shutil.copy(photos[0], birds / "loose.png")
    client = page.open(serve(tmp_path / "new"))
    page.drop("#classes", [birds])
    page.says("Imported 6 examples in 2 classes")
    page.says("among the images to label: loose.png")
    assert (client.sizes(), client.rows()[0]["path"]) == ({"egret": 2, "heron": 4}, "birds/loose.png")


@pytest.mark.parametrize(
    ("choice", "sizes"), [("A class for each folder", [2, 3, 3, 2]), ("All in egret", [7, 3])]
)
def test_class_folders_dropped_on_a_class_bring_a_question(page, client, tmp_path, choice, sizes):
    page.drop(".class >> nth=0", [write_classes(tmp_path / "more", ["crane", "rail"], each=2)])
    page.button(choice).click()
    page.says("4 examples")
    assert list(client.sizes().values()) == sizes


def test_a_reload_during_an_upload_warns_and_adds_nothing(page, client, many):
    page.tile("0.png").click()  # browsers warn only once the page has been touched
    held, warnings = page.hold("**/files", after=1), []
    page.drop("#images", [many])
    held()
    page.on("dialog", lambda dialog: warnings.append(dialog.type) or dialog.accept())
    page.reload()
    page.settle()
    assert (warnings, len(client.rows())) == (["beforeunload"], 6)


def test_an_upload_follows_a_rename_and_a_download_warns_of_it(page, client, many):
    held = page.hold("**/files", after=1)
    page.drop(".class >> nth=1", [many])
    request = held()
    page.button("Download labels").click()
    expect(page.get_by_role("dialog")).to_contain_text("still being sent")
    page.button("Cancel").click()
    page.button("Rename heron").click()
    page.keyboard.type("ibis")
    page.press("Enter", "Renamed heron to ibis")
    request.continue_()
    page.says("Added 120 examples to ibis")
    assert client.sizes() == {"egret": 3, "ibis": 123}


def test_unsupported_pictures_get_a_row(page, client, tmp_path):
    (raw := tmp_path / "a.dng").write_bytes(b"II*\0")
    (drawing := tmp_path / "b.svg").write_text("<svg/>")
    page.drop("#images", [raw, drawing])
    page.expect_count("unreadable", 2)
    expect(page.tile("b.svg")).to_contain_text("not supported")
    rows = page.rows()
    assert ["not supported" in rows[name]["error"] for name in ("a.dng", "b.svg")] == [True, True]


def test_deep_paths_are_kept_whole(page, client, photos, tmp_path):
    names = [f"{site}/2026/06/01/a.png" for site in ("siteA", "siteB")]
    for name, photo in zip(names, photos, strict=False):
        (tmp_path / name).parent.mkdir(parents=True)
        shutil.copy(photo, tmp_path / name)
    page.drop("#images", [tmp_path / "siteA", tmp_path / "siteB"])
    page.says("Added 2 images")
    page.settle()
    assert list(page.rows())[6:] == names


def test_a_new_name_is_saved_by_clicking_elsewhere_and_dropped_by_escape(page, client):
    page.button("Rename egret").click()
    page.keyboard.type("wren")
    page.keyboard.press("Escape")
    page.button("Rename heron").click()
    page.keyboard.type("ibis")
    page.tile("2.png").click()
    page.says("Renamed heron to ibis")
    assert (list(client.sizes()), page.selected()) == (["egret", "ibis"], "2.png")


def test_renaming_onto_another_class_offers_to_merge(page, client):
    page.button("Rename egret").click()
    page.keyboard.type("Heron\n")
    page.get_by_role("dialog").get_by_role("button", name="Merge").click()
    page.says("Merged egret into heron")
    assert client.sizes() == {"heron": 6}


def test_other_spellings_join_the_class_that_there_is(page, client, tmp_path):
    composed, decomposed = (unicodedata.normalize(form, "grèbe") for form in ("NFC", "NFD"))
    for number, names in enumerate([["Heron", composed], ["EGRET", decomposed]]):
        page.drop("#classes", [write_classes(tmp_path / str(number), names, each=1) / name for name in names])
        wait_for(lambda number=number: page.settle() or sum(client.sizes().values()) == 8 + 2 * number)
    assert client.sizes() == {"egret": 4, composed: 2, "heron": 4}


def test_dragging_tiles_onto_a_class_labels_them(page, client):
    egret = page.locator(".class").first
    page.tile("3.png").drag_to(egret)
    page.says("Labelled 3.png as egret")
    page.tile("4.png").click()
    page.tile("5.png").click(modifiers=["Control"])
    page.tile("5.png").drag_to(egret)
    page.says("Labelled 2 images as egret")
    assert client.sizes() == {"egret": 6, "heron": 3}


def test_a_saved_classifier_offers_only_what_works(page, serve, examples, tiny, photos, tmp_path):
    Classifier.from_folder(examples, backbone=tiny).save(saved := tmp_path / "birds.fewsight")
    page.open(serve(saved))
    expect(page.locator("#fixed-note")).to_be_visible()
    page.choose("Choose images", photos[:1])
    expect(page.locator("#answer-title")).to_have_text("heron")
    expect(page.locator("#choosing :is(button:enabled, input):visible, kbd:visible")).to_have_count(0)
    expect(page.locator("#steps button:visible")).to_have_text(["Review", "Check the result"])
    page.keyboard.type("1x\n")
    assert undo_title(page) == "Undo: Added 1 image"
    expect(page.locator("#toast")).not_to_have_class("failure")
    page.keyboard.press("?")
    assert not {"Confirm", "class", "None"} & set(page.get_by_role("dialog").inner_text().split())


def test_without_its_token_the_page_asks_for_it(page, serve, examples):
    page.goto(serve(examples, Access(token="open sesame")).url)
    page.get_by_label("Token").fill("open barley")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("That is not the right token.")
    page.get_by_label("Token").fill("open sesame")
    page.keyboard.press("Enter")
    expect(page.locator(".class .name")).to_have_text(["egret", "heron"])
    assert "token" not in page.url


def test_the_grid_follows_the_selection_by_name(page, serve, examples, many):
    page.set_viewport_size({"width": 1000, "height": 520})
    page.open(serve(examples, images=many))
    page.get_by_label("Order").select_option("name")
    page.settle()
    expect(page.tile("112.png")).not_to_be_in_viewport()
    page.keyboard.type("2" * 12)
    expect(page.tile("112.png")).to_be_in_viewport(ratio=0.9)


def test_a_search_that_finds_no_class_hides_none(page, client):
    page.keyboard.type("/zebra")
    expect(page.locator("#choices .name")).to_have_text(["New class “zebra”", "egret", "heron"])


def test_a_class_shows_as_many_images_as_it_counts(page, client):
    counts = []
    for name in ("egret", "heron"):
        page.button(f"Show only {name}").click()
        page.settle()
        counts.append(
            (page.button(f"Show only {name}").locator(".count").inner_text(), page.locator(".tile").count())
        )
    assert counts == [("", 0), ("4 images", 4)]


def test_a_failed_drop_says_so_once(page, client, examples, many):
    before = snapshot(examples)
    page.route("**/files", lambda route: route.fulfill(status=507, json={"detail": "The disk is full."}))
    page.drop("#images", [many])
    expect(page.locator("#toast-text")).to_have_text("No file was added. The disk is full.")
    assert snapshot(examples) == before


def test_on_a_phone_every_control_is_large_enough(page, client):
    page.set_viewport_size({"width": 360, "height": 700})
    page.press("2", "Labelled")
    small = """controls => controls.filter(each => each.checkVisibility())
        .filter(each => Math.min(each.offsetWidth, each.offsetHeight) < 44).map(each => each.outerHTML)"""
    for opener in ("#more", "#toggle-classes", "#steps [name=teach]", "#steps [name=check]"):
        page.locator(opener).click()
        page.settle()
        assert (
            page.locator("button, select, .option, .tick, input:not([type=checkbox])").evaluate_all(small)
            == []
        )
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.keyboard.press("Escape")


def test_a_label_below_its_runner_up_is_explained(page, client):
    state = client.listed(order="name")
    page.route("**/page/state*", lambda route: route.fulfill(json=state))
    for other, remark in [(0.3, "Only 40% sure"), (0.6, "Only 40% sure, as this class seems rare")]:
        state["list"]["images"][0].update(status="doubtful", ranked=[("heron", 0.4), ("egret", other)])
        page.settle()
        expect(page.locator("#remark")).to_have_text(remark)
