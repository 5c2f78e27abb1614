"""METEOR's index survives what happens to caches."""

import subprocess
import sys

import pytest

from newscap_bench.errors import MissingRequirementError
from newscap_bench.metrics.meteor import index_cache
from newscap_bench.system import java

LOAD = "from newscap_bench.metrics.meteor.index_cache import load_index; load_index()"
DAMAGE = {
    "emptied": lambda data: b"",
    "cut short": lambda data: data[: len(data) // 2],
    "zeroed": lambda data: bytes(len(data)),
    "one bit": lambda data: (
        data[: len(data) // 2] + bytes([data[len(data) // 2] ^ 1]) + data[len(data) // 2 + 1 :]
    ),
}


def start_loading():
    return subprocess.Popen([sys.executable, "-c", LOAD], stderr=subprocess.PIPE, text=True)


def load_anew():
    index_cache._load.cache_clear()
    return index_cache.load_index()


def test_a_damaged_index_is_rebuilt(small_install, empty_cache, capsys):
    load_anew()
    (path,) = empty_cache.glob("meteor/*.bin")
    intact = path.read_bytes()
    capsys.readouterr()
    assert b"gotham" in load_anew().words
    assert capsys.readouterr().err == ""
    for damage in DAMAGE.values():
        path.unlink()
        path.write_bytes(damage(intact))
        load_anew()
        assert path.read_bytes() == intact


def test_after_a_kill_two_processes_build_the_index_once(small_install, empty_cache):
    with start_loading() as killed:
        assert "Indexing" in killed.stderr.readline()
        killed.kill()
    (lock,) = empty_cache.glob("meteor/*.lock")
    lock.with_name(f".{lock.stem}.bin.0000.partial").write_bytes(b"half an index")

    together = [start_loading(), start_loading()]
    messages = [process.communicate()[1] for process in together]
    assert [process.returncode for process in together] == [0, 0]
    assert "".join(messages).count("Indexing") == 1
    assert {path.suffix for path in lock.parent.iterdir()} <= {".bin", ".lock"}


def test_the_index_works_without_a_cache(small_install, unwritable_cache, capsys):
    assert b"gotham" in load_anew().words
    assert "NEWSCAP_CACHE" in capsys.readouterr().err


def test_a_damaged_table_is_named(small_install, empty_cache):
    table = small_install / java.METEOR_TABLE
    table.write_bytes(table.read_bytes()[:-12])
    with pytest.raises(MissingRequirementError, match="force-reinstall"):
        load_anew()
