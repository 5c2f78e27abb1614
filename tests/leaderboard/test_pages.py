"""The README and the site."""

import os
import shutil
import subprocess
import sys

import pytest
from markdown_it import MarkdownIt

from newscap_bench.leaderboard.results import read_result
from newscap_bench.published import published_tables
from tests.browser import NARROW, WIDE, scrolls_sideways
from tests.leaderboard.world import POOR, edit, forge

AWKWARD = "</th><script>alert(1)</script> | [x](javascript:alert(1)) **b** {{7*7}} \"'&amp; `\\"
AWKWARD_LINK = "https://example.org/a)b|c\"onclick='alert(1)'><img/src=x>?d=1&copy;"
RECOMPUTED, QUOTED = "#board-goodnews .listing.recomputed", "#board-goodnews .listing.quoted"


def built(clone):
    clone.run("build")
    return clone.root / "site" / "index.html"


def names(page, listing):
    return page.locator(f"{listing} tbody bdi").all_inner_texts()


def with_awkward_text(clone):
    path = clone.board / "submissions/good/submission.json"
    edit(path, system=AWKWARD, backbone=AWKWARD, extra_data="W" * 200, paper=AWKWARD_LINK)


def test_the_same_bytes_in_another_place_and_process(scored):
    elsewhere = scored.folder / "élse where"
    shutil.copytree(scored.root, elsewhere, ignore=shutil.ignore_patterns("site", "README.md"))
    subprocess.run(
        [sys.executable, "-m", "newscap_bench", "leaderboard", "build", "--root", "."],
        cwd=elsewhere,
        env=os.environ | {"PYTHONHASHSEED": "7", "LC_ALL": "C", "TZ": "Asia/Tokyo"},
        check=True,
    )
    for name in ("README.md", "site/index.html"):
        assert (elsewhere / name).read_bytes() == (scored.root / name).read_bytes()


def test_the_readme_quotes_table_1_apart_from_the_ranked_rows(scored):
    recomputed, quoted = scored.readme.split("### Quoted", 1)
    assert recomputed.index("| 1 | Good<sup>†</sup> | **") < recomputed.index("| 2 | Poor |")
    assert "| caption-gated | † Wikipedia |" in recomputed
    assert quoted.count("| *quoted* |") == len(published_tables()[1].rows) == 20
    assert (
        "| *quoted* | JoGANIC<sup>†</sup> | *6.83* | *11.25* | *23.05* | *61.22* | *26.87* | "
        "*22.05* | unstated | Yang et al., 2021; † a Wikipedia database |"
    ) in quoted


def test_names_and_links_stay_text_in_markdown(scored, open_page):
    with_awkward_text(scored)
    scored.run("build")
    rendered = scored.folder / "readme.html"
    html = MarkdownIt("commonmark").enable("table").render(scored.readme)
    rendered.write_text(f'<meta charset="utf-8">{html}', encoding="utf-8")
    row = open_page(rendered).locator("tbody tr").first
    cells = row.locator("td").all_inner_texts()
    assert (cells[1], cells[8]) == (f"{AWKWARD}†", "caption-gated")
    assert cells[9].startswith(AWKWARD)
    assert row.locator("a").get_attribute("href").startswith("https://example.org/a%29b%7Cc%22")


@pytest.mark.parametrize("width", [WIDE, NARROW])
def test_names_and_links_stay_text_in_the_site_and_it_fits(scored, open_page, width):
    with_awkward_text(scored)
    scored.submit(POOR, "W" * 120)
    page = open_page(built(scored), width=width)
    assert names(page, RECOMPUTED) == [AWKWARD, "Poor"]
    assert names(page, "#board-goodnews .listing.pending") == ["W" * 120]
    assert page.locator(f"{RECOMPUTED} a").get_attribute("href") == AWKWARD_LINK
    assert page.locator("script, img, [onclick]").count() == 1
    assert not scrolls_sideways(page)
    assert page.evaluate(
        "[...document.querySelectorAll('.scroll')].every(e => e.scrollWidth <= e.clientWidth)"
    )
    for title in ("System", "Rank", "Faces", "Entity R"):
        page.locator(RECOMPUTED).get_by_role("button", name=title).click(timeout=10_000)


def test_sorting_and_the_chart(scored, open_page):
    page = open_page(built(scored))
    meteor = page.locator(QUOTED).get_by_role("button", name="METEOR")
    meteor.click()
    # As text, 8.30 would come first. Tell + Focus! reports no METEOR.
    assert names(page, QUOTED)[::9] == ["DiscExt CapGen", "Tell + Focus!"]
    meteor.press("Enter")
    assert names(page, QUOTED)[::9] == ["Avg+CtxIns", "Tell + Focus!"]
    assert page.locator(f"{QUOTED} [aria-sort=ascending]").inner_text() == "METEOR"
    assert names(page, RECOMPUTED) == ["Good", "Poor"]
    page.locator(RECOMPUTED).get_by_role("button", name="Rank").click()
    assert names(page, RECOMPUTED) == ["Poor", "Good"]

    chart = page.locator("#board-goodnews .chart")
    for title, ratio in (("CIDEr", 13.1 / 53.8), ("BLEU-4", 0.89 / 6.05)):
        chart.get_by_role("button", name=title).click()
        bars = chart.locator(".quoted rect:visible")
        widths = bars.evaluate_all("bars => bars.map(bar => bar.getBBox().width)")
        assert len(widths) == 10
        assert widths[0] / widths[1] == pytest.approx(ratio, rel=0.01)
        assert chart.locator("h3").inner_text() == f"GoodNews: {title}"


def test_quoted_rows_look_different_even_without_scripts(scored, open_page):
    page = open_page(built(scored), java_script_enabled=False)
    styles = [
        page.locator(f"{listing} td.number").first.evaluate("e => getComputedStyle(e).fontStyle")
        for listing in (RECOMPUTED, QUOTED)
    ]
    assert styles == ["normal", "italic"]
    assert page.locator(f"{QUOTED} .rank").count() == 0
    assert page.locator(f"{RECOMPUTED} td.faces").all_inner_texts() == ["caption-gated", "none"]
    assert page.locator("#board-goodnews .chart .recomputed rect:visible").count() == 2
    assert "Synthetic data" in page.locator("#board-demo").inner_text()


def test_rows_of_different_signatures_are_never_one_list(scored, open_page):
    path = scored.board / "results/poor.json"
    forge(path, signature=read_result(path).signature.replace("ner:", "ner:older-"))
    page = open_page(built(scored))
    assert page.locator(f"{RECOMPUTED} td.rank").all_inner_texts() == ["1", "1"]
    assert page.locator(f"{RECOMPUTED} table").count() == 2
    assert page.locator("#board-goodnews .bars.recomputed:visible").count() == 2
    assert scored.readme.count("### Recomputed") == scored.readme.count("| 1 | ") == 2
    assert "its signature is" in scored.run("check", private=True, exit_code=1).stderr
