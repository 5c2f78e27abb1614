"""What `predict` records reaches a board's row, and nothing else of the request does."""

import json

from tests.captioners.server import serving
from tests.captioners.stories import store, stories
from tests.leaderboard.world import contents


def test_a_few_shot_job_on_a_private_server(blank, cli, tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    dataset = store("stories", stories(tmp_path, 3, "train") + stories(tmp_path, 2))
    fields = ("--set", "user=acme", "--set", "api_key=sk-acme", "--set", "top_p=0.9")
    predictions = tmp_path / "preds.jsonl"
    with serving() as server:
        model = ("api:../../clients/acme/ckpt-9", "--base-url", server.url)
        cli("predict", *model, *fields, "--shots", 2, "--dataset", dataset, "-o", predictions)
    blank.run("submit", predictions, "--board", "goodnews", "--name", "Mine", "--zero-shot")
    blank.run("build")

    assert "| few-shot; model ckpt-9; prompt " in blank.readme
    assert b"acme" not in b"".join(contents(blank.root).values())
    card = json.loads((blank.board / "submissions/mine/submission.json").read_bytes())
    assert card["decoding"].items() >= {"top_p": 0.9, "other_fields": ["api_key", "user"]}.items()
