"""Archives written by the tests themselves. test_mongodb.py repeats this with the real tools."""

import gzip
import tracemalloc

import bson
import pytest

from newscap_bench import load_dataset
from newscap_bench.datasets.importers.mongodb import public_name, read_archive
from newscap_bench.datasets.sample import context_of
from tests.datasets import sources
from tests.datasets.sources import archive_bytes, goodnews_dump, nytimes_dump, vector


@pytest.fixture
def archive(tmp_path):
    def write(database, collections):
        path = tmp_path / f"{database}.gz"
        path.write_bytes(gzip.compress(archive_bytes(database, collections), 1))
        return path

    return write


def test_goodnews(imported, archive, tmp_path, skipped_ids):
    path = archive("goodnews", goodnews_dump())
    images = sources.write_images(tmp_path / "goodnews" / "images_processed", "a_0.jpg")
    report = imported("goodnews", path)

    named, nameless = load_dataset("goodnews")
    assert (named.id, named.reference, named.article_id) == ("a_0", "Zoë Marsh in Lyon.", "a")
    assert (named.headline, named.article) == ("Vote in Lyon", "Zoë Marsh won.")
    assert named.fields == {"article_url": "https://example.org/a"}
    assert (named.image, nameless.image) == (str(images / "a_0.jpg"), None)
    assert named.reference_mentions == (("Zoë Marsh", "PERSON"), ("Lyon", "GPE"))
    assert context_of(named, len).text == "Vote in Lyon\n\nZoë Marsh won."
    assert named.article_mentions == (("Lyon", "GPE"), ("Zoë Marsh", "PERSON"))
    # The most confident face comes first, and a caption without a name keeps its faces.
    assert named.faces.tolist() == [vector(2), vector(1)]
    assert (nameless.reference_mentions, nameless.faces.tolist()) == ((), [vector(3)])
    assert load_dataset("goodnews", "train").column("has_face") == [False]
    assert (report["face_model"], report["face_width"]) == ("facenet", 512)
    assert skipped_ids(report) == {
        ("b_1", "empty caption"),
        ("b_7", "no caption in its article"),
        ("gone_0", "no such article"),
    }
    assert not list((tmp_path / "home").rglob("*.sqlite"))


def test_nytimes(imported, archive, skipped_ids):
    report = imported("nytimes800k", archive("nytimes", nytimes_dump()))
    top, twice = load_dataset("nytimes800k")
    assert (top.id, top.reference, top.image_position) == ("top", "The mayor.", 0)
    assert (top.article, top.faces.tolist()) == ("Ida Berg spoke.\nOslo listened.", [vector(4)])
    assert [section is None for section in top.sections] == [True, False, True, False, True]
    assert context_of(top, len) == (
        "A Speech\nIda Berg spoke.\nOslo listened.",
        (("Ida Berg", "PERSON"), ("Oslo", "GPE")),
    )
    assert (twice.reference, twice.article_id, twice.headline) == ("The last one.", "n2", None)
    assert top.fields == {"pub_date": "2019-06-01T00:00:00"}
    assert load_dataset("nytimes800k", "val").column("id") == ["top"]
    assert skipped_ids(report) == {
        ("blank", "empty caption"),
        ("twice", "the image appears again later in its split"),
        ("old", "its article is in no split"),
    }
    assert "NYTimes800k has 21,537 in VACNIC's code" in report["notes"][0]


@pytest.mark.parametrize(
    ("kind", "database", "dump"),
    [("goodnews", "goodnews", goodnews_dump), ("nytimes800k", "renamed", nytimes_dump)],
)
def test_export_loses_nothing(kind, database, dump, cli, imported, archive, tmp_path):
    first = imported(kind, archive(database, dump()))
    cli("data", "export", kind, "--split", "all", "-o", tmp_path / "copy.jsonl")
    second = imported("jsonl", tmp_path / "copy.jsonl")
    assert (second["splits"], second["face_model"]) == (first["splits"], "facenet")


def test_rarer_bson_types(imported, archive):
    dump = nytimes_dump()
    dump["articles"][0] |= {
        "_id": bson.ObjectId("f" * 24),
        "image_positions": [bson.Int64(1)],
        "pub_date": bson.DatetimeMS(2**60),
    }
    dump["articles"][1]["split"] = "train"
    imported("nytimes800k", archive("nytimes", dump))
    assert list(load_dataset("nytimes800k").rows("article_id", "image_position")) == [("f" * 24, 1)]


def test_a_huge_collection_is_not_held_in_memory(tmp_path):
    path = tmp_path / "large.archive"
    objects = [{"_id": n, "features": bytes(100_000)} for n in range(200)]
    blocks = [("objects", objects), ("articles", [{"_id": "a"}]), ("articles", []), ("objects", [])]
    start = sources.archive_start("db", ["articles", "objects"])
    path.write_bytes(start + b"".join(sources.archive_block("db", *block) for block in blocks))
    tracemalloc.start()
    try:
        assert len(list(read_archive(path, ["articles"], lambda catalogue: "db"))) == 1
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 10
    finally:
        tracemalloc.stop()


def test_an_archive_cut_anywhere_changes_nothing(refused, tmp_path):
    data = archive_bytes("nytimes", {"articles": nytimes_dump()["articles"]})
    last_block = len(sources.archive_block("nytimes", "articles", []))
    packed = gzip.compress(data)
    flipped = packed[:-6] + bytes([packed[-6] ^ 1]) + packed[-5:]
    cuts = [data[:size] for size in (4, 6, 30, 200, len(data) // 2, -last_block, -4, -1)]
    for content in [*cuts, packed[:12], packed[: len(packed) // 2], packed[:-1], flipped]:
        (tmp_path / "cut.gz").write_bytes(content)
        assert "cut short or damaged" in refused("nytimes800k", tmp_path / "cut.gz")


def test_the_wrong_file_changes_nothing(refused, archive, tmp_path):
    goodnews, nytimes = archive("goodnews", goodnews_dump()), archive("nytimes", nytimes_dump())
    assert "It holds 'nytimes.articles'" in refused("goodnews", nytimes)
    assert "not Transform and Tell's NYTimes800k" in refused("nytimes800k", goodnews)
    assert "Import it as goodnews or nytimes800k" in refused("jsonl", goodnews)
    assert "not an archive" in refused("nytimes800k", sources.write_json(tmp_path / "x.json", {}))


@pytest.mark.parametrize(
    ("collection", "field"),
    [
        ("splits", "split"),
        ("splits", "article_id"),
        ("articles", "context"),
        ("articles", "images"),
    ],
)
def test_a_missing_field_changes_nothing(collection, field, refused, archive):
    dump = goodnews_dump()
    key = dump[collection][0]["_id"]
    del dump[collection][0][field]
    error = refused("goodnews", archive("goodnews", dump))
    assert f"{collection}, {key!r}: the field {field!r} is missing" in error


def test_a_position_outside_its_article_changes_nothing(refused, archive):
    dump = nytimes_dump()
    dump["articles"][0]["image_positions"] = [-1]
    assert "'n2': 'image_positions' has -1" in refused("nytimes800k", archive("nytimes", dump))


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("mongodb://me:secret@one:1,[::1]:2/news", "mongodb://one:1,[::1]:2/news"),
        ("mongodb://one/?tlsCertificateKeyFilePassword=secret", "mongodb://one/"),
        ("mongodb://me:se@cret@one", "the address"),
        ("mongodb://me:12/secret@one", "the address"),
        ("mongodb://me:12?secret@one", "the address"),
        ("mongodb://me:secret", "the address"),
        ("mongodb:/me:secret@one", "the address"),
    ],
)
def test_an_address_is_shown_without_its_password(address, shown):
    assert public_name(address) == shown
