"""The signature: all that can change a score, and nothing else."""

import hashlib
from collections.abc import Collection, Iterable, Sequence

from newscap_bench.metrics.metric import Metric
from newscap_bench.metrics.samples import SampleSet, Setup
from newscap_bench.records.record import Mentions, Record
from newscap_bench.scoring.languages import language_signature
from newscap_bench.text.protocols import Protocol, Texts

_HASH_DIGITS = 8


def method_part(samples: SampleSet, metrics: Sequence[Metric]) -> str:
    """The signature's beginning. It refuses samples that lack what the method needs."""
    needs = {need for metric in metrics for need in metric.needs}
    setup = samples.setup
    parts = {"ner": _recogniser(samples, needs)}
    if setup.stored_references:
        parts["ref-entities"] = _stored(_as_texts(samples.stored_references), samples)
    parts |= language_signature(samples, needs)
    if len(samples.corpora) > 1:
        parts["language"] += "-" + _hash(_marked(samples.languages, samples))
    for metric in metrics:
        parts |= metric.signature()
    if setup.own_metrics:
        parts["own"] = ",".join(sorted(setup.own_metrics))
    listed = (f"{name}:{value}" for name, value in parts.items())
    return "|".join([conditions(setup.protocol, setup.verbatim), *listed])


def samples_part(samples: SampleSet) -> str:
    """The signature's end, which takes longer and refuses nothing."""
    references = _hash(samples.tidied.shared(_reference_keys))
    return f"refs:{references}|faces:{_faces(samples)}|n:{len(samples)}"


def conditions(protocol: Protocol, verbatim: bool) -> str:
    """How every signature under these options begins."""
    text = "verbatim" if verbatim or protocol.multilingual else "tidy"
    return f"protocol:{protocol.name}-{protocol.revision}|text:{text}"


def references_hash(records: Sequence[Record], verbatim: bool, protocol: Protocol) -> str:
    """The signature's `refs`, without any scoring."""
    return _hash(_reference_keys(SampleSet(records, Setup(protocol, verbatim)).tidied))


def _recogniser(samples: SampleSet, needs: Collection[str]) -> str:
    if samples.setup.recogniser:
        return samples.setup.recogniser.name
    # One run of a recogniser stored both kinds, so either tells that recogniser from another.
    if "mentions" in needs:
        return _stored(_as_texts(pair.reference for pair in samples.mentions), samples)
    if "tags" in needs:
        return _stored([reference for _, reference in samples.proper_nouns], samples)
    return "none"


def _faces(samples: SampleSet) -> str:
    records = samples.records
    if all(record.has_face is None for record in records):
        return "none"
    flags = {True: "face", False: "none", None: "unknown"}
    names = {True: ", name", False: ", no name", None: ""}
    marks = [flags[record.has_face] + names[record.has_name] for record in records]
    return _hash(_marked(marks, samples))


def _stored(texts_by_sample: Sequence[Sequence[str]], samples: SampleSet) -> str:
    marks = [f"{key}\r" for key in _sample_keys(texts_by_sample)]
    return "stored-" + _hash(_marked(marks, samples))


def _as_texts(mentions_by_sample: Iterable[Mentions]) -> list[list[str]]:
    return [[f"{label} {text}" for text, label in mentions] for mentions in mentions_by_sample]


def _marked(marks: Sequence[str], samples: SampleSet) -> list[str]:
    keys = samples.tidied.shared(_reference_keys)
    return [f"{mark}\r{key}" for mark, key in zip(marks, keys, strict=True)]


def _reference_keys(texts: Texts) -> list[str]:
    return _sample_keys(texts.references)


def _sample_keys(texts_by_sample: Sequence[Sequence[str]]) -> list[str]:
    # CR and LF serve as separators, since the English protocols turn line breaks into spaces.
    return ["\r".join(sorted(texts)) for texts in texts_by_sample]


def _hash(lines: Iterable[str]) -> str:
    return hashlib.sha256(b"\n".join(sorted(map(str.encode, lines)))).hexdigest()[:_HASH_DIGITS]
