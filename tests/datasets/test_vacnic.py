"""VACNIC's processed files, alone and beside a dump."""

import json
import shutil

import numpy as np
import pytest

from newscap_bench import load_dataset
from newscap_bench.datasets.lookup import load_references
from newscap_bench.datasets.sample import Prepared
from newscap_bench.scoring.measurement import MentionPair, subset_of
from tests.datasets.sources import (
    archive_bytes,
    goodnews_dump,
    nytimes_dump,
    write_images,
    write_json,
)

RETRIEVED = "test_dict_newsmep_ent_clip8sent_contras_name_pos.json"
LISTS = {"ner_cap": ["zoë marsh", "2"], "names_cap": ["zoë marsh"], "org_cap": [], "gpe_cap": ["x"]}


def record(caption, names=(), **changes):
    return {
        "caption": caption,
        "names": list(names),
        "names_art": ["Marsh", "Zoë Marsh", "Marsh"],
        "face_emb_dir": "/their/machine.npy" if names else [],
        "sents_byclip": f"Retrieved for {caption}",
        **changes,
    }


RECORDS = {"a_2": record("A big crowd."), "a_0": record("Zoë Marsh in Lyon.", ["Zoë Marsh"])}


@pytest.fixture
def folder(tmp_path):
    return write_json(tmp_path / "download" / "GoodNews" / RETRIEVED, RECORDS).parent


def test_one_file_gives_references_subsets_and_text(imported, folder):
    report = imported("goodnews", folder.parent)
    split = load_dataset("goodnews")
    assert list(split.rows("id", "reference", "article", "has_face", "faces")) == [
        ("a_2", "A big crowd.", "Retrieved for A big crowd.", False, None),
        ("a_0", "Zoë Marsh in Lyon.", "Retrieved for Zoë Marsh in Lyon.", True, None),
    ]
    names = ("Zoë Marsh",), ("Marsh", "Zoë Marsh", "Marsh")
    assert split[1].prepared == Prepared(split[1].article, *names, True, True, None)
    assert (split.corpus, split.dataset.gated_faces, split.dataset.retrieved_sentences) == (
        "goodnews",
        True,
        8,
    )
    assert "2 samples is only the sentences that VACNIC retrieved" in " ".join(report["notes"])


def test_side_files_are_read_and_an_export_keeps_them_all(cli, imported, folder, tmp_path):
    write_json(folder / "test_dict_capent.json", dict.fromkeys(RECORDS, LISTS))
    write_json(folder / "test_dict_raw.json", dict.fromkeys(RECORDS, record("", ["Someone"])))
    write_images(folder / "goodnews" / "images_processed", "a_0.jpg")
    write_images(folder / "goodnews" / "articles_full", "a_0.txt", "a_2.txt")
    np.save(write_images(folder / "goodnews" / "faces") / "a_0.npy", np.ones((2, 3)))
    report = imported("goodnews", folder)
    crowd, portrait = load_dataset("goodnews")
    assert (portrait.article, portrait.faces.shape) == ("the pixels of a_0.txt", (2, 3))
    assert portrait.image == str(folder / "goodnews" / "images_processed" / "a_0.jpg")
    assert crowd.prepared.has_face is crowd.prepared.has_name is True
    assert crowd.prepared.caption_names == ()
    assert [tuple(mention) for mention in portrait.prepared.listed_mentions] == [
        ("zoë marsh", "all"),
        ("2", "all"),
        ("zoë marsh", "PERSON"),
        ("x", "GPE"),
    ]
    assert "retrieved" not in " ".join(report["notes"])

    cli("data", "export", "goodnews", "-o", tmp_path / "copy.jsonl")
    copy = imported("jsonl", tmp_path / "copy.jsonl")
    assert (copy["splits"], copy["gated_faces"]) == (report["splits"], True)
    hidden = cli("data", "export", "goodnews", "--no-references").stdout
    assert "Marsh" not in hidden
    assert {json.loads(line)["has_face"] for line in hidden.splitlines()} == {None}


def test_their_flags_decide_the_subsets_and_not_their_lists(imported, folder):
    write_json(folder / "test_dict_capent.json", dict.fromkeys(RECORDS, LISTS))
    write_json(folder / "test_dict_raw.json", RECORDS)
    imported("goodnews", folder)
    records = load_references(load_dataset("goodnews"), ["listed"]).records
    subsets = [subset_of(each, MentionPair((), each.reference_mentions)) for each in records]
    assert subsets == ["noface_noname", "face_name"]


def test_the_text_is_the_papers_or_the_one_named(imported, refused, folder):
    others = [folder / RETRIEVED.replace("8", count) for count in ("7", "9")]
    for other in others:
        shutil.copy(folder / RETRIEVED, other)
    write_json(folder / "train_dict_newsmep_ent_cap_name_pos.json", {"t": record("Whole.")})
    assert imported("goodnews", folder)["options"]["retrieved_sentences"] == 8
    assert load_dataset("goodnews", "train")[0].prepared.retrieved is None
    (folder / RETRIEVED).unlink()
    assert "several retrieved texts" in refused("goodnews", folder)
    assert imported("goodnews", others[0], "--name", "seven")["options"]["retrieved_sentences"] == 7


@pytest.mark.parametrize("key", RECORDS["a_0"])
def test_a_missing_key_is_named(key, refused, folder):
    write_json(folder / RETRIEVED, {"a_0": {k: v for k, v in RECORDS["a_0"].items() if k != key}})
    assert f"{RETRIEVED}, id 'a_0': the field {key!r} is missing" in refused("goodnews", folder)


def test_bad_side_files_are_named(refused, folder):
    lists = write_json(folder / "test_dict_capent.json", {"a_0": LISTS})
    assert "test_dict_capent.json: the id 'a_2' is missing" in refused("goodnews", folder)
    lists.unlink()
    np.save(write_images(folder / "goodnews" / "faces") / "a_0.npy", np.array([{}], object))
    assert "a_0.npy: not a NumPy array" in refused("goodnews", folder)


def test_beside_the_goodnews_dump(cli, imported, refused, folder, tmp_path, skipped_ids):
    archive = tmp_path / "dump"
    archive.write_bytes(archive_bytes("goodnews", goodnews_dump() | {"objects": []}))
    write_images(tmp_path / "images_processed", "a_0.jpg")
    write_json(folder / RETRIEVED, RECORDS | {"z_0": record("Lost.")})
    command = ("goodnews", archive, "--vacnic", folder.parent)
    assert "the dump lacks 1 sample" in cli("data", "import", *command).stderr
    assert ("b_0", "not in VACNIC's files") in skipped_ids(imported(*command))
    split = load_dataset("goodnews")
    crowd, portrait, lost = split
    assert (split.dataset.split_names, split.dataset.gated_faces) == (["test"], False)
    assert (crowd.reference, crowd.reference_mentions) == ("A big crowd.", None)
    assert (crowd.has_face, crowd.prepared.has_face) == (True, False)
    assert (portrait.article, portrait.faces.shape) == ("Zoë Marsh won.", (2, 512))
    assert portrait.image == str(tmp_path / "images_processed" / "a_0.jpg")
    assert portrait.prepared.retrieved == "Retrieved for Zoë Marsh in Lyon."
    assert (lost.article, lost.has_face) == ("Retrieved for Lost.", None)

    write_json(folder / RETRIEVED, {"z_0": record("Lost.")})
    assert "none of its ids" in refused(*command)
    assert "not Transform and Tell's dump" in refused("goodnews", folder, "--vacnic", folder)


def test_beside_the_nytimes_dump(imported, tmp_path):
    archive = tmp_path / "dump"
    archive.write_bytes(archive_bytes("nytimes", nytimes_dump() | {"objects": []}))
    records = {key: record(key, name_cap=[], name_art=["Ida Berg"]) for key in ("twice", "top")}
    write_json(tmp_path / "test_dict_newsmep_ent_seg_clip10sent_contras_name_pos.json", records)
    imported("nytimes800k", archive, "--vacnic", tmp_path)
    assert list(load_dataset("nytimes800k").rows("id", "article_id", "image_position")) == [
        ("twice", "n2", 1),
        ("top", "n1", 0),
    ]
    assert load_dataset("nytimes800k")[0].prepared.article_names == ("Ida Berg",)


@pytest.mark.parametrize(("kind", "counts"), [("goodnews", (6, 3)), ("nytimes800k", (2, 1))])
def test_a_corpus_that_their_code_accepts(kind, counts, imported, real_data):
    test = imported(kind, real_data / "authors" / "processed")["splits"]["test"]
    assert (test["samples"], test["with_faces"]) == counts
    assert test["missing_images"] == test["missing_articles"] == test["unknown_faces"] == 0
