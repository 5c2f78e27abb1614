"""What `predict` keeps of an earlier command's captions, and what it may write over."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

import newscap_bench
from tests.captioners.server import completion, error, serving
from tests.captioners.stories import read_lines, store, stories


def stop_at(server, story_to_stop_at, caption="Old."):
    server.script = lambda story, body: (
        error(401) if story == story_to_stop_at else completion(caption)
    )


def test_a_finished_output_is_kept_only_on_request(ask, server, output):
    ask("--sample", 4)
    small = output.read_bytes()
    for again in (["--sample", 4], []):
        said = ask(*again, exit_code=2).stderr
        assert "--resume" in said and "--restart" in said
    assert len(server.asked) == 4 and list(output.parent.iterdir()) == [output]
    assert "keeping 4 captions" in ask("--resume").stderr
    assert len(server.asked) == 12
    assert set(small.splitlines()) < set(output.read_bytes().splitlines())
    ask("--restart")
    assert len(server.asked) == 24


def test_an_unfinished_job_continues_only_at_its_address(ask, server, output):
    stop_at(server, 7)
    ask("--concurrency", 1, exit_code=2)
    with serving() as other:
        assert f"at {server.url}" in ask(url=other.url, exit_code=2).stderr
        assert not other.asked
        ask("--resume", url=other.url)
    assert sorted(other.asked) == [7, 8, 9, 10, 11]


def test_a_smaller_sample_does_not_throw_paid_captions_away(ask, server, output):
    ask()
    whole = output.read_bytes()
    assert "keeps 8 other captions" in ask("--sample", 4, "--resume").stderr
    assert len(read_lines(output)) == 4
    assert "--resume" in ask(exit_code=2).stderr, "that job has finished"
    ask("--resume")
    assert len(server.asked) == 12 and output.read_bytes() == whole


def test_a_skipped_sample_can_be_retried_alone(ask, server, output):
    server.script = lambda story, body: story == 3 and completion(None)
    ask("--skip-failed")
    server.script = lambda story, body: None
    ask("--resume")
    assert server.asked[12:] == [3] and read_lines(output)[3]["caption"] == "Photo 3."


def test_a_restart_that_stops_does_not_fall_back_on_the_old_captions(ask, server, output):
    ask()
    stop_at(server, 5, "New.")
    ask("--restart", "--concurrency", 1, exit_code=2)
    stop_at(server, None, "New.")
    ask()
    assert {line["caption"] for line in read_lines(output)} == {"New."}


def test_a_restart_that_gets_nowhere_loses_nothing(ask, server, output):
    stop_at(server, 7)
    ask("--concurrency", 1, exit_code=2)
    saved = Path(f"{output}.progress").read_bytes()
    server.script = lambda story, body: error(400)
    ask("--restart", exit_code=2)
    assert Path(f"{output}.progress").read_bytes() == saved


def test_paid_captions_are_not_written_over(cli, ask, server, news, twelve, splitter, output):
    ask()
    paid = output.read_bytes()
    baseline = [
        "predict",
        "lead-sentence",
        f"--set=ner={splitter}",
        "--dataset",
        news,
        "-o",
        output,
    ]
    same_ids = store("same-ids", [replace(story, article="Other news.") for story in twelve])
    for refused in (
        cli(*baseline, exit_code=2),
        ask("--restart", model="large", exit_code=2),
        ask("--no-image", exit_code=2),
        ask(dataset=same_ids, exit_code=2),
    ):
        assert "--overwrite" in refused.stderr
    with pytest.raises(newscap_bench.NewscapError, match="overwrite=True"):
        newscap_bench.predict(lambda sample: "Mine.", news, output, model="small")
    assert output.read_bytes() == paid and len(server.asked) == 12
    cli(*baseline, "--overwrite")
    cli(*baseline)


def test_the_prompt_and_a_checkpoint_are_never_written_over(cli, server, news, tmp_path):
    (tmp_path / "p.txt").write_text("{article}")
    (tmp_path / "run.json").write_text('{"format_version": 1}')
    (tmp_path / "last.safetensors").write_text("weights")
    for model, file, options in [
        ("api:m", "p.txt", ["--base-url", server.url, "--prompt", tmp_path / "p.txt"]),
        (tmp_path, "last.safetensors", []),
    ]:
        place = ["--dataset", news, "-o", tmp_path / file, "--overwrite"]
        assert "never written over" in cli("predict", model, *place, *options, exit_code=2).stderr
    options = {"base_url": server.url, "prompt": tmp_path / "p.txt", "overwrite": True}
    with pytest.raises(newscap_bench.NewscapError, match="never written over"):
        newscap_bench.predict("api:m", news, tmp_path / "p.txt", **options)


def test_a_corrected_image_is_captioned_again_but_a_copied_one_is_not(ask, server, tmp_path):
    (tmp_path / "photos").mkdir()
    samples = stories(tmp_path / "photos", 3)
    picture = Image.linear_gradient("L")
    picture.save(samples[1].image, "BMP")  # Its size does not depend on what it shows.
    ask(dataset=store("turned", samples))
    picture.rotate(180).save(samples[1].image, "BMP")
    assert "has changed since" in ask("--resume", dataset="turned", exit_code=2).stderr
    ask("--no-image", "--dry-run", "--overwrite", dataset="turned")

    copy = shutil.copytree(tmp_path / "photos", tmp_path / "copy")
    moved = [replace(story, image=str(copy / Path(story.image).name)) for story in samples]
    ask("--resume", dataset=store("turned", moved))
    assert server.asked[3:] == [1]


def test_what_the_last_release_wrote_resumes(ask, server, output):
    """Its header and lines held every field's value, and no address or hash of the image."""
    fields = {
        "model": "a/b/ckpt",
        "decoding": {"max_new_tokens": 50, "temperature": 0.0, "user": "me"},
    }

    def as_released(file):
        lines = read_lines(file)
        for line in lines:
            line.update({name: fields[name] for name in fields.keys() & line.keys()})
            for name in ("job_hash", "address", "image_hash"):
                line.pop(name, None)
        if "format_version" in lines[0]:
            lines[0]["format_version"] = 1
        file.write_text("".join(json.dumps(line) + "\n" for line in lines))

    stop_at(server, 7)
    ask("--set=user=me", "--concurrency", 1, model="a/b/ckpt", exit_code=2)
    as_released(Path(f"{output}.progress"))
    stop_at(server, None)
    assert "keeping 7 captions" in ask("--set=user=me", model="a/b/ckpt").stderr
    now = output.read_bytes()
    as_released(output)
    assert "keeping 12 captions" in ask("--set=user=me", "--resume", model="a/b/ckpt").stderr
    assert output.read_bytes() == now
