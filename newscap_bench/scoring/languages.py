"""Whether a protocol fits the language of the captions."""

from collections.abc import Collection, Iterator
from itertools import filterfalse

from newscap_bench.entities import DEFAULT_RECOGNISER
from newscap_bench.errors import InputError, first_few, quoted
from newscap_bench.metrics.samples import RECOGNISED, SampleSet
from newscap_bench.text.languages import (
    ENGLISH,
    SEGMENTERS,
    code_of,
    is_in_another_script,
    version_of,
)

_GOOD_SHARE = 0.1
"""If this share of the captions is in another script, they are taken not to be English."""
_DEPEND_ON_LANGUAGE = {"tokens", "english", *RECOGNISED}
_COUNTRY_CODES = {"jp": "ja", "cn": "zh"}


def language_notes(samples: SampleSet, needs: Collection[str], protocol_named: bool) -> list[str]:
    """Refuse a default protocol that does not fit the language, and warn of a named one."""
    _check_one_language_each(samples)
    if not _DEPEND_ON_LANGUAGE.intersection(needs):
        return []
    if samples.setup.protocol.multilingual:
        return list(_multilingual_notes(samples, needs))

    problem = f"The {samples.setup.protocol.name} protocol is for English, and "
    evidence = _declared_otherwise(samples) or _script_evidence(samples, samples.has_references)
    if evidence and not protocol_named:
        remedy = "" if all(samples.languages) else " --language CODE"
        raise InputError(
            f"{problem}{evidence}. Score with --protocol munichus{remedy}. To get an English "
            f"protocol's scores all the same, name it: --protocol {samples.setup.protocol.name}"
        )
    # A system that strays from its English references is scored rightly, and badly.
    evidence = evidence or _script_evidence(samples, of_references=False)
    if not evidence:
        return []
    return [f"{problem}{evidence}. Scores of such text mean little. --protocol munichus is for it."]


def language_signature(samples: SampleSet, needs: Collection[str]) -> dict[str, str]:
    """The languages, and the versions of their segmenters. A missing one is an error."""
    if not samples.setup.protocol.multilingual:
        return {}
    languages = [language for language in samples.corpora if language]
    parts = {"language": ",".join(languages) or "none"}
    if "tokens" in needs:
        packages = {name for one in languages for name in SEGMENTERS.get(code_of(one), ())}
        parts |= {package: version_of(package) for package in sorted(packages)}
    return parts


def _check_one_language_each(samples: SampleSet) -> None:
    given = samples.setup.language
    if not given:
        return
    for record in samples.records:
        if record.language and code_of(record.language) != code_of(given):
            raise InputError(
                f"{record.place}: its language is {quoted(record.language)}, and --language says "
                f"{quoted(given)}. That option is for data that declares none: leave it out."
            )


def _multilingual_notes(samples: SampleSet, needs: Collection[str]) -> Iterator[str]:
    if "" in samples.corpora:
        raise InputError(
            f"{samples.records[samples.corpora[''][0]].place}: no language is declared, and the "
            f"{samples.setup.protocol.name} protocol finds words by the language. Give --language "
            "CODE, such as en, zh or ja, or a 'language' field in every row."
        )
    for given in samples.unsegmented if "tokens" in needs else ():
        if meant := _COUNTRY_CODES.get(code_of(given)):
            yield f"{quoted(given)} is a country's code. For its language, write {meant}."
    if samples.unsegmented and "tokens" in needs:
        yield (
            f"The references in {first_few(samples.unsegmented)} have no spaces between words, "
            f"and only {', '.join(SEGMENTERS)} have a segmenter. BLEU, CIDEr and other scores of "
            "words are undefined for them, and for any mean that includes them. Use chrF."
        )
    others, recogniser = _other_languages(samples), samples.setup.recogniser
    if others and "english" in needs:
        yield f"meteor and style follow rules for English, and mean little in {first_few(others)}."
    if others and recogniser and recogniser.name.startswith(DEFAULT_RECOGNISER):
        yield (
            f"{DEFAULT_RECOGNISER} knows only English, so its mentions in {first_few(others)} mean "
            "little. Name another pipeline with --ner."
        )


def _other_languages(samples: SampleSet) -> list[str]:
    return sorted(one for one in set(samples.languages) if one and code_of(one) != ENGLISH)


def _declared_otherwise(samples: SampleSet) -> str | None:
    others = _other_languages(samples)
    return f"these captions are declared to be in {first_few(others)}" if others else None


def _script_evidence(samples: SampleSet, of_references: bool) -> str | None:
    if of_references:
        texts = [text for record in samples.records for text in record.references]
    else:
        texts = [record.prediction or "" for record in samples.records]
    foreign = list(filter(is_in_another_script, filterfalse(str.isascii, texts)))
    if len(foreign) < _GOOD_SHARE * len(texts):
        return None
    return (
        f"{len(foreign):,} of {len(texts):,} {'references' if of_references else 'predictions'} "
        f"are not in Latin script (first: {quoted(foreign[0])})"
    )
