"""Transform and Tell's description of captions: length, type-token ratio and reading ease.

Its figures come from NLTK 3.4.5 and textstat 0.6.0. Later releases of both count differently, so
the rules are written out here.
"""

import math
import re
import string
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from newscap_bench.metrics.metric import Array, Metric

_NOT_A_WORD = re.compile(r"[^\w\s]")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_SENTENCE_END = re.compile(r""" *[.?!]['")\]]*[ |\n](?=[A-Z])""")
# In order, the rules that put spaces between NLTK's tokens.
_TOKEN_RULES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"""(^|(?<=[ (\[{<«“‘„`]))"|(?<=[ (\[{<])''|``""", " `` "),
        (r"""(?<=[^.])\.(?=[\])}>"'»”’ ]*$)""", " . "),
        (r'"', " '' "),
        (r"[«»“”‘’„;@#$%&?!()\[\]{}<>]|\.\.\.|--|''|[,:](?!\d)", r" \g<0> "),
        (r"(?<=[^' ])'(?= |$)", " '"),
        (r"(?<=[^' ])('[sSmMdD]|'ll|'LL|'re|'RE|'ve|'VE|n't|N'T)(?= |$)", r" \1"),
        (r"(?i)\b(can)(not)\b", r"\1 \2"),
    )
]


class Style(Metric):
    titles = {
        "length": ("Length", "Length in words"),
        "ttr": ("TTR", "Type-token ratio"),
        "flesch": ("Flesch", "Flesch reading ease"),
        "reference_length": ("Ref. length", "References' length in words"),
        "reference_ttr": ("Ref. TTR", "References' type-token ratio"),
        "reference_flesch": ("Ref. Flesch", "References' Flesch reading ease"),
    }
    better = None
    needs = ("references", "english")

    def statistics(self) -> Array:
        """For the prediction and then the references: sums of the three figures, and a count."""
        texts = self.samples.tidied
        figures = np.array(
            [(length(t), 100 * type_token_ratio(t), reading_ease(t), 1) for t in texts.flat]
        )
        references = [figures[start + 1 : end].sum(axis=0) for start, end in pairwise(texts.starts)]
        return np.hstack([figures[texts.starts[:-1]], references])

    def scores(self, sums: Array) -> dict[str, Array]:
        means = [side[..., i] / side[..., 3] for side in np.split(sums, 2, -1) for i in range(3)]
        return dict(zip(self.titles, means, strict=True))


METRIC = Style


def length(text: str) -> int:
    return len(_NOT_A_WORD.sub("", text).split())


def type_token_ratio(text: str) -> float:
    """Curly quotes and dashes count as words, since only ASCII punctuation is left out."""
    for rule, replacement in _TOKEN_RULES:
        text = rule.sub(replacement, text)
    tokens = [token for token in text.split() if token not in string.punctuation]
    return len(set(tokens)) / len(tokens) if tokens else 0.0


def reading_ease(text: str) -> float:
    words = _word_count(text)
    sentences = max(1, sum(_word_count(part) > 2 for part in _SENTENCE_END.split(text)))
    syllables = sum(map(_syllables, text.lower().translate(_NO_PUNCTUATION).split(" ")))
    per_word = _rounded(syllables / words, 1) if words else 0
    return _rounded(206.835 - 1.015 * _rounded(words / sentences, 1) - 84.6 * per_word, 2)


def _word_count(text: str) -> int:
    return len(text.translate(_NO_PUNCTUATION).split())


@lru_cache(maxsize=100_000)
def _syllables(word: str) -> int:
    return 1 + len(_hyphenation().positions(word))


@cache
def _hyphenation() -> Any:
    import pyphen

    return pyphen.Pyphen(lang="en_US")


def _rounded(value: float, decimals: int) -> float:
    """textstat's way: half a unit away from zero, and then down, even below zero."""
    scale: int = 10**decimals
    return math.floor(value * scale + math.copysign(0.5, value)) / scale
