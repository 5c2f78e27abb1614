import math
import os
import threading
import time

import numpy as np
import pytest

from newscap_bench import NewscapError
from newscap_bench.system import threads


@pytest.mark.parametrize(
    ("affinity", "quota", "variables", "expected"),
    [
        (64, math.inf, {}, 64),
        (16, math.inf, {}, 16),
        (64, 3, {}, 3),
        (16, math.inf, {"LOCAL_WORLD_SIZE": "4"}, 4),
        (64, 2, {"LOCAL_WORLD_SIZE": "8"}, 1),
        (64, math.inf, {"SLURM_STEP_TASKS_PER_NODE": "4(x2),3"}, 16),
        (8, math.inf, {"OMPI_COMM_WORLD_LOCAL_SIZE": "4"}, 8),
        (64, math.inf, {"LOCAL_WORLD_SIZE": ""}, 64),
        (16, 3, {"NEWSCAP_THREADS": "5"}, 5),
    ],
)
def test_cores(monkeypatch, affinity, quota, variables, expected):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(affinity), raising=False)
    monkeypatch.setattr(threads, "_quota", lambda: quota)
    monkeypatch.setattr(os, "environ", variables)
    assert threads.cores() == expected


def test_a_bad_number_of_threads_is_refused(monkeypatch):
    monkeypatch.setenv("NEWSCAP_THREADS", "all")
    with pytest.raises(NewscapError, match="NEWSCAP_THREADS is 'all'"):
        threads.cores()


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf),
        # A container sees its own group at the root, whatever its name outside.
        (
            "2:memory:/docker/x\n1:cpu,cpuacct:/docker/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "200000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            2,
        ),
    ],
)
def test_quota(tmp_path, groups, files, expected):
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (contents | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert threads._quota(tmp_path) == expected


def test_threads_run_only_a_little_ahead():
    items = iter(range(1_000))
    results = threads.in_order(lambda n: -n, items, 2)
    assert [next(results) for _ in range(3)] == [0, -1, -2]
    results.close()
    assert next(items) < 20


@pytest.mark.parametrize("cores", [1, 2, 5])
@pytest.mark.parametrize("size", [0, 1, 1000])
def test_background_work_is_done_once_and_in_order(monkeypatch, cores, size):
    monkeypatch.setenv("NEWSCAP_THREADS", str(cores))
    seen, workers = [], set()

    def doubled(rows):
        seen.extend(rows)
        workers.add(threading.get_ident())
        time.sleep(0.001)
        return 2 * rows

    with threads.in_background(doubled, np.arange(size)) as finish:
        assert finish().tolist() == list(range(0, 2 * size, 2))
    assert sorted(seen) == list(range(size))
    assert len(workers) <= cores


def test_an_interruption_drops_the_background_work_not_yet_begun(monkeypatch):
    monkeypatch.setenv("NEWSCAP_THREADS", "2")
    done = []
    with (
        pytest.raises(KeyboardInterrupt),
        threads.in_background(lambda rows: done.append(time.sleep(0.2)), np.arange(16)),
    ):
        raise KeyboardInterrupt
    assert len(done) < 8


def test_a_fork_waits_for_a_thread_that_holds_the_locks():
    first, second = threads.fork_safe_lock(), threads.fork_safe_lock()
    started, steps = threading.Event(), []

    def work():
        with second:
            started.set()
            time.sleep(0.1)
            with first:
                steps.append("finished")

    threading.Thread(target=work, daemon=True).start()
    started.wait()
    if (child := os.fork()) == 0:
        os._exit(0 if steps and first.acquire(False) and second.acquire(False) else 1)
    assert os.waitpid(child, 0)[1] == 0
