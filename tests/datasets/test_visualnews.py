import pytest

from newscap_bench import load_dataset
from tests.datasets.sources import write_images, write_json


def record(key, **fields):
    paths = {"image_path": f"./bbc/images/{key}.jpg", "article_path": f"./bbc/{key}.txt"}
    return {"id": key, "caption": f"Caption {key}", "source": "bbc", **paths, **fields}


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
    assert skipped_ids(report) == {("2", "empty caption")}
    assert "The article is missing or empty for 2 samples." in report["notes"]


def test_data_json_needs_a_split(imported, refused, tmp_path):
    path = write_json(tmp_path / "data.json", [record(1)])
    assert "--split test" in refused("visualnews", path)
    assert list(imported("visualnews", tmp_path, "--split", "val")["splits"]) == ["val"]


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
