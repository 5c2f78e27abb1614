"""Kept kernels run in a process that never imports Numba, or imports it later."""

import subprocess
import sys

import pytest

from newscap_bench.system import kernels

pytestmark = pytest.mark.skipif(
    not kernels.can_load_machine_code(),
    reason="Numba's public cache is used here",
)

KERNELS = """
import numpy as np
from newscap_bench.system.kernels import kernel

@kernel
def counted(size):
    if size < 0:
        raise ValueError("no such size")
    total = 0.0
    for number in range(size):
        total += np.sqrt(number)
    return np.arange(min(size, 3)), total
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernels")
    (folder / "mine.py").write_text(KERNELS)

    def run(program):
        start = f"import os, sys; os.environ['NEWSCAP_CACHE'] = {str(folder / 'cache')!r}\n"
        command = [sys.executable, "-c", f"{start}from mine import counted\n{program}"]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True)

    assert run("counted(2); print('numba' in sys.modules)").stdout == "True\n"
    return run


def test_a_kept_kernel_needs_no_numba(run):
    assert run("print(*counted(2), 'numba' in sys.modules)").stdout == "[0 1] 1.0 False\n"


def test_a_kept_kernel_raises_its_errors(run):
    assert run("counted(-1)").stderr.endswith("ValueError: no such size\n")


def test_numba_works_afterwards_and_shares_its_arrays(run):
    program = (
        "kept = counted(3)[0]\n"
        "import numba._helperlib\n"
        "doubled = numba.njit(lambda values: 2 * values)(kept)\n"
        "del kept\n"
        "print(doubled, counted(1)[0], bool(numba._helperlib.c_helpers))"
    )
    finished = run(program)
    assert (finished.stdout, finished.returncode) == ("[0 2 4] [0] True\n", 0)


def test_ctrl_c_during_a_kernel_is_not_lost(run):
    program = (
        "import signal\n"
        "counted(1)\n"
        "signal.signal(signal.SIGALRM, signal.default_int_handler)\n"
        "signal.setitimer(signal.ITIMER_REAL, 0.02)\n"
        "counted(200_000_000)\n"
        "print('went on')"
    )
    finished = run(program)
    assert finished.stderr.endswith("KeyboardInterrupt\n")
    assert not finished.stdout
