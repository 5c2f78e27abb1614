"""What an unfinished job has saved: OUTPUT.progress, a header and then a JSON line per outcome."""

import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout

from newscap_bench.captioners.labels import shareable
from newscap_bench.errors import InputError, quoted
from newscap_bench.system.storage import digest, write_text

FORMAT_VERSION = 2
_SYNC_SECONDS = 5
_LONGEST_LINE = 1 << 24

Line = dict[str, Any]


class Journal:
    def __init__(self, output: Path, job: Mapping[str, Any], address: str | None) -> None:
        """`job` is all that must be equal for saved captions to be used."""
        self.path = Path(f"{output.resolve()}.progress")
        self.address = address
        """The server that the job is under way at. None once it has finished, and without one."""
        self._output, self._job = output, _described(job)
        self._file: BinaryIO | None = None
        self._synced = time.monotonic()

    def read(self) -> tuple[dict[str, Line], str | None] | None:
        """The latest line for each id, and the server's address. None if this job has not begun.

        A line has either `caption` or `failure`. A file with another job's captions is refused.
        """
        if not self.path.is_file():
            return None
        header, *lines = list(json_lines(self.path)) or [{}]
        version = header.pop("format_version", None)
        if version == 1:
            # It held the whole labels and no address, and also outlived a job that had finished.
            header = _described(header)
            header["address"] = None if self._output.is_file() else self.address
        elif version != FORMAT_VERSION:
            raise InputError(
                f"{self.path} is damaged, or was written by a newer newscap-bench. Choose another "
                "output file, or pass --restart to discard it."
            )
        address = header.pop("address", None)
        if header.get("job_hash") == self._job["job_hash"]:
            return {line["id"]: line for line in lines if isinstance(line.get("id"), str)}, address
        if any("caption" in line for line in lines):
            raise InputError(
                f"{self.path} holds the captions of an unfinished job with other settings:\n"
                f"{_differences(header, self._job)}\nResume it with its own settings, choose "
                "another output file, or pass --restart to discard it."
            )
        return None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep out a second command, also one on another machine, which would pay again."""
        lock_path = self.path.with_name(f".{self.path.stem}.lock")
        lock = FileLock(lock_path)
        try:
            lock.acquire(timeout=0)
        except Timeout as error:
            raise InputError(
                f"Another command is writing {self._output}. Wait for it, or choose another output."
            ) from error
        try:
            yield
        finally:
            self._close()
            with suppress(OSError):  # Windows removes it on release instead.
                lock_path.unlink()
            lock.release()

    @property
    def is_open(self) -> bool:
        return self._file is not None

    def rewrite(self, lines: Mapping[str, Line]) -> None:
        """Start the file anew, since a killed command may have left half a line."""
        self._close()
        header = {"format_version": FORMAT_VERSION, **self._job, "address": self.address}
        write_text(self.path, "".join(json.dumps(row) + "\n" for row in [header, *lines.values()]))
        self._file = self.path.open("ab")

    def append(self, line: Line) -> None:
        assert self._file is not None
        self._file.write(json.dumps(line).encode() + b"\n")
        self._file.flush()
        if time.monotonic() - self._synced > _SYNC_SECONDS:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def remove(self) -> None:
        self._close()
        self.path.unlink(missing_ok=True)

    def _close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None


def _described(job: Mapping[str, Any]) -> dict[str, Any]:
    """The job as the header gives it: what may be shared, and a hash of the whole."""
    return {**json.loads(json.dumps(shareable(job))), "job_hash": digest(job)}


def _differences(then: Mapping[str, Any], now: Mapping[str, Any]) -> str:
    changes = [
        f"  {key}: {quoted(then.get(key), 120)} then, {quoted(now.get(key), 120)} now"
        for key in {**then, **now}
        if key != "job_hash" and then.get(key) != now.get(key)
    ]
    return "\n".join(changes) or "  a value of --set, or the model's path, has changed"


def json_lines(path: Path) -> Iterator[Line]:
    """Each line of any file as a JSON object, which is empty where the line is anything else."""
    with path.open("rb") as file:
        while text := file.readline(_LONGEST_LINE):
            value = None
            with suppress(ValueError, RecursionError):
                value = json.loads(text)
            if text.strip():
                yield value if isinstance(value, dict) else {}
