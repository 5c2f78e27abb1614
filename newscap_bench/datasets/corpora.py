"""The field's corpora: their published sizes, and where to get them."""

from typing import NamedTuple

from newscap_bench.published import DATASET_TITLES, TEST_SIZES


class PublishedCorpus(NamedTuple):
    title: str
    test_size: int
    """The number of test samples in VACNIC's code."""


CORPORA = {name: PublishedCorpus(DATASET_TITLES[name], size) for name, size in TEST_SIZES.items()}

_PAPERS_COPIES = (
    "github.com/tingyu215/VACNIC links to its authors' processed files, which are enough for "
    "scoring. Training needs the dump from github.com/alasdairtran/transform-and-tell, on request. "
    "With either, run: newscap-bench data import {} FOLDER"
)
HOW_TO_GET = {
    **{name: _PAPERS_COPIES.format(name) for name in CORPORA},
    "visualnews": "github.com/FuxiaoLiu/VisualNews-Repository says how to get it. Then run: "
    "newscap-bench data import visualnews FOLDER",
    "munichus": "It is public. Run: newscap-bench data import munichus --language en --split test",
}


def size_warning(corpus: str | None, size: int) -> str | None:
    """A warning for a copy of one of these corpora whose test split is not VACNIC's."""
    if corpus not in CORPORA or size == CORPORA[corpus].test_size:
        return None
    title, expected = CORPORA[corpus]
    return (
        f"This test split has {size:,} samples and {title} has {expected:,} in VACNIC's code, so "
        "scores on it are not strictly comparable with the published ones."
    )
