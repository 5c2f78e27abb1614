"""The rater's page from disk in Firefox, which stores and downloads in ways of its own."""

import shutil
import time

import pytest

PREFERENCES = {
    "browser.download.folderList": 2,
    "browser.download.alwaysOpenPanel": False,
    # The browser is to reach nothing outside this machine.
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


@pytest.fixture
def firefox(tmp_path):
    """Playwright drives only its own build of Firefox, so this uses Mozilla's Marionette."""
    executable = shutil.which("firefox-esr") or shutil.which("firefox")
    if executable is None:
        pytest.skip("there is no firefox on PATH (on Debian: apt-get install firefox-esr)")
    from marionette_driver.marionette import Marionette

    driver = Marionette(
        bin=executable,
        app="fxdesktop",
        headless=True,
        port=0,
        gecko_log=str(tmp_path / "firefox.log"),
        prefs=PREFERENCES | {"browser.download.dir": str(tmp_path / "downloads")},
    )
    try:
        driver.start_session()
        yield driver
    finally:
        driver.cleanup()


def eventually(condition):
    for _ in range(300):
        if found := condition():
            return found
        time.sleep(0.1)
    pytest.fail("it did not happen within 30 seconds")


def test_rating_saving_and_loading(firefox, study, tmp_path):
    from marionette_driver.keys import Keys

    def element(selector):
        return firefox.find_element("css selector", selector)

    def press(keys):
        keyboard = firefox.actions.sequence("key", "keyboard")
        keyboard.send_keys(keys.replace("\n", Keys.ENTER)).perform()

    def load(path):
        # Marionette gives a file only to an input that it can see.
        firefox.execute_script("document.getElementById('file').hidden = false")
        element("#file").send_keys(str(path))

    def checked():
        return firefox.execute_script(
            "return [...document.querySelectorAll(':checked')].map(one => one.value).join('')"
        )

    firefox.navigate(study.page().as_uri())
    press("\n4321a")
    firefox.actions.sequence("pointer", "mouse").click(element("#next")).click().perform()
    assert (element("#position").text, checked()) == ("Sample 2 of 6", "")
    press("43")
    firefox.refresh()
    assert (element("#count").text, checked()) == ("1 of 6 rated", "43")
    assert firefox.execute_script("return document.getElementById('photo').naturalWidth") == 60

    element("#download").click()
    assert "samples 2–6" in element("#asking").text
    press("\n21a\n" + "4321a\n" * 4 + "\n")  # Enter ends on the button, and then presses it.
    (saved,) = eventually(
        lambda: [p for p in tmp_path.glob("downloads/*.json") if p.stat().st_size]
    )
    systems = study.report(saved)["systems"]
    assert [system["correctness"] for system in systems] == [
        systems[0]["correctness"] | {"mean": 3, "n": 6},
        systems[1]["correctness"] | {"mean": 3, "n": 6},
    ]

    element("input[value='5']").click()
    assert "Download them again" in element("#message").text
    load(saved)
    eventually(lambda: "differ on 1 answer, in sample 6" in element("#asking").text)
    element("#choices :nth-child(2)").click()
    assert checked() == "43211"

    firefox.navigate(study.page(2).as_uri())
    load(saved)
    eventually(lambda: "the ratings of rater 1" in element("#message").text)
