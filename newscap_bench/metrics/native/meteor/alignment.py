"""From pairs of captions to METEOR's statistics."""

import numpy as np
from numpy.typing import NDArray

from newscap_bench.metrics.formulas import (
    CHUNKS,
    FUNCTION_WORDS,
    LENGTHS,
    MATCHED,
    METEOR_COLUMNS,
    STAGE_MATCHES,
)
from newscap_bench.metrics.metric import Array
from newscap_bench.metrics.native.kernels import compiled, kernel
from newscap_bench.metrics.native.meteor import beam
from newscap_bench.metrics.native.meteor.candidates import Match, Pair, list_matches, make_pair
from newscap_bench.metrics.native.meteor.index import Paraphrases
from newscap_bench.metrics.native.meteor.lexicon import Lexicon
from newscap_bench.metrics.native.ragged import Integers, Ragged

# What a reference position offers.
_NOTHING, _CHOICES, _CERTAIN = range(3)
_UNMATCHED = Match(0, 0, 0, 0)


@kernel
def align_pairs(captions: Ragged, pairs: Integers, lexicon: Lexicon, table: Paraphrases) -> Array:
    """A row of statistics for each (prediction, reference), given as numbers of captions."""
    words, starts = captions
    rows = np.zeros((len(pairs), METEOR_COLUMNS))
    synset_owners = np.full(lexicon.synset_count, -1, np.int32)
    for number in range(len(pairs)):
        ours, theirs = pairs[number, 0], pairs[number, 1]
        prediction = words[starts[ours] : starts[ours + 1]]
        reference = words[starts[theirs] : starts[theirs + 1]]
        pair = make_pair(prediction, reference, lexicon, table)
        alignment, chunks = _search(pair, lexicon, table.text, synset_owners)
        _count(rows[number], pair, alignment, lexicon.is_function)
        rows[number, CHUNKS] = chunks
    return rows


@compiled
def _survey(pair: Pair, lexicon: Lexicon, text: Integers, synset_owners: Integers) -> Integers:
    """What each position offers. A match is certain when no other touches any of its words."""
    size = len(pair.reference)
    predicted_claims = np.zeros(len(pair.prediction), np.int64)
    reference_claims = np.zeros(size, np.int64)
    matches = [_UNMATCHED]
    firsts = [_UNMATCHED] * size
    for position in range(size):
        list_matches(matches, position, pair, lexicon, text, synset_owners)
        for match in matches:
            for place in range(match.start, match.start + match.length):
                predicted_claims[place] += 1
            for place in range(position, position + match.reference_length):
                reference_claims[place] += 1
        if len(matches) > 0:
            firsts[position] = matches[0]

    offers = np.empty(size, np.int64)
    for position in range(size):
        match = firsts[position]
        alone = True
        for place in range(match.start, match.start + match.length):
            alone &= predicted_claims[place] == 1
        for place in range(position, position + match.reference_length):
            alone &= reference_claims[place] == 1
        offers[position] = _NOTHING if match.length == 0 else _CERTAIN if alone else _CHOICES
    return offers


@compiled
def _search(
    pair: Pair, lexicon: Lexicon, text: Integers, synset_owners: Integers
) -> tuple[list[Match], int]:
    """The match that begins at each reference position, and the number of chunks."""
    size = len(pair.reference)
    offers = _survey(pair, lexicon, text, synset_owners)
    # The beam before each position and after the last. It starts as one empty path.
    paths = np.empty((size + 1, beam.WIDTH + 1, beam.COLUMNS), np.int64)
    for column in range(beam.COLUMNS):
        paths[0, 0, column] = beam.CLOSED if column == beam.CHUNK_END else 0
    count = 1
    taken = np.zeros((beam.WIDTH, len(pair.prediction)), np.bool_)
    taken_before = np.zeros((beam.WIDTH, len(pair.prediction)), np.bool_)
    matches = [_UNMATCHED]
    for position in range(size):
        matches.clear()
        if offers[position] != _NOTHING:
            list_matches(matches, position, pair, lexicon, text, synset_owners)
        parents, children = paths[position, :count], paths[position + 1]
        certain = offers[position] == _CERTAIN
        count = beam.rank_children(children, parents, taken, position, matches, certain)
        taken, taken_before = taken_before, taken
        _inherit(taken, taken_before, children[:count], matches)

    rank, chunks = beam.winner(paths[size, :count])
    alignment = [_UNMATCHED] * size
    for position in range(size - 1, -1, -1):
        choice = paths[position + 1, rank, beam.CHOICE]
        if choice >= 0:
            list_matches(matches, position, pair, lexicon, text, synset_owners)
            alignment[position] = matches[choice]
        rank = paths[position + 1, rank, beam.PARENT]
    return alignment, chunks


@compiled
def _inherit(
    taken: NDArray[np.bool_], before: NDArray[np.bool_], children: Integers, matches: list[Match]
) -> None:
    for child in range(len(children)):
        parent, choice = children[child, beam.PARENT], children[child, beam.CHOICE]
        for place in range(taken.shape[1]):
            taken[child, place] = before[parent, place]
        if choice >= 0:
            match = matches[choice]
            for place in range(match.start, match.start + match.length):
                taken[child, place] = True


@compiled
def _count(row: Array, pair: Pair, alignment: list[Match], is_function: NDArray[np.bool_]) -> None:
    for side, caption in enumerate((pair.prediction, pair.reference)):
        row[LENGTHS + side] = len(caption)
        for word in caption:
            row[FUNCTION_WORDS + side] += is_function[word]
        for position, match in enumerate(alignment):
            start = position if side else match.start
            length = match.reference_length if side else match.length
            row[MATCHED + side] += length
            for place in range(start, start + length):
                row[STAGE_MATCHES + 4 * match.stage + 2 * is_function[caption[place]] + side] += 1
