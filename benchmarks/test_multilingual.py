"""`eval --protocol munichus` against the libraries that the benchmark's own scripts call."""

import json
import os
import random
import sys
from pathlib import Path

import pytest

from benchmarks import workload
from benchmarks.processes import run
from tests.datasets.munichus import invented_captions

PROGRAM = Path(sys.executable).with_name("newscap-bench")
BASELINE = Path(__file__).with_name("multilingual_baseline.py")


def sentences():
    """By language: real ones where the test data is at hand, and otherwise invented ones."""
    folder = os.environ.get("NEWSCAP_TEST_DATA")
    if not folder:
        return invented_captions()
    by_language = {}
    for line in (Path(folder) / "ten-languages.jsonl").read_bytes().splitlines():
        row = json.loads(line)
        by_language.setdefault(row["language"], []).append(row["reference"])
    return by_language


def generate(size):
    """Each text is spliced from two sentences, so that no cache of texts can help either side."""
    rng, rows = random.Random(0), []
    for language, texts in sentences().items():
        for _ in range(size // 10):
            start, *ends = rng.sample(texts, 3)
            caption, reference = (start[: len(start) // 2] + end[len(end) // 2 :] for end in ends)
            rows.append({"language": language, "caption": caption, "reference": reference})
    return rows


def test_munichus(tmp_path, benchmark, report):
    path = workload.write(generate(workload.SIZE), tmp_path / "captions.jsonl")
    command = [PROGRAM, "eval", path, "--protocol", "munichus", "--format", "json"]
    run(command)  # Kernels are compiled on first use.
    ours = benchmark.pedantic(lambda: run(command), rounds=1)
    other = run([sys.executable, BASELINE, path])

    found, expected = json.loads(ours.output), json.loads(other.output)
    for language, scores in expected["languages"].items():
        assert found["groups"]["language"][language]["scores"] == pytest.approx(scores, abs=1e-6)
    ratio = other.seconds / ours.seconds
    report(
        f"munichus, {workload.SIZE:,} captions in ten languages",
        ours,
        "1x",
        ratio >= 1,
        other,
        ratio,
    )
