"""The matches that an alignment can choose from, in the order in which the jar tries them.

They are listed for one reference position at a time: two long captions of one repeated word have
millions in all.
"""

from typing import NamedTuple

import numpy as np

from newscap_bench.metrics.native.kernels import compiled
from newscap_bench.metrics.native.meteor.index import END, Paraphrases
from newscap_bench.metrics.native.meteor.lexicon import Lexicon
from newscap_bench.metrics.native.ragged import Integers

EXACT, STEM, SYNONYM, PARAPHRASE = range(4)
_NO_NODE = -1


class Match(NamedTuple):
    """Seen from the reference position at which it begins."""

    stage: int
    start: int
    """In the prediction."""
    length: int
    reference_length: int


class Phrase(NamedTuple):
    """Words of one caption, with a paraphrase that the other caption may have."""

    start: int
    length: int
    text_start: int
    """Of the paraphrase, in the table's text."""
    text_length: int


class Pair(NamedTuple):
    prediction: Integers
    reference: Integers
    identical: bool
    """Then only exact matches count."""
    predicted_phrases: list[Phrase]
    reference_phrases: list[Phrase]


@compiled
def make_pair(
    prediction: Integers, reference: Integers, lexicon: Lexicon, table: Paraphrases
) -> Pair:
    identical = len(prediction) == len(reference)
    for place in range(len(prediction) if identical else 0):
        identical &= lexicon.spellings[prediction[place]] == lexicon.spellings[reference[place]]
    return Pair(
        prediction,
        reference,
        identical,
        _phrases(prediction, reference, lexicon.table_numbers, table),
        _phrases(reference, prediction, lexicon.table_numbers, table),
    )


@compiled
def list_matches(
    matches: list[Match],
    position: int,
    pair: Pair,
    lexicon: Lexicon,
    text: Integers,
    synset_owners: Integers,
) -> None:
    """Fill `matches` with those that begin at this position. `synset_owners` is scratch space."""
    matches.clear()
    prediction, word = pair.prediction, pair.reference[position]
    spellings, stems, numbers = lexicon.spellings, lexicon.stems, lexicon.table_numbers
    for start in range(len(prediction)):
        if spellings[prediction[start]] == spellings[word]:
            matches.append(Match(EXACT, start, 1, 1))
    if pair.identical:
        return

    for start in range(len(prediction)):
        other = prediction[start]
        if stems[other] == stems[word] and spellings[other] != spellings[word]:
            matches.append(Match(STEM, start, 1, 1))

    synsets, synset_starts = lexicon.synsets
    for place in range(synset_starts[word], synset_starts[word + 1]):
        synset_owners[synsets[place]] = word
    for start in range(len(prediction) if synset_starts[word] < synset_starts[word + 1] else 0):
        other = prediction[start]
        if spellings[other] != spellings[word]:
            for place in range(synset_starts[other], synset_starts[other + 1]):
                if synset_owners[synsets[place]] == word:
                    matches.append(Match(SYNONYM, start, 1, 1))
                    break

    for phrase in pair.reference_phrases:
        if phrase.start == position:
            for start in range(len(prediction)):
                if _has_paraphrase(prediction, start, phrase, numbers, text):
                    matches.append(Match(PARAPHRASE, start, phrase.text_length, phrase.length))
    for phrase in pair.predicted_phrases:
        if _has_paraphrase(pair.reference, position, phrase, numbers, text):
            matches.append(Match(PARAPHRASE, phrase.start, phrase.length, phrase.text_length))


@compiled
def _has_paraphrase(
    caption: Integers, start: int, phrase: Phrase, numbers: Integers, text: Integers
) -> bool:
    same = 0
    while (
        start + same < len(caption)
        and numbers[caption[start + same]] == text[phrase.text_start + same]
    ):
        same += 1  # The END after the paraphrase stops this.
    return same == phrase.text_length


@compiled
def _phrases(
    caption: Integers, other: Integers, numbers: Integers, table: Paraphrases
) -> list[Phrase]:
    """By start, then length, then the table's order."""
    # One bit for each of the other caption's words rules out most paraphrases at a glance.
    present = 0
    for word in other:
        present |= 1 << (numbers[word] & 63)

    phrases = [Phrase(0, 0, 0, 0) for _ in range(0)]  # This tells Numba the list's type.
    for start in range(len(caption)):
        node, length = np.int64(numbers[caption[start]]), 1
        while node != _NO_NODE:
            begin, needed = np.int64(table.spans[node, 0]), 0
            for place in range(begin, table.spans[node, 1]):
                if table.text[place] != END:
                    needed |= 1 << (table.text[place] & 63)
                    continue
                if needed & ~present == 0:
                    phrases.append(Phrase(start, length, begin, place - begin))
                begin, needed = place + 1, 0
            if start + length == len(caption):
                break
            node = _child(table, node, numbers[caption[start + length]])
            length += 1
    return phrases


@compiled
def _child(table: Paraphrases, node: int, word: int) -> int:
    low, high = table.child_starts[node], table.child_starts[node + 1]
    while low < high:
        middle = (low + high) // 2
        if table.child_words[middle] == word:
            return int(table.child_nodes[middle])
        if table.child_words[middle] < word:
            low = middle + 1
        else:
            high = middle
    return _NO_NODE
