"""--ids, --shared-ids and --images."""

import pytest

from newscap_bench import NewscapError, compare, evaluate
from tests.records.reading import KEYS, REFS, SAMPLES, gathered
from tests.scoring.captions import FAST

ROWS = [{"id": key, "caption": p, "reference": r} for key, p, r in SAMPLES]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ids.txt", "101\r\n\r\n103\r\n"),
        ("ids.json", "[101, 103]"),
        ("ids.csv", "Image ID;why\n101;a\n103;b\n"),
        ("ids.csv", "id\n101\n103\n"),
        ("rival.jsonl", ROWS[::2]),
    ],
)
@pytest.mark.parametrize("references", [None, REFS])
def test_only_the_listed_samples_are_scored(write, name, content, references):
    result = evaluate(ROWS, references, ids=write(name, content), metrics=FAST)
    alone = evaluate(ROWS[::2], metrics=FAST)
    assert (result.scores, result.signature) == (alone.scores, alone.signature)
    assert "Scored on 2 of the 3 samples" in result.notes[0]


def test_listed_ids_must_be_known_and_predicted():
    assert len(gathered(ROWS[:1], REFS, ids=[101])[0]) == 1
    with pytest.raises(NewscapError, match="--ids lists 1 id that references lacks: '999'"):
        gathered(ROWS, REFS, ids=[101, 999])
    with pytest.raises(NewscapError, match="1 of 2 ids missing"):
        gathered(ROWS[:1], REFS, ids=KEYS[:2])


@pytest.mark.parametrize("references", [None, REFS])
def test_a_partial_file_is_compared_on_the_shared_samples(references):
    systems = [ROWS, [row | {"caption": "A crowd."} for row in ROWS[:0:-1]]]
    with pytest.raises(NewscapError, match="--shared-ids"):
        compare(systems, references, metrics=FAST)
    first, second = compare(systems, references, metrics=FAST, shared_ids=True).systems
    assert (first.scores, second.n) == (evaluate(ROWS[1:], metrics=FAST).scores, 2)
    assert "the 2 samples that every system has" in first.notes[0]


def test_images_are_found_by_name_or_by_id(write, tmp_path):
    files = [write(f"photos/{name}", b"") for name in ("101.JPG", "ferry.png", "103.txt")]
    rows = [ROWS[0], ROWS[1] | {"image": "/elsewhere/ferry.jpg"}, ROWS[2]]
    samples, notes = gathered(rows, images=tmp_path / "photos")
    assert [sample.image for sample in samples] == [*map(str, files[:2]), None]
    assert "no image for 1 of 3 samples" in notes

    write("photos/val/101.jpg", b"")
    with pytest.raises(NewscapError, match="item 1: its image could be any of"):
        gathered(rows, images=tmp_path / "photos")


def test_a_link_out_of_the_images_folder_is_refused(write, tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "101.jpg").symlink_to(write("private.txt", "Secret."))
    with pytest.raises(NewscapError, match=r"is a link to .*private\.txt"):
        gathered(ROWS, images=tmp_path / "photos")
