"""Timing a whole process, with the memory of all its children."""

import os
import subprocess
import threading
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

_SAMPLE_SECONDS = 0.02
_SAMPLES_PER_SEARCH = 20  # Finding the children is much slower than asking for their size.


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: bytes


def run(command, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    # An installed package has its bytecode, so a checkout may keep its own.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    sizes, finished = [0], threading.Event()
    started = time.perf_counter()
    with psutil.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        watcher = threading.Thread(target=_watch, args=(process, sizes, finished), daemon=True)
        watcher.start()
        output, _ = process.communicate()
        seconds = time.perf_counter() - started
    finished.set()
    watcher.join()
    assert process.returncode == 0, f"{command} failed"
    return Run(seconds, max(sizes) / 1e6, output)


def _watch(process, sizes, finished):
    family = [process]
    while not finished.wait(_SAMPLE_SECONDS):
        total = 0
        for member in family:
            with suppress(psutil.Error):
                total += member.memory_info().rss
        sizes.append(total)
        if len(sizes) % _SAMPLES_PER_SEARCH == 0:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
