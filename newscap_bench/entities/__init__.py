"""Recognising named entities. This file is light enough for `--help` to import."""

from newscap_bench.system.imports import own_the_process as keep_torch_from_spacy  # noqa: F401

DEFAULT_RECOGNISER = "en_core_web_lg"
STORED = "stored"
"""In place of a model's name: use the mentions that the input holds."""
DEVICES = ("cpu", "cuda")
