"""Small sources in each importer's layout, and an archive writer that needs no MongoDB."""

import json
from datetime import datetime

import bson
import numpy as np

from newscap_bench.datasets import store
from newscap_bench.datasets.writer import write_part

TERMINATOR = b"\xff\xff\xff\xff"


def write_dataset(name, samples, origin):
    """Store DatasetSamples as they are, without a source file."""
    with store.changing(name) as root:
        store.publish(root, write_part(store.new_part(root), samples, origin))


def write_json(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document, ensure_ascii=False), encoding="utf-8")
    return path


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def write_images(folder, *names):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        (folder / name).write_bytes(f"the pixels of {name}".encode())
    return folder


def row(key, split="test", **fields):
    texts = {"reference": f"Caption of {key}.", "article": f"Article of {key}."}
    return {"id": key, "split": split, **texts, **fields}


def snapshot(home):
    files = (path for path in home.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path: path.read_bytes() for path in files}


def vector(seed):
    return np.random.default_rng(seed).normal(size=512).astype(np.float32).tolist()


def mentions(*pairs):
    return [{"start": 0, "end": len(text), "text": text, "label": label} for text, label in pairs]


def faces(*seeds_and_confidences):
    return {
        "n_faces": len(seeds_and_confidences),
        "embeddings": [vector(seed) for seed, _ in seeds_and_confidences],
        "detect_probs": [confidence for _, confidence in seeds_and_confidences],
    }


def goodnews_dump():
    def image(article, index, split, **fields):
        ids = {"_id": f"{article}_{index}", "article_id": article, "image_index": str(index)}
        return {**ids, "split": split, **fields}

    return {
        "articles": [
            {
                "_id": "b",
                "headline": None,
                "article": "No headline here.",
                "context": "No headline here.",
                "images": {"0": "A quiet street.", "1": " "},
                "context_ner": [],
                "caption_ner": {"0": [], "1": []},
            },
            {
                "_id": "a",
                "abstract": None,
                "article_url": "https://example.org/a",
                "headline": {"main": " Vote in Lyon ", "kicker": None},
                "article": "Zoë Marsh won.",
                "context": "Vote in Lyon\n\nZoë Marsh won.",
                "images": {"0": "Zoë Marsh in Lyon.", "2": "A crowd."},
                "context_ner": mentions(("Lyon", "GPE"), ("Zoë Marsh", "PERSON")),
                "caption_ner": {"0": mentions(("Zoë Marsh", "PERSON"), ("Lyon", "GPE")), "2": []},
                "caption_parts_of_speech": {"0": [{"text": "Zoë", "pos": "PROPN"}]},
            },
        ],
        "splits": [
            image("a", 2, "test", facenet_details=faces((3, 0.99))),
            image("b", 0, "train"),
            image("a", 0, "test", facenet_details=faces((1, 0.91), (2, 0.98))),
            image("b", 1, "val"),
            image("b", 7, "val"),
            image("gone", 0, "test"),
        ],
        "objects": [{"_id": f"o{n}", "object_features": [vector(n)] * 8} for n in range(40)],
    }


def nytimes_dump():
    def paragraph(text, *pairs):
        return {"type": "paragraph", "text": text, "named_entities": mentions(*pairs)}

    def caption(key, text, **fields):
        return {"type": "caption", "text": text, "hash": key, "named_entities": [], **fields}

    def article(key, sections, **fields):
        positions = [n for n, section in enumerate(sections) if section["type"] == "caption"]
        common = {"pub_date": datetime(2019, 6, 1), "headline": {}, "image_positions": positions}
        return {"_id": key, "parsed_section": sections, **common, **fields}

    story = [
        caption("top", " The mayor. ", facenet_details=faces((4, 0.9))),
        paragraph("Ida Berg spoke.", ("Ida Berg", "PERSON")),
        caption("blank", ""),
        paragraph("Oslo listened.", ("Oslo", "GPE")),
        caption("twice", "The earlier caption."),
    ]
    return {
        "articles": [
            article("n2", [paragraph("Later."), caption("twice", "The last one.")], split="test"),
            article("n1", story, split="test", headline={"main": "A Speech"}),
            article("n3", [paragraph("Again."), caption("top", "Seen before.")], split="valid"),
            article("n4", [paragraph("Old."), caption("old", "In no split.")]),
            {"_id": "n5", "web_url": "an article that was never parsed"},
        ],
        "objects": [{"_id": f"o{n}", "object_features": [vector(n)] * 8} for n in range(40)],
    }


def archive_start(database, collections):
    catalogue = [{"version": "0.1"}, *({"db": database, "collection": c} for c in collections)]
    return b"\x6d\xe2\x99\x81" + b"".join(map(bson.encode, catalogue)) + TERMINATOR


def archive_block(database, collection, documents):
    """A block without documents ends its collection."""
    header = {"db": database, "collection": collection, "EOF": not documents, "CRC": bson.Int64(0)}
    return b"".join(map(bson.encode, [header, *documents])) + TERMINATOR


def archive_bytes(database, collections):
    """The collections take turns, one document at a time."""
    blocks = [
        archive_block(database, name, documents[turn : turn + 1])
        for turn in range(max(map(len, collections.values())) + 1)
        for name, documents in collections.items()
        if turn <= len(documents)
    ]
    return archive_start(database, collections) + b"".join(blocks)
