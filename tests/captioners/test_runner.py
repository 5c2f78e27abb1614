"""The runner, through `newscap_bench.predict`."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

import newscap_bench
from newscap_bench import NewscapError
from newscap_bench.captioners.captioner import TRIAL_SAMPLES, Caption, Captioner
from newscap_bench.captioners.jobs import predict
from newscap_bench.captioners.runner import FAILURES_IN_A_ROW
from tests.captioners.stories import read_lines, store, stories


class Model:
    """Captions with the headline, but raises or returns what `script` holds for an id."""

    def __init__(self, **script):
        self.script, self.asked = script, []

    def __call__(self, sample):
        self.asked.append(sample.id)
        answer = self.script.get(sample.id, sample.headline)
        if isinstance(answer, BaseException):
            raise answer
        return answer


def interrupt(dataset, output, at="test5", model="Model"):
    with pytest.raises(KeyboardInterrupt):
        predict(Model(**{at: KeyboardInterrupt()}), dataset, output, model=model)
    return Path(f"{output}.progress")


def test_a_function_sees_no_reference_and_its_captions_can_be_scored(news, output):
    seen = []
    newscap_bench.predict(lambda s: seen.append(s) or s.article, dataset=news, output=output)
    assert len(seen) == 12 and "secret" not in repr(seen) and not hasattr(seen[0], "reference")
    assert Path(seen[0].image).is_file()
    assert newscap_bench.evaluate(output, dataset=news, metrics=["rouge_l"]).scores["rouge_l"] > 0
    assert list(output.parent.iterdir()) == [output]


def test_an_interrupted_job_asks_only_for_what_is_missing(news, output):
    progress = interrupt(news, output)
    assert not output.exists()
    progress.write_bytes(progress.read_bytes()[:-9])  # As if killed in the middle of test4's line.
    interrupt(news, output, at="test8")
    predict(model := Model(), news, output, model="Model")
    assert model.asked == [f"test{n}" for n in range(8, 12)]
    expected = [{"id": f"test{n}", "caption": f"Story {n}", "model": "Model"} for n in range(12)]
    assert read_lines(output) == expected
    assert not progress.exists()


def test_a_finished_job_is_done_again_since_the_weights_may_have_changed(news, output):
    predict(Model(), news, output)
    predict(Model(test0="Trained further."), news, output)
    assert read_lines(output)[0]["caption"] == "Trained further."


def test_it_does_not_resume_under_another_model_or_dataset(news, twelve, output):
    saved = interrupt(news, output, model="epoch-1").read_bytes()
    with pytest.raises(NewscapError, match=r"(?s)'epoch-1' then, 'epoch-2' now.*restart=True"):
        predict(Model(), news, output, model="epoch-2")
    with pytest.raises(NewscapError, match="'another' now"):
        predict(Model(), store("another", twelve), output, model="epoch-1")
    assert Path(f"{output}.progress").read_bytes() == saved
    predict(model := Model(), news, output, model="epoch-2", restart=True)
    assert len(model.asked) == 12


def test_without_a_name_no_caption_of_the_last_epoch_is_kept(news, output, capsys):
    def describe(epoch, sample):
        return None if (epoch, sample.id) == (1, "test3") else f"Epoch {epoch}."

    with pytest.raises(NewscapError, match="1 sample"):
        predict(partial(describe, 1), news, output)
    predict(partial(describe, 2), news, output)
    assert {line["caption"] for line in read_lines(output)} == {"Epoch 2."}
    assert "or pass resume=True" in capsys.readouterr().err

    interrupt(news, output, model=None)
    predict(model := Model(), news, output, resume=True)
    assert len(model.asked) == 7


def test_each_epoch_may_replace_the_last_under_its_own_name(news, output):
    for epoch in ("epoch-1", "epoch-2"):
        predict(Model(), news, output, model=epoch)
        assert read_lines(output)[0]["model"] == epoch


def test_only_a_changed_sample_is_captioned_again(twelve, output):
    interrupt(store("changing", twelve), output, at="test11")
    store("changing", [replace(twelve[0], headline="Corrected"), *twelve[1:]])
    predict(model := Model(), "changing", output, model="Model")
    assert model.asked == ["test0", "test11"]
    assert read_lines(output)[0]["caption"] == "Corrected"


def test_a_smaller_sample_loses_no_caption(news, output):
    interrupt(news, output, at="test11")
    predict(model := Model(), news, output, sample=3, model="Model")
    assert len(read_lines(output)) == 3
    predict(model, news, output, model="Model")
    assert model.asked == ["test11"]


def test_a_finished_output_gives_way_to_fewer_samples_only_on_request(news, twelve, output):
    whole = predict(Model(), news, output).read_bytes()
    model = Model()
    for dataset, sample in ((news, 5), (store("five-stories", twelve[:5]), None)):
        with pytest.raises(NewscapError, match=r"holds 7 captions .* overwrite=True"):
            predict(model, dataset, output, sample=sample)
    assert output.read_bytes() == whole and not model.asked
    predict(model, news, output, sample=5, overwrite=True)
    predict(model, news, output, sample=3, restart=True)
    assert len(read_lines(output)) == 3
    assert predict(model, news, output).read_bytes() == whole


def test_failures_are_listed_and_retried_and_skipped_only_on_request(news, output, capsys):
    script = {"test1": None, "test2": " ", "test3": ZeroDivisionError("oops"), "test4": ["a"]}
    with pytest.raises(NewscapError, match="4 samples") as raised:
        predict(Model(**script), news, output, model="Model")
    assert all(f"id '{key}'" in str(raised.value) for key in script)
    assert raised.value.__cause__ is script["test3"]
    assert not output.exists()

    predict(model := Model(test1=None), news, output, model="Model", skip_failed=True)
    assert model.asked == list(script)
    line = read_lines(output)[1]
    assert (line["caption"], line["skipped"]) == ("", "the function returned None")
    said = capsys.readouterr().err
    assert "skipping 1 sample of 12" in said and "pass restart=True" in said
    assert said.count(".progress keeps") == 1, "only the first call leaves that file"


def test_a_job_that_skipped_a_sample_leaves_no_caption_to_the_next_epoch(news, output):
    for epoch in ("First epoch.", "Second epoch."):
        predict(Model(test0=epoch, test1=None), news, output, skip_failed=True)
        assert read_lines(output)[0]["caption"] == epoch


def test_arguments_that_cannot_apply_are_refused(news, output):
    with pytest.raises(NewscapError, match="split='val' cannot apply"):
        predict(Model(), newscap_bench.load_dataset(news, "test"), output, split="val")
    with pytest.raises(NewscapError, match="model must be a name"):
        predict(Model(), news, output, model=Path("checkpoint"))


def test_a_file_of_nothing_but_failures_is_never_written(news, output):
    with pytest.raises(NewscapError, match="3 samples"):
        predict(lambda sample: None, news, output, sample=3, skip_failed=True)
    assert not output.exists()
    predict(Model(), news, output)  # With no caption saved, another model may take the place.


@pytest.mark.parametrize(("first", "run"), [(0, TRIAL_SAMPLES), (1, FAILURES_IN_A_ROW)])
def test_a_run_of_failures_stops_the_job_but_not_its_retry(tmp_path, output, first, run):
    name = store("many", stories(tmp_path, run + 5))
    model = Model(**{f"test{first + n}": None for n in range(run + 2)})
    with pytest.raises(NewscapError, match=f"(first|after) {run} "):
        predict(model, name, output, model="m", skip_failed=True)
    assert len(model.asked) == first + run
    predict(model, name, output, model="m", skip_failed=True)
    assert sum(bool(line["caption"]) for line in read_lines(output)) == 3


def test_batches(news, output):
    predict(lambda batch: [f"{len(batch)} {s.id}" for s in batch], news, output, batch_size=5)
    assert [line["caption"] for line in read_lines(output)][9:] == [
        "5 test9",
        "2 test10",
        "2 test11",
    ]
    with pytest.raises(NewscapError, match="a caption for each sample"):
        predict(lambda batch: ["one"], news, output, batch_size=5)


def test_a_second_job_on_the_same_output_is_refused(news, output, monkeypatch):
    def on_another_machine(sample):
        monkeypatch.setenv("NEWSCAP_CACHE", f"{__file__}/a cache that cannot be written")
        return predict(Model(), news, output)

    with pytest.raises(NewscapError, match="Another command is writing"):
        predict(on_another_machine, news, output)
    predict(Model(), news, output)


class Shouting(Captioner):
    def caption(self, samples):
        return (Caption(sample.id, sample.headline.upper()) for sample in samples)


def test_a_new_captioner_needs_only_its_captions(cli, news, output):
    name = f"{__name__}:Shouting"
    cli("predict", name, "--dataset", news, "-o", output)
    written = read_lines(output)
    assert written[0] == {"id": "test0", "caption": "STORY 0", "model": name}
    assert read_lines(predict(Shouting(name, None, None), news, output)) == written


def test_a_function_on_the_command_line(cli, news, output, tmp_path, monkeypatch):
    code = "import os\ndef describe(s):\n    return s.id != os.environ['FAIL'] and s.headline"
    (tmp_path / "my_own_model.py").write_text(code)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FAIL", "test7")
    command = ["predict", "my_own_model:describe", "--dataset", news, "-o", output]
    assert "First caption, for id 'test0': 'Story 0'" in cli(*command, exit_code=2).stderr
    monkeypatch.setenv("FAIL", "")
    assert "--resume" in cli(*command, exit_code=2).stderr
    assert "keeping 11 captions" in cli(*command, "--resume").stderr
    assert read_lines(output)[7] == {"id": "test7", "caption": "Story 7", "model": "describe"}
    cli(*command)
    assert "--overwrite" in cli(*command, "--name", "another", exit_code=2).stderr


def test_any_text_makes_one_line(news, output):
    predict(Model(test0="Wałęsa\u2028\x85\n\ud83d"), news, output)
    assert read_lines(output)[0]["caption"] == "Wałęsa\u2028\x85\n?"


@pytest.mark.parametrize("header", [{"format_version": 3}, "my own notes"])
def test_a_progress_file_that_is_not_ours_is_left_alone(news, output, header):
    progress = interrupt(news, output)
    progress.write_text(json.dumps(header))
    with pytest.raises(NewscapError, match="damaged, or was written by a newer"):
        predict(Model(), news, output)
    assert json.loads(progress.read_text()) == header


def test_an_output_that_cannot_be_written_is_refused_before_any_work(news, tmp_path):
    (tmp_path / "file").touch()
    for place in (tmp_path, tmp_path / "file" / "preds.jsonl"):
        with pytest.raises(NewscapError, match="cannot be written"):
            predict(model := Model(), news, place)
        assert not model.asked
