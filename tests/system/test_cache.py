import pytest

from newscap_bench.system.cache import cached, cached_json


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NEWSCAP_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_value_is_computed_once(folder):
    assert cached_json("words/a.json", lambda: ["Zoë"]) == ["Zoë"]
    assert cached_json("words/a.json", lambda: ["other"]) == ["Zoë"]


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[:-1], lambda b: b"F" + b[1:], lambda b: bytes(4), lambda b: b * 2],
)
def test_a_damaged_file_is_computed_again(damage, folder, capsys):
    cached("a.bin", lambda: b"first")
    (folder / "a.bin").write_bytes(damage((folder / "a.bin").read_bytes()))
    assert cached("a.bin", lambda: b"second") == b"second"
    assert "was damaged" in capsys.readouterr().err
    assert cached("a.bin", lambda: b"third") == b"second"


def test_a_cache_that_cannot_be_written_costs_only_time(folder, capsys):
    folder.write_text("a file, where the folder should be")
    assert cached("a.bin", lambda: b"first") == b"first"
    assert cached("a.bin", lambda: b"second") == b"second"
    assert capsys.readouterr().err.count("Set NEWSCAP_CACHE") == 1
