import pytest

from newscap_bench import load_dataset
from newscap_bench.datasets.lookup import load_references
from tests.datasets.sources import write_images, write_json


def record(key, **fields):
    paths = {"image_path": f"./bbc/images/{key}.jpg", "article_path": f"./bbc/{key}.txt"}
    about = {"source": "bbc", "topic": "world"}
    return {"id": key, "caption": f"Caption {key}", **about, **paths, **fields}


def test_import(imported, tmp_path, skipped_ids):
    write_json(tmp_path / "train.json", [record(1), record(2, caption="")])
    write_json(tmp_path / "test.json", [record(3), record(4)])
    write_images(tmp_path / "bbc" / "images", "3.jpg")
    (tmp_path / "bbc" / "3.txt").write_bytes("\ufeffCafé.\r\nOpen.\r\n".encode())
    report = imported("visualnews", tmp_path)
    assert list(load_dataset("visualnews").rows("id", "reference", "article", "image")) == [
        ("3", "Caption 3", "Café.\nOpen.", str(tmp_path / "bbc" / "images" / "3.jpg")),
        ("4", "Caption 4", "", None),
    ]
    assert load_dataset("visualnews", "train").column("id") == ["1"]
    assert load_dataset("visualnews").column("fields")[0] == {"source": "bbc", "topic": "world"}
    assert skipped_ids(report) == {("2", "empty caption")}
    assert "The article is missing or empty for 2 samples." in report["notes"]


def test_data_json_needs_a_split(imported, refused, tmp_path):
    path = write_json(tmp_path / "data.json", [record(1)])
    assert "--split test" in refused("visualnews", path)
    assert list(imported("visualnews", tmp_path, "--split", "val")["splits"]) == ["val"]


@pytest.mark.parametrize("name", ["dev.json", "val_data.json", "dev_gnew.json"])
def test_split_files_may_lie_above_the_download(name, imported, tmp_path):
    write_json(tmp_path / name, [record(1)])
    write_json(tmp_path / "origin" / "data.json", [record(1), record(2)])
    write_images(tmp_path / "origin" / "bbc" / "images", "1.jpg")
    (tmp_path / "origin" / "bbc" / "1.txt").write_text("Body.")
    assert list(imported("visualnews", tmp_path)["splits"]) == ["val"]
    (sample,) = load_dataset("visualnews", "val")
    assert (sample.article, sample.image) == ("Body.", str(tmp_path / "origin/bbc/images/1.jpg"))


def test_data_json_is_split_by_lists_of_ids(imported, refused, tmp_path, skipped_ids):
    write_json(tmp_path / "origin" / "data.json", [record(n) for n in range(5)])
    train, test = write_json(tmp_path / "a.json", [record(0), record(3)]), tmp_path / "b.txt"
    test.write_text("4\n1\n9\n")
    arguments = ("visualnews", tmp_path, "--train-ids", train, "--test-ids", test)
    report = imported(*arguments)
    assert load_dataset("visualnews", "train").column("id") == ["0", "3"]
    assert load_dataset("visualnews").column("id") == ["1", "4"]
    assert skipped_ids(report) == {
        ("2", "in none of the lists of ids"),
        ("9", "listed in --test-ids but not in the source"),
    }
    test.write_text("bbc_1\n")
    assert "It lists 'bbc_1', while the source has '1'" in refused(*arguments)
    test.write_text("1\n3\n")
    assert "both list '3'" in refused(*arguments)
    assert "not by both" in refused(*arguments, "--split-seed", 0)
    assert "is for visualnews" in refused("jsonl", train, "--split-seed", 0)


def test_data_json_is_split_by_a_seed(cli, imported, tmp_path):
    records = [record(n, article_path=f"{n // 2}.txt") for n in range(80)]

    def hashes(records, seed):
        path = write_json(tmp_path / "data.json", records)
        splits = imported("visualnews", path, "--split-seed", seed, "--replace")["splits"]
        assert [split["samples"] for split in splits.values()] == [72, 4, 4]
        return [split["content_hash"] for split in splits.values()]

    assert hashes(records, 1) != hashes(records[::-1], 0) == hashes(records, 0)
    assert len(set(load_dataset("visualnews").column("article_id"))) == 2
    assert "not the published ones" in cli("data", "info", "visualnews").stderr
    assert "--split-seed 0" in load_references(load_dataset("visualnews")).notes[0]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([record(1), {"id": 2, "caption": "Text"}], "item 2: the field 'article_path' is missing"),
        ([record(1, article_path="bbc/../../notes.txt")], "leaves the corpus's folder"),
        ([record(1, image_path="C:\\photo.jpg")], "leaves the corpus's folder"),
        ([record(1), record(1)], "id '1': this id occurs twice"),
        ({"a": {}}, "expected VisualNews' list of records"),
    ],
)
def test_bad_records_change_nothing(document, message, refused, tmp_path):
    assert message in refused("visualnews", write_json(tmp_path / "test.json", document))
