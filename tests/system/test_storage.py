"""Output goes where it was sent, and a long wait is shown."""

import errno
import queue
import re
import subprocess
import sys

import pytest

from newscap_bench import NewscapError
from newscap_bench.system import progress
from newscap_bench.system.storage import check_writable, write_text

WRITER = (
    "import sys, pathlib; from newscap_bench.system.storage import check_writable, write_text; "
    "path = pathlib.Path(sys.argv[1]); check_writable(path); "
    "print('before'); write_text(path, 'file\\n'); print('after')"
)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("/dev/stdout >> log", "old before file after"),
        ("/dev/stdout > log", "before file after"),
        ("/dev/fd/3 3>> log", "old file"),
        ("/dev/stderr 2>> log", "old file"),
        ("link >> log", "old before file after"),
        ("log", "file"),
    ],
)
def test_only_a_plain_file_is_replaced(command, expected, tmp_path):
    (tmp_path / "log").write_text("old\n")
    (tmp_path / "link").symlink_to("/dev/stdout")
    shell = ["bash", "-c", f'"$0" -c "$1" {command}', sys.executable, WRITER]
    subprocess.run(shell, cwd=tmp_path, check=True, stdout=subprocess.DEVNULL)
    assert (tmp_path / "log").read_text().split() == expected.split()


@pytest.mark.parametrize("name", ["file/below", "folder", "x" * 250, "loop", "/dev/fd/987"])
def test_what_cannot_be_written_is_refused_beforehand(name, tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "folder").mkdir()
    (tmp_path / "loop").symlink_to("loop")
    for step in (check_writable, lambda path: write_text(path, "text")):
        with pytest.raises(NewscapError, match="cannot"):
            step(tmp_path / name)


def test_the_check_leaves_nothing_behind(tmp_path):
    check_writable(tmp_path / "new" / "folder" / "file")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("error", "said"),
    [(MemoryError(), "Out of memory"), (OSError(errno.ENOSPC, "No space left"), "NEWSCAP_CACHE")],
)
def test_running_out_of_room_is_told_without_a_traceback(cli, monkeypatch, error, said):
    def fail():
        raise error

    monkeypatch.setattr("newscap_bench.metrics.prepare", fail)
    assert said in cli("setup", exit_code=2).stderr


def test_progress_reaches_a_log_only_when_it_is_slow(capsys, monkeypatch):
    with progress.progress("Counting", 4000) as advance:
        advance(2000)
    assert not capsys.readouterr().err

    lines = queue.Queue()
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0.01)
    monkeypatch.setattr(progress, "say", lines.put)
    with progress.progress("Counting", 4000) as advance:
        assert re.fullmatch(r"Counting: 0 of 4,000, [\d:]+ so far", lines.get(timeout=60))
        advance(2000)
        while "so far" in (line := lines.get(timeout=60)):
            pass
    assert re.fullmatch(r"Counting: 2,000 of 4,000, \S+ a second, [\d:]+ left", line)
