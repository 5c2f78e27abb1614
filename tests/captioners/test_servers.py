"""What today's servers and reasoning models do, each played by a scripted server."""

import base64
import io
import re
import shlex
import threading
import time
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from newscap_bench.captioners.captioner import TRIAL_SAMPLES
from newscap_bench.captioners.server import PAUSES
from tests.captioners.server import completion, counted, error, text_of
from tests.captioners.stories import read_lines, store, stories

WORDY = "The image shows a council meeting, at which several people sit around a table while it"
THOUGHT = "Got it, let's look at the article. It says that the council met, and that it rained, so"


def gemini(status, message, **fields):
    return status, [{"error": {"code": status, "message": message, **fields}}]


def with_usage(answer, **counts):
    answer[1]["usage"] |= counts
    return answer


def test_a_model_that_takes_no_temperature(ask, server, output):
    refusal = error(400, "`temperature` is deprecated for this model.")
    server.script = lambda story, body: "temperature" in body and refusal
    assert "--set temperature=null" in ask("--concurrency", 1, exit_code=2).stderr
    assert len(server.asked) == 1
    ask("--set", "temperature=null", "--set", "max_tokens=null")
    assert set(server.bodies[-1]) == {"model", "messages"}
    assert read_lines(output)[0]["decoding"] == {"max_new_tokens": None, "temperature": None}


def test_a_rate_limit_pauses_every_request_and_fails_none(ask, server, output):
    limited = gemini(429, "You exceeded your current quota.", details=[{"retryDelay": "0.3s"}])
    arrivals = []

    def script(story, body):
        arrivals.append(time.monotonic())
        return len(arrivals) == 1 and limited

    server.script = script
    ask("--concurrency", 2, "--retries", 0)
    # Only what was on its way when the refusal came can fall within the wait.
    assert sum(moment < arrivals[0] + 0.3 for moment in arrivals) <= TRIAL_SAMPLES
    assert arrivals[server.asked.index(server.asked[0], 1)] >= arrivals[0] + 0.3
    assert all(line["caption"] for line in read_lines(output))


def test_a_rate_limit_is_waited_out_for_minutes(ask, server):
    server.script = lambda story, body: len(server.asked) <= len(PAUSES) and error(429)
    ask("--retries", 0, "--concurrency", 1)  # The fixture makes each pause short.
    assert len(server.asked) == 12 + len(PAUSES) and sum(PAUSES) >= 300


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((429, {}, {"Retry-After": "7200"}), "again in 120 minutes"),
        ((429, {}, {"Retry-After": "Fri, 31 Dec 2999 23:59:59 GMT"}), "minutes, as it asks"),
        (gemini(429, "Please try again in 1h30m0.5s."), "again in 90 minutes"),
        (error(429), "The rate limit did not lift"),
    ],
)
def test_a_rate_limit_that_lasts(ask, server, answer, message):
    server.script = lambda story, body: answer
    assert message in ask(exit_code=2).stderr
    assert len(set(server.asked)) == TRIAL_SAMPLES


def test_a_rate_limit_never_costs_a_sample_its_caption(ask, server, output):
    server.script = lambda story, body: story == 7 and error(429)
    assert "did not lift" in ask("--skip-failed", exit_code=2).stderr
    server.script = lambda story, body: story == 7 and error(429, "Request too large: 9000 TPM.")
    server.asked.clear()
    ask("--skip-failed")
    assert server.asked.count(7) == 1 and "too large" in read_lines(output)[7]["skipped"]


@pytest.mark.parametrize(
    ("answer", "remedy"),
    [
        (gemini(400, "API key not valid. Please pass a valid API key."), "OPENAI_API_KEY"),
        (error(400, "Your credit balance is too low to access the API."), "credit or quota"),
    ],
)
def test_a_plain_400_for_the_key_or_the_credit(ask, server, answer, remedy):
    server.script = lambda story, body: story == 7 and answer
    said = ask("--concurrency", 1, "--skip-failed", exit_code=2).stderr
    assert remedy in said and "keeps 7 of 12" in said and len(server.asked) == 8


@pytest.mark.parametrize(
    ("answer", "remedy"),
    [
        (completion(None, "length"), "Raise --max-new-tokens"),
        (completion("Ada", "length"), "Raise --max-new-tokens"),
        (completion(THOUGHT, "length"), "is reasoning"),
        (completion("Okay, so the user wants a caption. Ada left."), "is reasoning"),
        (completion(f"<think>{WORDY}", "length"), "Raise --max-new-tokens"),
        (completion(None, reasoning_content="Ada Moreno leaves."), "--reasoning-parser"),
        (completion("", reasoning="Ada Moreno leaves."), "--reasoning-parser"),
        (error(400, "This model takes no images."), "takes no images"),
        (error(400, '"small" does not support thinking'), "first 5 samples all failed"),
    ],
)
def test_a_job_that_would_go_wrong_stops_after_a_handful(ask, server, output, answer, remedy):
    server.script = lambda story, body: answer
    said = ask("--skip-failed", exit_code=2).stderr
    assert remedy in said and "again" not in said
    assert len(server.asked) == TRIAL_SAMPLES and not output.exists()
    server.script = lambda story, body: None
    ask("--max-new-tokens", 4000)  # The remedy needs no --restart.


@pytest.mark.parametrize(
    "caption",
    [
        WORDY,
        "“I need to write to the user who asked,” Ada Moreno said at the meeting of the city",
        "The user interface of the council's new app, which was shown at the meeting on Monday",
        "市议会周一开会，会上没有达成任何协议，莫雷诺提前离开了会场，当天下着",
    ],
)
def test_a_wordy_model_still_runs(ask, server, output, caption):
    server.script = lambda story, body: completion(caption, "length")
    said = ask().stderr
    assert "12 captions reached the limit" in said and "--prompt short-1" in said
    assert [line["caption"] for line in read_lines(output)] == [caption] * 12


@pytest.mark.parametrize(
    ("usual", "cut"),
    [
        # The template opened the think block, so only a thought that ends shows a tag.
        (completion("It rained.</think>Ada leaves."), completion(WORDY, "length")),
        (completion("Ada leaves."), completion("Ada", "length", reasoning="It rained.")),
        (completion("Ada leaves."), with_usage(completion("Ada", "length"), total_tokens=60)),
    ],
)
@pytest.mark.parametrize("at", [0, 9])
def test_one_reply_whose_reasoning_ran_out(ask, server, output, usual, cut, at):
    server.script = lambda story, body: cut if story == at else usual
    ask("--skip-failed", "--concurrency", 1)
    captions = [line["caption"] for line in read_lines(output)]
    assert captions.pop(at) == "" and set(captions) == {"Ada leaves."}


def test_reasoning_that_only_the_total_shows_is_counted(ask, server, output):
    server.script = lambda story, body: with_usage(completion("Ada leaves."), total_tokens=510)
    assert "120 in prompts and 6,000 in replies" in ask().stderr
    assert read_lines(output)[0]["usage"]["completion_tokens"] == 500


@pytest.mark.parametrize(("context_length", "is_cut"), [(150, True), (5000, False)])
def test_a_server_that_cuts_prompts(ask, server, twelve, context_length, is_cut):
    longer = [replace(story, article="word " * 30 * n) for n, story in enumerate(twelve)]
    server.script = lambda story, body: counted(body, "Ada leaves.", at_most=context_length)
    said = ask(dataset=store("ever-longer", longer)).stderr
    assert said.count("seems to cut them") == is_cut


@pytest.mark.parametrize("tokens", [0, 7], ids=["without a trace", "as Ollama does"])
def test_a_server_that_drops_the_image(ask, server, output, tokens):
    server.script = lambda story, body: counted(body, "Ada leaves.", image_tokens=tokens)
    assert "seems to drop it" in ask(exit_code=2).stderr
    assert len(server.asked) <= TRIAL_SAMPLES + 2 and not any(output.parent.iterdir())
    ask("--no-image")
    ask("--no-image-check", "--overwrite")


def test_a_server_that_reads_the_image_costs_two_short_requests(ask, server):
    server.script = lambda story, body: counted(body, "Ada leaves.", image_tokens=32)
    assert "42 in replies" in ask().stderr
    assert sum("Say OK" in text_of(body) for body in server.bodies) == 2


def test_the_timeout_bounds_a_reply_that_trickles(ask, server, twelve, output):
    finished = threading.Event()

    def trickle():
        while not finished.wait(0.02):
            yield b" "

    ask(dataset=store("slow", twelve[:1]))
    server.script = lambda story, body: (200, trickle())
    options = ["--timeout", 0.2, "--retries", 0, "--skip-failed", "--resume"]
    try:
        assert "skipping 1 sample" in ask(*options, dataset=store("slow", twelve[:2])).stderr
    finally:
        finished.set()
    assert "timed out after 0.2 s" in read_lines(output)[1]["skipped"]


def test_the_address_of_azure(ask, server):
    server.script = lambda story, body: server.paths[-1].startswith("/v1") and error(404)
    assert "/openai/v1" in ask(exit_code=2).stderr
    ask(url=server.url.replace("/v1", "/openai/v1/"))
    assert server.paths[-1] == "/openai/v1/chat/completions"


def test_a_large_photo_can_be_shrunk_for_any_model(ask, server, output, tmp_path):
    (story,) = stories(tmp_path, 1)
    Image.new("RGB", (2048, 1024)).save(story.image)
    ask("--image-size", 640, dataset=store("large-photo", [story]))
    url = server.bodies[0]["messages"][0]["content"][0]["image_url"]["url"]
    assert Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).size == (640, 320)
    assert read_lines(output)[0]["image_size"] == 640


def recipe(title):
    """The options of a recipe in the manual, without its model, server, dataset and output."""
    page = (Path(__file__).parents[2] / "docs" / "predicting.md").read_text("utf-8")
    command = re.search(rf"\*\*{title}\*\*.*?-o preds.jsonl(.*?)```", page, re.DOTALL)[1]
    return shlex.split(command.replace("\\\n", " "))


def hosted_reasoner(story, body):
    if "temperature" in body:
        return error(400, "Unsupported value.", param="temperature")
    if body["max_tokens"] < 500:
        return completion(None, "length")
    return with_usage(completion("Ada leaves."), total_tokens=510)


def vllm_with_a_thinker(story, body):
    if body.get("chat_template_kwargs") == {"enable_thinking": False}:
        return counted(body, "Ada leaves.")
    return completion(THOUGHT, "length")


def ollama_with_a_thinker(story, body):
    if body.get("reasoning_effort") == "none":
        return counted(body, "Ada leaves.")
    return completion("", "length", reasoning=THOUGHT)


@pytest.mark.parametrize(
    ("title", "script"),
    [
        ("A reasoning model", hosted_reasoner),
        ("vLLM", vllm_with_a_thinker),
        ("Ollama", ollama_with_a_thinker),
    ],
)
def test_a_recipe_works_where_the_defaults_are_refused(ask, server, output, title, script):
    server.script = script
    ask(exit_code=2)
    ask(*recipe(title))
    assert [line["caption"] for line in read_lines(output)] == ["Ada leaves."] * 12
