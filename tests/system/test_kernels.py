"""Compiled kernels survive what happens to caches."""

import sys
from pathlib import Path

import numpy as np
import pytest

from newscap_bench.errors import MissingRequirementError
from newscap_bench.system import kernels
from newscap_bench.system.kernels import kernel

FACTOR = 2


def first_multiplied(values):
    return FACTOR * values[0]


def run_as_a_new_process(value=21):
    kernels._fingerprint.cache_clear()
    return kernel(first_multiplied)(np.array([value]))


@pytest.fixture(autouse=True, params=["tested Numba", "newer Numba"])
def either_cache(request, monkeypatch):
    if request.param == "newer Numba":
        monkeypatch.setattr(kernels, "NEWEST_TESTED_NUMBA", (0, 0))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NEWSCAP_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_kernel_is_compiled_again_only_when_damaged(folder):
    assert run_as_a_new_process() == 42
    assert not list(Path(__file__).parent.rglob("*.nbi"))
    (archive,) = folder.glob("kernels/*")
    written = archive.stat()
    assert run_as_a_new_process() == 42
    assert (archive.stat().st_ino, archive.stat().st_mtime) == (written.st_ino, written.st_mtime)

    damaged = bytearray(archive.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    archive.write_bytes(damaged)
    assert run_as_a_new_process() == 42
    assert archive.read_bytes() != damaged


def test_a_kept_kernel_serves_only_its_own_types():
    for _ in ("compiled", "loaded"):
        doubled = kernel(first_multiplied)
        assert [doubled(np.array([value])) for value in (21, 0.25, np.int8(-3))] == [42, 0.5, -6]


def test_a_kept_kernel_serves_only_its_own_layouts():
    table = np.arange(1, 7).reshape(2, 3)
    frozen = np.frombuffer(table.tobytes(), table.dtype).reshape(2, 3)
    for _ in ("compiled", "loaded"):
        doubled = kernel(first_multiplied)
        for values in (table, table.T, table[:, ::2], frozen):
            assert doubled(values).tolist() == (2 * values[0]).tolist()


def test_arrays_of_any_size_share_one_kernel(folder):
    """NumPy calls a table of one row both C-contiguous and Fortran-contiguous."""
    doubled = kernel(first_multiplied)
    assert [doubled(np.ones((rows, 2))).sum() for rows in (1, 2)] == [4, 4]
    assert len(list(folder.glob("kernels/*"))) == 1


def test_a_kernel_refuses_what_it_could_not_tell_apart():
    with pytest.raises(TypeError, match="list"):
        kernel(first_multiplied)([1, 2])


def test_a_number_that_differs_between_machines_is_part_of_the_key(monkeypatch):
    """The recogniser's tile width is such a number."""
    assert run_as_a_new_process() == 42
    monkeypatch.setattr(sys.modules[__name__], "FACTOR", 3)
    assert run_as_a_new_process() == 63


def test_kernels_refuse_to_run_uncompiled(monkeypatch):
    run_as_a_new_process()
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    monkeypatch.setattr("numba.config.DISABLE_JIT", True)
    with pytest.raises(MissingRequirementError, match="NUMBA_DISABLE_JIT"):
        run_as_a_new_process()


def test_a_kernel_works_without_a_cache(folder):
    folder.touch()
    assert run_as_a_new_process() == 42
