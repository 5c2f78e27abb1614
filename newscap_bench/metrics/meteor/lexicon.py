"""What the aligner needs to know of a word, worked out once for each distinct word."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from newscap_bench.metrics.meteor.index import UNKNOWN, Index
from newscap_bench.metrics.meteor.stemming import stems
from newscap_bench.metrics.words import Integers, Ragged

# WordNet's ways from an inflected word to its base: for nouns, verbs and adjectives, in its order.
_DETACHMENTS = (
    *(("s", ""), ("ses", "s"), ("xes", "x"), ("zes", "z"), ("ches", "ch"), ("shes", "sh")),
    *(("men", "man"), ("ies", "y")),
    *(("es", ""), ("ed", "e"), ("ed", ""), ("ing", "e"), ("ing", "")),
    *(("er", ""), ("est", ""), ("er", "e"), ("est", "e")),
)


class Lexicon(NamedTuple):
    """By word."""

    spellings: Integers
    """Java's hash of the word. The jar compares these, so words whose hashes collide do match."""
    stems: Integers
    """Java's hash of the stem."""
    is_function: NDArray[np.bool_]
    table_numbers: Integers
    synsets: Ragged
    synset_count: int


def describe(words: Sequence[str], index: Index) -> Lexicon:
    encoded = _encoded(words, index)
    rows = _rows(encoded, index)
    inherited = np.where(index.is_irregular[rows], 2 * rows + 1, 2 * _base_rows(encoded, index))
    synsets = index.synsets.take(np.column_stack([2 * rows, inherited]).ravel())
    return Lexicon(
        spellings=java_hashes(words),
        stems=java_hashes(stems(words)),
        is_function=index.is_function[rows],
        table_numbers=index.table_numbers[rows],
        synsets=Ragged(synsets.values, synsets.starts[::2].copy()),
        synset_count=int(synsets.values.max(initial=0)) + 1,
    )


def _encoded(words: Sequence[str], index: Index) -> NDArray[np.bytes_]:
    """Longer words are cut, but to a width at which no suffix's removal leaves a listed word."""
    width = index.words.itemsize + max(len(suffix) for suffix, _ in _DETACHMENTS)
    return np.array([word.encode() for word in words], f"S{width}")


def _rows(words: NDArray[np.bytes_], index: Index) -> Integers:
    words = words.astype(index.words.dtype)
    rows = np.searchsorted(index.words, words).clip(max=len(index.words) - 1)
    return np.where(index.words[rows] == words, rows, UNKNOWN)


def _base_rows(words: NDArray[np.bytes_], index: Index) -> Integers:
    """The first detachment that leaves a word of WordNet's gives the base."""
    bases, lengths = np.full(len(words), UNKNOWN), np.char.str_len(words)
    undecided = (lengths > 2) & ~np.char.endswith(words, b"ss")
    last_bytes = words.view(np.uint8)[np.arange(len(words)) * words.itemsize + lengths - 1]
    for suffix, ending in _DETACHMENTS:
        chosen = np.flatnonzero(undecided & (last_bytes == ord(suffix[-1])))  # A quick first look.
        chosen = chosen[np.char.endswith(words[chosen], suffix.encode())]
        cut, added = -len(suffix), ending.encode()
        guesses = np.array([word[:cut] + added for word in words[chosen].tolist()], words.dtype)
        rows = _rows(guesses, index)
        found = index.is_lemma[rows]
        bases[chosen[found]], undecided[chosen[found]] = rows[found], False
    return bases


def java_hashes(words: Sequence[str]) -> Integers:
    """String.hashCode: the UTF-16 units as digits in base 31, modulo 2 ** 32."""
    units = np.frombuffer("\n".join([*words, ""]).encode("utf-16-le"), "<u2")
    ends = np.flatnonzero(units == ord("\n"))
    lengths = np.diff(ends, prepend=-1)
    # By distance from the newline, which itself counts for nothing.
    powers = np.full(lengths.max(initial=0) + 2, 31, np.uint32)
    powers[:2] = 0, 1
    np.cumprod(powers[1:], out=powers[1:])
    terms = units * powers[np.repeat(ends, lengths) - np.arange(len(units))]
    hashes: Integers = np.add.reduceat(terms, ends - lengths + 1, dtype=np.uint32)
    return hashes
