"""The main round in Firefox, through Mozilla's own Marionette client, which needs no driver."""

import os
import shutil
import subprocess

import pytest
from marionette_driver import By, Wait
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette
from pictures import write_classes
from web.clients import PATIENCE, wait_for

pytestmark = pytest.mark.slow

# Marionette itself switches off updates and most other background traffic.
PREFERENCES = {
    "marionette.port": "0",
    "datareporting.healthreport.uploadEnabled": "false",
    "datareporting.policy.dataSubmissionEnabled": "false",
    "datareporting.usage.uploadEnabled": "false",
    "toolkit.telemetry.enabled": "false",
    "app.normandy.enabled": "false",
    "network.captive-portal-service.enabled": "false",
    "network.connectivity-service.enabled": "false",
    "network.dns.disabled": "true",  # so that nothing but the server's own address can be reached
    "network.proxy.type": "0",
    "browser.download.folderList": "2",
}


@pytest.fixture
def firefox(tmp_path):
    """A headless Firefox with a new profile, which downloads into `tmp_path`."""
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("Firefox is not installed")
    (profile := tmp_path / "profile").mkdir()
    preferences = PREFERENCES | {"browser.download.dir": f'"{tmp_path.as_posix()}"'}
    (profile / "user.js").write_text("".join(f'user_pref("{k}", {v});\n' for k, v in preferences.items()))
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    environment = os.environ | {"HOME": str(profile), "MOZ_CRASHREPORTER_DISABLE": "1"}
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            port_file = profile / "MarionetteActivePort"
            browser = Marionette(port=int(wait_for(lambda: port_file.exists() and port_file.read_text())))
            browser.start_session()
            browser.set_window_rect(width=1300, height=900)
            yield browser
            browser.delete_session()
        finally:
            process.terminate()


def test_from_a_bare_folder_to_counts(firefox, serve, tmp_path):
    def find(selector):
        return firefox.find_element(By.CSS_SELECTOR, selector)

    def expect(selector, text):
        Wait(firefox, PATIENCE, 0.03).until(
            lambda _: text in find(selector).text, message=f"{selector}: {text}"
        )

    def press(*keys):
        firefox.actions.sequence("key", "keyboard").send_keys(*keys).perform()

    def kind():
        return find("#file-name").text.partition("/")[0]

    photos = write_classes(tmp_path / "photos", ["egret", "heron", "stork"], each=6)
    firefox.navigate((client := serve(tmp_path / "answers", images=photos)).url)
    for left in range(12, 3, -1):
        expect("#teaching-left", f"{left} left")
        press(kind() + Keys.ENTER)
    expect("#teaching-left", "3 left")
    find("#to-review").click()
    expect("#filters [name=confirmed]", "9")
    assert list(client.sizes()) == ["egret", "heron", "stork"]

    press("x")
    expect("#toast", "as none of these")
    find("#undo").click()
    expect("#toast", "Undone")
    expect("#filters [name=confirmed]", "9")
    find("#steps [name=check]").click()
    wait_for(lambda: find("#draw-sample").get_attribute("aria-disabled") == "false")
    find("#draw-sample").click()
    for checked in range(9, 18):
        expect("#checking-left", f"{checked} of 18")
        press(f"/{kind()}{Keys.ENTER}")
    for name in ("egret", "heron", "stork"):
        expect("#counts", f"{name} 6 6 to 6")

    find("#download-labels").click()
    labels = tmp_path / "labels.csv"
    wait_for(lambda: labels.exists() and labels.read_bytes() == client.get("/page/labels.csv").content)
