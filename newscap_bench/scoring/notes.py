"""Things in the captions that are scored as they are, and that the user should hear about."""

from collections.abc import Iterator, Sequence
from operator import ne

from newscap_bench.errors import counted
from newscap_bench.metrics.metric import Metric
from newscap_bench.metrics.samples import SampleSet
from newscap_bench.records.record import Record
from newscap_bench.text.warnings import suspicious_text


def caption_notes(sample_set: SampleSet, metrics: Sequence[Metric], cleaned: bool) -> Iterator[str]:
    samples, raw, tidied = sample_set.records, sample_set.raw, sample_set.tidied
    verbatim = sample_set.setup.verbatim
    changed = sum(map(ne, raw.flat, tidied.flat))
    if changed and verbatim:
        yield f"Line breaks became spaces in {counted(changed, 'caption')}."
    elif changed:
        yield (
            f"Tidied spaces, line breaks or accents in {counted(changed, 'caption')}. "
            "Pass --verbatim to score them as written."
        )

    predictions = tidied.predictions
    empty = [index for index, text in enumerate(predictions) if not text.strip()]
    if empty:
        yield f"{counted(len(empty), 'empty prediction')}, scored as such {_first(samples, empty)}."
    yield from suspicious_text(samples, sample_set.setup.protocol.keeps_case, cleaned)
    tokens = sample_set.tokens if any("tokens" in m.needs for m in metrics) else sample_set.prepared
    wordless = tokens.with_a_blank_reference()
    if wordless:
        yield (
            f"In {counted(len(wordless), 'sample')} a reference has no words left once "
            f"punctuation is removed {_first(samples, wordless)}."
        )


def _first(samples: Sequence[Record], indices: list[int]) -> str:
    return f"(first: {samples[indices[0]].place})"
