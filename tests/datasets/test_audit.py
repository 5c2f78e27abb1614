import json

import pytest

from tests.datasets import sources
from tests.datasets.sources import mentions, row, write_images, write_lines

ANN, OSLO, MONDAY = ("Ann", "PERSON"), ("Oslo", "GPE"), ("Monday", "DATE")


@pytest.fixture
def audited(cli, imported, tmp_path):
    def run(*rows):
        imported("jsonl", write_lines(tmp_path / "news.jsonl", rows))
        return json.loads(cli("data", "audit", "news", "--format=json").stdout)

    return run


def annotated(key, split, reference, article, has_face, *entities, **fields):
    texts = {"reference": reference, "article": article, "reference_entities": mentions(*entities)}
    return row(key, split, has_face=has_face, **texts, **fields)


def test_a_case_counted_by_hand(audited, tmp_path):
    write_images(tmp_path, "one.jpg", "two.jpg")  # Of equal size.
    (tmp_path / "copy.jpg").write_bytes((tmp_path / "one.jpg").read_bytes())
    shared, other = "Ann went to Oslo.", "Annual report."
    report = audited(
        annotated("t", "train", "A  crowd.", shared, False, image="one.jpg"),
        annotated("a", "test", "Ann in Oslo on Monday.", shared, True, ANN, OSLO, MONDAY),
        annotated("b", "test", "A crowd.", shared, True, image="copy.jpg"),
        annotated("c", "test", "Ann waves.", other, False, ANN, image="two.jpg"),
        annotated("d", "test", "Rain in Oslo.", other, False, OSLO, headline=None),
        annotated("e", "test", "Ann sits down.", other, None, ANN),
    )
    assert report["entity_sources"] == ["stored"]
    assert report["splits"]["test"] == {
        "images": 5,
        "article_words": 3,
        "caption_words": 3,
        "captions_with_entities": 80,
        "captions_with_names": 60,
        "images_with_faces": 50,
        "unknown_faces": 1,
        "entities_in_article": pytest.approx(100 * 2 / 6),
        "detected": {"face_name": 25, "noface_noname": 25, "face_noname": 25, "noface_name": 25},
        "caption_gated": {
            "face_name": 25,
            "noface_noname": 50,
            "face_noname": 0,
            "noface_name": 25,
        },
    }
    everything = report["splits"]["all"]
    assert (everything["images"], everything["article_words"]) == (6, 3)
    assert everything["detected"]["noface_noname"] == 40
    assert report["shared"] == [
        {"split": "test", "other": "train", "samples": 5, "articles": 2, "captions": 1, "images": 1}
    ]


def test_the_recogniser_fills_in_and_the_unknown_stays_unknown(audited):
    report = audited(
        row("a", reference="Angela Merkel spoke in Berlin.", article="Angela Merkel spoke."),
        annotated("a", "train", "A crowd.", "Calm.", None),
    )
    test = report["splits"]["test"]
    assert report["entity_sources"] == ["en_core_web_lg-3.8.0", "stored"]
    assert (test["captions_with_names"], test["entities_in_article"]) == (100, 50)
    assert test["images_with_faces"] is test["detected"]["face_name"] is None
    assert report["shared"][0]["images"] is None


def test_a_papers_corpus_is_shown_beside_the_published_figures(cli, imported, tmp_path):
    (tmp_path / "dump").write_bytes(sources.archive_bytes("nytimes", sources.nytimes_dump()))
    imported("nytimes800k", tmp_path / "dump", "--name", "mine")
    lines = cli("data", "audit", "mine", "--format=csv").stdout.splitlines()
    assert lines[:2] == ["Statistic,val,test,all,published", "Images,1,2,3,792971"]
    assert "published,all,56.91,32.05,0.0,11.04" in lines
    assert lines[-1] == "test,val,2,0,0,1"  # One image id is in both, though its file is missing.
