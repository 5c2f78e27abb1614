"""Rewards for reinforcement learning: each caption scored alone, against fixed references."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from newscap_bench.errors import InputError, counted, first_few, quoted
from newscap_bench.metrics.metric import Array, Metric
from newscap_bench.metrics.samples import SampleSet, Setup
from newscap_bench.records.record import MAX_CAPTION_CHARACTERS, Record
from newscap_bench.records.values import is_null, is_valid_unicode, parse_id, parse_prediction
from newscap_bench.scoring.languages import language_notes
from newscap_bench.scoring.options import Options
from newscap_bench.scoring.samples import Samples
from newscap_bench.text.cleaning import clean_caption


class Rewards:
    def __init__(
        self, references: Samples, setup: Setup, kinds: Sequence[type[Metric]], options: Options
    ) -> None:
        self._clean = bool(options.clean)
        self._setup = replace(setup, independent=True)
        self._dataset = references.origin.name if references.origin else None
        records = references.records
        by_position = all(record.id is None for record in records)
        needs = {need for kind in kinds for need in kind.needs}
        self._by_id: dict[str | None, Record] = {}
        usable = []
        for position, record in enumerate(records):
            if record.references or "references" not in needs:  # A blank line keeps its position.
                self._by_id[str(position) if by_position else record.id] = record
                usable.append(record)

        known = SampleSet(usable, self._setup)
        for note in language_notes(known, needs, bool(options.protocol)):
            warnings.warn(note, stacklevel=1)
        self._unsegmented = known.unsegmented
        self._learnt: dict[str, dict[type[Metric], Any]] = {}
        trials = []
        for language, members in known.corpora.items():
            corpus = SampleSet([usable[member] for member in members], self._setup)
            self._learnt[language] = {kind: kind.learn(corpus) for kind in kinds}
            trials.append(replace(corpus.records[0], prediction="A cat."))
        # This trial loads the models, so that whatever can fail does so before the training.
        self._columns = list(self._score(trials, [True] * len(trials)))

    def compute(self, captions: Any, ids: Any, finished: Any) -> dict[str, Array]:
        texts = [_usable(caption, self._clean) for caption in _as_list(captions, "captions")]
        keys = _as_list(ids, "ids")
        ends = [True] * len(texts) if finished is None else _as_list(finished, "finished")
        for name, values in (("ids", keys), ("finished", ends)):
            if len(values) != len(texts):
                raise InputError(
                    f"There are {counted(len(texts), 'caption')}, but {name} has {len(values):,} "
                    "values. Give one for each caption, and repeat an id within a group."
                )
        if not texts:
            return {column: np.zeros(0) for column in self._columns}
        records = [self._sample(key, text) for key, text in zip(keys, texts, strict=True)]
        return self._score(records, list(map(bool, ends)))

    def _score(self, records: Sequence[Record], finished: Sequence[bool]) -> dict[str, Array]:
        rewards: dict[str, Array] = {}
        for language, members in SampleSet(records, self._setup).corpora.items():
            own, ends = [records[row] for row in members], [finished[row] for row in members]
            samples = SampleSet(own, self._setup, self._dataset, ends)
            empty = np.array([not text.strip() for text in samples.raw.predictions])
            for kind, learnt in self._learnt[language].items():
                metric = kind(samples)
                has_no_words = language in self._unsegmented and "tokens" in kind.needs
                for column, values in metric.rewards(learnt).items():
                    undefined = np.isnan(values) | has_no_words
                    # Where lower is better, 0 would be a prize for writing nothing.
                    if metric.describe(column).better != "lower":
                        undefined |= empty
                    rewards.setdefault(column, np.zeros(len(records)))
                    rewards[column][members] = np.where(undefined, 0.0, values)
        return rewards

    def _sample(self, given_id: Any, caption: str) -> Record:
        key = parse_id(_plain(given_id), "rewards", "id")
        if key is None or key not in self._by_id:
            raise InputError(
                f"The scorer has no references with the id {quoted(given_id)}. Its ids are "
                f"{first_few(self._by_id, 3)}."
            )
        return replace(self._by_id[key], id=key, prediction=caption)


def _as_list(values: Any, name: str) -> list[Any]:
    values = _plain(values)
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a list with a value for each caption.")
    return list(values)


def _plain(value: Any) -> Any:
    """Turn an array or a tensor into a list, and one of their numbers into a Python number."""
    return value.tolist() if hasattr(value, "tolist") else value


def _usable(caption: Any, clean: bool) -> str:
    """The text to score. A missing, broken or overlong caption counts as empty."""
    if isinstance(caption, bytes):
        caption = caption.decode(errors="surrogateescape")
    if is_null(caption) or type(caption).__name__ == "NAType":  # pandas has a null of its own.
        return ""
    if not isinstance(caption, str):
        raise InputError(
            f"A caption must be text, not {quoted(caption)}. Decode token ids first, and of a "
            "chat message pass its content."
        )
    if clean:
        with suppress(InputError):  # Unpacks a reply in JSON, as reading a file does.
            caption = parse_prediction(caption, "", clean=True)
        caption = clean_caption(caption)
    return caption if len(caption) <= MAX_CAPTION_CHARACTERS and is_valid_unicode(caption) else ""
