"""Two ways to use a server in a test: by the page's routes, and by the page itself."""

import csv
import io
import re
import secrets
import time

from fastapi.testclient import TestClient
from pictures import snapshot
from playwright.sync_api import expect

PATIENCE = 60  # seconds
expect.set_options(timeout=1000 * PATIENCE)


def outside_the_trash(folder):
    return {path: content for path, content in snapshot(folder).items() if "trash" not in path.parts}


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.01)
    return value


class Client(TestClient):
    """Does what the page does."""

    def listed(self, **view):
        """Give the state once the server has no work left."""

        def settled():
            state = self.get("/page/state", params=view).raise_for_status().json()
            return not state["progress"]["busy"] and state

        return wait_for(settled)

    def state(self):
        """Give the state, with all the images and all the examples."""
        state = self.listed()
        for image in (images := state["list"]["images"]):
            image["confidence"] = image["ranked"][0][1] if "ranked" in image else None
        return state | {"images": images, "examples": self.listed(show="examples")["list"]["images"]}

    def sizes(self):
        return {each["name"]: each["examples"] for each in self.listed()["classes"]}

    def image(self, name, among="images"):
        (found,) = (image for image in self.state()[among] if image["name"] == name)
        return found

    def rows(self):
        self.listed()
        return list(csv.DictReader(io.StringIO(self.get("/page/labels.csv").text)))

    def edit(self, route, **fields):
        response = self.post(f"/page/{route}", json=fields).raise_for_status()
        self.listed()
        return response.json()

    def label(self, file, label):
        return self.edit("label", answers={file: label})

    def send_files(self, route, files):
        return self.post(route, files=[("files", pair) for pair in files.items()])

    def predict(self, files, query=""):
        return self.send_files(f"/api/predict{query}", files)

    def send_drop(self, files, label=None, kind=None):
        """Send files and ask for them to be added. Gives the response, with the names that were `refused`."""
        drop = f"/page/drops/{secrets.token_hex(8)}"
        received = self.send_files(f"{drop}/files", files).raise_for_status().json()
        kind = kind or ("images" if label is None else "examples")
        response = self.post(f"{drop}/{kind}", json={"sent": received["kept"], "label": label})
        response.refused = received["refused"]
        self.post(f"{drop}/cancel")
        return response

    def drop(self, files, label=None):
        """Add images, or examples of a class, which is made if need be. Gives the names that were refused."""
        if label is None or label in self.sizes():
            response = self.send_drop(files, label)
        else:
            response = self.send_drop(
                {f"{label}/{name}": data for name, data in files.items()}, kind="classes"
            )
        self.listed()
        return response.raise_for_status().refused


class Page:
    """A Playwright page, with the things that a user does on it."""

    def __init__(self, page):
        self._page = page
        page.set_default_timeout(1000 * PATIENCE)

    def __getattr__(self, name):
        return getattr(self._page, name)

    def open(self, client, step="review"):
        client.listed()
        self.goto(f"{client.url}#{step}")
        self.settle()
        return client

    def settle(self):
        """Wait until every command is done, and the page shows the server's last word."""
        self.evaluate("""async () => {
            const [{ inTurn }, { editsDone }, { refresh }, { store }] = await Promise.all(
                ["selection", "edits", "sync", "store"].map((name) => import(`./${name}.js`)));
            const isBusy = () => !store.isListed || store.sending || store.server.progress.busy;
            do {
                await inTurn(editsDone);
                await refresh();
                await new Promise((resolve) => setTimeout(resolve, 10));
            } while (isBusy() || document.body.ariaBusy === "true");
        }""")

    def button(self, name):
        return self.get_by_role("button", name=name, exact=True)

    def tile(self, name):
        return self.locator("#grid").get_by_title(name, exact=True)

    def chip(self, name):
        return self.locator(f"#filters [name={name}]")

    def selected(self):
        return self.locator("#file-name").text_content()

    def class_names(self):
        return self.locator(".class .name").all_text_contents()

    def says(self, message):
        expect(self.locator("#toast")).to_contain_text(message)
        expect(self.locator("#toast")).to_be_visible()

    def press(self, key, message):
        self.keyboard.press(key)
        self.says(message)

    def expect_count(self, chip, count):
        expect(self.chip(chip)).to_have_text(re.compile(rf"\D{count:,}$"))

    def choose(self, button, files):
        with self.expect_file_chooser() as chooser:
            self.button(button).click()
        chooser.value.set_files(files)

    def drop(self, selector, paths):
        """Drop as from a file manager: Chromium itself opens the files and folders."""
        box, session = self.locator(selector).bounding_box(), self.context.new_cdp_session(self._page)
        data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
        for kind in ("dragEnter", "dragOver", "drop"):
            session.send(
                "Input.dispatchDragEvent", {"type": kind, "x": box["x"] + 9, "y": box["y"] + 9, "data": data}
            )

    def hold(self, pattern, after=0):
        """Keep back one request, after letting some through. Gives a function that waits for it."""
        seen = []

        def handle(route):
            seen.append(route)
            if len(seen) != after + 1:
                route.continue_()

        self.route(pattern, handle)
        return lambda: wait_for(lambda: self.wait_for_timeout(10) or seen[after:])[0]

    def download(self, button):
        with self.expect_download() as started:
            self.button(button).click()
        return started.value.path()

    def rows(self):
        with self.download("Download labels").open(newline="", encoding="utf-8") as file:
            return {row["path"]: row for row in csv.DictReader(file)}
