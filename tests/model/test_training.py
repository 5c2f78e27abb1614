import json
import shutil
import time
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from safetensors.torch import load_file
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.testing import assert_close

from newscap_bench.errors import InputError, NewscapError
from reference_model.config.settings import Settings
from reference_model.features.splits import prefetched
from reference_model.inference.predict import predict
from reference_model.modeling.backbones import load_bart
from reference_model.training import loop, processes, runs
from reference_model.training.loop import train
from reference_model.training.step import Trainer, learning_rate, samples_of_step
from tests.model.world import (
    MODELS,
    VARIANTS,
    lively_model,
    new_model,
    random_examples,
    read_lines,
    recorded_gradients,
    store,
)


def weights(folder):
    return load_file(folder / runs.LAST)


def train_until(step, monkeypatch, *arguments, **options):
    """Stop as Ctrl-C would, after `step` steps."""
    take = Trainer.step

    def stopping(self, done, examples):
        if done == step:
            raise KeyboardInterrupt
        return take(self, done, examples)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "step", stopping)
        train(*arguments, **options)


def test_the_full_model_overfits_a_few_samples(memorised, tiny, samples, tmp_path):
    predict(memorised, tiny, tmp_path / "train.jsonl", split="train")
    captions = [line["caption"] for line in read_lines(tmp_path / "train.jsonl")]
    assert captions == [sample.reference for sample in samples[:7]]
    steps = [line for line in read_lines(memorised / "metrics.jsonl") if "loss" in line]
    assert steps[-1]["caption"] < 0.1 * steps[0]["caption"]
    assert steps[-1]["face_naming"] < steps[0]["face_naming"]


def test_the_best_checkpoint_has_the_lowest_validation_loss(memorised):
    lines = [line for line in read_lines(memorised / "metrics.jsonl") if "validation_loss" in line]
    lowest = min(lines, key=lambda line: line["validation_loss"])
    best = runs.read_progress(runs.Run.open(memorised), memorised / runs.BEST)
    assert [line["epoch"] for line in lines] == list(range(1, 121))
    assert (best["step"], best["validation_loss"]) == (lowest["step"], lowest["validation_loss"])


@pytest.mark.parametrize(
    ("changes", "stopped", "saved"),
    [
        ({}, 5, 3),
        ({"checkpoint_minutes": 0.0}, 1, 1),
        ({"checkpoint_minutes": 0.0, "accumulation": 2, "freeze_bart": True}, 5, 5),
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(
    debug, tiny, tmp_path, monkeypatch, changes, stopped, saved
):
    settings, broken = debug.replace(**changes), tmp_path / "broken"
    unbroken = train(settings, tiny, tmp_path / "unbroken")
    train_until(stopped, monkeypatch, settings, tiny, broken)
    assert not runs.is_finished(broken) and runs.steps_done(broken) == saved
    with (broken / "metrics.jsonl").open("a") as log:
        log.write('{"step": 6, "ep')
    with pytest.raises(InputError, match=f"{saved} of 6 steps"):
        predict(broken, tiny, tmp_path / "early.jsonl")

    (broken / ".tmpAb3dEf").touch()
    train(settings, tiny, broken)
    assert not list(broken.glob(".tmp*"))
    assert (broken / runs.LAST).stat().st_mode == (broken / runs.RECORD).stat().st_mode
    assert_close(weights(broken), weights(unbroken), atol=0, rtol=0)
    assert read_lines(broken / "metrics.jsonl") == read_lines(unbroken / "metrics.jsonl")
    assert runs.steps_done(broken) == 6 and not (broken / runs.RESUME).exists()


def test_an_image_that_was_edited_in_place_stops_every_use_of_its_runs(
    cli, samples, flags, empty_home, tmp_path
):
    from PIL import Image

    photo = Path(shutil.copy(samples[0].image, tmp_path / "photo.png"))
    edited = [replace(samples[0], image=str(photo)), *samples[1:]]
    options = ["--dataset", store("repainted", edited), *flags, "--max-steps=1"]
    first = cli("train", "model2", *options).stdout
    cli("train", "model2", *options, "-o", tmp_path / "own")
    shutil.copy(samples[0].image, photo)
    assert cli("train", "model2", *options).stdout == first, "a copy costs no run"

    Image.new("RGB", (9, 9)).save(photo)
    for more in ([], ["-o", tmp_path / "new"], ["--dry-run"]):
        assert f"{photo} has changed" in cli("train", "model2", *options, *more, exit_code=2).stderr
    assert not (tmp_path / "new").exists()
    cli("train", "model1", *options)

    store("repainted", edited)
    again = cli("train", "model2", *options)
    assert again.stdout != first and "model2 starts anew" in again.stderr
    refusal = cli("train", "model2", *options, "-o", tmp_path / "own", exit_code=2)
    assert "holds another run" in refusal.stderr


def test_training_needs_references_and_no_validation_split(cli, samples, flags, tmp_path):
    options = ["train", "model1", *flags, "--max-steps=1", "-o", tmp_path / "run", "--dataset"]
    hidden = store("hidden", [replace(sample, reference=None) for sample in samples])
    for more in ([], ["--dry-run"]):
        assert "references" in cli(*options, hidden, *more, exit_code=2).stderr
    assert not (tmp_path / "run").exists()

    unvalidated = store("unvalidated", [sample for sample in samples if sample.split == "train"])
    assert "no validation" in cli(*options, unvalidated).stderr
    assert runs.is_finished(tmp_path / "run") and not (tmp_path / "run" / runs.BEST).exists()


def test_a_folder_is_never_reused_for_other_settings_or_data(debug, tiny, samples, tmp_path):
    settings = debug.replace(max_steps=1)
    folder = train(settings, tiny)
    written = (folder / runs.LAST).stat().st_mtime_ns
    assert train(settings.replace(beams=2), tiny) == folder == runs.default_folder(settings, tiny)
    with pytest.raises(InputError, match="seed was 0"):
        train(settings.replace(seed=1), tiny, folder)
    with pytest.raises(InputError, match="its data was another"):
        train(settings, store("fewer", samples[1:]), folder)
    assert (folder / runs.LAST).stat().st_mtime_ns == written

    (tmp_path / "thesis.tex").touch()
    with pytest.raises(InputError, match="neither a run nor an empty folder"):
        train(settings, tiny, tmp_path)


def test_a_runs_id_depends_only_on_the_data_that_it_reads(debug, tiny, samples):
    def same_id(model, **changes):
        rows = changes.pop("rows", range(len(samples)))
        changed = [replace(s, **changes) if n in rows else s for n, s in enumerate(samples)]
        settings, name = debug.replace(**MODELS[model]), store("changed", changed)
        return runs.default_folder(settings, name) == runs.default_folder(settings, tiny)

    assert same_id(1, image=None) and not same_id(2, image=samples[0].image)
    assert same_id(2, faces=None) and not same_id(3, faces=samples[0].faces)
    assert same_id(2, article_mentions=()) and not same_id(3, article_mentions=())
    assert same_id(5, reference="Other.", image=None, rows=[12])
    assert not same_id(1, reference="Other.", rows=[0]) and not same_id(1, article="A.", rows=[8])


def test_a_limit_makes_a_trial_that_touches_no_other_sample(cli, samples, flags, tmp_path):
    rest = [s if s.id[-1] in "01" else replace(s, image=None) for s in samples]
    options = ["--dataset", store("two-images", rest), *flags, "-o", tmp_path]
    said = cli("train", "base", *options, "--limit", 2).stderr
    assert "on 2 samples" in said and "It is a trial" in said
    assert json.loads((tmp_path / "run.json").read_text())["trial"] is True
    assert "limit was 2" in cli("train", "base", *options, exit_code=2).stderr


def zero_second_half(path):
    contents = path.read_bytes()
    path.write_bytes(contents[: len(contents) // 2].ljust(len(contents), b"\0"))


def flip_one_bit(path):
    contents = bytearray(path.read_bytes())
    contents[-4] ^= 1
    path.write_bytes(contents)


def end_in_nan(path):
    path.write_bytes(path.read_bytes()[:-4] + b"\xff" * 4)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-100])


@pytest.mark.parametrize(
    ("name", "damage"),
    [(runs.LAST, damage) for damage in (zero_second_half, flip_one_bit, end_in_nan, cut_short)]
    + [(runs.RESUME, flip_one_bit), (runs.RESUME, lambda path: path.write_bytes(b""))],
)
def test_damaged_weights_are_refused_with_a_remedy_that_works(
    debug, tiny, tmp_path, monkeypatch, refused, name, damage
):
    settings, folder = debug.replace(**MODELS[1]), tmp_path / "run"
    if name == runs.RESUME:
        train_until(4, monkeypatch, settings, tiny, folder)
    else:
        train(settings, tiny, folder)
    damage(folder / name)
    with pytest.raises(InputError, match=f"{name} is damaged.*delete this file") as refusal:
        train(settings, tiny, folder)
    if name == runs.LAST:
        assert str(refusal.value) in refused(folder, tiny)

    (folder / name).unlink()
    unbroken = train(settings, tiny, tmp_path / "unbroken")
    assert_close(weights(train(settings, tiny, folder)), weights(unbroken), atol=0, rtol=0)


def test_the_log_shows_a_loader_that_keeps_the_steps_waiting(
    debug, tiny, tmp_path, monkeypatch, capsys
):
    def slow(*arguments):
        return (time.sleep(0.5) or batch for batch in prefetched(*arguments))

    monkeypatch.setattr(loop, "prefetched", slow)
    train(debug.replace(**MODELS[1], max_steps=2), tiny, tmp_path)
    speed = read_lines(tmp_path / "speed.jsonl")[-1]
    assert speed["samples_per_second"] == pytest.approx(3 / speed["seconds_per_step"])
    assert 0.5 <= speed["data_wait"] * speed["seconds_per_step"] < speed["seconds_per_step"]
    assert f"samples/s  {speed['data_wait']:.0%} waiting for data" in capsys.readouterr().err


def test_a_run_saves_every_minute_unless_that_would_idle_the_gpu():
    intervals = [loop.seconds_between_saves(Settings(), seconds) for seconds in (1, 10, 100)]
    assert intervals == pytest.approx([60, 200, 600])


def test_trial_steps_train_and_leave_no_run(debug, empty_home, samples):
    trial = loop.trial_steps(debug, store("tried", samples), "cpu")
    assert trial.seconds_per_step > 0 and trial.peak_gpu_bytes is None
    assert not torch.equal(trial.model.bart.lm_head.weight, load_bart(debug).lm_head.weight)
    assert len(trial.batch.article) == 7 and not (empty_home / "runs").exists()


def test_only_training_multiplies_in_tf32(debug, tiny, tmp_path, monkeypatch):
    def run(work):
        """For each pass through a linear layer: whether it trains, and its precision."""
        seen = set()

        def note(module, _):
            if isinstance(module, torch.nn.Linear):
                seen.add((module.training, torch.backends.cuda.matmul.fp32_precision))

        with register_module_forward_pre_hook(note):
            work()
        return seen

    monkeypatch.setenv("NEWSCAP_CACHE", str(tmp_path / "cache"))
    folder, output = tmp_path / "run", tmp_path / "test.jsonl"
    assert run(lambda: loop.trial_steps(debug, tiny)) == {(False, "ieee"), (True, "tf32")}
    train(debug.replace(max_steps=1), tiny, folder)
    assert run(lambda: predict(folder, tiny, output)) == {(False, "ieee")}
    assert not torch.backends.cuda.matmul.allow_tf32


def test_each_start_chooses_its_device_anew(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("ACCELERATE_TORCH_DEVICE", "meta")
        assert processes.start().device.type == "meta"
    assert processes.start("cpu").device.type == "cpu"


def test_a_full_gpu_is_answered_with_the_setting_to_change(debug, tiny, tmp_path, monkeypatch):
    def full(*_):
        raise torch.cuda.OutOfMemoryError

    monkeypatch.setattr(Trainer, "step", full)
    with pytest.raises(NewscapError, match=r"out of memory.*gradient_checkpointing=true"):
        train(debug.replace(**MODELS[1]), tiny, tmp_path)


def test_two_trainings_cannot_share_a_folder(debug, tiny, tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(InputError, match="Another process"):
        train(debug, tiny, tmp_path)


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_trains_and_predicts(debug, tiny, tmp_path, variant):
    settings = debug.replace(**VARIANTS[variant], max_steps=2)
    predict(train(settings, tiny, tmp_path / "run"), tiny, tmp_path / "test.jsonl")
    lines = read_lines(tmp_path / "test.jsonl")
    assert [line["id"] for line in lines] == [f"test{n}" for n in range(5)]
    policy = None if settings.names == "off" else "detected"
    assert {line["face_policy"] for line in lines} == {policy}
    assert json.loads((tmp_path / "run" / "run.json").read_text())["face_policy"] == policy


@pytest.mark.parametrize("model", [1, 5])
def test_a_frozen_bart_ends_as_it_began(debug, tiny, tmp_path, model):
    trained = weights(train(debug.replace(**MODELS[model], freeze_bart=True), tiny, tmp_path))
    for name, pretrained in load_file(f"{debug.bart}/model.safetensors").items():
        assert torch.equal(trained[f"bart.{name}"], pretrained)


def gradients(settings, make_model=lively_model):
    with recorded_gradients() as steps:
        Trainer(make_model(settings), processes.start("cpu"), 1).step(0, random_examples(settings))
    return steps[0]


@pytest.mark.parametrize("model", [1, 5])
def test_gradient_checkpointing_changes_no_gradient(debug, model):
    settings = debug.replace(**MODELS[model], clip_norm=None)
    assert_close(gradients(settings.replace(gradient_checkpointing=True)), gradients(settings))


def test_a_pretrained_bart_has_its_dropout_from_the_first_step(debug):
    model = new_model(debug)
    Trainer(model, processes.start("cpu"), 1).step(0, random_examples(debug))
    assert all(module.training for module in model.modules())


def test_gradients_are_clipped(debug):
    assert gradients(debug).norm() == pytest.approx(0.1, rel=1e-3)
    assert gradients(debug.replace(clip_norm=None)).norm() > 1


def test_accumulated_parts_equal_one_batch_but_for_the_contrastive_loss(debug):
    def gradient(**changes):
        return gradients(debug.replace(dropout=0.0, clip_norm=None, **changes), new_model)

    assert_close(gradient(accumulation=2, face_naming_weight=0), gradient(face_naming_weight=0))
    assert not torch.allclose(gradient(accumulation=2), gradient(), atol=1e-3)


def test_bf16_trains_and_keeps_full_precision_weights(debug, tiny, tmp_path):
    def losses(precision):
        settings = debug.replace(precision=precision, dropout=0.0)
        folder = train(settings, tiny, tmp_path / precision)
        assert {weight.dtype for weight in weights(folder).values()} == {torch.float32}
        return [line["caption"] for line in read_lines(folder / "metrics.jsonl") if "loss" in line]

    half, full = losses("bf16"), losses("fp32")
    assert half != full and half == pytest.approx(full, rel=0.02)


def test_a_loss_that_turns_nan_stops_the_run(debug, tiny, tmp_path):
    with pytest.raises(NewscapError, match=r"became (nan|inf|NaN).*lower learning rate"):
        train(debug.replace(learning_rate=1e30, checkpoint_minutes=0.0), tiny, tmp_path)
    assert not runs.is_finished(tmp_path)
    for path in tmp_path.glob("*.safetensors"):
        assert not any(tensor.isnan().any() for tensor in load_file(path).values())


def test_the_learning_rate_rises_and_falls_in_lines():
    settings = Settings(learning_rate=1.0, warmup=0.25)
    rates = [learning_rate(settings, step, 8) for step in range(8)]
    assert rates == pytest.approx([1 / 2, 1, 1, 5 / 6, 4 / 6, 3 / 6, 2 / 6, 1 / 6])


def test_each_epoch_has_every_sample_once_in_an_order_of_its_own():
    order = [int(row) for step in range(8) for row in samples_of_step(Settings(), step, 100)]
    assert sorted(order[:100]) == sorted(order[100:]) == list(range(100))
    assert order[:100] != order[100:]


def test_tensorboard_gets_the_losses(debug, tiny, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    train(debug.replace(max_steps=2), tiny, tmp_path, tensorboard=True)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss")
    logged = [line["loss"] for line in read_lines(tmp_path / "metrics.jsonl") if "loss" in line]
    assert [event.value for event in events] == pytest.approx(logged)


def test_train_predict_and_eval(cli, tiny, flags, tmp_path):
    options = ["--dataset", tiny, *flags, "--max-steps", 2, "--faces", "caption-gated"]
    result = cli("train", "base", "--recipe", "released", *options)
    run = runs.find_run(result.stdout.strip())
    assert (run.settings.colam_weight, run.settings.clip_norm) == (0.5, None)
    assert run.settings.learning_rate == 3e-3, "--set wins over the recipe"
    assert run.to_dict()["contrastive_batch_size"] == 3
    assert "contrast 3 samples at a time, where base has 32" in result.stderr
    assert "step 2/2" in result.stderr and " left" in result.stderr

    output = tmp_path / "test.jsonl"
    cli("predict", run.id, "--dataset", tiny, "-o", output)
    assert {line["face_policy"] for line in read_lines(output)} == {"caption-gated"}
    scored = cli("eval", output, "--dataset", tiny, "--metrics", "rouge_l", "--format", "json")
    assert json.loads(scored.stdout)["n"] == 5


def test_a_run_can_move_and_is_checked_when_opened(memorised, tiny, predicted, refused, tmp_path):
    copy = shutil.copytree(memorised, tmp_path / "copy")
    record = json.loads((copy / "run.json").read_text())
    record["settings"]["bart"] = "/no/longer/there"
    (copy / "run.json").write_text(json.dumps(record))
    assert predicted(copy, tiny) == predicted(memorised, tiny)

    whole = (copy / runs.LAST).read_bytes()
    for kept in (100, len(whole) - 100):
        (copy / runs.LAST).write_bytes(whole[:kept])
        assert "last.safetensors is" in refused(copy, tiny)
    (copy / runs.LAST).write_bytes(whole)
    for change, message in [
        ({"format_version": 2}, "newer than this release"),
        ({"id": "other"}, "belongs to another run"),
        ({"face_width": "six"}, "damaged: 'face_width' must be"),
        ({"settings": {"epoch": 3}}, "run.json: There is no setting 'epoch'"),
        ({"settings": {**record["settings"], "name_length": 9}}, "does not fit"),
    ]:
        (copy / "run.json").write_text(json.dumps(record | change))
        assert message in refused(copy, tiny)
    assert "is not a run" in refused(tmp_path, tiny)
