import pytest
from PIL import Image

from newscap_bench import evaluate
from newscap_bench.report.html import html_report, samples
from tests.browser import is_in_view
from tests.report.inputs import compared, mistaken, record, scored, two_systems


@pytest.fixture(scope="module")
def results():
    return two_systems()


def listed(page):
    return page.locator(".sample h3 code").all_inner_texts()


def marks(page, selector):
    return page.locator(f"{selector} mark").evaluate_all(
        "marks => marks.map(m => [m.firstChild.textContent, m.lastChild.textContent])"
    )


def test_outcomes_show_without_colour(open_report):
    reference = "[Ann|PERSON] and [Bob|PERSON] in [Oslo|GPE]"
    first = record("a", "[Ann|PERSON] in [Rome|GPE]", reference)
    second = record("a", "[Bob|PERSON], [Ann|PERSON]", reference)
    second["generated_entities"].append({"text": "Eve", "label": "PERSON"})
    page = open_report(compared([[first], [second]]))
    assert marks(page, ".reference") == [
        ["Ann", "PERSON · matched"],
        ["Bob", "PERSON · missed by A"],
        ["Oslo", "GPE · missed by all"],
    ]
    assert marks(page, ".prediction .caption")[1] == ["Rome", "GPE · not in the reference"]
    assert marks(page, ".absent") == [["Eve", "PERSON · not in the reference"]]
    underlines = page.locator(".sample mark").evaluate_all(
        "marks => marks.map(mark => getComputedStyle(mark).borderBottomStyle)"
    )
    assert len(set(underlines)) == 4


def test_tags_say_in_words_what_is_wrong_and_whose_error_it_is(open_report):
    second = mistaken("a") | {"caption": "Nobody", "generated_entities": []}
    page = open_report(compared([[mistaken("a")], [second]]))
    assert marks(page, ".sample") == [
        ["Ms. Lee", "PERSON · named by A in another form; left out by B"],
        ["Oslo", "GPE · left out by all"],
        ["Monday", "DATE · missed by all (not in the article)"],
        ["Ann Lee", "PERSON · other form"],
        ["Bob", "PERSON · wrong pick"],
        ["Rome", "GPE · invented"],
    ]
    legend = page.inner_text("#legend")
    assert "wrong pick The article has it, but the reference does not." in legend
    assert "In a prediction: that system’s error" in legend
    assert "GPE: a country, state or city" in legend


@pytest.mark.parametrize("article", ["Taapaca is a volcano.", None])
def test_a_name_that_the_recogniser_overlooked_is_no_error_of_the_system(open_report, article):
    records = [
        record("a", "[Taapaca|GPE] is high", "Taapaca from the west", article=article),
        record("b", "Taapaca is high", "[Taapaca|GPE] from the west", article=article),
    ]
    page = open_report(scored(records))
    page.fill("#search", "Taapaca")
    assert page.locator(".sample .overlooked small").all_inner_texts() == [
        *("GPE · recogniser's error", "GPE · named: recogniser's error")
    ]
    for kind, ids in {"spurious": [], "missed": [], "spurious:in_reference": ["a"]}.items():
        page.select_option("#kind", kind)
        assert listed(page) == ids


def test_sorting_by_a_score_or_by_a_difference(open_report, results):
    page = open_report(results)
    assert listed(page) == [f"s{n}" for n in range(25)]
    old, new = ([round(s["scores"]["rouge_l"], 2) for s in r.per_sample()] for r in results)
    gains = [round(b - a, 2) for a, b in zip(old, new, strict=True)]
    page.select_option("#column", label="ROUGE-L")
    for measure, values in (("System A", old), ("System B", new), ("B − A", gains)):
        page.select_option("#measure", label=measure)
        for direction in ("Lowest first", "Highest first"):
            page.select_option("#order", label=direction)
            order = sorted(range(60), key=values.__getitem__, reverse=direction[0] == "H")
            assert listed(page) == [f"s{n}" for n in order[:25]]
    assert page.locator(".sorted").nth(1).inner_text() == f"ROUGE-L {new[order[0]]:.2f}"
    assert (
        page.inner_text(".sample .difference") == f"B is better than A: ROUGE-L +{max(gains):.2f}"
    )


def test_undefined_scores_come_last_in_both_directions(open_report):
    captions = {"none": "nobody", "wrong": "[Bob|PERSON]", "right": "[Ann|PERSON]"}
    page = open_report(scored([record(*item, "[Ann|PERSON]") for item in captions.items()]))
    page.select_option("#column", label="Entity precision")
    assert listed(page) == ["right", "wrong", "none"]
    page.select_option("#order", label="Lowest first")
    assert listed(page) == ["wrong", "right", "none"]


def test_subsets_combine_with_a_search(open_report, results):
    page = open_report(results)
    page.select_option("#subset", label="face, name")
    assert listed(page) == [f"s{n}" for n in range(3, 60, 6)]
    assert set(page.locator(".sample .badge").all_inner_texts()) == {"face, name"}
    page.select_option("#subset", label="no name")
    page.fill("#search", "bus5")
    assert listed(page) == ["s50", "s52", "s54", "s56", "s58"]
    assert page.locator(".sample .badge").first.inner_text() == "no face, no name"


def test_search(open_report):
    records = [
        record("first", "[José|PERSON] left (early)", "A man’s hat"),
        record("second", "Left, said Jose", "A cat", "Another .* one"),
        record("third", "Wałęsa in Tromsø", "Straße, Dordevic, 1989–90"),
    ]
    page = open_report(scored(records))
    for search, ids in {
        "JOSE left": ["first", "second"],
        '"josé left"': ["first"],
        "man's (early": ["first"],
        ".*": ["second"],
        "second": ["second"],
        "walesa tromso": ["third"],
        "STRASSE Đorđević 1989-90": ["third"],
        "PERSON": [],
    }.items():
        page.fill("#search", search)
        assert listed(page) == ids, search
    assert page.inner_text("#status") == "No sample matches."


def test_paging_by_keyboard(open_report, results):
    page = open_report(results)
    page.focus("#column")
    for key in (*["Tab"] * 4, "Enter"):  # Past Clear, Previous and the page's number, to Next.
        page.keyboard.press(key)
    assert (page.inner_text("#status"), listed(page)[0]) == ("26–50 of 60", "s25")
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    assert page.inner_text("#status") == "51–60 of 60"

    page.locator(".pager").last.get_by_text("Previous").press("Enter")
    assert page.inner_text(":focus") == "26–50 of 60"
    number = page.locator(".pager input").first
    number.fill("99")
    number.press("Enter")
    assert number.input_value() == "3"
    page.fill("#search", "oslo")
    assert page.inner_text("#status") == "1–25 of 60"


def test_images_that_do_not_fit_are_those_seen_last(open_report, tmp_path, monkeypatch):
    captions = ["a b", "a b", "a b", "a b c d", "x", "a b"]
    paths = [str(tmp_path / f"private-{n}.png") for n in range(len(captions))]
    for path in paths[1:]:
        Image.new("RGB", (30, 20)).save(path)
    each = len(samples.make_thumbnails(paths).embedded[paths[1]])
    monkeypatch.setattr(samples, "BUDGET_BYTES", 3 * each)
    records = [record(f"s{n}", c, "a b c d", image=paths[n]) for n, c in enumerate(captions)]
    page = open_report(scored([*records, record("no image", "a", "a b")]))

    shown = page.locator(".picture").evaluate_all(
        "all => Promise.all(all.map(p => p.textContent || p.decode().then(() => p.naturalWidth)))"
    )
    assert shown == ["Image unreadable", 30, "Image left out", 30, 30, "Image left out"]
    left_out, unreadable = page.locator(".omission").all_inner_texts()
    assert "leaves out 2 of 6 images" in left_out
    assert "could not read 1 of 6 images" in unreadable
    assert "private" not in page.content()


def test_a_folder_of_images_reaches_the_report(cli, write, open_page, tmp_path):
    (tmp_path / "photos").mkdir()
    Image.new("RGB", (30, 20)).save(tmp_path / "photos/a.png")
    Image.new("RGB", (40, 20)).save(tmp_path / "photos/named.png")
    rows = [record("a", "A cat", "A cat"), record("b", "A dog", "A dog", image="gone/named.png")]
    options = ("--images", tmp_path / "photos", "--html", tmp_path / "report.html")
    cli("eval", write("p.jsonl", rows), "--metrics", "rouge_l", *options)
    pictures = open_page(tmp_path / "report.html").locator("img.picture")
    widths = "all => Promise.all(all.map(one => one.decode().then(() => one.naturalWidth)))"
    assert pictures.evaluate_all(widths) == [30, 40]


def test_the_note_on_an_unreadable_image_names_that_image(write, tmp_path):
    references = write("refs.jsonl", [{"id": "a", "reference": "x", "image": "absent.jpg"}])
    result = evaluate(write("p.jsonl", [{"id": "a", "caption": "x"}]), references, metrics="bleu")
    html_report([result], [], notes := [])
    assert f"sample a: {tmp_path / 'absent.jpg'} cannot be read" in notes[0]


def test_the_address_holds_the_filters(open_report, results):
    page = open_report(results)
    page.fill("#search", "then & ")
    page.fill("#search", '"by bus"')
    page.select_option("#subset", label="no name")
    page.select_option("#column", label="ROUGE-L")
    page.get_by_text("Next").first.click()
    before = page.inner_text("#status"), listed(page)
    assert before[0] == "26–30 of 30"
    page.click("header nav >> text=Tables")
    page.reload()
    assert (page.inner_text("#status"), listed(page)) == before

    page.click("#clear")
    assert (page.inner_text("#status"), page.url.partition("#")[2]) == ("1–25 of 60", "samples")
    page.goto(page.url + "&column=spice&subset=__proto__&page=x&measure=9")
    assert listed(page)[:2] == ["s0", "s1"]


def test_back_returns_to_each_earlier_view(open_report, results):
    page = open_report(results)
    views = []
    for step in (
        lambda: page.locator("#search").press_sequentially("oslo"),
        lambda: page.get_by_text("Next").first.click(),
        lambda: page.select_option("#subset", label="no name"),
        lambda: page.click("#clear"),
    ):
        views.append((page.input_value("#search"), page.inner_text("#status"), listed(page)))
        step()
    for view in reversed(views):
        page.go_back()
        assert (page.input_value("#search"), page.inner_text("#status"), listed(page)) == view
    page.go_forward()
    assert page.input_value("#search") == "oslo"


def test_the_headers_links_lead_to_their_sections_with_a_filter_on(open_report, results):
    page = open_report(results)
    page.select_option("#subset", label="face, name")
    for section in ("Samples", "Tables", "Tables"):
        page.click(f"header nav >> text={section}")
        assert page.inner_text(":focus") == section
        assert is_in_view(page, ":focus")
        assert page.inner_text("#status") == "1–10 of 10"


@pytest.mark.parametrize(("verb", "sign"), [("loses", -1), ("gains", 1)])
def test_a_shortcut_shows_only_losses_or_gains_within_the_filters(open_report, results, verb, sign):
    page = open_report(results)
    page.select_option("#subset", label="no name")
    page.get_by_text(f"Where B {verb} most").click()
    old, new = ([round(s["scores"]["rouge_l"], 2) for s in r.per_sample()] for r in results)
    changes = {f"s{n}": round(sign * (new[n] - old[n]), 2) for n in range(0, 60, 2)}
    expected = sorted((n for n in changes if changes[n] > 0), key=changes.get, reverse=True)
    assert listed(page) == expected != []
    assert f"of {len(expected)} where B {verb}" in page.inner_text(":focus")
    verdict = ".difference.better" if sign > 0 else ".difference.worse"
    assert page.locator(f".sample {verdict}").count() == len(expected)


def test_where_lower_is_better_a_rise_is_a_loss(open_report):
    def system(*errors):
        return [record(f"s{n}", "A cat", "A cat", ter=ter) for n, ter in enumerate(errors)]

    page = open_report(compared([system(0.5, 0.5), system(0.499, 0.9)], own_scores="ter:lower"))
    page.select_option("#column", "ter")
    for verb, ids in (("loses", ["s1"]), ("gains", ["s0"])):
        page.get_by_text(f"Where B {verb} most").click()
        assert listed(page) == ids


def test_runs_and_groups(open_report):
    def run(*captions):
        topics = ("sport", "arts", "sport")
        return [
            record(f"s{n}", caption, "[Ann|PERSON] waves", topic=topics[n])
            for n, caption in enumerate(captions)
        ]

    right, wrong = "[Ann|PERSON] waves", "She waves"
    old = [run(right, wrong, wrong), run(wrong, wrong, wrong)]
    new = [run(right, right, right), run(right, right, wrong)]
    page = open_report(compared([*old, *new], names=["old", "old", "new", "new"], by="topic"))
    assert page.inner_text(".tile[data-column=recall] .best .value").startswith("83.33 ± 23.57")
    assert page.locator("#by-1 .chart").last.locator(".value").all_text_contents() == [
        *("0.00", "100.00", "25.00", "75.00")
    ]
    page.get_by_label("topic").last.select_option(label="sport")
    assert listed(page) == ["s0", "s2"]
    assert page.locator(".sample").first.locator(".key").all_inner_texts() == [
        "A1",
        "A2",
        "B1",
        "B2",
    ]
    assert [tag for _, tag in marks(page, ".reference")] == [
        *("PERSON · missed by A2", "PERSON · missed by A, B2")
    ]
    page.select_option("#column", "recall")
    assert "Entity recall +50.00, as the mean of the runs" in page.inner_text(".sample .difference")


def test_text_runs_in_the_direction_of_most_of_its_words(open_report):
    arabic = "BBC تزور مدينة [القاهرة|GPE] اليوم."
    sample = record("a", "القاهرة is seen from the Nile.", arabic, article=arabic, language="ar")
    page = open_report(scored([sample], protocol="munichus", metrics="chrf,entities"))
    page.click(".article summary")
    page.wait_for_selector(".article p")
    assert page.locator(".caption, .article p").evaluate_all(
        "all => all.map(one => [one.lang, getComputedStyle(one).direction])"
    ) == [["ar", "rtl"], ["ar", "ltr"], ["ar", "rtl"]]
    name, tag = (
        page.locator(f".reference mark {part}").bounding_box() for part in ("span", "small")
    )
    assert tag["x"] + tag["width"] <= name["x"]


def test_errors_can_be_filtered_by_kind_type_and_system(open_report):
    right = record("right", "[Ann|PERSON]", "[Ann|PERSON]", article="Ann.")
    second = mistaken("wrong") | {"caption": "Nobody", "generated_entities": []}
    page = open_report(compared([[right, mistaken("wrong")], [right, second]]))
    for kind, label, system, wanted in [
        ("spurious:invented", "", "", ["Rome"]),
        ("spurious:invented", "PERSON", "", []),
        ("spurious", "PERSON", "", ["Ann Lee", "Bob"]),
        ("", "GPE", "", ["Oslo", "Rome"]),
        ("missed:not_in_article", "", "0", ["Monday"]),
        ("missed:other_form", "", "0", ["Ms. Lee"]),
        ("missed:other_form", "", "1", []),
    ]:
        for control, value in {"#kind": kind, "#type": label, "#by": system}.items():
            if page.is_enabled(control):
                page.select_option(control, value)
        assert page.locator(".wanted span").all_inner_texts() == wanted
        assert listed(page) == ["wrong"] * bool(wanted)


def test_each_article_is_stored_once_within_a_budget(open_report, monkeypatch):
    monkeypatch.setattr(samples, "BUDGET_BYTES", 30)
    page = open_report(scored([mistaken("a"), mistaken("b"), mistaken("c", article="Rome " * 5)]))
    assert page.content().count("Ann Lee met Bob") == 1
    page.locator(".article summary").nth(1).click()
    assert page.inner_text("details.article p") == "Ann Lee met Bob in Oslo."
    assert page.locator(".article b").all_inner_texts() == ["Ann Lee", "Bob", "Oslo"]
    assert page.locator(".article").last.inner_text() == "Article left out"
    assert "1 of 2 articles" in page.inner_text(".omission")


def test_samples_past_the_limit_are_left_out_and_said_to_be(open_report, results, monkeypatch):
    monkeypatch.setattr(samples, "MAX_SAMPLES", 10)
    page = open_report(results)
    assert "first 10 of 60 samples" in page.inner_text(".omission")
    page.select_option("#subset", label="face, name")
    assert listed(page) == ["s3", "s9"]
