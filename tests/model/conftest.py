import json

import pytest

from reference_model.config.settings import Settings


@pytest.fixture(scope="package", autouse=True)
def one_thread():
    """At these sizes, more threads only wait for one another."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    from tests.model import world

    return world.make_samples(tmp_path_factory.mktemp("images"))


@pytest.fixture(scope="session")
def tiny(samples, private_folders):
    """The name of the stored samples."""
    from tests.model import world

    return world.store("tiny-model-world", samples)


@pytest.fixture(scope="session")
def debug(tmp_path_factory, samples):
    """The full model at a debug size, on backbones in local folders."""
    from tests.model import world

    folder = tmp_path_factory.mktemp("backbones")
    world.save_bart(folder / "bart", [f"{s.article} {s.reference}" for s in samples])
    world.save_clip(folder / "clip")
    world.save_splitter(folder / "ner")
    return Settings(
        bart=str(folder / "bart"),
        image_encoder=str(folder / "clip"),
        ner=str(folder / "ner"),
        visual_length=3,
        name_length=3,
        chain_length=12,
        face_ffn_width=16,
        retrieved_sentences=1,
        lead_sentences=2,
        max_article_tokens=64,
        max_caption_tokens=24,
        max_length=16,
        batch_size=3,
        epochs=2,
        learning_rate=3e-3,
    )


@pytest.fixture(scope="session")
def flags(debug):
    """`debug` as options for `train`."""
    usual = Settings().to_dict()
    return [f"--set={k}={v}" for k, v in debug.to_dict().items() if v != usual[k]]


@pytest.fixture(scope="session")
def memorised(debug, tiny, tmp_path_factory):
    """The folder of a full model that has been trained until it knows its training samples."""
    from reference_model.training.loop import train

    settings = debug.replace(epochs=120, batch_size=7, dropout=0.0, learning_rate=6e-3)
    return train(settings, tiny, tmp_path_factory.mktemp("memorised"))


@pytest.fixture
def predicted(cli, tmp_path):
    def run(model, dataset, *options):
        (tmp_path / "out.jsonl").unlink(missing_ok=True)
        cli("predict", model, "--dataset", dataset, "-o", tmp_path / "out.jsonl", *options)
        return [json.loads(line) for line in (tmp_path / "out.jsonl").read_bytes().splitlines()]

    return run


@pytest.fixture
def refused(cli, tmp_path):
    def run(model, dataset, *options):
        output = tmp_path / "refused.jsonl"
        result = cli("predict", model, "--dataset", dataset, "-o", output, *options, exit_code=2)
        assert not output.exists()
        return result.stderr

    return run
