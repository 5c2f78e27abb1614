import json
import os
from contextlib import suppress
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from newscap_bench.cli import main
from newscap_bench.system.storage import cache_dir

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """Keep the tests out of the user's datasets and cache, sharing only the downloaded models."""
    downloads = cache_dir() / "models"
    downloads.mkdir(parents=True, exist_ok=True)
    cache = ROOT / "build" / "test-cache"
    cache.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        (cache / "models").symlink_to(downloads)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NEWSCAP_CACHE", str(cache))
        patch.setenv("NEWSCAP_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture
def empty_home(tmp_path, monkeypatch):
    """A NEWSCAP_HOME of this test's own."""
    monkeypatch.setenv("NEWSCAP_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def real_data():
    """Third-party captions and photos, which the repository cannot hold."""
    folder = os.environ.get("NEWSCAP_TEST_DATA")
    if not folder:
        pytest.skip("NEWSCAP_TEST_DATA does not name a folder of real test data")
    return Path(folder).absolute()


@pytest.fixture(scope="session")
def cli():
    """Run a command in this process and check its exit code: cli("eval", path, exit_code=2)."""

    def run(*arguments, exit_code=0, stdin=None):
        result = CliRunner().invoke(
            main, [str(argument) for argument in arguments], input=stdin, catch_exceptions=False
        )
        assert result.exit_code == exit_code, result.output
        return result

    return run


@pytest.fixture
def write(tmp_path):
    """Write text or bytes to a file, or a list as JSON lines."""

    def write_file(name, content):
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file
