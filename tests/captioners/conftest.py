import pytest

from tests.captioners.server import serving
from tests.captioners.stories import store, stories


@pytest.fixture(scope="session")
def twelve(tmp_path_factory):
    return stories(tmp_path_factory.mktemp("stories"), 12)


@pytest.fixture(scope="session")
def news(twelve, private_folders):
    """The name of the twelve stories, stored."""
    return store("twelve-stories", twelve)


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out" / "preds.jsonl"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setattr("newscap_bench.captioners.server.PAUSES", (0.001,) * 10)
    with serving() as running:
        yield running


@pytest.fixture
def ask(cli, server, news, output):
    """`predict api:` against the scripted server."""

    def run(*options, model="small", dataset=news, url=server.url, exit_code=0):
        place = ["--base-url", url, "--dataset", dataset, "-o", output]
        return cli("predict", f"api:{model}", *place, *options, exit_code=exit_code)

    return run


@pytest.fixture(scope="session")
def splitter(tmp_path_factory):
    """A real spaCy pipeline that loads at once."""
    import spacy

    pipeline = spacy.blank("en")
    pipeline.add_pipe("sentencizer")
    pipeline.add_pipe("entity_ruler").add_patterns([{"label": "PERSON", "pattern": "Ada Moreno"}])
    folder = tmp_path_factory.mktemp("splitter")
    pipeline.to_disk(folder)
    return str(folder)
