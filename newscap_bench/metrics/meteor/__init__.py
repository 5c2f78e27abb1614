"""METEOR 1.5, as its jar computes it with `-l en -norm`."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

import numpy as np

from newscap_bench.errors import MissingRequirementError, quoted
from newscap_bench.metrics.meteor.alignment import (
    CHUNKS,
    FUNCTION_WORDS,
    LENGTHS,
    MATCHED,
    METEOR_COLUMNS,
    STAGE_MATCHES,
    align_pairs,
)
from newscap_bench.metrics.meteor.index import Index
from newscap_bench.metrics.meteor.index_cache import load_index
from newscap_bench.metrics.meteor.lexicon import describe
from newscap_bench.metrics.meteor.normalisation import needs_context, normalise
from newscap_bench.metrics.metric import Array, Metric
from newscap_bench.metrics.words import (
    Coded,
    Integers,
    number_words,
    sample_spans,
    split_at_spaces,
    starts_of,
)
from newscap_bench.system import java
from newscap_bench.system.threads import in_background
from newscap_bench.text.protocols import Texts
from newscap_bench.text.tidy import without_line_breaks

_ALPHA, _BETA, _GAMMA, _DELTA = 0.85, 0.2, 0.6, 0.75
_STAGE_WEIGHTS = (1.0, 0.6, 0.8, 0.6)
_WITHOUT_JAVA = "use --engine native, which gives the same scores without Java"


class Meteor(Metric):
    titles = {"meteor": ("METEOR", "METEOR")}
    needs = ("references", "tokens", "english")
    has_head_start = True
    _finish: Callable[[], Array] | None = None

    @contextmanager
    def head_start(self) -> Iterator[None]:
        with self._begin() as self._finish:
            yield
        self._finish = None

    def statistics(self) -> Array:
        with nullcontext(self._finish) if self._finish else self._begin() as finish:
            return finish()

    def _begin(self) -> AbstractContextManager[Callable[[], Array]]:
        if self.samples.setup.engine == "pycocoevalcap":
            return nullcontext(partial(_from_the_jar, self.samples.tokens))
        return _aligning(self.samples.tokens)

    def scores(self, sums: Array) -> dict[str, Array]:
        return {"meteor": 100 * _fraction(sums)}


METRIC = Meteor


def _fraction(sums: Array) -> Array:
    """From 0 to 1. It rounds step by step as the jar does, since it breaks ties of references."""
    with np.errstate(divide="ignore", invalid="ignore"):
        precision, recall = _weighted_share(sums, side=0), _weighted_share(sums, side=1)
        harmonic_mean = 1 / ((1 - _ALPHA) / precision + _ALPHA / recall)
        fragmentation = sums[..., CHUNKS] / ((sums[..., MATCHED] + sums[..., MATCHED + 1]) / 2)
        score: Array = np.nan_to_num(harmonic_mean * (1 - _GAMMA * fragmentation**_BETA))
    return score


def _weighted_share(sums: Array, side: int) -> Array:
    function_words = sums[..., FUNCTION_WORDS + side]
    length = _DELTA * (sums[..., LENGTHS + side] - function_words) + (1 - _DELTA) * function_words
    matched = np.zeros(sums.shape[:-1])
    for offset, word_weight in ((0, _DELTA), (2, 1 - _DELTA)):
        for stage, stage_weight in enumerate(_STAGE_WEIGHTS):
            count = sums[..., STAGE_MATCHES + 4 * stage + offset + side]
            matched += count * stage_weight * word_weight
    return matched / length


def forgive_single_chunks(statistics: Array) -> Array:
    """A sample matched whole in one chunk has no penalty. With 0 there, rows simply add up."""
    whole = (statistics[:, LENGTHS : LENGTHS + 2] == statistics[:, MATCHED:]).all(axis=1)
    statistics[whole & (statistics[:, CHUNKS] == 1), CHUNKS] = 0
    return statistics


@contextmanager
def _aligning(tokens: Texts) -> Iterator[Callable[[], Array]]:
    index = load_index()
    coded = _normalised(tokens, index)
    lexicon = describe(coded.vocabulary, index)

    samples = tokens.shared(sample_spans)
    counts = samples[:, 1] - samples[:, 0] - 1
    predictions = np.repeat(samples[:, 0], counts)
    ranks = np.arange(len(predictions)) - np.repeat(starts_of(counts)[:-1], counts)
    pairs = np.column_stack([predictions, predictions + 1 + ranks])

    def align(batch: Integers) -> Array:
        return align_pairs(coded.captions, batch, lexicon, index.paraphrases)

    align(pairs[:0])  # This loads the kernel, which would take another thread far longer.
    with in_background(align, pairs) as finish:
        yield lambda: _best_rows(forgive_single_chunks(finish()), counts)


def _normalised(tokens: Texts, index: Index) -> Coded:
    pieces = tokens.shared(split_at_spaces)
    if needs_context("".join(pieces.vocabulary)):
        pieces = Coded(
            *number_words([t] if needs_context(t) else t.split(" ") for t in tokens.flat)
        )
    return pieces.split_further(lambda word: normalise(word, index.abbreviations))


def _best_rows(rows: Array, counts: Integers) -> Array:
    """Of each sample's rows, the first with the highest score."""
    if len(rows) == len(counts):
        return rows
    owners = np.repeat(np.arange(len(counts)), counts)
    ranked = np.lexsort((-_fraction(rows), owners))
    return rows[ranked[starts_of(counts)[:-1]]]


def _from_the_jar(tokens: Texts) -> Array:
    """Runs the jar as pycocoevalcap does, whose own wrapper can wait for it for ever."""
    jar = java.packaged_file(java.METEOR_JAR)
    # Named outright, because the jar's own search fails on some characters in a path.
    table = java.packaged_file(java.METEOR_TABLE)
    lines = java.answers(
        ["-Xmx2G", "-jar", jar, "-", "-", "-stdio", "-l", "en", "-norm", "-a", table],
        [
            " ||| ".join(["SCORE", *map(_field, references), _field(prediction)])
            for prediction, references in zip(tokens.predictions, tokens.references, strict=True)
        ],
        task="pycocoevalcap's METEOR",
        alternative=_WITHOUT_JAVA,
    )
    rows = np.zeros((len(lines), METEOR_COLUMNS))
    for row, line in zip(rows, lines, strict=True):
        try:
            row[:] = np.array(line.split(), dtype=float).reshape(row.shape)
        except ValueError as error:
            raise MissingRequirementError(
                f"pycocoevalcap's METEOR failed: Java printed {quoted(line)} in place of "
                f"statistics. Check JAVA_TOOL_OPTIONS, or {_WITHOUT_JAVA}."
            ) from error
    return forgive_single_chunks(rows)


def _field(text: str) -> str:
    # METEOR makes a token of each bar anyway, and set apart they cannot pass for its separator.
    return without_line_breaks(text).replace("|", " | ")
