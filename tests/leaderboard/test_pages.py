"""The README and the site."""

import json
import os
import shutil
import subprocess
import sys
from itertools import pairwise

import pytest
from markdown_it import MarkdownIt

from newscap_bench.leaderboard.results import read_result
from newscap_bench.published import published_rows
from tests.browser import NARROW, WIDE, scrolls_sideways
from tests.leaderboard.world import POOR, ROOT, contents, edit, forge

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


def test_the_readme_quotes_published_rows_apart_from_the_ranked_rows(scored):
    recomputed, quoted = scored.readme.split("### Quoted", 1)
    assert recomputed.index("| 1 | Good<sup>†</sup> | **") < recomputed.index("| 2 | Poor |")
    assert "| caption-gated | † Wikipedia |" in recomputed
    assert quoted.count("| unstated |") == len(
        published_rows("goodnews") + published_rows("nytimes800k")
    )
    assert quoted.index("| MERGE") < quoted.index("| EAMA") < quoted.index("| VACNIC (BART-large)")
    assert (
        "| JoGANIC<sup>†¶</sup> (Yang et al., 2021) | *6.83* | *11.25* | *23.05* | *61.22* | "
        "*26.87* | *22.05* | unstated | second-hand; † a Wikipedia database |"
    ) in quoted
    assert "¶: second-hand, from Qu et al., 2024." in quoted


@pytest.mark.parametrize("name", ["README.md", "site/index.html"])
def test_a_page_written_by_hand_is_replaced_only_on_request(scored, name):
    (scored.root / name).write_text("<h1>Our lab</h1>")
    scored.submit(POOR, "New")
    before = contents(scored.root)
    assert "--overwrite" in scored.run("build", exit_code=2).stderr
    assert contents(scored.root) == before
    scored.run("build", "--overwrite")
    scored.run("build")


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


@pytest.mark.parametrize("width", [320, 385])
def test_figures_and_headings_stay_apart_on_a_phone(cli, tmp_path, open_page, width):
    root = shutil.copytree(ROOT / "leaderboards", tmp_path / "boards")
    cli("leaderboard", "build", "--root", root)
    page = open_page(root / "site/index.html", width=width)
    rows = page.locator(".listing tr").evaluate_all(
        """rows => rows.map(row => [...row.querySelectorAll(".number")].map(cell => {
            const range = document.createRange();
            range.selectNodeContents(cell);
            return range.getBoundingClientRect();
        }))"""
    )
    pairs = [pair for boxes in rows for pair in pairwise(boxes)]
    assert min(b["left"] - a["right"] for a, b in pairs if a["left"] < b["left"]) >= 4
    assert not scrolls_sideways(page)


def test_each_figure_is_named_on_a_phone(scored, open_page):
    row = open_page(built(scored), width=390).locator(f"{QUOTED} tbody tr").last
    labels = row.locator("td.number").evaluate_all(
        "cells => cells.map(cell => getComputedStyle(cell, '::before').content)"
    )
    titles = ["BLEU-4", "METEOR", "ROUGE-L", "CIDEr", "Entity P", "Entity R"]
    assert [label.split('"')[1] for label in labels] == titles


def test_quoted_rows_link_to_their_papers_and_a_line_of_the_file_is_shown(scored, open_page):
    page = open_page(built(scored))
    links = page.locator(f"{QUOTED} tbody tr").evaluate_all(
        """rows => Object.fromEntries(rows.map(row =>
            [row.querySelector("bdi").textContent, row.querySelector("a")?.href ?? null]))"""
    )
    assert links == {row.system: row.url for row in published_rows("goodnews")}
    assert links["Tell"].startswith("https://")
    line = json.loads(page.locator("#submitting pre").first.inner_text())
    assert line.keys() == {"id", "caption"}


def test_the_site_links_to_the_repository_and_the_readme_stays_the_same(scored, open_page):
    before = scored.readme
    scored.run("build", "--repository", "https://example.org/lab/bench")
    link = open_page(scored.root / "site/index.html").locator("#submitting a").first
    assert link.get_attribute("href") == "https://example.org/lab/bench"
    assert scored.readme == before
    assert "http" in scored.run("build", "--repository", "lab/bench", exit_code=2).stderr


def test_sorting_and_the_chart(scored, open_page):
    page = open_page(built(scored))
    assert names(page, QUOTED)[0] == "MERGE"
    assert page.locator(f"{QUOTED} [aria-sort=descending]").inner_text() == "CIDEr"
    meteor = page.locator(QUOTED).get_by_role("button", name="METEOR")
    meteor.click()
    # As text, 8.30 would come first. Tell + Focus! reports no METEOR.
    assert names(page, QUOTED)[::17] == ["MERGE", "Tell + Focus!"]
    meteor.press("Enter")
    assert names(page, QUOTED)[::17] == ["Avg+CtxIns", "Tell + Focus!"]
    assert page.locator(f"{QUOTED} [aria-sort=ascending]").inner_text() == "METEOR"
    assert names(page, RECOMPUTED) == ["Good", "Poor"]
    page.locator(RECOMPUTED).get_by_role("button", name="Rank").click()
    assert names(page, RECOMPUTED) == ["Poor", "Good"]

    chart = page.locator("#board-goodnews .chart")
    for title, ratio in (("CIDEr", 94.54 / 87.70), ("ROUGE-L", 28.68 / 28.02)):
        chart.get_by_role("button", name=title).click()
        bars = chart.locator(".quoted rect:visible")
        widths = bars.evaluate_all("bars => bars.map(bar => bar.getBBox().width)")
        assert len(widths) == 18
        assert widths[0] / widths[1] == pytest.approx(ratio, rel=0.01)
        assert widths == sorted(widths, reverse=True)
        assert chart.locator("h3").inner_text() == f"GoodNews: {title}"
    marked = chart.locator(".bar:visible", has_text="second-hand").locator("bdi").all_inner_texts()
    assert set(marked) == {row.system for row in published_rows("goodnews") if row.second_hand}


def test_quoted_rows_look_different_even_without_scripts(scored, open_page):
    page = open_page(built(scored), java_script_enabled=False)
    styles = [
        page.locator(f"{listing} td.number > *").first.evaluate(
            "e => getComputedStyle(e).fontStyle"
        )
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
