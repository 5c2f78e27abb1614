"""How the files in stored/second/ were written. It runs only at commit 9644ac2, the second release.

They add what that release stored and the first did not, on the first one's corpus and backbones.
Never write them again. Everything in them is invented, and the ratings come from a script.
"""

import json
import os
import re
import shutil
import tempfile
from pathlib import Path
from unittest import mock

from click.testing import CliRunner

from tests.captioners.server import completion, error, serving
from tests.released.record import FLAGS, STORED, cli

STUDY = "study create first.jsonl second.jsonl --dataset tiny --samples 4 --raters 2"
COMMANDS = {
    "study-report": "study report second/study second/ratings-1.json second/ratings-2.json",
    "table": "table first.jsonl second.jsonl --dataset tiny",
}
PREDICT = "predict api:small --dataset tiny --concurrency 1 --retries 0 -o second/api.jsonl"
# One more step than the first release's run has, so that it is a run of its own.
TRAIN = ["train", "model5", "--dataset", "tiny", *FLAGS, "--set=max_steps=61"]


def write_submission():
    Path("second/leaderboards/tiny").mkdir(parents=True)
    shutil.copy("leaderboards/tiny/board.json", "second/leaderboards/tiny")
    lines = [{"id": f"s{n}", "caption": f"Ada Moreno in Oslo, day {n}."} for n in range(8, 14)]
    labels = {"model": "api:small", "decoding": {"temperature": 0}, "prompt_hash": "0123abcd"}
    Path("labelled.jsonl").write_text("".join(json.dumps(line | labels) + "\n" for line in lines))
    os.chdir("second")
    described = ("--name", "Second", "--zero-shot", "--face-policy", "none", "--backbone", "none")
    cli("leaderboard", "submit", "../labelled.jsonl", "--board", "tiny", *described)
    cli("leaderboard", "update")
    os.chdir("..")


def write_study():
    cli(*STUDY.split(), "-o", "second/study")
    for rater in (1, 2):
        page = Path(f"second/study/rater-{rater}.html").read_text(encoding="utf-8")
        data = json.loads(re.search('id="data">(.*?)</script>', page)[1])
        answers = [
            {
                "correctness": [1 + (n + len(text)) % 5 for text in screen["captions"]],
                "fluency": [1 + (n * rater + len(text)) % 5 for text in screen["captions"]],
                "preferred": n % 3,
            }
            for n, screen in enumerate(data["screens"])
        ]
        ratings = {**data["header"], "answers": answers}
        Path(f"second/ratings-{rater}.json").write_text(json.dumps(ratings))


def write_unfinished_jobs():
    """Each has captioned three of the six test samples."""
    from newscap_bench import NewscapError, predict
    from newscap_bench.cli import main

    with serving() as server:
        server.script = lambda story, body: (
            completion("An earlier caption.") if len(server.bodies) <= 3 else error(500)
        )
        failed = CliRunner().invoke(main, [*PREDICT.split(), "--base-url", server.url])
    assert failed.exit_code == 2, failed.output

    def caption(sample):
        if sample.id not in ("s8", "s9", "s10"):
            raise RuntimeError("Out of order.")
        return "An earlier caption."

    try:
        predict(caption, "tiny", output="second/function.jsonl", model="mine")
    except NewscapError:
        assert Path("second/function.jsonl.progress").exists()


def write_run():
    from reference_model.training import loop

    # A run would otherwise record where its backbones lay on this disk.
    with mock.patch.object(loop, "with_absolute_folders", lambda settings: settings):
        run = Path(cli(*TRAIN).strip())
    cli("predict", run, "--dataset", "tiny", "-o", "second/run.jsonl")
    shutil.copytree(run, Path("second/runs", run.name))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(shutil.copytree(STORED, Path(scratch, "stored")))
        os.environ["NEWSCAP_HOME"] = str(Path("home").absolute())
        shutil.unpack_archive("backbones.zip", "backbones")
        write_submission()
        write_study()
        write_unfinished_jobs()
        write_run()
        for name, command in COMMANDS.items():
            Path(f"second/{name}.json").write_text(cli(*command.split(), "--format", "json"))
        shutil.copytree("second", STORED / "second", ignore=shutil.ignore_patterns("*.lock"))
