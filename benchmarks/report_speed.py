"""How long the HTML report takes to write, open and answer. README.md has the figures.

    python benchmarks/report_speed.py PREDS IMAGES

PREDS is a JSON lines file with `caption` and `reference`. It is compared with a second system that
gives each sample the next one's caption. Every sample gets an image path of its own, linked to one
of the files in the folder IMAGES. Scoring is not timed. It fails if a time is over its limit.
"""

import argparse
import json
import shutil
import statistics
import tempfile
import time
from itertools import cycle
from pathlib import Path

from playwright.sync_api import sync_playwright

from newscap_bench import compare
from newscap_bench.report.html import html_report

REPEATS = 5
LIMITS = {"write": 60.0, "open": 10.0}
"""In seconds. An action in the page may take one."""
ACTIONS = {
    "first search": ("#search", "the"),
    "next search": ("#search", "the of"),
    "clear the search": ("#search", ""),
    "sort by difference": ("#column", "cider"),
    "filter by subset": ("#subset", "0"),
    "go to a page": (".pager input", "40"),
}
# Timed in the page, up to the end of the layout that the change causes.
TIMED_CHANGE = """([selector, value]) => {
    const control = document.querySelector(selector);
    const start = performance.now();
    control.value = value;
    for (const type of ["input", "change"]) control.dispatchEvent(new Event(type, {bubbles: true}));
    document.body.offsetHeight;
    return performance.now() - start;
}"""


def write_report(predictions: Path, images: Path, folder: Path) -> tuple[Path, float]:
    with predictions.open(encoding="utf-8") as lines:
        records = [json.loads(line) for line in lines]
    for number, (record, image) in enumerate(zip(records, cycle(sorted(images.iterdir())))):
        link = folder / f"{number}{image.suffix}"
        link.symlink_to(image.absolute())
        record["image"] = str(link)
    following = [*records[1:], records[0]]
    shifted = [a | {"caption": b["caption"]} for a, b in zip(records, following, strict=True)]
    results = compare({"shifted": shifted, "given": records}).systems

    wall, cpu = time.perf_counter(), time.process_time()
    report = folder / "report.html"
    report.write_text(html_report(results, []), encoding="utf-8")
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{len(records):,} samples, 2 systems: {report.stat().st_size / 1e6:.1f} MB")
    print(f"write: {wall:.1f} s ({cpu:.1f} s of CPU)")
    return report, wall


def time_in_browser(report: Path) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in ("open", *ACTIONS)}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(REPEATS):
            page = browser.new_page(offline=True)
            page.goto(report.as_uri())
            times["open"].append(page.evaluate("document.body.offsetHeight && performance.now()"))
            for name, change in ACTIONS.items():
                before = page.inner_text("#list-head") + page.inner_text("#list")
                times[name].append(page.evaluate(TIMED_CHANGE, change))
                if page.inner_text("#list-head") + page.inner_text("#list") == before:
                    raise SystemExit(f"'{name}' changed nothing, so its time would mean nothing.")
            page.close()
    for name, milliseconds in times.items():
        print(f"{name}: {statistics.median(milliseconds):.0f} ms (median of {REPEATS})")
    return {name: statistics.median(milliseconds) / 1000 for name, milliseconds in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("predictions", type=Path)
    parser.add_argument("images", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        report, writing = write_report(arguments.predictions, arguments.images, Path(folder))
        seconds = {"write": writing} | time_in_browser(report)
    if slow := [name for name, taken in seconds.items() if taken > LIMITS.get(name, 1.0)]:
        raise SystemExit(f"Over the limit: {', '.join(slow)}.")


if __name__ == "__main__":
    main()
