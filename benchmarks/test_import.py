"""Importing generated corpora: GoodNews' size in both its layouts, and a dataset as on the hub.

Needs 10 GB of disk.
"""

import gzip
import json
import os
import random
import shutil
import string
import subprocess
import sys
import time
from typing import NamedTuple

import bson
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from bson.raw_bson import RawBSONDocument

from newscap_bench import load_dataset
from tests.datasets import sources
from tests.datasets.munichus import drawn_photos

SAMPLES, TEST_SAMPLES = 462_642, 23_053
ARTICLE_WORDS, CAPTION_WORDS, MENTIONS = 451, 18, 40
MAX_BYTES, MAX_OPEN_SECONDS = 2e9, 2
SHUFFLED_READS, MAX_READ_SECONDS, MAX_READER_BYTES = 5_000, 0.005, 400e6
# A quadratic step would make a sample eight times as dear in the larger corpus.
SMALLER, MAX_COST_RATIO = 8, 1.5
HUB_ROWS, MAX_HUB_BYTES, MAX_HUB_GROWTH_BYTES = 100_000, 1e9, 100e6


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def articles(samples):
    """Yield id, headline, body and captions by index: two images to an article, as in GoodNews."""
    dice = random.Random(0)
    words = ["".join(dice.choices(string.ascii_lowercase, k=2 + n % 7)) for n in range(20_000)]
    stock = dice.choices(words, k=1_000_000)

    def text(length):
        start = dice.randrange(len(stock) - length)
        return " ".join(stock[start : start + length])

    for _ in range(samples // 2):
        captions = {index: f"“{text(CAPTION_WORDS)}”" for index in "01"}
        yield f"{dice.getrandbits(96):024x}", text(8), text(ARTICLE_WORDS), captions


def split_of(number):
    """The test samples are spread through the corpus."""
    return "test" if number % 20 == 0 and number < 20 * TEST_SAMPLES else "train"


def write_release(folder, samples):
    splits = {}
    with (folder / "captioning_dataset.json").open("w", encoding="utf-8") as file:
        for key, headline, body, captions in articles(samples):
            article = {"article": body, "headline": {"main": headline}, "images": captions}
            file.write(f'{"," if splits else "{"}"{key}": {json.dumps(article)}')
            for index in captions:
                splits[f"{key}_{index}"] = split_of(len(splits))
        file.write("}")
    sources.write_json(folder / "img_splits.json", splits)
    return folder


def write_archive(folder, samples):
    """56% of the images have one or two faces, and `objects` blocks lie between the others."""
    dice = random.Random(0)
    faces = [
        RawBSONDocument(bson.encode(sources.faces(*[(n + k, 0.99) for k in range(1 + n % 2)])))
        for n in range(2000)
    ]
    mentions = sources.mentions(*[(f"Name Number{n}", "PERSON") for n in range(MENTIONS)])
    objects = sources.archive_block("goodnews", "objects", [{"_id": 0, "features": bytes(2000)}])
    collections = ("articles", "splits", "objects")
    with gzip.open(folder / "goodnews.gz", "wb", compresslevel=1) as file:
        file.write(sources.archive_start("goodnews", collections))
        for number, (key, headline, body, captions) in enumerate(articles(samples)):
            article = {
                "_id": key,
                "headline": {"main": headline},
                "context": f"{headline}\n\n{body}",
                "images": captions,
                "context_ner": mentions,
                "caption_ner": dict.fromkeys(captions, mentions[:3]),
            }
            images = [
                {"_id": f"{key}_{index}", "article_id": key, "image_index": index}
                | {"split": split_of(2 * number + int(index))}
                | ({"facenet_details": dice.choice(faces)} if dice.random() < 0.56 else {})
                for index in captions
            ]
            file.write(sources.archive_block("goodnews", "splits", images) + objects)
            file.write(sources.archive_block("goodnews", "articles", [article]))
        file.writelines(sources.archive_block("goodnews", name, []) for name in collections)
    return folder / "goodnews.gz"


def run_python(*arguments):
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    unit = 1 if sys.platform == "darwin" else 1024
    return Usage(
        time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit
    )


OPEN_REFERENCES = f"""
from newscap_bench import load_dataset
from newscap_bench.datasets.lookup import load_references
assert len(load_references(load_dataset("goodnews")).records) == {TEST_SAMPLES}
"""
READ_SHUFFLED = f"""
import random
from newscap_bench import load_dataset
train = load_dataset("goodnews", "train")
assert all(train[n].article for n in random.Random(0).sample(range(len(train)), {SHUFFLED_READS}))
"""


@pytest.mark.parametrize("write", [write_release, write_archive], ids=["release", "archive"])
def test_import(write, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("NEWSCAP_HOME", str(tmp_path / "home"))
    command = ("-m", "newscap_bench", "data", "import", "--replace", "goodnews")
    try:
        small = run_python(*command, write(tmp_path, SAMPLES // SMALLER))
        full = run_python(*command, write(tmp_path, SAMPLES))
        opening = run_python("-c", OPEN_REFERENCES)
        reading = run_python("-c", READ_SHUFFLED)
    finally:
        shutil.rmtree(tmp_path)
    cost_ratio = full.cpu_seconds / (SMALLER * small.cpu_seconds)
    stages = {f"1/{SMALLER} size": small, "full size": full, "open": opening}
    stages[f"{SHUFFLED_READS:,} shuffled reads"] = reading
    with capsys.disabled():
        for name, usage in stages.items():
            print(
                f"\n{write.__name__.removeprefix('write_')}, {name}: {usage.seconds:.1f} s, "
                f"{usage.cpu_seconds:.1f} s of CPU, {usage.peak_bytes / 1e6:.0f} MB",
                end="",
            )
    assert full.peak_bytes < MAX_BYTES
    assert cost_ratio < MAX_COST_RATIO
    assert opening.seconds < MAX_OPEN_SECONDS
    assert reading.cpu_seconds < SHUFFLED_READS * MAX_READ_SECONDS
    assert reading.peak_bytes < MAX_READER_BYTES


def write_hub_folder(folder, rows):
    """As the hub stores images: embedded, in row groups of 100."""
    import datasets

    texts = dict.fromkeys(("caption", "title", "content"), datasets.Value("string"))
    schema = datasets.Features({"image": datasets.Image(), **texts}).arrow_schema
    (photo,) = drawn_photos(1)
    folder.mkdir()
    with pq.ParquetWriter(folder / "test.parquet", schema) as writer:
        group = []
        for key, headline, body, captions in articles(2 * rows):
            image = {"bytes": photo + key.encode(), "path": None}
            texts = {"caption": captions["0"], "title": headline, "content": body}
            group.append({"image": image, **texts})
            if len(group) == 100:
                writer.write_table(pa.Table.from_pylist(group, schema))
                group = []
    return folder


def test_import_from_a_hub_folder(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("NEWSCAP_HOME", str(tmp_path / "home"))
    command = ("-m", "newscap_bench", "data", "import", "hf", "--field", "article=content")
    try:
        small = run_python(*command, write_hub_folder(tmp_path / "small", HUB_ROWS // 10))
        full = run_python(*command, write_hub_folder(tmp_path / "full", HUB_ROWS))
        summary = load_dataset("full").summary
    finally:
        shutil.rmtree(tmp_path)
    with capsys.disabled():
        for rows, usage in ((HUB_ROWS // 10, small), (HUB_ROWS, full)):
            print(
                f"\nhub folder, {rows:,} rows: {usage.seconds:.1f} s, "
                f"{usage.cpu_seconds:.1f} s of CPU, {usage.peak_bytes / 1e6:.0f} MB",
                end="",
            )
    assert (summary.samples, summary.missing_images) == (HUB_ROWS, 0)
    assert full.peak_bytes < MAX_HUB_BYTES
    assert full.peak_bytes - small.peak_bytes < MAX_HUB_GROWTH_BYTES
