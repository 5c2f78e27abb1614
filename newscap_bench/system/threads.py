"""Using the cores that this process may use, from threads of its own."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from newscap_bench.errors import InputError, quoted

T = TypeVar("T")
R = TypeVar("R")

_BATCHES_PER_CORE = 8
# These launchers often bind each rank to its own cores. torchrun and accelerate do not.
_RANKS_ON_MACHINE = ("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "SLURM_STEP_TASKS_PER_NODE")


def cores() -> int:
    """This process's share of the cores that its affinity and its control group allow."""
    if chosen := os.environ.get("NEWSCAP_THREADS"):
        if not chosen.isdecimal() or int(chosen) < 1:
            raise InputError(
                f"NEWSCAP_THREADS is {quoted(chosen)}. Set it to 1 or more, or unset it."
            )
        return int(chosen)
    machine = os.cpu_count() or 1
    affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else machine
    available = min(machine, _quota())
    shares = [
        min(affinity, available) // (_count("LOCAL_WORLD_SIZE") or 1),
        available // (max(map(_count, _RANKS_ON_MACHINE)) or 1),
    ]
    return max(1, int(min(shares)))


def _count(variable: str) -> int:
    """0 if it is not set. SLURM writes four ranks on each of two machines as 4(x2)."""
    first = os.environ.get(variable, "").partition(",")[0].partition("(")[0]
    return int(first) if first.isdecimal() else 0


@cache
def _quota(root: Path = Path("/")) -> float:
    """In cores, rounded up: the lowest CPU quota of this process's control groups."""
    quotas = [math.inf]
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                files = [root / "sys/fs/cgroup" / controllers / folder / name for name in names]
                with suppress(OSError, ValueError):  # No limit is "max" or -1.
                    quota, period = map(int, " ".join(map(Path.read_text, files)).split())
                    quotas.append(math.ceil(quota / period) if quota > 0 else math.inf)
    return min(quotas)


def in_order(
    work: Callable[[T], R], items: Iterable[T], threads: int | None = None
) -> Generator[R, None, None]:
    """`map(work, items)` in threads. They run only a little ahead, so Ctrl-C does not wait long."""
    threads = threads or cores()
    if threads == 1:
        yield from map(work, items)
        return
    # Plain threads, because Numba's own can abort a process that forks or has threads itself.
    pool = ThreadPoolExecutor(threads)
    running: deque[Future[R]] = deque()
    try:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > 3 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    items = list(items)
    return list(in_order(work, items, min(cores(), len(items) or 1)))


def in_batches(work: Callable[[NDArray[Any]], NDArray[Any]], rows: NDArray[Any]) -> NDArray[Any]:
    """`work(rows)`, for work that treats each row on its own."""
    with in_background(work, rows) as finish:
        return finish()


@contextmanager
def in_background(
    work: Callable[[NDArray[Any]], NDArray[Any]], rows: NDArray[Any]
) -> Iterator[Callable[[], NDArray[Any]]]:
    """The other cores begin `in_batches`. Yields a function that joins in, and gives the result."""
    helpers = min(cores(), len(rows)) - 1
    batches = np.array_split(rows, max(1, min(len(rows), _BATCHES_PER_CORE * cores())))
    pool = ThreadPoolExecutor(max(helpers, 1))
    jobs = [pool.submit(work, batch) if helpers > 0 else Future() for batch in batches]

    def finish() -> NDArray[Any]:
        # A batch can be cancelled only if no thread has begun it.
        own = {n: work(batches[n]) for n, job in enumerate(jobs) if job.cancel()}
        return np.concatenate([own[n] if n in own else job.result() for n, job in enumerate(jobs)])

    try:
        yield finish
    finally:
        pool.shutdown(cancel_futures=True)


_locks: list[Any] = []
_held_for_fork = threading.local()


def fork_safe_lock() -> AbstractContextManager[bool]:
    """A module's lock. A fork waits for it, so no child finds it taken or its data half changed."""
    lock = threading.RLock()
    _locks.append(lock)
    return lock


def _take_all_locks() -> None:
    """Those already taken are given back while waiting, since another's holder may need them."""
    held = _held_for_fork.locks = []
    while len(held) < len(_locks):
        lock = _locks[len(held)]
        if lock.acquire(blocking=False):
            held.append(lock)
        else:
            _release_all_locks()
            with lock:
                pass


def _release_all_locks() -> None:
    while _held_for_fork.locks:
        _held_for_fork.locks.pop().release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_take_all_locks,
        after_in_parent=_release_all_locks,
        after_in_child=_release_all_locks,
    )
