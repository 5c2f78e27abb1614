import json
from pathlib import Path

import pytest

from tests.datasets.sources import row, snapshot, write_lines


@pytest.fixture(autouse=True)
def own_home(empty_home):
    return empty_home


@pytest.fixture
def imported(cli):
    """Run `data import`, and return what it reports."""
    return lambda *arguments: json.loads(cli("data", "import", *arguments, "--format=json").stdout)


@pytest.fixture
def skipped_ids():
    def read(report):
        lines = Path(report["skipped_file"]).read_text(encoding="utf-8").splitlines()
        return {(entry["id"], entry["reason"]) for entry in map(json.loads, lines)}

    return read


@pytest.fixture
def refused(cli, own_home, tmp_path):
    """Import over an earlier copy, check that this fails and changes nothing, give the error."""
    cli("data", "import", "jsonl", write_lines(tmp_path / "kept.jsonl", [row("kept")]))

    def run(*arguments):
        before = snapshot(own_home)
        result = cli("data", "import", *arguments, "--name=kept", "--replace", exit_code=2)
        assert snapshot(own_home) == before
        assert result.stdout == ""
        return result.stderr

    return run
