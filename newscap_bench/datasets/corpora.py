"""The corpora that the paper reports on."""

from typing import NamedTuple


class Corpus(NamedTuple):
    title: str
    test_size: int
    """The number of test samples in the paper's code."""


CORPORA = {
    "goodnews": Corpus("GoodNews", 23_053),
    "nytimes800k": Corpus("NYTimes800k", 21_537),
}


def size_warning(corpus: str | None, size: int) -> str | None:
    """A warning for a copy of one of these corpora whose test split is not the paper's."""
    if corpus not in CORPORA or size == CORPORA[corpus].test_size:
        return None
    title, expected = CORPORA[corpus]
    return (
        f"This test split has {size:,} samples and the paper's {title} has {expected:,}, so "
        "scores on it are not strictly comparable with the published ones."
    )
