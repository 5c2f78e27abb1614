import json
import re
from base64 import b64decode
from collections import Counter
from io import BytesIO

import pytest
from PIL import Image

from newscap_bench import evaluate
from newscap_bench.study.key import arrange
from tests.study.world import CRITERIA, NAMES, caption, make_study, write_lines, write_systems


def drawn(study):
    return {sample["id"] for sample in study.key["samples"]}


def test_a_page_names_no_system_file_id_or_score(study):
    assert sorted(path.name for path in study.folder.iterdir()) == [
        *(".gitignore", "key.json", "rater-1.html", "rater-2.html", "rater-3.html")
    ]
    source = study.page().read_text(encoding="utf-8")
    assert not re.search(rf"{'|'.join(NAMES)}|image-\d|photo\.png|cider|seed", source)
    assert study.data()["screens"][0].keys() == {
        "photo",
        "article",
        "references",
        "captions",
        "language",
    }
    assert "licensed content" in study.messages


@pytest.mark.parametrize("systems", [2, 3, 4, 5])
@pytest.mark.parametrize("samples", [1, 7, 50])
def test_each_system_takes_each_place_equally_often(samples, systems):
    pages = arrange(samples, systems, 2 * systems + 1, b"secret")
    for page in pages:
        assert sorted(screen.sample for screen in page) == list(range(samples))
        for place in range(systems):
            counts = Counter(screen.systems[place] for screen in page)
            assert all(abs(counts[system] - samples / systems) < 1 for system in range(systems))
    firsts = {(s.sample, s.systems[0]) for page in pages[:systems] for s in page}
    assert len(firsts) == samples * systems


def test_one_screen_does_not_predict_the_next():
    (page,) = arrange(1000, 2, 1, b"secret")
    for screens in (page, sorted(page, key=lambda screen: screen.sample)):
        alike = sum(
            a.systems == b.systems for a, b in zip(screens[::2], screens[1::2], strict=True)
        )
        assert 200 < alike < 300


def test_the_seed_draws_the_samples_but_does_not_give_the_orders_away(tmp_path, cli):
    files = write_systems(tmp_path, pool=40)

    def created(name, *options):
        return make_study(tmp_path, cli, "--samples", 20, *options, files=files, name=name)

    first, again = created("first"), created("again")
    assert first.data()["screens"] == again.data()["screens"] != first.data(2)["screens"]
    assert first.key["id"] != again.key["id"]
    assert drawn(created("seeded", "--seed", 1)) != drawn(first)

    # A rater who has the seed, the code and their own page lacks the other predictions.
    rows = [json.loads(line) for line in files[1].read_text().splitlines()]
    next(row for row in rows if row["id"] not in drawn(first))["caption"] = "Other."
    write_lines(files[1], rows)
    assert created("guessed").orders() != first.orders()
    write_lines(files[0], [json.loads(line) for line in files[0].read_text().splitlines()][::-1])
    assert drawn(created("reversed")) == drawn(first)


def test_the_automatic_scores_are_those_of_the_whole_file(study):
    rows = evaluate(study.folder.parent / "osprey.jsonl", metrics="cider").per_sample()
    expected = {row["id"]: row["scores"]["cider"] for row in rows if row["id"] in drawn(study)}
    assert {s["id"]: s["scores"]["cider"][1] for s in study.key["samples"]} == expected


def test_a_hidden_reference_is_not_in_the_source_nor_in_a_photos_metadata(tmp_path, cli):
    files = write_systems(tmp_path, image=str(tmp_path / "photo.jpg"))
    Image.new("RGB", (60, 40)).save(tmp_path / "photo.jpg", comment="on Monday")
    study = make_study(tmp_path, cli, "--hide-reference", files=files)
    assert "Monday" not in study.page().read_text(encoding="utf-8")
    assert b"Monday" not in b64decode(study.data()["screens"][0]["photo"].split(",")[1])


def test_stray_spaces_are_removed_and_visible_habits_are_pointed_out(tmp_path, cli):
    def tokenised(system, sample):
        text = caption(system, sample)
        return f" {text.lower().replace('.', '  .')}\n" if system else text

    study = make_study(tmp_path, cli, files=write_systems(tmp_path, caption=tokenised))
    assert all(c == " ".join(c.split()) for s in study.data()["screens"] for c in s["captions"])
    assert "6 of the 6 captions of 'osprey' start with a small letter" in study.messages
    assert "have a space before punctuation" in study.messages
    assert "apart" not in make_study(tmp_path, cli, name="plain").messages


def test_cleaning_takes_special_tokens_off_the_page(tmp_path, cli):
    files = write_systems(tmp_path, caption=lambda s, n: caption(s, n) + "</s>" * s)
    assert "--clean" in make_study(tmp_path, cli, files=files, exit_code=2).messages
    assert "hold markup" in make_study(tmp_path, cli, "--no-clean", files=files).messages
    cleaned = make_study(tmp_path, cli, "--clean", files=files, name="cleaned")
    assert all(sorted(order) == [0, 1] for order in cleaned.orders())


def test_samples_without_a_readable_photo_are_passed_over(tmp_path, cli):
    files = write_systems(tmp_path, pool=6)
    rows = [json.loads(line) for line in files[0].read_text().splitlines()]
    write_lines(files[0], [{**rows[0], "image": str(files[0])}, *rows[1:]])
    study = make_study(tmp_path, cli, files=files)
    assert drawn(study) == {f"image-{n}" for n in range(1, 6)}
    assert "Passed over 1 sample" in study.messages
    assert "all 5 usable samples" in study.messages

    (tmp_path / "photo.png").unlink()
    refused = make_study(tmp_path, cli, files=files, name="none", exit_code=2)
    assert "No sample has a readable photo" in refused.messages
    assert not refused.folder.exists()


def test_files_without_photos_articles_or_ids(tmp_path, cli):
    files = write_systems(tmp_path, id=None, image=None, article=None)
    assert "no photo for 6 samples" in make_study(tmp_path, cli, files=files).messages
    refused = make_study(tmp_path, cli, "--hide-reference", files=files, name="b", exit_code=2)
    assert "nothing to judge by" in refused.messages


def test_the_files_are_joined_as_by_eval_and_what_was_read_is_said(tmp_path, cli):
    (tmp_path / "photos").mkdir()
    for n in range(6):
        Image.new("RGB", (10 + n, 10)).save(tmp_path / f"photos/p{n}.png")
    rows = [{"id": f"p{n}", "reference": f"Bridge {n} opens."} for n in range(6)]
    references = write_lines(tmp_path / "refs.jsonl", rows)
    files = [
        write_lines(
            tmp_path / f"{s}.jsonl", [{"id": f"p{n}", "caption": caption(s, n)} for n in ns]
        )
        for s, ns in enumerate([range(6), range(5, -1, -1)])
    ]
    options = ("--refs", references, "--images", tmp_path / "photos")
    study = make_study(tmp_path, cli, *options, files=files)
    assert study.messages.count(f"against 'reference' of {references}, paired by 'id'") == 2
    for screen in study.data()["screens"]:
        n = Image.open(BytesIO(b64decode(screen["photo"].split(",")[1]))).width - 10
        assert screen["references"] == [f"Bridge {n} opens."]
        assert set(screen["captions"]) == {caption(0, n), caption(1, n)}


def test_warnings_about_the_captions_come_before_anyone_rates(tmp_path, cli):
    files = write_systems(tmp_path, caption=lambda s, n: caption(s, n) if n else "")
    assert "1 empty prediction" in make_study(tmp_path, cli, files=files).messages


def test_a_study_is_never_overwritten(study, cli):
    before = {path: path.read_bytes() for path in study.folder.iterdir()}
    for name in ("study", "kestrel.jsonl"):
        assert "never" in make_study(study.folder.parent, cli, name=name, exit_code=2).messages
    assert {path: path.read_bytes() for path in study.folder.iterdir()} == before
    (study.folder.parent / "empty").mkdir()
    assert make_study(study.folder.parent, cli, name="empty").page().exists()


@pytest.mark.parametrize("count", [1, 6])
def test_two_to_five_systems(tmp_path, cli, count):
    files = write_systems(tmp_path, systems=1) * count
    assert "2 to 5 systems" in make_study(tmp_path, cli, files=files, exit_code=2).messages


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("[false_facts]", "[false_facts", "criteria.toml: not TOML"),
        ("[false_facts]", "[Rater]", "cannot be called 'Rater'"),
        ("[false_facts]", "[Informativeness]", "cannot be called 'Informativeness'"),
        ("better", "beter", "[false_facts]: unknown key 'beter'"),
        ("[0, 2]", "[2, 0]", "the lowest grade and then the highest"),
        ("[0, 2]", "[0, 1]", "grade 2 is not on the 'scale'"),
        ("[0, 2]", "[0, 100]", "at most 11 grades"),
        ('0 = "None", ', "", "what the scale's ends mean"),
        ('0 = "None"', 'low = "None"', "keyed by its grade"),
        ('question = "How', '# "How', "[false_facts]: 'question' is missing"),
    ],
)
def test_a_mistake_in_the_criteria_is_named(tmp_path, cli, write, old, new, reason):
    criteria = write("criteria.toml", CRITERIA.replace(old, new))
    refused = make_study(tmp_path, cli, "--criteria", criteria, exit_code=2)
    assert reason in refused.messages
    assert not refused.folder.exists()


def test_an_empty_table_keeps_a_default_criterion(tmp_path, cli, write):
    criteria = write("criteria.toml", f"[fluency]\n{CRITERIA}".encode("utf-8-sig"))
    stored = make_study(tmp_path, cli, "--criteria", criteria).key["criteria"]
    assert list(stored) == ["fluency", "informativeness", "false_facts"]
    assert stored["fluency"]["anchors"]["5"] == "Could be printed as it is"
