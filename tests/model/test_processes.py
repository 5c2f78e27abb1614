import json
import os
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch

from reference_model.inference.predict import predict
from reference_model.training.loop import train
from reference_model.training.step import samples_of_step
from tests.model.launched import authors_gradient
from tests.model.world import read_lines, recorded_gradients


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_two_processes_take_every_sample_once_and_learn_what_one_does(debug, tiny, tmp_path):
    # Seven samples in batches of six: an epoch's last step leaves one process with nothing.
    settings = debug.replace(batch_size=6, accumulation=2, retrieval=False, epochs=3)
    # Adam would magnify rounding differences, and hide a gradient of the wrong size.
    settings = settings.replace(learning_rate=0, dropout=0, clip_norm=None)
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    script = ["-m", "tests.model.launched", json.dumps(settings.to_dict()), tiny]
    done = subprocess.run(
        [*launch, *script, tmp_path],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr

    first, second = (json.loads((tmp_path / f"seen{rank}.json").read_text()) for rank in (0, 1))
    expected = Counter([f"train{n}" for n in range(7)] * 3 + [f"val{n}" for n in range(3)] * 3)
    expected.update(f"test{n}" for n in range(5))
    # The idle process runs the lone sample too, with no weight.
    expected.update(f"train{samples_of_step(settings, step, 7)[0]}" for step in (1, 3, 5))
    assert Counter(first + second) == expected
    assert {key.rstrip("0123456789") for key in second} == {"train", "val", "test"}

    with recorded_gradients() as steps:
        alone = train(settings, tiny, tmp_path / "alone")
    for rank in (0, 1):
        error = torch.tensor(np.load(tmp_path / f"gradients{rank}.npy")) - torch.stack(steps)
        # Single precision, summed in another order: each step's error is set against its size.
        assert (error.norm(dim=1) / torch.stack(steps).norm(dim=1)).max() < 1e-5
    single = authors_gradient(settings)
    for rank in (0, 1):
        error = torch.tensor(np.load(tmp_path / f"authors{rank}.npy")) - single
        assert error.norm() / single.norm() < 1e-5
    logs = (read_lines(folder / "metrics.jsonl") for folder in (tmp_path / "run", alone))
    for shared, single in zip(*logs, strict=True):
        assert shared == pytest.approx(single, abs=1e-5)
    predict(tmp_path / "run", tiny, tmp_path / "alone.jsonl")
    assert read_lines(tmp_path / "test.jsonl") == read_lines(tmp_path / "alone.jsonl")
