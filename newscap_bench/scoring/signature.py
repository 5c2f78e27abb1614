"""The signature: all that can change a score, and nothing else."""

import hashlib
from collections.abc import Collection, Iterable, Sequence

from newscap_bench.metrics.metric import Metric
from newscap_bench.metrics.samples import SampleSet, Setup
from newscap_bench.records.record import Mentions, Record
from newscap_bench.scoring.languages import language_signature
from newscap_bench.text.protocols import Protocol

_HASH_DIGITS = 8


def signature(samples: SampleSet, metrics: Sequence[Metric]) -> str:
    needs = {need for metric in metrics for need in metric.needs}
    setup, keys = samples.setup, _sample_keys(samples.tidied.references)
    parts = {"ner": _recogniser(samples, keys, needs)}
    if setup.stored_references:
        parts["ref-entities"] = _stored(_as_texts(samples.stored_references), keys)
    parts |= language_signature(samples, needs)
    if len(samples.corpora) > 1:
        parts["language"] += "-" + _hash(_marked(samples.languages, keys))
    for metric in metrics:
        parts |= metric.signature()
    if setup.own_metrics:
        parts["own"] = ",".join(sorted(setup.own_metrics))
    parts |= {"refs": _hash(keys), "faces": _faces(samples.records, keys), "n": str(len(samples))}
    listed = (f"{name}:{value}" for name, value in parts.items())
    return "|".join([conditions(setup.protocol, setup.verbatim), *listed])


def conditions(protocol: Protocol, verbatim: bool) -> str:
    """How every signature under these options begins."""
    text = "verbatim" if verbatim or protocol.multilingual else "tidy"
    return f"protocol:{protocol.name}-{protocol.revision}|text:{text}"


def references_hash(records: Sequence[Record], verbatim: bool, protocol: Protocol) -> str:
    """The signature's `refs`, without any scoring."""
    return _hash(_sample_keys(SampleSet(records, Setup(protocol, verbatim)).tidied.references))


def _recogniser(samples: SampleSet, keys: Sequence[str], needs: Collection[str]) -> str:
    if samples.setup.recogniser:
        return samples.setup.recogniser.name
    # One run of a recogniser stored both kinds, so either tells that recogniser from another.
    if "mentions" in needs:
        return _stored(_as_texts(pair.reference for pair in samples.mentions), keys)
    if "tags" in needs:
        return _stored([reference for _, reference in samples.proper_nouns], keys)
    return "none"


def _faces(records: Sequence[Record], keys: Sequence[str]) -> str:
    if all(record.has_face is None for record in records):
        return "none"
    flags = {True: "face", False: "none", None: "unknown"}
    names = {True: ", name", False: ", no name", None: ""}
    marks = [flags[record.has_face] + names[record.has_name] for record in records]
    return _hash(_marked(marks, keys))


def _stored(texts_by_sample: Sequence[Sequence[str]], keys: Sequence[str]) -> str:
    marks = [f"{key}\r" for key in _sample_keys(texts_by_sample)]
    return "stored-" + _hash(_marked(marks, keys))


def _as_texts(mentions_by_sample: Iterable[Mentions]) -> list[list[str]]:
    return [[f"{label} {text}" for text, label in mentions] for mentions in mentions_by_sample]


def _marked(marks: Sequence[str], keys: Sequence[str]) -> list[str]:
    return [f"{mark}\r{key}" for mark, key in zip(marks, keys, strict=True)]


def _sample_keys(texts_by_sample: Sequence[Sequence[str]]) -> list[str]:
    # CR and LF serve as separators, since the English protocols turn line breaks into spaces.
    return ["\r".join(sorted(texts)) for texts in texts_by_sample]


def _hash(lines: Iterable[str]) -> str:
    return hashlib.sha256(b"\n".join(sorted(map(str.encode, lines)))).hexdigest()[:_HASH_DIGITS]
