"""Makes the README's picture of the report, from the invented examples. It needs Chromium.

python docs/report_picture.py
"""

import io
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from newscap_bench import compare
from newscap_bench.report.html import html_report

ROOT = Path(__file__).resolve().parent.parent
PICTURE = ROOT / "docs" / "report.png"
SYSTEMS = {
    "Invented weak system": ROOT / "examples" / "baseline.jsonl",
    "Invented strong system": ROOT / "examples" / "preds.jsonl",
}
VIEW = "#samples&search=harbor_0&column=cider"
# What remains is the scores, and one sample.
LEFT_OUT = (
    "main > section:not(#scores, #samples), #scores > .footnote, #scores > .block, "
    "#samples > :not(h2, #list)"
)


def screenshot(report: Path) -> Image.Image:
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(
            viewport={"width": 1100, "height": 100}, device_scale_factor=1.5, offline=True
        )
        page.goto(report.as_uri() + VIEW)
        page.locator(LEFT_OUT).evaluate_all("parts => parts.forEach(part => part.remove())")
        return Image.open(io.BytesIO(page.screenshot(full_page=True)))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.html"
        report.write_text(html_report(compare(SYSTEMS).systems, []), encoding="utf-8")
        picture = screenshot(report).convert("RGB")
    # A palette makes the file much smaller.
    picture.quantize().save(PICTURE, optimize=True)
    print(f"{PICTURE}: {PICTURE.stat().st_size / 1000:.0f} kB")


if __name__ == "__main__":
    main()
