"""What a metric can ask for. Each view of the samples is made once, when first asked for."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from newscap_bench.errors import InputError
from newscap_bench.metrics import Column
from newscap_bench.records.record import Mention, Mentions, Record
from newscap_bench.text.languages import SEGMENTERS, code_of, lacks_spaces, segmented
from newscap_bench.text.overlap import SearchableText
from newscap_bench.text.protocols import DEFAULT_PROTOCOL, PROTOCOLS, Protocol, Texts
from newscap_bench.text.tidy import tidy, without_line_breaks

if TYPE_CHECKING:
    from newscap_bench.entities.recogniser import Recogniser

T = TypeVar("T")
RECOGNISED = frozenset({"mentions", "tags"})
"""The needs that take a recogniser."""
ALL = "all"
"""In place of an entity type: mentions of any type."""


class OwnFunction(NamedTuple):
    """A user's metric, of a prediction and its references."""

    compute: Callable[[str, list[str]], Any]
    column: Column


@dataclass(frozen=True)
class Setup:
    """What stays the same from one set of samples to the next."""

    protocol: Protocol = PROTOCOLS[DEFAULT_PROTOCOL]
    verbatim: bool = False
    language: str | None = None
    """The language of samples that declare none."""
    engine: str = "native"
    entity_types: tuple[str, ...] = ()
    """The types to report besides the usual four."""
    recogniser: "Recogniser | None" = None
    """Without a recogniser, the mentions that the records hold are used."""
    stored_references: bool = False
    """The references' mentions are those that the records hold, even with a recogniser."""
    independent: bool = False
    """No caption's tokens may depend on the caption beside it, as they can under `coco`."""
    end_token: bool = False
    clip_model: str | None = None
    device: str = "cpu"
    own_scores: Mapping[str, Column] = field(default_factory=dict)
    own_functions: Mapping[str, OwnFunction] = field(default_factory=dict)
    own_metrics: tuple[str, ...] = ()
    """What the signature calls the user's functions and classes."""

    @property
    def tidy(self) -> Callable[[str], str]:
        if self.protocol.multilingual:  # Composing accents would change Hindi's n-grams.
            return str
        return without_line_breaks if self.verbatim else tidy


class MentionPair(NamedTuple):
    predicted: Mentions
    reference: Mentions
    """The mentions of all the sample's references together."""


class _once(cached_property[T]):
    """A cached property without the lock that Python had before 3.12, which a fork left taken."""

    def __set_name__(self, owner: type, name: str) -> None:
        super().__set_name__(owner, name)
        self.lock = nullcontext()


class SampleSet:
    def __init__(
        self,
        records: Sequence[Record],
        setup: Setup,
        dataset: str | None = None,
        finished: Sequence[bool] = (),
    ) -> None:
        self.records = records
        self.setup = setup
        self.dataset = dataset
        """The name of the stored dataset that the references are from."""
        self.finished = finished
        """For rewards: whether each prediction ended before the sampler's length limit."""

    @classmethod
    def of(cls, predictions: Sequence[str], references: Sequence[Sequence[str]]) -> "SampleSet":
        """Bare captions, under the default protocol."""
        pairs = zip(predictions, references, strict=True)
        return cls([Record("", None, ours, tuple(theirs)) for ours, theirs in pairs], Setup())

    def __len__(self) -> int:
        return len(self.records)

    @_once
    def has_references(self) -> bool:
        return all(record.references for record in self.records)

    @_once
    def languages(self) -> list[str]:
        """Each sample's language in lower case, or "" where none is declared."""
        default = self.setup.language or ""
        return [(record.language or default).strip().lower() for record in self.records]

    @_once
    def corpora(self) -> dict[str, list[int]]:
        """The positions of the samples that are scored together: by language, or all under ""."""
        if not self.setup.protocol.multilingual:
            return {"": list(range(len(self)))}
        members: dict[str, list[int]] = {language: [] for language in sorted(set(self.languages))}
        for index, language in enumerate(self.languages):
            members[language].append(index)
        return members

    @_once
    def unsegmented(self) -> list[str]:
        """The languages whose words can be found neither by spaces nor by a segmenter."""
        found = []
        for language, members in self.corpora.items():
            if language and code_of(language) not in SEGMENTERS:
                texts = [text for index in members for text in self.records[index].references]
                if 2 * sum(map(lacks_spaces, texts)) > len(texts):
                    found.append(language)
        return found

    @_once
    def raw(self) -> Texts:
        """The captions as they were written."""
        return Texts.of([(record.prediction or "", *record.references) for record in self.records])

    @_once
    def tidied(self) -> Texts:
        return self.raw.each(self.setup.tidy)

    @_once
    def prepared(self) -> Texts:
        """The captions as the protocol gives them to the recogniser and to its tokeniser."""
        return self.tidied.each(self.setup.protocol.prepare)

    @_once
    def tokens(self) -> Texts:
        """The captions as the protocol's tokens, with spaces between them."""
        texts, tokenize = self.prepared, self.setup.protocol.tokenize
        if tokenize:
            tokens = tokenize(texts.flat, self.setup.independent)
        else:
            spans = zip(self.languages, pairwise(texts.starts), strict=True)
            tokens = [
                segmented(text, language)
                for language, (start, end) in spans
                for text in texts.flat[start:end]
            ]
        return Texts(tokens, texts.starts).with_blank_predictions_empty()

    @_once
    def mentions_by_text(self) -> list[Mentions]:
        """The mentions that the recogniser finds in each text of `prepared.flat`."""
        assert self.setup.recogniser
        return self.setup.recogniser.mentions(self.prepared.flat)

    @_once
    def mentions(self) -> list[MentionPair]:
        recogniser = self.setup.recogniser
        if recogniser and not self.setup.stored_references:
            found = self.mentions_by_text
            return [
                MentionPair(found[start], tuple(chain.from_iterable(found[start + 1 : end])))
                for start, end in pairwise(self.prepared.starts)
            ]
        if recogniser:
            predicted = recogniser.mentions(self.prepared.predictions)
        else:
            predicted = [
                self._as_prepared(_present(record.predicted_mentions, record, "generated_entities"))
                for record in self.records
            ]
        as_matched = _merged if self.has_entity_lists else self._as_prepared
        return list(map(MentionPair, predicted, map(as_matched, self.stored_references)))

    @_once
    def stored_references(self) -> list[Mentions]:
        """The references' mentions as the records hold them."""
        stored = []
        for record in self.records:
            if record.reference_mentions is None and self.setup.stored_references:
                raise InputError(
                    f"{record.place}: --reference-entities stored needs the references' mentions, "
                    "and this sample has none. They come from a 'caption_entities' field, or from "
                    "a dataset that was imported with them. Leave the option out to have them "
                    "recognised."
                )
            stored.append(_present(record.reference_mentions, record, "caption_entities"))
        return stored

    @_once
    def has_entity_lists(self) -> bool:
        """Whether the stored references are VACNIC's: a list for some types, and one for ALL."""
        if self.setup.recogniser and not self.setup.stored_references:
            return False
        return any(mention.label == ALL for side in self.stored_references for mention in side)

    @_once
    def tags(self) -> list[tuple[tuple[str, str], ...]]:
        """For each of `tidied.flat`, its tokens and their parts of speech."""
        assert self.setup.recogniser
        return self.setup.recogniser.tags(self.tidied.flat)

    @_once
    def proper_nouns(self) -> list[tuple[Sequence[str], Sequence[str]]]:
        """For each sample, the proper nouns of its prediction and of all its references."""
        if self.setup.recogniser is None:
            return [
                (
                    _present(record.predicted_names, record, "generated_names"),
                    _present(record.reference_names, record, "caption_names"),
                )
                for record in self.records
            ]
        nouns = [[word for word, tag in tokens if tag == "PROPN"] for tokens in self.tags]
        return [
            (nouns[start], list(chain.from_iterable(nouns[start + 1 : end])))
            for start, end in pairwise(self.tidied.starts)
        ]

    @_once
    def articles(self) -> list[SearchableText | None]:
        texts = {record.article for record in self.records}
        searchable = {text: SearchableText(text) if text else None for text in texts}
        return [searchable[record.article] for record in self.records]

    def _as_prepared(self, stored: Mentions) -> Mentions:
        """Prepare stored mentions as the protocol prepares a caption."""
        prepare = self.setup.protocol.prepare
        return tuple(Mention(prepare(self.setup.tidy(text)), label) for text, label in stored)


def _merged(lists: Mentions) -> Mentions:
    """VACNIC's list of all mentions has no types, so take them from its other lists."""
    types = {text: label for text, label in lists if label != ALL}
    return tuple(Mention(text, types.get(text, "OTHER")) for text, label in lists if label == ALL)


def _present(stored: T | None, record: Record, name: str) -> T:
    if stored is None:
        raise InputError(
            f"{record.place}: --ner stored needs the mentions of both sides, and this sample has "
            f"no {name!r}. Leave --ner out to have them recognised."
        )
    return stored
