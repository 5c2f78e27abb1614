import dataclasses
import json

import pytest

from newscap_bench.datasets import demo
from reference_model.config.presets import BACKBONES


@pytest.fixture(scope="module")
def small_demo(tmp_path_factory):
    """A home of its own, in which the demo has few articles and its backbones few steps."""
    import torch

    home, threads = tmp_path_factory.mktemp("small-demo"), torch.get_num_threads()
    torch.set_num_threads(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NEWSCAP_HOME", str(home))
        patch.setenv("NEWSCAP_THREADS", "1")  # Rows then train in this process, one by one.
        patch.setattr(demo, "ARTICLES", {"train": 20, "val": 2, "test": 10})
        for name, backbone in BACKBONES.items():
            patch.setitem(BACKBONES, name, dataclasses.replace(backbone, steps=2, batch_size=8))
        yield home
    torch.set_num_threads(threads)


@pytest.fixture
def reproduce(cli):
    """Run `reproduce` and return its JSON."""
    return lambda *options: json.loads(cli("reproduce", *options, "--format", "json").stdout)
