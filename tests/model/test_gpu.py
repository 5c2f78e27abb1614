"""What only a GPU can show. The other tests of the model also use one, if there is one."""

import pytest
import torch

from reference_model.inference.predict import predict
from reference_model.training import loop
from reference_model.training.loop import train
from tests.model.test_training import train_until
from tests.model.world import MODELS, read_lines

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def losses(folder):
    return [line["loss"] for line in read_lines(folder / "metrics.jsonl") if "loss" in line]


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_a_resumed_run_follows_an_unbroken_one(debug, tiny, tmp_path, monkeypatch, precision):
    settings, broken = debug.replace(precision=precision, epochs=4), tmp_path / "broken"
    unbroken = train(settings, tiny, tmp_path / "unbroken")
    train_until(7, monkeypatch, settings, tiny, broken)
    # A GPU may add in another order each time.
    assert losses(train(settings, tiny, broken)) == pytest.approx(losses(unbroken), rel=1e-3)


@pytest.mark.parametrize(("first", "then"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_run_goes_on_on_another_device(debug, tiny, tmp_path, monkeypatch, first, then):
    settings, moved = debug.replace(dropout=0.0), tmp_path / "moved"
    unmoved = train(settings, tiny, tmp_path / "unmoved", device=first)
    train_until(4, monkeypatch, settings, tiny, moved, device=first)
    train(settings, tiny, moved, device=then)
    assert losses(moved) == pytest.approx(losses(unmoved), rel=0.01)


def test_both_devices_write_the_same_captions(memorised, tiny, tmp_path):
    for device in ("cpu", "cuda"):
        predict(memorised, tiny, tmp_path / f"{device}.jsonl", device=device)
    assert read_lines(tmp_path / "cpu.jsonl") == read_lines(tmp_path / "cuda.jsonl")


def test_a_trial_does_not_count_the_memory_of_earlier_work(debug, tiny):
    torch.empty(2**30, dtype=torch.uint8, device="cuda")  # Freed at once, but still reserved.
    assert 0 < loop.trial_steps(debug.replace(**MODELS[1]), tiny).peak_gpu_bytes < 2**30
