"""The beam search that picks an alignment, one reference position at a time.

Paths rank by most gain, then fewest chunks, then least distance, and keep their order in a tie.
"""

import numpy as np
from numpy.typing import NDArray

from newscap_bench.metrics.native.kernels import compiled
from newscap_bench.metrics.native.meteor.candidates import EXACT, Match
from newscap_bench.metrics.native.ragged import Integers

WIDTH = 40

# The columns of a path.
COST = 0
"""Its closed chunks less its gain times _GAIN, so that one comparison ranks by both."""
DISTANCE = 1
PARENT = 2
"""The rank that it had at the position before."""
CHOICE = 3
"""The index of the match that it took at this position, or a negative number."""
RESUME_AT = 4
"""The first reference position that its matches do not cover."""
CHUNK_END = 5
"""Where its open chunk ends in the prediction, or CLOSED."""
COLUMNS = 6

CLOSED = -1
_GAIN = 1 << 24
_SKIP, _PASS = -1, -2


@compiled
def rank_children(
    children: Integers,
    parents: Integers,
    taken: NDArray[np.bool_],
    position: int,
    matches: list[Match],
    certain: bool,
) -> int:
    """Fill `children` with the best ways to go on, and return their number.

    `taken` tells, for each parent, which of the prediction's words it has matched.
    """
    count = 0
    for parent in range(len(parents)):
        cost, distance = parents[parent, COST], parents[parent, DISTANCE]
        chunk_end = parents[parent, CHUNK_END]
        if position < parents[parent, RESUME_AT]:
            count = _insert(children, count, cost, distance, parent, _PASS)
            continue
        for choice in range(len(matches)):
            match = matches[choice]
            is_free = True
            for place in range(match.start, match.start + match.length):
                is_free &= not taken[parent, place]
            if not is_free:
                continue
            gain = 2 if match.stage == EXACT else match.length // 2 + match.reference_length // 2
            closes_chunk = chunk_end != CLOSED and chunk_end != match.start
            child_cost = cost - gain * _GAIN + closes_chunk
            gap = abs(position - match.start)
            # The jar charges an uncertain match's gap to the siblings after it, not to the match.
            child_distance = distance + gap if certain else distance
            distance += gap
            if count < WIDTH or _ranks_before(child_cost, child_distance, children, WIDTH - 1):
                count = _insert(children, count, child_cost, child_distance, parent, choice)
        if not certain:
            count = _insert(children, count, cost + (chunk_end != CLOSED), distance, parent, _SKIP)

    for child in range(count):
        parent, choice = children[child, PARENT], children[child, CHOICE]
        children[child, RESUME_AT] = parents[parent, RESUME_AT]
        children[child, CHUNK_END] = CLOSED if choice == _SKIP else parents[parent, CHUNK_END]
        if choice >= 0:
            children[child, RESUME_AT] = position + matches[choice].reference_length
            children[child, CHUNK_END] = matches[choice].start + matches[choice].length
    return count


@compiled
def _ranks_before(cost: int, distance: int, paths: Integers, rank: int) -> bool:
    return bool((cost, distance) < (paths[rank, COST], paths[rank, DISTANCE]))


@compiled
def _insert(paths: Integers, count: int, cost: int, distance: int, parent: int, choice: int) -> int:
    """`paths` has one spare row, into which the worst one drops."""
    rank = count
    while rank > 0 and _ranks_before(cost, distance, paths, rank - 1):
        for column in (COST, DISTANCE, PARENT, CHOICE):
            paths[rank, column] = paths[rank - 1, column]
        rank -= 1
    paths[rank, COST], paths[rank, DISTANCE] = cost, distance
    paths[rank, PARENT], paths[rank, CHOICE] = parent, choice
    return min(count + 1, WIDTH)


@compiled
def winner(paths: Integers) -> tuple[int, int]:
    """The rank of the best path once all chunks are closed, and its number of chunks."""
    best = 0
    for rank in range(len(paths)):
        paths[rank, COST] += paths[rank, CHUNK_END] != CLOSED
        if _ranks_before(paths[rank, COST], paths[rank, DISTANCE], paths, best):
            best = rank
    return best, paths[best, COST] % _GAIN
