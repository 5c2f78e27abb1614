"""English stems as METEOR's jar gives them, which is as Snowball 2 does."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from newscap_bench.errors import MissingRequirementError

Stem = Callable[[Sequence[str]], list[str]]

# Snowball 3 changed these, and another package may have installed it since we were installed.
_KNOWN_STEMS = {"added": "ad", "university": "univers"}


def stems(words: Sequence[str]) -> list[str]:
    for load in (_compiled, _pure_python):
        with suppress(ImportError):
            stem = load()
            if stem(list(_KNOWN_STEMS)) == list(_KNOWN_STEMS.values()):
                return stem(words)
    raise MissingRequirementError(
        'METEOR needs version 2 of the Snowball stemmer. Run: pip install "snowballstemmer<3"'
    )


def _compiled() -> Stem:
    import Stemmer

    stem: Stem = Stemmer.Stemmer("english", 0).stemWords  # No cache, since no word repeats.
    return stem


def _pure_python() -> Stem:
    from snowballstemmer.english_stemmer import EnglishStemmer

    stem: Stem = EnglishStemmer().stemWords
    return stem
