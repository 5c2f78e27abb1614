"""Messages and progress bars. They go to standard error; standard output is for results."""

import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

SECONDS_BETWEEN_LINES = 30
# Control characters (tab and newline aside) and the marks that reorder text on screen.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out characters that a terminal would obey rather than show."""
    return _UNPRINTABLE.sub(lambda found: ascii(found.group())[1:-1], text)


def say(message: str) -> None:
    with suppress(BrokenPipeError):  # The work goes on when a reader such as `head` has left.
        print(printable(message), file=sys.stderr, flush=True)


class _LoggedProgress(threading.Thread):
    """Writes a line twice a minute, even during one long step. A short stage says nothing."""

    def __init__(self, description: str, total: float | None) -> None:
        super().__init__(daemon=True)
        self._description, self._total, self._done = description, total, 0.0
        self._began = time.monotonic()
        self.finished = threading.Event()

    def advance(self, amount: float) -> None:
        self._done += amount

    def run(self) -> None:
        while not self.finished.wait(SECONDS_BETWEEN_LINES):
            elapsed = time.monotonic() - self._began
            rate = self._done / elapsed
            parts = []
            if self._total:
                parts.append(f"{self._done:,.0f} of {self._total:,.0f}")
            elif self._done:
                parts.append(f"{self._done:,.0f}")
            if rate:
                parts.append(f"{rate:,.0f} a second" if rate >= 100 else f"{rate:.3g} a second")
            if rate and self._total:
                left = max(0, self._total - self._done) / rate
                parts.append(f"{timedelta(seconds=round(left))} left")
            else:
                parts.append(f"{timedelta(seconds=round(elapsed))} so far")
            say(f"{self._description}: {', '.join(parts)}")


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yield `advance(amount)`, which moves a bar on a terminal, and writes lines to a log."""
    if not sys.stderr.isatty():
        logged = _LoggedProgress(description, total)
        if os.environ.get("RANK", "0") == "0":  # One process speaks for a distributed job.
            logged.start()
        try:
            yield logged.advance
        finally:
            logged.finished.set()
        return

    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(printable(description), total=total)
        yield lambda amount: bar.advance(task, amount)
