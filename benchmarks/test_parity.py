"""`make parity`: our scores against recorded ones and against pycocoevalcap, on real captions.

NEWSCAP_TEST_DATA names a folder of NAME.jsonl files, and of expected/NAME.PROTOCOL.json results.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pycocoevalcap.meteor.meteor import Meteor

from benchmarks import baseline
from benchmarks.agreement import TEXT_METRICS, assert_agrees
from newscap_bench import evaluate
from newscap_bench.metrics.meteor import forgive_single_chunks
from newscap_bench.text.protocols import PROTOCOLS

DATA = Path(os.environ.get("NEWSCAP_TEST_DATA", "NEWSCAP_TEST_DATA is not set"))
# The multilingual protocol owes nothing to pycocoevalcap. `make test` checks its recorded result.
ENGLISH = [name for name, protocol in PROTOCOLS.items() if not protocol.multilingual]
EXPECTED = {
    path.stem: json.loads(path.read_bytes())
    for protocol in ENGLISH
    for path in sorted(DATA.glob(f"expected/*.{protocol}.json"))
}
INPUTS = {path.stem: (path,) for path in sorted(DATA.glob("*.jsonl"))} | {
    "tell-format": (DATA / "tell/generations.jsonl",),
    "coco-format": (DATA / "coco-format/results.json", DATA / "coco-format/annotations.json"),
}


def test_the_data_is_there():
    assert EXPECTED, f"{DATA}: no expected/*.json. Set NEWSCAP_TEST_DATA to the test data's folder."


def run_eval(case, *options):
    name, protocol = case.rsplit(".", 1)
    command = [sys.executable, "-m", "newscap_bench", "eval", DATA / f"{name}.jsonl"]
    command += ["--protocol", protocol, "--format", "json", *options]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


@pytest.mark.parametrize(
    ("case", "engine"),
    [(case, "native") for case in EXPECTED]
    + [(case, "pycocoevalcap") for case, result in EXPECTED.items() if result["n"] <= 1000],
)
def test_recorded_text_scores(case, engine):
    found = run_eval(case, "--metrics", TEXT_METRICS, "--engine", engine)
    assert_agrees(found, {key: EXPECTED[case][key] for key in ("n", "scores")})


@pytest.mark.parametrize("case", [case for case in EXPECTED if "entities" in EXPECTED[case]])
def test_recorded_entities_and_subsets(case):
    assert_agrees(run_eval(case), EXPECTED[case])


class RecordingMeteor(Meteor):
    """pycocoevalcap's own wrapper, which otherwise throws the jar's statistics away."""

    def compute_score(self, *arguments):
        self.statistics = []
        return super().compute_score(*arguments)

    def _stat(self, *arguments):
        line = super()._stat(*arguments)
        self.statistics.append([float(number) for number in line.split()])
        return line


@pytest.fixture(scope="module")
def meteor():
    return RecordingMeteor()


@pytest.mark.parametrize("protocol", ENGLISH)
@pytest.mark.parametrize("name", INPUTS)
def test_every_sample_against_pycocoevalcap(name, protocol, meteor):
    """Its side shares no tokenisation and no formula with ours."""
    result = evaluate(*INPUTS[name], protocol=protocol, metrics=TEXT_METRICS)
    rows = list(result.per_sample())
    samples = baseline.tokenised([baseline.captions_of(row, protocol) for row in rows], protocol)
    expected = baseline.compute_scores(samples, meteor)
    # As docs/metrics.md says, an empty prediction scores 0. pycocoevalcap matches it to a gap.
    rouge = np.where([bool(prediction) for prediction, *_ in samples], expected["rouge_l"][1], 0)
    expected["rouge_l"] = rouge.mean(), rouge

    assert result.scores.keys() == expected.keys()
    for column, (overall, each) in expected.items():
        found = [row["scores"][column] for row in rows]
        np.testing.assert_allclose(found, 100 * np.array(each), rtol=0, atol=1e-9, err_msg=column)
        assert result.scores[column] == pytest.approx(100 * overall, rel=0, abs=1e-9), column
    _, statistics, _, _ = result.measurement.groups["all"].parts.values()
    np.testing.assert_array_equal(statistics, forgive_single_chunks(np.array(meteor.statistics)))
