"""The page as a whole, in a browser."""

from dataclasses import replace

import pytest

from newscap_bench.report.html import REPORT, html_report
from newscap_bench.report.html.charts import round_ticks
from newscap_bench.report.scores import merged_notes
from newscap_bench.report.table import Table
from tests.browser import NARROW, WIDE, broken_words, scrolls_sideways
from tests.conftest import ROOT
from tests.report.inputs import compared, mistaken, record, scored, two_systems

HOSTILE = "</script><!--<script> <img src=x onerror=alert(1)> \"'&amp; {{ 7*7 }} </title></svg>"


@pytest.fixture(scope="module")
def results():
    return two_systems()


@pytest.mark.parametrize("command", [["eval"], ["compare", ROOT / "examples/baseline.jsonl"]])
def test_the_commands_write_a_report_with_intervals(cli, open_page, tmp_path, command):
    path = tmp_path / "report.html"
    options = ["--metrics", "rouge_l,entities", "--html", path]
    output = cli(*command, ROOT / "examples/preds.jsonl", *options).stdout
    assert list(tmp_path.iterdir()) == [path]
    page = open_page(path)
    assert f"Signature: {page.inner_text('#signature')}\n" in output
    assert page.locator(".tile .value + .interval").count() == 3 * len(command)
    assert page.locator(".chart").count() == 3 + 3
    assert page.locator(".sample").count() == 25


def test_scores_intervals_and_tests_are_the_results(open_report, results):
    page, new = open_report(results), results[1].to_dict()
    tile = page.inner_text(".tile[data-column=rouge_l]").split()
    assert " ".join(tile[tile.index("B") + 1 :]) == (
        "{:.2f}* [{:.2f}, {:.2f}] best {:+.2f} [{:+.2f}, {:+.2f}] p = {:.3f} better than A".format(
            new["scores"]["rouge_l"],
            *new["intervals"]["rouge_l"],
            new["differences"]["rouge_l"],
            *new["difference_intervals"]["rouge_l"],
            new["adjusted_p_values"]["rouge_l"],
        )
    )
    assert page.locator("#notes li").all_inner_texts() == merged_notes(results) != []
    assert "ynthetic" not in page.inner_text("body")


def test_of_a_worse_second_system_the_first_is_marked(open_report):
    def system(caption):
        return [record(f"s{n}", caption, "Ann left Oslo by bus") for n in range(12)]

    page = open_report(compared([system("Ann left Oslo"), system("Ann")]))
    tile = page.locator(".tile[data-column=rouge_l]")
    assert tile.locator(".best .key").all_inner_texts() == ["A"]
    assert "*" not in tile.inner_text()
    assert tile.locator(".difference.worse").inner_text().endswith("worse than A")
    page.get_by_text("Where B gains most").click()
    assert page.inner_text("#status") == "No sample matches where B gains on A."


def test_a_report_is_recognised_as_one(tmp_path, results):
    path = tmp_path / "page.html"
    path.write_text(html_report(results, []), encoding="utf-8")
    assert REPORT.recognises(path)
    path.write_text("<title>Notes on newscap-bench</title>", encoding="utf-8")
    assert not REPORT.recognises(path)


@pytest.mark.parametrize(
    ("section", "chart", "cluster", "group", "column"),
    [("#entities", 1, 2, "all", "GPE_recall"), ("#subsets", 0, 1, "noface_name", "rouge_l")],
)
def test_bars_are_drawn_to_scale(open_report, results, section, chart, cluster, group, column):
    svg = open_report(results).locator(f"{section} svg").nth(chart)
    axis, end = svg.bounding_box(), float(svg.locator(".tick").last.text_content())
    bar = svg.locator(".cluster").nth(cluster).locator(".bar").last

    def extent(shape):
        box = bar.locator(shape).first.evaluate(
            "shape => [shape.getBBox().x, shape.getBBox().width]"
        )
        return pytest.approx([x / axis["width"] * end for x in (box[0], sum(box))], abs=0.1)

    assert extent("rect") == [0, results[1].columns(group)[column]]
    assert extent(".whisker") == results[1].summaries[group]["intervals"][column]


@pytest.mark.parametrize(
    ("reach", "ticks"),
    [
        ((0, 0), [0, 0.25, 0.5, 0.75, 1]),
        ((3, 7.3), [0, 2, 4, 6, 8]),
        ((0, 100 + 1e-13), [0, 25, 50, 75, 100]),
        ((-3, 4), [-4, -2, 0, 2, 4]),
        ((-0.3, -0.1), [-1, -0.75, -0.5, -0.25, 0]),
    ],
)
def test_axes_end_at_round_numbers(reach, ticks):
    assert round_ticks(*reach) == pytest.approx(ticks)


def test_users_text_stays_text(open_report):
    hostile = {"image": HOSTILE, "article": HOSTILE}

    def samples(caption):
        return [record(HOSTILE, caption, f"[Ann|<b>] {HOSTILE}", has_face=True, **hostile)]

    systems = {HOSTILE: samples(f"[{HOSTILE}|ORG]"), "b\u202e": samples("a\u202eb\x1b")}
    results = compared(systems, entity_types="<b>")
    results = [replace(r, _document=r.to_dict() | {"notes": [HOSTILE]}) for r in results]
    page = open_report(results, [Table(HOSTILE, [HOSTILE], [[HOSTILE]], [HOSTILE])])
    page.click(".article summary")
    assert page.inner_text(".article p") == HOSTILE
    assert page.locator("script").count() == 2
    assert page.locator("img").count() == 0
    for selector in (
        ".systems bdi",
        ".sample h3 code",
        ".prediction mark span",
        "#scores tbody th",
    ):
        assert page.locator(selector).first.inner_text() == HOSTILE
    for selector in (".reference", "#notes", "#subsets title", "#tables"):
        assert HOSTILE in page.locator(selector).first.text_content()
    assert page.locator("#entities .label").last.text_content().upper().startswith("<B>")
    assert page.locator(".caption").last.inner_text() == r"a\u202eb\x1b"
    assert "\u202e" not in page.content()

    alone = open_report(scored(samples("x"), name=HOSTILE))
    assert (alone.inner_text("h1"), alone.title()) == (HOSTILE, f"{HOSTILE} · newscap-bench")


def test_a_scrolled_table_keeps_its_row_names(open_report, results):
    page = open_report(results, width=NARROW)
    page.get_by_text("Entities by subset and type").first.click()
    box = page.locator("#tables details[open] .scroll")
    name, figure = box.locator("tbody th").first, box.locator("td").first
    before = [cell.bounding_box()["x"] for cell in (name, figure)]
    box.evaluate("box => box.scrollLeft = 100")
    assert name.inner_text() == "face, name · old"
    after = [cell.bounding_box()["x"] for cell in (name, figure)]
    assert after == pytest.approx([before[0], before[1] - 100], abs=1)


def test_the_policy_stops_a_script_that_is_not_the_pages_own(browser, open_report, results):
    page = browser.new_page(offline=True)  # The refusal is logged, which `open_page` would report.
    page.goto(open_report(results).url)
    page.evaluate("""() => {
        const script = document.createElement("script");
        script.textContent = "document.title = 'changed'";
        document.body.append(script);
    }""")
    assert page.title().startswith("2 systems compared")


def test_synthetic_data_is_labelled_in_every_section(open_report):
    page = open_report(scored([mistaken("a", synthetic=True, has_face=True)]))
    assert "Synthetic data" in page.inner_text("header")
    assert page.locator("h2", has_text="synthetic data").count() == page.locator("h2").count() == 6


def test_a_report_without_entities_subsets_or_defined_scores(open_report):
    page = open_report(
        scored([{"caption": "", "reference": "A dog."}], metrics="cider", ner="en_core_web_lg")
    )
    assert page.locator("h2").all_inner_texts() == ["Scores", "Tables", "Samples"]
    assert page.inner_text(".tile .value") == "-"
    assert page.inner_text(".sample").split() == (
        ["#1", "Reference", "A", "dog.", "Prediction", "(empty)", "CIDEr", "-"]
    )
    assert page.locator("#subset").is_hidden()
    assert page.locator("#measure").is_hidden()


@pytest.mark.parametrize(("width", "scheme"), [(320, "dark"), (WIDE, "light")])
def test_the_page_fits_the_window_and_its_colour_scheme(open_report, results, width, scheme):
    named = [replace(result, name=result.name * 60) for result in results]
    page = open_report(named, width=width, color_scheme=scheme)
    page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
    assert not scrolls_sideways(page)
    assert broken_words(page) == []
    cut_off_or_tiny = page.evaluate("""[...document.querySelectorAll("svg text")].filter(text => {
        const box = text.getBoundingClientRect();
        const card = text.closest("figure").getBoundingClientRect();
        return box.left < card.left || box.right > card.right || box.height < 12;
    }).map(text => text.textContent)""")
    assert cut_off_or_tiny == []
    red = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
    assert (int(red) < 128) == (scheme == "dark")


def test_your_own_metric_has_a_tile_and_sorts_the_samples(open_report):
    def words(prediction, references):
        return len(prediction.split())

    records = [record("short", "A cat", "A cat"), record("long", "A very big cat", "A cat")]
    page = open_report(scored(records, metrics=["rouge_l", words]))
    assert page.inner_text(".tile[data-column=words] .value") == "3.00"
    page.select_option("#column", "words")
    assert page.locator(".sorted").all_inner_texts() == ["words 4.00", "words 2.00"]


def test_without_references_only_an_invented_name_is_an_error(open_report):
    sample = record("a", "[Ann|PERSON] in [Rome|GPE]", article="Ann sang.")
    del sample["references"]
    page = open_report(scored([sample], metrics="invented"))
    assert page.locator(".sample mark small").all_inner_texts() == ["PERSON", "GPE · invented"]
    assert page.locator(".reference").count() == 0
