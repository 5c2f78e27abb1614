"""CLIP's text tower with its padding trimmed, against open_clip's own 77 tokens for every text.

The texts are the real photos' sentences and captions, from NEWSCAP_TEST_DATA.
"""

import json
import os
import re
import time
from pathlib import Path

import numpy as np
import open_clip
import pytest
import torch

from newscap_bench.neural import DEFAULT_CLIP
from newscap_bench.neural.clip import Clip
from reference_model.config.settings import Settings

TEXTS = int(os.environ.get("NEWSCAP_BENCH_TEXTS", 256))
FLOOR = 2


@pytest.fixture(scope="module")
def photos():
    path = Path(os.environ.get("NEWSCAP_TEST_DATA", "absent"), "photos", "samples.jsonl")
    if not path.is_file():
        pytest.skip("NEWSCAP_TEST_DATA does not name a folder with the real photos.")
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def sentences(photos):
    return [text for photo in photos for text in re.split(r"(?<=[.!?])\s+", photo["article"])]


def prefixed_captions(photos):
    return [f"A photo depicts {photo['caption']}" for photo in photos]


def timed(work):
    """In CPU seconds, which other processes disturb less than the clock."""
    started = time.process_time()
    return work(), time.process_time() - started


@pytest.mark.parametrize(
    ("model", "texts_of"),
    [(Settings().image_encoder, sentences), (DEFAULT_CLIP, prefixed_captions)],
    ids=["retrieval", "clipscore"],
)
def test_trimming_at_least_halves_the_time(photos, model, texts_of, capsys):
    texts = list(np.random.default_rng(0).permutation(texts_of(photos))[:TEXTS])
    plain = open_clip.create_model_from_pretrained(*model.split(":"))[0].eval()
    clip = Clip(model, "cpu")
    clip.embed_texts(texts[:2])
    with torch.inference_mode():
        plain.encode_text(open_clip.tokenize(texts[:2]))
        expected, padded = timed(lambda: plain.encode_text(open_clip.tokenize(texts), True))
    found, trimmed = timed(lambda: clip.embed_texts(texts))
    difference = np.abs(found - expected.numpy()).max()
    with capsys.disabled():
        print(
            f"\n{model}, {len(texts)} texts: {trimmed:.1f} s against {padded:.1f} s, "
            f"{padded / trimmed:.1f}x; largest difference {difference:.0e}"
        )
    assert difference < 1e-5
    assert padded / trimmed >= FLOOR
