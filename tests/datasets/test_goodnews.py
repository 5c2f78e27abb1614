import gzip
import json

import pytest

from newscap_bench import load_dataset
from newscap_bench.datasets.corpora import size_warning
from newscap_bench.datasets.importers.goodnews import clean_caption
from tests.datasets.sources import write_images, write_json

ARTICLES = {
    "a": {
        "article": " Zoë won. ",
        "headline": {"main": "Vote"},
        "images": {"0": "\n<b>Zoë</b> &amp; Al.\n", "2": "A crowd.", "3": "[Credit]", "4": "Odd."},
    },
    "b": {"article": "Calm.", "headline": None, "abstract": None, "images": {"0": "A street."}},
    "c": {"article": "No images.", "images": {}},
}
SPLITS = {"a_0": "test", "a_2": "test", "a_3": "test", "b_0": "train", "z_0": "val"}


@pytest.fixture
def release(tmp_path):
    folder = tmp_path / "release"
    write_json(folder / "captioning_dataset.json", ARTICLES)
    write_json(folder / "img_splits.json", SPLITS)
    write_images(folder / "images", "a_0.jpg", "b_0.jpg")
    return folder


def test_import(imported, release, skipped_ids):
    report = imported("goodnews", release, "--name", "mine")
    split = load_dataset("mine")
    assert list(split.rows("id", "reference", "headline", "article", "article_id", "image")) == [
        ("a_0", "Zoë & Al.", "Vote", "Zoë won.", "a", str(release / "images" / "a_0.jpg")),
        ("a_2", "A crowd.", "Vote", "Zoë won.", "a", None),
    ]
    assert (split.corpus, split.column("has_face")) == ("goodnews", [None, None])
    assert load_dataset("mine", "train").column("headline") == [None]
    assert skipped_ids(report) == {
        ("a_3", "empty caption"),
        ("a_4", "not in the split file"),
        ("z_0", "in the split file only"),
    }
    assert sum(report["skipped"].values()) == 3
    assert "has 2 samples and GoodNews has 23,053" in report["notes"][0]
    assert "No image file was found for 1 sample" in report["notes"][1]


def test_the_papers_size_gets_no_warning():
    assert size_warning("goodnews", 23_053) is size_warning("nytimes800k", 21_537) is None


def test_images_change_a_split_only_on_request(imported, release, tmp_path, skipped_ids):
    with_images = imported("goodnews", release)["splits"]["test"]
    without = imported("goodnews", release, "--images", tmp_path, "--replace")["splits"]["test"]
    assert (with_images["missing_images"], without["missing_images"]) == (1, 2)
    assert with_images["content_hash"] == without["content_hash"]

    report = imported("goodnews", release, "--require-images", "--replace")
    assert load_dataset("goodnews").column("id") == ["a_0"]
    assert ("a_2", "no image, with --require-images") in skipped_ids(report)
    assert report["options"]["require_images"]


@pytest.mark.parametrize(
    "listing", ["a_2\r\n\r\nnew\r\n", '["a_2", "new"]', '{"id": "a_2"}\n{"id": "new"}\n']
)
def test_ids_narrow_the_import(listing, imported, release, tmp_path, skipped_ids):
    (tmp_path / "ids").write_text(listing)
    report = imported("goodnews", release, "--ids", tmp_path / "ids")
    assert load_dataset("goodnews").column("id") == ["a_2"]
    assert {
        ("a_0", "not listed in --ids"),
        ("new", "listed in --ids but not in the source"),
    } <= skipped_ids(report)


def test_split_names_one_for_all_but_never_overrules_a_split_file(imported, release, refused):
    imported("goodnews", release, "--split", "test")
    assert load_dataset("goodnews").column("id") == ["a_0", "a_2"]
    moved = (release / "img_splits.json").rename(release / "other.json")
    assert "--split test" in refused("goodnews", release)
    assert list(imported("goodnews", release, "--split-file", moved)["splits"]) == ["train", "test"]
    imported("goodnews", release, "--split", "validation")
    assert load_dataset("goodnews", "val").column("id") == ["a_0", "a_2", "a_4", "b_0"]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_however_the_file_is_saved(save, imported, release):
    expected = imported("goodnews", release)["splits"]
    path = release / "captioning_dataset.json"
    path.write_bytes(save(json.dumps(ARTICLES, indent=2, ensure_ascii=False)))
    assert imported("goodnews", path)["splits"] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(ARTICLES)[:-40], "cut short"),
        (json.dumps(ARTICLES) * 2, "not valid JSON"),
        ("", "the file is empty"),
        ('[{"id": 1}]', "expected GoodNews' object of articles by id"),
        (json.dumps(SPLITS), "article 'a_0': expected an object with 'images'"),
        ('{"a": {"images": {"0": "Text."}}}', "article 'a': the field 'article' is missing"),
        ('{"a": {"article": "", "images": ["Text."]}}', "'images' must be an object"),
        ('{"a": {"article": "", "images": {"0": "A.", "0": "B."}}}', "a key is repeated"),
        pytest.param('{"a": ' + "[" * 100_000, "nested deeper", id="deep"),
        ("{}", "no samples to store"),
    ],
)
def test_a_wrong_file_changes_nothing(text, message, release, refused):
    (release / "captioning_dataset.json").write_text(text)
    assert message in refused("goodnews", release)


def test_an_id_cannot_reach_outside_the_image_folder(imported, tmp_path):
    write_images(tmp_path, "a_0.jpg")
    (tmp_path / "images").mkdir()
    corpus = write_json(tmp_path / "caption.json", {"../a": ARTICLES["b"]})
    imported("goodnews", corpus, "--split", "test")
    assert load_dataset("goodnews").column("image") == [None]


@pytest.mark.parametrize(
    ("raw", "clean"),
    [
        ("AT&T's chief, at Q&A", "AT&T's chief, at Q&A"),
        ("Ages <5 and x < y", "Ages <5 and x < y"),
        ('See <a href="x">this</a>&#8217;s [one] end [two', "See this’s  end [two"),
        ("Odd <![ mark ]> here", "Odd <!> here"),
    ],
)
def test_clean_caption(raw, clean):
    assert clean_caption(raw) == clean
