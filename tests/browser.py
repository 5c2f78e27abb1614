"""Fixtures that open a page in headless Chromium.

A test folder takes them in its conftest.py: `from tests.browser import browser, open_page`.
"""

import shutil

import pytest

WIDE = 1280
NARROW = 360


# One per module: while Playwright runs, its event loop keeps any other from starting.
@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        pytest.skip("there is no chromium on PATH (on Debian: apt-get install chromium)")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def open_page(browser):
    """open_page(path, width=NARROW, color_scheme="dark") gives a Playwright page.

    The test fails if a page logs an error (a broken Content-Security-Policy is one), throws,
    opens a dialog, or asks for anything outside its own folder. No request is let out.
    """
    contexts, problems = [], []

    def open_(path, width=WIDE, height=900, **context_options):
        folder = path.absolute().parent.as_uri() + "/"

        def on_request(route):
            if route.request.url.startswith(folder):
                route.continue_()
            else:
                problems.append(f"request: {route.request.url}")
                route.abort()

        def on_console(message):
            if message.type == "error":
                problems.append(f"console: {message.text}")

        def on_dialog(dialog):
            problems.append(f"dialog: {dialog.message}")
            dialog.dismiss()

        context = browser.new_context(
            viewport={"width": width, "height": height}, offline=True, **context_options
        )
        contexts.append(context)
        context.route("**/*", on_request)
        page = context.new_page()
        page.on("console", on_console)
        page.on("dialog", on_dialog)
        page.on("pageerror", lambda error: problems.append(f"exception: {error}"))
        page.goto(path.absolute().as_uri())
        return page

    yield open_
    for context in contexts:
        context.close()
    assert not problems, problems


def scrolls_sideways(page):
    """Whether something is wider than the window, other than inside a box that scrolls."""
    return page.evaluate("document.documentElement.scrollWidth > window.innerWidth")


def broken_words(page):
    """The visible words, short of the longest, that a line break cuts in two."""
    return page.evaluate(r"""() => {
        const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), broken = [];
        while (texts.nextNode()) {
            const { data, parentElement } = texts.currentNode;
            if (parentElement.closest("script, #signature, .footnote")) continue;
            for (const word of data.matchAll(/(?<!\p{L})\p{L}{2,16}(?!\p{L})/gu)) {
                const range = new Range();
                range.setStart(texts.currentNode, word.index);
                range.setEnd(texts.currentNode, word.index + word[0].length);
                const lines = new Set([...range.getClientRects()].map((box) => box.top));
                if (lines.size > 1) broken.push(word[0]);
            }
        }
        return broken;
    }""")


def is_in_view(page, selector):
    """Whether all of an element is inside the window, with nothing in front of it."""
    return page.locator(selector).first.evaluate("""element => {
        const box = element.getBoundingClientRect(), middle = (box.left + box.right) / 2;
        return box.height > 0 && [box.top + 2, box.bottom - 2].every(
            (y) => element.contains(document.elementFromPoint(middle, y)));
    }""")
