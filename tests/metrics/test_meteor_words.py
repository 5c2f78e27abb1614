"""What METEOR makes of single words."""

import random
import sys
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from snowballstemmer.english_stemmer import EnglishStemmer

from newscap_bench.errors import MissingRequirementError
from newscap_bench.metrics.meteor.index_cache import load_index
from newscap_bench.metrics.meteor.lexicon import describe, java_hashes
from newscap_bench.metrics.meteor.normalisation import needs_context, normalise
from newscap_bench.metrics.meteor.stemming import stems


def test_stems_are_snowballs():
    rng = random.Random(0)
    words = [word.decode() for word in rng.sample(load_index().words.tolist(), 20_000)]
    parts = "a e i y y b d l s t w ' 's ed eed ing ly ies sses at bl gener ation ful ness ive ogi é"
    words += ["".join(rng.choices(parts.split(), k=rng.randint(1, 5))) for _ in range(20_000)]
    assert stems(words) == EnglishStemmer().stemWords(words)


def test_a_missing_or_newer_stemmer_never_changes_a_stem(monkeypatch):
    newer = SimpleNamespace(stemWords=lambda words: [word.removesuffix("ed") for word in words])
    for module in (None, SimpleNamespace(Stemmer=lambda *_: newer)):
        monkeypatch.setitem(sys.modules, "Stemmer", module)
        assert stems(["added", "running"]) == ["ad", "run"]
    monkeypatch.setitem(sys.modules, "snowballstemmer.english_stemmer", None)
    with pytest.raises(MissingRequirementError, match="snowballstemmer<3"):
        stems(["added"])


def test_hashes_are_javas():
    found = java_hashes(["an", "c0", "hello", "😀", "polygenelubricants"])
    assert found.tolist() == [3117, 3117, 99162322, 1772899, 2**31]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Mr. Li of the U.S. left.", "mr. li of the us left ."),
        ("No. 5, not No. Five", "no. 5 , not no . five"),
        ("It's 3,000 well-known... “1990's”", "it 's 3,000 well known ... \" 1990 's \""),
        ("snake_case 北京", "snake _ case 北 京"),
    ],
)
def test_normalisation(text, tokens):
    assert normalise(text, load_index().abbreviations) == tokens.split()


@given(st.lists(st.sampled_from([*"aB1  -–“_\xa0İΣ", "DOT", "MULTI"])).map("".join))
def test_words_without_context_can_be_normalised_alone(text):
    assert not needs_context(text)
    assert normalise(text, {}) == [token for w in text.split(" ") for token in normalise(w, {})]


@pytest.mark.parametrize(
    ("one", "other", "related"),
    [
        ("cars", "automobile", True),
        ("went", "go", True),
        ("ames", "been", False),  # Its base is "am", but a base's own bases do not count.
        ("car" + "s" * 60, "car", False),
    ],
)
def test_synonym_sets(one, other, related):
    numbers, starts = describe([one, other], load_index()).synsets
    assert bool(set(numbers[: starts[1]]) & set(numbers[starts[1] :])) == related
