import csv
import gzip
import json

import pytest

from tests.leaderboard.world import (
    GOOD,
    POOR,
    REFERENCES,
    SECRET,
    contents,
    read_lines,
    write_lines,
)

WITH_EVERYTHING = [
    {**reference, **prediction, "article": f"The {SECRET} left."}
    for reference, prediction in zip(REFERENCES, GOOD, strict=True)
]
RECORDED = {
    "model": "org/small-vlm",
    "revision": "5f0e1a",
    "prompt_hash": "0123456789abcdef",
    "prompt_settings": {"name": "vacnic-1", "image": True},
    "decoding": {"max_new_tokens": 50, "temperature": 0.0},
}


def metadata(clone, name):
    return json.loads((clone.board / "submissions" / name / "submission.json").read_bytes())


def as_csv(path):
    with path.open("w", encoding="utf-16", newline="") as file:
        rows = [(row["id"], row["caption"]) for row in GOOD]
        csv.writer(file, delimiter=";").writerows([("Image ID", "Prediction"), *rows])


FORMATS = {
    "everything.jsonl": lambda path: write_lines(path, WITH_EVERYTHING[::-1]),
    "excel.csv": as_csv,
    "keyed.json.gz": lambda path: path.write_bytes(
        gzip.compress(json.dumps({row["id"]: row["caption"] for row in GOOD}).encode())
    ),
    "coco.json": lambda path: path.write_text(
        json.dumps([{"image_id": row["id"], "caption": row["caption"]} for row in GOOD])
    ),
    # Here `caption` is a reference, and appending has repeated every row.
    "tell.jsonl": lambda path: write_lines(
        path,
        [
            {
                "image_path": f"images/{row['id']}.jpg",
                "generation": row["caption"],
                "caption": row["reference"],
                "raw_caption": row["reference"],
            }
            for row in WITH_EVERYTHING * 2
        ],
    ),
}


@pytest.mark.parametrize("name", FORMATS)
def test_only_ids_and_captions_are_kept_from_any_format(blank, name):
    FORMATS[name](blank.folder / name)
    done = blank.run("submit", blank.folder / name, "--board", "goodnews", "--name", "Mine")
    folder = blank.board / "submissions" / "mine"
    assert done.stdout == f"{folder}\n"
    assert read_lines(folder / "predictions.jsonl") == GOOD
    assert SECRET.encode() not in b"".join(contents(blank.root).values())


def test_an_images_name_outranks_a_row_counter_where_the_references_are_at_hand(blank):
    rows = [{**row, "id": n, "image": f"images/{row['id']}.jpg"} for n, row in enumerate(GOOD)]
    blank.submit(rows, "Mine", private=True)
    assert read_lines(blank.board / "submissions/mine/predictions.jsonl") == GOOD


def test_the_flags_for_reading_a_file_apply(blank):
    rows = [{"key": row["id"], "said": f"<s>{row['caption']}</s>"} for row in GOOD]
    blank.submit(rows, "Mine", "--id-field", "key", "--prediction-field", "said", "--clean")
    assert read_lines(blank.board / "submissions/mine/predictions.jsonl") == GOOD


def test_predictions_from_standard_input(blank):
    text = "".join(json.dumps(row) + "\n" for row in GOOD)
    blank.run("submit", "-", "--board", "goodnews", "--name", "Mine", stdin=text)
    assert read_lines(blank.board / "submissions/mine/predictions.jsonl") == GOOD


def test_the_metadata(blank):
    blank.submit(
        GOOD,
        " My   system ",
        *("--paper", "https://example.org/paper", "--code", "http://example.org/code"),
        *("--backbone", "BART", "--extra-data", "", "--extra-models", "OpenNRE"),
    )
    assert metadata(blank, "my-system") == {
        "format_version": 2,
        "system": "My system",
        "paper": "https://example.org/paper",
        "code": "http://example.org/code",
        "backbone": "BART",
        "extra_data": None,
        "extra_models": "OpenNRE",
        "face_policy": "unstated",
        "upper_bound": False,
        **dict.fromkeys(("training", *RECORDED)),
    }


def test_what_predict_recorded_is_carried_over_and_shown(blank):
    rows = [{**row, **RECORDED, "raw": f"A {SECRET}."} for row in GOOD]
    rows[3] = {"id": rows[3]["id"], "caption": "", "skipped": "its image file is missing"}
    blank.submit(rows, "Mine", "--zero-shot")
    assert metadata(blank, "mine").items() >= {**RECORDED, "training": "zero-shot"}.items()
    blank.run("build")
    assert "| zero-shot; model org/small-vlm; prompt 0123456789abcdef |" in blank.readme
    assert SECRET.encode() not in b"".join(contents(blank.root).values())


@pytest.mark.parametrize("field", RECORDED)
def test_lines_of_two_systems_are_refused(blank, field):
    rows = [{**row, **RECORDED} for row in GOOD]
    rows[-1][field] = "another"
    assert f"its lines give {field!r} as" in blank.submit(rows, "Mine", exit_code=2).stderr


def test_the_lines_say_how_a_system_was_trained_and_a_local_path_stays_private(blank):
    rows = [{**row, "training": "fine-tuned", "model": "/home/me/runs/best/"} for row in GOOD]
    assert "says 'zero-shot'" in blank.submit(rows, "Mine", "--zero-shot", exit_code=2).stderr
    blank.submit(rows, "Mine")
    assert metadata(blank, "mine").items() >= {"training": "fine-tuned", "model": "best"}.items()


@pytest.mark.parametrize(("label", "policy"), [(None, "none"), ("Caption-gated", "caption-gated")])
def test_the_face_policy_comes_from_the_predictions_and_cannot_be_overruled(blank, label, policy):
    rows = [{**row, "face_policy": label} for row in GOOD]
    refused = blank.submit(rows, "Mine", "--face-policy", "detected", exit_code=2)
    assert "one policy" in refused.stderr
    blank.submit(rows, "Mine")
    assert metadata(blank, "mine")["face_policy"] == policy


@pytest.mark.parametrize("name", ["../../out", "/tmp/x", "..", "a\\b:c", "NUL", "图像", "x" * 120])
def test_a_name_never_becomes_a_path(blank, name):
    before = contents(blank.root.parent)
    blank.submit(GOOD, name)
    (folder,) = (blank.board / "submissions").iterdir()
    assert folder.name.replace("-", "").isalnum()
    assert folder.name != "nul"
    assert metadata(blank, folder.name)["system"] == name
    assert len(contents(blank.root.parent)) == len(before) + 2


def test_an_earlier_submission_is_replaced_only_on_request_and_only_by_its_namesake(blank):
    blank.submit(GOOD, "Tell")
    blank.submit(POOR, "Tell+", "--replace")
    assert "--replace" in blank.submit(POOR, "tell", exit_code=2).stderr
    assert read_lines(blank.board / "submissions/tell/predictions.jsonl") == GOOD
    blank.submit(POOR, "Tell", "--replace")
    assert read_lines(blank.board / "submissions/tell/predictions.jsonl") == POOR
    assert len(list((blank.board / "submissions").iterdir())) == 2


def test_replacing_keeps_what_is_not_given_again_and_says_so(blank):
    links = ("--code", "https://example.org/code", "--paper", "https://example.org/paper")
    blank.submit([{**row, **RECORDED} for row in GOOD], "Mine", *links, "--fine-tuned")
    said = blank.submit(POOR, "Mine", "--replace", "--paper", "", "--backbone", "BART").stderr
    expected = {"code": links[1], "paper": None, "backbone": "BART", "training": "fine-tuned"}
    assert metadata(blank, "mine").items() >= {**expected, "model": None}.items()
    assert f"Kept from the earlier submission: code '{links[1]}'" in said
    assert "These lines give no model" in said


def test_a_submission_holds_only_what_describes_the_system(blank):
    labels = {
        "model": "api:../../clients/acme/ckpt-9",
        "decoding": {"temperature": 0.5, "user": "acme", "api_key": "sk-acme"},
    }
    blank.submit([{**row, **labels} for row in GOOD], "Mine")
    assert b"acme" not in b"".join(contents(blank.root).values())
    card = metadata(blank, "mine")
    assert card["model"].endswith("ckpt-9")
    assert card["decoding"] == {"temperature": 0.5, "other_fields": ["api_key", "user"]}


def test_what_was_read_and_evals_warnings_are_shown_without_a_reference(blank):
    said = blank.submit([*GOOD[:-1], {**GOOD[-1], "caption": ""}], "Mine", private=True).stderr
    assert "preds.jsonl" in said and "Angela Merkel boards a train" in said
    assert "warning: 1 empty prediction ('a5_1')" in said
    assert SECRET not in said


LEAKS = [{"id": row["id"], "caption": row["reference"].upper()} for row in REFERENCES]
BAD_LINKS = [
    "javascript:alert(1)",
    "java\tscript://example.org/",
    "data:text/html,x",
    "file:///tmp/x",
    "//example.org",
    "../paper.pdf",
    "https://",
    "https://example.org@example.com/",
    "https://example.org\\.example.com/",
    "https://[",
]


@pytest.mark.parametrize(
    ("rows", "options", "reason"),
    [
        ([{"caption": "A crowd."}], (), "no id"),
        ([*GOOD, POOR[0]], (), "different caption for the id 'a0_0'"),
        ([{"id": n, "caption": "x" * 5000} for n in range(4001)], (), "limit of 20,000,000"),
        ([{**row, "reference": row["caption"]} for row in LEAKS], (), "must not be published"),
        (GOOD, ("--upper-bound",), "give them away"),
        ([{**row, "upper_bound": True} for row in GOOD], (), "give them away"),
        (GOOD, ("--name", "x" * 121), "up to 120"),
        (GOOD, ("--name", " "), "'system' must be"),
        (GOOD, ("--name", "\x1b[2Jcleared"), "control characters"),
        (GOOD, ("--backbone", "a\u202eb"), "control characters"),
        (GOOD, ("--board", "../goodnews"), "Choose from goodnews, nytimes800k, demo"),
        *((GOOD, ("--paper", link), "http:// or https://") for link in BAD_LINKS),
    ],
)
def test_a_refused_submission_writes_nothing(blank, rows, options, reason):
    before = contents(blank.root)
    refused = blank.submit(rows, "Mine", *options, exit_code=2)
    assert reason in refused.stderr
    assert "\x1b" not in refused.output
    assert contents(blank.root) == before


def test_the_references_themselves_are_refused(blank):
    refused = blank.submit(LEAKS, "Mine", private=True, exit_code=2)
    assert "12 of 12 captions equal their references" in refused.stderr


def test_a_pinned_board_checks_the_ids_without_its_references(blank):
    assert "will be checked when" in blank.submit(GOOD, "Early").stderr
    blank.run("pin", "goodnews", private=True)
    assert "11 ids" in blank.submit(GOOD[1:], "Mine", exit_code=2).stderr
    renamed = [{**GOOD[0], "id": "other"}, *GOOD[1:]]
    assert "not the board's" in blank.submit(renamed, "Mine", exit_code=2).stderr
    for rows, named in ((renamed, "1 unknown id ('other')"), (GOOD[1:], "'a0_0'")):
        said = blank.submit(rows, "Mine", private=True, exit_code=2).stderr
        assert named in said and SECRET not in said
    blank.submit(GOOD, "Mine")


@pytest.mark.parametrize(
    ("board", "form", "count", "reason"),
    [
        ("goodnews", "wiki-{}", 31, "it has 31 ids, and that has about 23,053; its ids ('wiki-0'"),
        ("goodnews", "{:024x}_0", 1000, "it has 1,000 ids"),
        ("goodnews", "{}", 23_053, "are not the article's id"),
        ("nytimes800k", "{:024x}_0", 23_053, "are not the image's hash"),
    ],
)
def test_an_unpinned_board_refuses_what_cannot_be_its_test_set(
    unpinned, board, form, count, reason
):
    rows = [{"id": form.format(n), "caption": "A crowd."} for n in range(count)]
    assert reason in unpinned.submit(rows, "Mine", board=board, exit_code=2).stderr
    assert not (unpinned.root / board / "submissions").exists()


def test_an_unpinned_board_takes_a_copy_of_another_size_with_a_note(unpinned):
    rows = [{"id": f"{n:024x}_0", "caption": "A crowd."} for n in range(23_053 + 162)]
    assert "where VACNIC's test split has 23,053" in unpinned.submit(rows, "Mine").stderr


def test_a_wrong_copy_of_the_references_does_not_stop_a_submitter(blank):
    blank.run("pin", "goodnews", private=True)
    write_lines(blank.private / "goodnews.jsonl", REFERENCES[1:])
    assert "is not the copy" in blank.submit(GOOD, "Mine", private=True).stderr


def test_a_folder_without_boards(cli, tmp_path):
    assert "--root" in cli("leaderboard", "check", "--root", tmp_path / "x", exit_code=2).stderr
