"""`predict api:`, against a scripted server."""

import base64
import io
import json
import socket
import subprocess
import sys
import threading
from dataclasses import replace

import pytest
from PIL import Image

from newscap_bench import NewscapError, predict
from tests.captioners.server import completion, error, serving, text_of
from tests.captioners.stories import read_lines, store

KEY = "sk-test-0123456789abcdef"


def test_the_request_and_the_line(ask, server, twelve, output, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\n")
    server.script = lambda story, body: completion(f"<think>Hm.</think>Photo {story}.<|im_end|>")
    result = ask("--set", "seed=7")
    body = server.bodies[server.asked.index(0)]
    image, text = body.pop("messages")[0]["content"]
    assert body == {"model": "small", "max_tokens": 50, "temperature": 0, "seed": 7}
    assert text["text"] == (
        f"News article:Story 0\n\n{twelve[0].article}Generate news image caption:"
    )
    data = base64.b64decode(image["image_url"]["url"].removeprefix("data:image/jpeg;base64,"))
    assert Image.open(io.BytesIO(data)).size == (40, 30)
    assert set(server.keys) == {f"Bearer {KEY}"} and "secret" not in repr(server.bodies)

    lines = read_lines(output)
    assert [line["caption"] for line in lines] == [f"Photo {n}." for n in range(12)]
    assert lines[0]["raw"] == "<think>Hm.</think>Photo 0.<|im_end|>"
    assert lines[0]["model"] == "small" and len(lines[0]["prompt_hash"]) == 16
    assert lines[0]["decoding"] == {"max_new_tokens": 50, "temperature": 0, "seed": 7}
    assert "120 in prompts and 36 in replies" in result.stderr


def test_requests_run_together_and_the_file_keeps_the_order(ask, server, output):
    together, present = threading.Barrier(4, timeout=60), []

    def script(story, body):
        if story < 4:
            present.append(len(server.asked))
            together.wait()

    server.script = script
    ask("--concurrency", 4)
    assert max(present[:4]) == 4, "four at once, and no more"
    assert [line["id"] for line in read_lines(output)] == [f"test{n}" for n in range(12)]


def test_a_killed_command_resumes(ask, server, news, output):
    reached, release = threading.Event(), threading.Event()

    def hang(story, body):
        if story == 5:
            reached.set()
            release.wait(60)

    server.script = hang
    command = [sys.executable, "-m", "newscap_bench", "predict", "api:small", "--concurrency=1"]
    with subprocess.Popen(
        [*command, "--base-url", server.url, "--dataset", news, "-o", output]
    ) as process:
        assert reached.wait(120)
        process.kill()
    release.set()
    assert not output.exists()
    for options in (["--context", "none"], ["--no-image"], ["--temperature", 1]):
        assert "other settings" in ask(*options, exit_code=2).stderr
    assert "'small' then, 'large' now" in ask(model="large", exit_code=2).stderr
    assert "7 of 12 samples to caption" in ask("--dry-run").stdout
    ask()
    assert sorted(server.asked) == sorted([*range(12), 5])
    assert [line["caption"] for line in read_lines(output)] == [f"Photo {n}." for n in range(12)]


@pytest.mark.parametrize("status", [408, 429, 500, 503])
def test_a_passing_error_is_retried(ask, server, output, status):
    server.script = lambda story, body: story == 3 and server.asked.count(3) < 3 and error(status)
    ask()
    assert server.asked.count(3) == 3 and read_lines(output)[3]["caption"] == "Photo 3."


@pytest.mark.parametrize(
    ("answer", "reason", "tries"),
    [
        (error(500), "HTTP 500", 2),
        (error(403, "Your input was flagged by moderation."), "flagged", 1),
        (error(400, "Too long.", code="context_length_exceeded", param="messages"), "Too long", 1),
        (completion(None, refusal="I cannot name people."), "refused: I cannot name people", 1),
        (completion("A man", "content_filter"), "content filter", 1),
        (completion(None), "the reply is empty", 1),
        (completion("<|im_end|>"), "holds no caption", 1),
        (completion(None, "length"), "--max-new-tokens", 1),
        (completion("<think>The article says", "length"), "--max-new-tokens", 1),
        (completion(7), "no chat completion", 1),
        ((200, {"choices": []}), "no chat completion", 1),
        ((200, b"<html>Sign in</html>"), "no chat completion: <html>", 1),
        ((200, b"{", {"Content-Length": 99}), "the connection broke", 2),
    ],
)
def test_a_failure_is_listed_and_retried(ask, server, output, answer, reason, tries):
    server.script = lambda story, body: story == 3 and answer
    message = ask("--retries", 1, exit_code=2).stderr
    assert "id 'test3'" in message and reason in message and "--skip-failed" in message
    assert not output.exists() and server.asked.count(3) == tries
    is_passing = tries > 1 or "no chat completion" in reason
    assert ("Run the same command again" in message) == is_passing
    server.script, server.asked = lambda story, body: None, []
    ask()
    assert server.asked == [3] and read_lines(output)[3]["caption"] == "Photo 3."


def test_a_reply_that_was_cut_is_kept_and_marked(ask, server, output):
    server.script = lambda story, body: story == 3 and completion("A man who", "length")
    assert "1 caption reached the limit of 50 tokens" in ask().stderr
    assert [line["caption"] for line in read_lines(output) if line["truncated"]] == ["A man who"]


@pytest.mark.parametrize(
    ("answer", "remedy"),
    [
        (error(401, f"Incorrect API key: {KEY[:12]}***"), "OPENAI_API_KEY"),
        (error(403), "OPENAI_API_KEY"),
        (error(404, f"No such model for {KEY}"), "Check the model's name"),
        (error(429, code="insufficient_quota"), "quota"),
        (error(400, "Only 1 is supported.", param="temperature"), "--set temperature=null"),
        ((307, {}, {"Location": "/elsewhere"}), "Redirects are not followed"),
    ],
)
def test_what_would_fail_every_sample_stops_at_once(
    ask, server, output, monkeypatch, answer, remedy
):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.script = lambda story, body: answer
    message = ask("--concurrency", 2, "--retries", 0, "--skip-failed", exit_code=2).stderr
    assert remedy in message and KEY[:12] not in message
    assert len(server.asked) == 2 and not any(output.parent.iterdir())


def test_a_key_that_the_server_repeats_reaches_no_file(ask, server, output, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    answers = [completion(f"By {KEY}."), error(500, KEY), completion(None, refusal=KEY)]
    server.script = lambda story, body: answers[story % 3]
    result = ask("--skip-failed", "--retries", 0)
    written = [path.read_text() for path in output.parent.iterdir()]
    assert written and not any(KEY in text for text in (*written, result.output))
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}é")
    assert KEY not in ask(exit_code=2).stderr


def test_the_newer_name_of_the_limit_is_used_when_the_server_asks(ask, server):
    said = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
    server.script = lambda story, body: (
        "max_tokens" in body and error(400, said, param="max_tokens")
    )
    ask("--concurrency", 1)
    assert [body.get("max_completion_tokens") for body in server.bodies] == [None, *[50] * 12]


def test_a_server_that_is_not_running(ask):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        assert "Cannot reach" in ask("--retries", 0, url=url, exit_code=2).stderr


def test_nothing_is_sent_without_a_base_url(cli, ask, server, news, output, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    result = cli("predict", "api:small", "--dataset", news, "-o", output, exit_code=2)
    assert "needs --base-url" in result.stderr
    for url in (server.url.removeprefix("http://"), server.url.replace("//", "//me:hunter2@")):
        message = ask(url=url, exit_code=2).stderr
        assert "must be an address" in message and "hunter2" not in message
    assert not server.asked


def test_a_dry_run_shows_the_request_that_would_be_sent(ask, server, output):
    printed = ask("--dry-run", "--no-image").stdout
    assert not server.asked and not output.parent.exists()
    request, end = json.JSONDecoder().raw_decode(printed)
    ask("--no-image")
    assert request["body"] == server.bodies[server.asked.index(0)]
    words = sum(len(text_of(body).split()) for body in server.bodies)
    assert f"12 requests with about {words} words and 0 images, for at most 600" in printed[end:]


def test_a_broken_image_is_not_sent_as_text_alone(ask, server, twelve, output):
    name = store("one-missing", [replace(twelve[0], image=None), twelve[1]])
    message = ask("--skip-failed", dataset=name, exit_code=2).stderr
    assert "'test0': its image file is missing" in message and "--skip-unusable" in message
    ask("--skip-unusable", dataset=name)
    assert server.asked == [1] and "skipped" in read_lines(output)[0]


def test_the_lines_hold_only_what_describes_the_system(ask, server, twelve, output):
    name = store("one-broken", [replace(twelve[0], image=__file__), *twelve[1:3]])
    server.script = lambda story, body: story == 1 and error(400, f"Blocked: {body['customer']}")
    fields = ["--set=customer=acme-7", f"--set=api_key={KEY}", "--set=top_p=0.9"]
    job = {"model": "../../clients/acme/ckpt-9", "dataset": name}
    ask(*fields, **job, exit_code=2)
    progress = output.with_name("preds.jsonl.progress").read_text()
    assert "a value of --set" in ask("--set=customer=b", *fields[1:], **job, exit_code=2).stderr
    ask(*fields, "--skip-failed", "--skip-unusable", **job)
    assert server.bodies[0]["api_key"] == KEY and server.bodies[0]["model"] == job["model"]
    for text in (progress, output.read_text()):
        assert "acme" not in text and KEY not in text
    broken, _, line = read_lines(output)
    assert broken["skipped"].startswith("test_api.py is not an image")
    assert line["model"] == "ckpt-9" and line["decoding"]["top_p"] == 0.9
    assert line["decoding"]["other_fields"] == ["api_key", "customer"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--processor-option", "a=1"], "no use for --processor-option"),
        (["--shuffle-faces", 1], "no use for --shuffle-faces"),
        (["--set", "stream=true"], "cannot change stream"),
        (["--set", "temperature=1"], "Use --temperature"),
        (["--set", "temperature=null", "--temperature", 1], "what --set leaves out"),
        (["--concurrency", 0], "from 1 to 512"),
        (["--timeout", "nan"], "--timeout must be"),
        (["--resume", "--restart"], "either"),
        (["--seed", 1], "--set seed=N"),
        (["--prompt", "short"], "vacnic-1, short-1"),
        (["--set", "seed"], "NAME=VALUE"),
        (["--context", "none", "--no-image"], "would see nothing"),
    ],
)
def test_options_that_cannot_apply_are_refused(ask, options, message):
    assert message in ask(*options, exit_code=2).stderr


def test_without_the_extra(ask, monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    assert 'pip install ".[api]"' in ask(exit_code=2).stderr


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_request_for_this_machine_goes_through_no_proxy(ask, server, monkeypatch, host):
    with serving() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        ask(url=server.url.replace("127.0.0.1", host))
    assert (len(server.asked), len(proxy.asked)) == (12, 0)


def test_a_name_from_python(server, news, output, splitter):
    with pytest.raises(NewscapError, match="api: needs base_url"):
        predict("api:small", news, output)
    with pytest.raises(NewscapError, match="no use for shots"):
        predict("lead-sentence", news, output, shots=1)
    with pytest.raises(NewscapError, match="neither a function nor one of hf:NAME"):
        predict("lead", news, output)
    predict("api:small", news, output, base_url=server.url, settings={"temperature": None})
    assert read_lines(output)[0]["caption"] == "Photo 0." and "temperature" not in server.bodies[0]
    predict("lead-sentence", news, output, settings={"ner": splitter}, overwrite=True)
    assert read_lines(output)[0]["caption"] == "The council met on day 0."
