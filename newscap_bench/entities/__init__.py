"""Recognising named entities. This file is light enough for `--help` to import."""

DEFAULT_RECOGNISER = "en_core_web_lg"
STORED = "stored"
"""In place of a model's name: use the mentions that the input holds."""
DEVICES = ("cpu", "cuda")
