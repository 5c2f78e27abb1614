"""What the second release stored, and the first did not, still opens."""

import json
import shutil
from pathlib import Path

import pytest

from newscap_bench import predict
from tests.captioners.server import completion, serving
from tests.released.record_second import COMMANDS, PREDICT, TRAIN
from tests.released.test_files import assert_keeps, read_lines

pytestmark = pytest.mark.usefixtures("stored")
RUN_ID = "30106c4d2a546685"
RESUMED = ["An earlier caption."] * 3 + ["A later caption."] * 3


@pytest.mark.parametrize("name", COMMANDS)
def test_a_study_and_a_table_give_the_released_json(cli, name):
    now = json.loads(cli(*COMMANDS[name].split(), "--format", "json").stdout)
    assert_keeps(now, json.loads(Path(f"second/{name}.json").read_bytes()))


def test_a_submission_of_format_2_is_verified(cli, monkeypatch):
    monkeypatch.chdir("second")
    checked = cli("leaderboard", "check").stdout
    assert "recomputed" in checked and "not recomputed" not in checked
    cli("leaderboard", "build")
    assert "Second" in Path("leaderboards/README.md").read_text(encoding="utf-8")


def test_an_unfinished_job_of_a_server_resumes(cli):
    with serving() as server:
        server.script = lambda story, body: completion("A later caption.")
        cli(*PREDICT.split(), "--base-url", server.url)
    assert [line["caption"] for line in read_lines("second/api.jsonl")] == RESUMED
    assert len(server.bodies) == 3


def test_an_unfinished_job_of_a_function_resumes():
    path = predict(lambda sample: "A later caption.", "tiny", "second/function.jsonl", model="mine")
    assert [line["caption"] for line in read_lines(path)] == RESUMED


def test_a_checksummed_run_keeps_its_id_and_predicts_as_it_did(cli, stored):
    run = Path(shutil.move(f"second/runs/{RUN_ID}", "home/runs"))
    weights = (run / "last.safetensors").read_bytes()
    assert cli(*TRAIN).stdout.strip() == str(stored / run)
    assert (run / "last.safetensors").read_bytes() == weights

    cli("predict", RUN_ID, "--dataset", "tiny", "-o", "now.jsonl")
    assert_keeps(read_lines("now.jsonl"), read_lines("second/run.jsonl"))

    (run / "last.safetensors").write_bytes(weights[:-1] + bytes([weights[-1] ^ 1]))
    refusal = cli("predict", RUN_ID, "--dataset", "tiny", "-o", "again.jsonl", exit_code=2).stderr
    assert "last.safetensors is damaged" in refusal
