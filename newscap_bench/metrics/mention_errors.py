"""Why a system fails: the kind of each spurious and each missed mention."""

import re
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from newscap_bench.metrics.entities import ALL, Entities
from newscap_bench.records.record import Mention, Mentions
from newscap_bench.text.overlap import SearchableText, are_forms_of_one_name

KINDS = {
    "spurious": ("other_form", "in_reference", "in_article", "invented"),
    "missed": ("other_form", "in_prediction", "in_article", "not_in_article"),
}
"""A mention gets the first kind that fits it."""
RECOGNISERS_KINDS = ("in_reference", "in_prediction")
"""Both captions have the name, and the recogniser overlooked it in one. The system is right."""


class Wording(NamedTuple):
    title: str
    meaning: str


WORDING = {
    "spurious": {
        "other_form": Wording("other form", "the reference has another form of the name"),
        "in_reference": Wording(
            "recogniser's error", "the reference has it too, but the recogniser overlooked it there"
        ),
        "in_article": Wording("wrong pick", "the article has it, but the reference does not"),
        "invented": Wording("invented", "neither the reference nor the article has it"),
    },
    "missed": {
        "other_form": Wording("other form", "the prediction has another form of the name"),
        "in_prediction": Wording(
            "recogniser's error",
            "the prediction has it too, but the recogniser overlooked it there",
        ),
        "in_article": Wording("left out", "the article has it, so it could have been copied"),
        "not_in_article": Wording("not in the article", "no system could have copied it"),
    },
}
"""How every table and page names and explains each kind."""

MOST_FREQUENT = 20
_INITIAL = re.compile(r"[A-Z]\.?")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
# Between two characters of one word, or of one number such as 2.5.
_INSIDE_WORD = re.compile(r"(?<=\w)\w|(?<=\d)[.,]\d|(?<=\d[.,])\d")

_Tally = Counter[tuple[Mention, str | None]]
"""How often each mention was an error of each kind."""


class ErrorKinds(NamedTuple):
    """In the order of the Outcome's mentions. None where only an article could tell the kind."""

    spurious: tuple[str | None, ...]
    missed: tuple[str | None, ...]


def error_kinds(entities: Entities) -> list[ErrorKinds | None]:
    """For each sample that has an article, the kinds of its wrong mentions."""
    articles = entities.samples.articles
    return [kinds_in_sample(entities, n) if article else None for n, article in enumerate(articles)]


def kinds_in_sample(entities: Entities, index: int) -> ErrorKinds:
    samples = entities.samples
    pair, article = samples.mentions[index], samples.articles[index]
    prediction, references = samples.prepared.predictions[index], samples.prepared.references[index]

    def kind(mention: Mention, side: str, others: Mentions, captions: Sequence[str]) -> str | None:
        """`others` are the mentions that the recogniser found in the other side's `captions`."""
        other_form, in_caption, in_article, nowhere = KINDS[side]
        if any(_are_forms(mention.text, other.text) for other in others):
            return other_form
        if any(_is_written_in(caption, mention.text) for caption in captions):
            return in_caption
        if article is None:
            return None
        return in_article if _is_in_article(mention, article) else nowhere

    outcome = entities.outcome(pair)
    return ErrorKinds(
        tuple(kind(m, "spurious", pair.reference, references) for m in outcome.spurious),
        tuple(kind(m, "missed", pair.predicted, [prediction]) for m in outcome.missed),
    )


def _is_written_in(caption: str, name: str) -> bool:
    """As whole words. Case counts only for a name in capitals, since "WHO" is not "who"."""
    if not name.isupper():
        caption, name = caption.lower(), name.lower()
    start = caption.find(name) if name else -1
    while start >= 0:
        end = start + len(name)
        if not _INSIDE_WORD.match(caption, start) and not _INSIDE_WORD.match(caption, end):
            return True
        start = caption.find(name, start + 1)
    return False


def _is_in_article(mention: Mention, article: SearchableText) -> bool:
    if article.has_form_of(mention.text):
        return True
    return mention.label == "PERSON" and _differs_by_initial(mention.text, article)


def _are_forms(one: str, other: str) -> bool:
    """Punctuation counts inside a number: "5 million" is no form of "2.5 million"."""
    if not are_forms_of_one_name(one, other):
        return False
    ours, theirs = ({n.replace(",", "") for n in _NUMBER.findall(text)} for text in (one, other))
    return ours <= theirs or theirs <= ours


def _differs_by_initial(name: str, article: SearchableText) -> bool:
    """Whether the article has "David H. Koch" for "David Koch", or the reverse."""
    first, *rest = name.split() or [""]
    bare = [word for word in rest if not _INITIAL.fullmatch(word)]
    if not bare or not all(map(article.has_form_of, (first, *bare)[-2:])):
        return False
    if bare != rest:
        return article.has_form_of(" ".join([first, *bare]))
    return any(
        article.has_form_of(" ".join([first, *rest[:at], initial, *rest[at:]]))
        for at in range(len(rest))
        for initial in string.ascii_uppercase
    )


def error_summary(entities: Entities, kinds: Sequence[ErrorKinds | None]) -> dict[str, Any] | None:
    """The result's "errors": the kinds' shares by entity type, and the most frequent names."""
    if not any(kinds):
        return None
    found: dict[str, _Tally] = {side: Counter() for side in KINDS}
    for pair, own in zip(entities.samples.mentions, kinds, strict=True):
        if own:
            outcome = entities.outcome(pair)
            found["spurious"].update(zip(outcome.spurious, own.spurious, strict=True))
            found["missed"].update(zip(outcome.missed, own.missed, strict=True))
    truly_missed = [kind for kind in KINDS["missed"] if kind not in RECOGNISERS_KINDS]
    return {
        "n": sum(map(bool, kinds)),
        **{
            side: {label: _shares(found[side], label, KINDS[side]) for label in entities.labels}
            for side in KINDS
        },
        "invented": _most_frequent(found["spurious"], ["invented"]),
        "most_missed": _most_frequent(found["missed"], truly_missed),
    }


def _shares(found: _Tally, label: str, kinds: Sequence[str]) -> dict[str, Any]:
    counts: Counter[str | None] = Counter()
    for (mention, kind), count in found.items():
        if label in (ALL, mention.label):
            counts[kind] += count
    total = counts.total()
    return {"n": total, **{kind: 100 * counts[kind] / total if total else None for kind in kinds}}


def _most_frequent(found: _Tally, kinds: Sequence[str]) -> list[Any]:
    counts: Counter[Mention] = Counter()
    for (mention, kind), count in found.items():
        if kind in kinds:
            counts[mention] += count
    ranked = sorted(counts, key=lambda mention: (-counts[mention], mention))
    return [{**mention._asdict(), "count": counts[mention]} for mention in ranked[:MOST_FREQUENT]]
