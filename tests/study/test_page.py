"""The rater's page in Chromium. Every rating here is scripted."""

import csv
import io
import json
from statistics import mean, stdev

import krippendorff
import pytest

from newscap_bench import load_dataset
from tests.browser import broken_words, is_in_view, scrolls_sideways
from tests.study.world import CRITERIA, NAMES, author, make_study, write_lines, write_systems

AWKWARD = "</script><img src=x onerror=alert(1)> <!-- {{7*7}} ${1} &amp; \\ " + "W" * 150


@pytest.fixture(scope="module")
def study(tmp_path_factory, cli):
    """Each test has a browser profile of its own, so they can share the pages."""
    return make_study(tmp_path_factory.mktemp("study"), cli)


@pytest.fixture
def start(open_page):
    def open_and_start(path, **options):
        page = open_page(path, **options)
        page.click("#start")
        return page

    return open_and_start


def rate_all(page, keys="4321a"):
    for _ in range(6):
        page.keyboard.type(keys + "\n")


def load(page, path):
    page.locator("#file").set_input_files(path)


def download(page, path):
    with page.expect_download() as started:
        page.get_by_role("button", name="Download ratings").click()
        if page.is_visible("dialog"):
            page.get_by_role("button", name="Download anyway").click()
    started.value.save_as(path)
    return path


def checked(page):
    return page.locator("input:checked").evaluate_all("all => all.map(one => one.value).join('')")


def another_tab(page, path):
    tab = page.context.new_page()
    tab.goto(path.as_uri())
    if tab.is_visible("#start"):
        tab.click("#start")
    return tab


def test_scripted_raters_give_the_expected_table_on_real_photos(
    real_data, tmp_path, cli, empty_home, start
):
    cli("data", "import", "jsonl", real_data / "photos/samples.jsonl", "--name", "photos")
    samples = list(load_dataset("photos"))
    files = [
        write_lines(
            tmp_path / f"{name}.jsonl", [{"id": s.id, "caption": write(s)} for s in samples]
        )
        for name, write in (
            ("lead", lambda s: s.article[:80]),
            ("title", lambda s: f"On {s.headline}."),
        )
    ]
    study = make_study(tmp_path, cli, "--dataset", "photos", files=files)
    titles = {f"On {sample.headline}." for sample in samples}

    saved, given = [], {}
    for rater in (1, 2, 3):
        page = start(study.page(rater), width=360 if rater == 3 else 1280, has_touch=rater == 3)
        for number in range(6):
            assert page.locator("#photo").evaluate(
                "img => img.decode().then(() => img.naturalWidth)"
            )
            article = page.locator("#article").text_content()
            is_title = [text in titles for text in page.locator(".caption").all_text_contents()]
            keys = []
            for title in is_title:
                given[rater, article, title] = 1 + title * 2 + (len(article) + rater // 3) % 3
                keys += [str(given[rater, article, title]), "5" if title else str(1 + rater)]
            keys.append("AB"[is_title.index(True)] if number >= rater else "N")
            for row, key in enumerate(keys):
                if (number, row) == (3, 2):
                    page.reload()
                    assert checked(page) == "".join(keys[:2])
                    assert page.locator("#count").inner_text() == "3 of 6 rated"
                if rater == 3:
                    choice = page.get_by_role("radiogroup").nth(row)
                    choice.get_by_role("radio", name=key.replace("N", "Neither"), exact=True).tap()
                else:
                    page.keyboard.press(key)
            if number < 5:
                page.locator("#next").tap() if rater == 3 else page.keyboard.press("Enter")
        assert "rated every sample" in page.inner_text("#message")
        saved.append(download(page, tmp_path / f"ratings-{rater}.json"))

    report = study.report(*saved)
    for system, title in zip(report["systems"], (False, True), strict=True):
        means = [mean(v for k, v in given.items() if k[::2] == (r, title)) for r in (1, 2, 3)]
        assert system["correctness"]["mean"] == pytest.approx(mean(means))
        assert system["correctness"]["deviation"] == pytest.approx(stdev(means))
    lead, title = report["systems"]
    assert (lead["fluency"]["mean"], lead["fluency"]["deviation"]) == (3, 1)
    assert (lead["preferred"]["mean"], title["fluency"]["mean"]) == (0, 5)
    assert title["preferred"]["mean"] == pytest.approx(100 * mean([5, 4, 3]) / 6)
    matrix = [[given[key] for key in sorted(given) if key[0] == rater] for rater in (1, 2, 3)]
    alpha = krippendorff.alpha(matrix, level_of_measurement="interval")
    assert report["agreement"]["correctness"] == pytest.approx(alpha)


@pytest.mark.parametrize("width", [320, 1280])
def test_texts_stay_text_and_five_captions_fit(tmp_path, cli, start, width):
    files = write_systems(
        tmp_path, 5, caption=lambda *_: AWKWARD, article=AWKWARD, reference=AWKWARD
    )
    page = start(make_study(tmp_path, cli, files=files).page(), width=width)
    assert page.locator(".caption, #article, #reference").all_inner_texts() == [AWKWARD] * 7
    assert page.locator("img").count() == 1
    assert not scrolls_sideways(page)
    boxes = page.get_by_role("radio").evaluate_all("all => all.map(e => e.getBoundingClientRect())")
    assert min(min(box["width"], box["height"]) for box in boxes) >= 36


def test_tabs_raters_and_studies_share_a_browser(study, tmp_path, cli, start):
    page = start(study.page())
    second = another_tab(page, study.page())
    page.keyboard.type("4321b")
    second.keyboard.press("Enter")
    second.keyboard.type("55")
    foreign = make_study(tmp_path, cli, name="other").page().rename(study.folder / "other.html")
    for other in (study.page(2), foreign):
        tab = another_tab(page, other)
        assert checked(tab) == ""
        tab.keyboard.type("1111a")
    page.close()
    second.close()

    saved = download(another_tab(tab, study.page()), tmp_path / "ratings.json")
    assert json.loads(saved.read_bytes())["answers"][:2] == [
        {"correctness": [4, 2], "fluency": [3, 1], "preferred": 2},
        {"correctness": [5, None], "fluency": [5, None], "preferred": None},
    ]
    assert not any(name in saved.read_text() for name in NAMES)


def test_without_storage_the_page_warns_and_a_file_carries_the_work_over(
    study, tmp_path, start, open_page
):
    page = start(study.page())
    assert not page.locator("#unsaved").is_visible()
    page.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('full') } }")
    page.keyboard.type("4321n")
    assert page.locator("#unsaved").is_visible()
    elsewhere = open_page(study.page())
    load(elsewhere, download(page, tmp_path / "ratings.json"))
    elsewhere.locator("#message", has_text="taken from ratings.json: 5.").wait_for()
    elsewhere.keyboard.press("Shift+Enter")
    assert checked(elsewhere) == "43210"


def test_correcting_by_keyboard_and_clearing(study, start):
    page = start(study.page())
    page.keyboard.type("12")
    for key in ("ArrowUp", "4", "Control+3"):
        page.keyboard.press(key)
    for _ in range(3):
        page.keyboard.down("5")  # Held down, it counts once.
    assert checked(page) == "145"
    page.get_by_role("button", name="Clear my ratings").click()
    page.keyboard.type("1\n")  # A question takes no ratings, and its first choice is to cancel.
    assert checked(page) == "145"
    page.get_by_role("button", name="Clear my ratings").click()
    page.get_by_role("button", name="Remove them").click()
    page.reload()
    page.click("#start")
    assert checked(page) == ""


@pytest.mark.parametrize("width", [390, 1280])
def test_a_double_click_changes_no_answer_and_turns_one_page(study, open_page, width):
    page = open_page(study.page(), width=width, height=700)
    page.dblclick("#start")
    assert page.inner_text("#position") == "Sample 1 of 6"
    place = page.locator("#next").bounding_box()
    page.keyboard.type("4321a")
    page.dblclick("#next")
    assert (page.inner_text("#position"), checked(page)) == ("Sample 2 of 6", "")
    assert page.locator("#next").bounding_box() == place

    # A question's button vanishes under the pointer, and the second click may meet a grade.
    page.click("#download")
    page.get_by_role("button", name="Go to sample 2").click()
    grade = page.get_by_role("radio").first
    grade.scroll_into_view_if_needed()
    box = grade.bounding_box()
    page.mouse.move(box["x"] + 9, box["y"] + 9)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    assert checked(page) == ""
    grade.click()
    assert checked(page) == "1"


def test_a_file_with_other_answers_draws_a_question(study, tmp_path, start):
    first, second = start(study.page()), start(study.page())
    first.keyboard.type("4321a")
    second.keyboard.type("4521a\n33")
    corrected = download(second, tmp_path / "corrected.json")
    for choice, sample_1, sample_2 in [
        ("Cancel", "43211", ""),
        ("Keep this browser's", "43211", "33"),
        ("Use the file's", "45211", "33"),
    ]:
        load(first, corrected)
        first.locator("dialog", has_text="differ on 1 answer, in sample 1.").wait_for()
        first.get_by_role("button", name=choice).click()
        assert ("download again" in first.inner_text("#message")) == choice.startswith("Keep")
        first.click("#next" if choice == "Cancel" else "#position")
        assert checked(first) == sample_2
        first.click("#previous")
        assert checked(first) == sample_1


def test_missing_answers_are_listed_before_the_file_is_saved(study, start):
    page, downloads = start(study.page()), []
    page.on("download", downloads.append)
    page.keyboard.type("4321a\n\n4321a\n4321\n")
    hint = 'Sample 4 is unfinished: "Preferred caption" has no answer.'
    assert page.inner_text("#message") == hint
    page.click("#download")
    assert page.inner_text("#asking") == "Some answers are missing, in samples 2, 4–6."
    page.get_by_role("button", name="Go to sample 2").click()
    assert (page.inner_text("#position"), downloads) == ("Sample 2 of 6", [])


def test_a_file_that_does_not_belong_is_explained_in_view(study, tmp_path, start):
    other = start(study.page(2))
    theirs = download(other, tmp_path / "theirs.json")
    saved = json.loads(theirs.read_bytes())
    page = start(study.page(), height=800)
    for content, reason in [
        (json.dumps(saved), "the ratings of rater 2, and this page is rater 1's"),
        (json.dumps(saved | {"study": "0"}), "the ratings of another study"),
        (json.dumps(saved | {"rater": 1, "answers": []}), "was changed after its download"),
        ("PNG", "is not a file of ratings"),
    ]:
        theirs.write_text(content)
        load(page, theirs)
        page.locator("#message", has_text=reason).wait_for()
        assert is_in_view(page, "#message")


def test_a_change_after_the_download_asks_for_another(study, tmp_path, start):
    page = start(study.page())
    rate_all(page)
    download(page, tmp_path / "ratings.json")
    assert page.inner_text("#message").startswith("Downloaded")
    page.get_by_role("radio").first.click()
    for _ in range(2):
        assert "Download them again" in page.inner_text("#message")
        page.reload()
    report = study.report(download(page, tmp_path / "ratings.json"))
    assert "again" not in page.inner_text("#message")
    assert sum(system["correctness"]["mean"] for system in report["systems"]) == pytest.approx(5.5)


@pytest.mark.parametrize("key", ["Enter", "4", "a"])
def test_a_key_on_the_instructions_only_starts(study, open_page, key):
    page = open_page(study.page())
    assert page.is_hidden("#screen")
    for _ in range(2):
        page.keyboard.down(key)  # The second is the repeat of a key that is held.
    assert (page.inner_text("#position"), checked(page)) == ("Sample 1 of 6", "")
    assert page.is_hidden("#instructions")


def test_on_a_phone_the_photo_and_the_progress_stay_in_view(tmp_path, cli, open_page):
    files = write_systems(tmp_path, 5, article="Bürgermeisterin Żaneta opened it. " * 40)
    page = open_page(make_study(tmp_path, cli, files=files).page(), 320, 568, has_touch=True)
    assert broken_words(page) == []
    page.tap("#start")
    for row in page.get_by_role("radiogroup").all():
        row.get_by_role("radio").last.tap()
        assert all(is_in_view(page, part) for part in ("#photo", "#count", "#position", "#next"))
    assert checked(page) == "5" * 10 + "0"
    page.tap("#download")
    assert broken_words(page) == []
    assert not scrolls_sideways(page)


def test_digits_rate_the_row_that_has_the_focus(study, start):
    page = start(study.page())
    page.get_by_role("radio").nth(5).click()
    page.keyboard.press("ArrowRight")
    assert checked(page) == "2"
    page.keyboard.type("45")
    assert checked(page) == "45"
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("3")
    assert checked(page) == "43"


def test_your_own_criteria_from_the_page_to_the_table(tmp_path, cli, write, open_page):
    study = make_study(tmp_path, cli, "--criteria", write("criteria.toml", CRITERIA))
    page = open_page(study.page(), width=320)
    assert "False <b>facts</b>\n\nHow many of its facts" in page.inner_text("#instructions")
    page.click("#start")
    assert page.locator(".ends bdi").all_inner_texts()[:4] == [
        *("Nothing more", "The whole story", "None", "Several")
    ]
    assert broken_words(page) == []
    for _ in range(6):
        for caption in page.locator(".caption").all_inner_texts():
            page.keyboard.type("750" if author(caption) else "22")  # There is no grade 5 for facts.
        page.keyboard.type("n\n")
    saved = download(page, tmp_path / "ratings.json")
    printed = cli("study", "report", study.folder, saved, "--format", "csv").stdout
    rows = [
        (row["informativeness"], row["false_facts"]) for row in csv.DictReader(io.StringIO(printed))
    ]
    assert rows == [("2.0", "2.0"), ("7.0", "0.0")]


def test_digits_give_no_grade_on_a_scale_that_has_ten(tmp_path, cli, write, start):
    criteria = write("criteria.toml", CRITERIA.replace("7", "10"))
    page = start(make_study(tmp_path, cli, "--criteria", criteria).page(), width=320)
    page.keyboard.type("10")
    assert checked(page) == ""
    page.keyboard.press("ArrowLeft")
    assert checked(page) == "10"
    assert not scrolls_sideways(page)


def test_text_runs_in_the_direction_of_most_of_its_words(tmp_path, cli, start):
    arabic, english = "BBC تزور مدينة القاهرة.", "القاهرة is seen from the Nile."
    files = write_systems(
        tmp_path,
        caption=lambda system, _: (arabic, english)[system],
        reference=arabic,
        article=arabic,
    )
    page = start(make_study(tmp_path, cli, "--protocol", "vacnic", files=files).page())
    directions = page.locator(".caption, #reference, #article").evaluate_all(
        "all => all.map(one => [one.textContent, getComputedStyle(one).direction])"
    )
    assert sorted(directions) == [[arabic, "rtl"]] * 3 + [[english, "ltr"]]
