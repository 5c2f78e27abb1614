"""The demo dataset: a small synthetic news world, the same on every machine."""

from newscap_bench.datasets.demo.world import FACE_MODEL, REVISION, generate

__all__ = ["FACE_MODEL", "REVISION", "generate"]
