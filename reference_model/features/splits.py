"""A whole split as examples: prepared a shard at a time, and read from disk as they are needed."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from typing import overload

from newscap_bench.datasets.dataset import Split
from newscap_bench.system.progress import progress
from newscap_bench.system.storage import digest
from newscap_bench.system.threads import in_order
from reference_model.config.identity import (
    hash_of_inputs,
    needs_detection,
    reads_images,
    training_identity,
)
from reference_model.config.settings import OPTIMISATION
from reference_model.features import cache
from reference_model.features.extractor import ExtractedShard, Extractor, Purpose
from reference_model.features.faces import with_detected_faces
from reference_model.modeling.batch import Example

SHARD_SAMPLES = 1024
# Only this many files stay mapped, so that a process's memory does not grow with the corpus.
_MAPPED_FILES = 64
# Threads that wait for the disk, not for a core.
_CHECKERS, _LOADERS = 8, 2


class Examples(Sequence[Example]):
    def __init__(self, shards: list[ExtractedShard], length: int) -> None:
        self._shards, self._length = shards, length
        self._read = lru_cache(_MAPPED_FILES)(cache.read)
        self.key = digest([shard.key for shard in shards])
        """A hash of everything that the examples were made from, but the faces."""
        self.have_faces = any(shard.has_faces for shard in shards)

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, index: int) -> Example: ...
    @overload
    def __getitem__(self, index: slice) -> list[Example]: ...
    def __getitem__(self, index: int | slice) -> Example | list[Example]:
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        number, row = divmod(range(len(self))[index], SHARD_SAMPLES)
        return self._shards[number].example(row, self._read)


@dataclass
class _Tally:
    """Progress in samples. A sample that has had one of four slow passes counts as a quarter."""

    advance: Callable[[float], None]
    total: int
    passes: int
    processes: int
    _finished: int = 0
    _shown: float = 0.0

    def count_pass(self, samples: float) -> None:
        self._show(self._shown + samples * self.processes / self.passes)

    def count_shard(self, samples: int) -> None:
        """This makes up for the passes that the cache spared."""
        self._finished += samples * self.processes
        self._show(self._finished)

    def _show(self, count: float) -> None:
        count = min(count, self.total)
        self.advance(count - self._shown)
        self._shown = count


def prefetched(
    examples: Sequence[Example], batches: Iterable[Iterable[int]]
) -> Iterator[list[Example]]:
    """The examples at each batch's positions. Threads read a few batches ahead of their use."""
    return in_order(lambda rows: [examples[row] for row in rows], batches, _LOADERS)


def extract_split(extractor: Extractor, split: Split, purpose: Purpose) -> Examples:
    """With a warm cache this reads no sample, and only checks the files.

    The processes of a launch each prepare a share of what is missing, and then help with the rest.
    """
    settings = extractor.settings
    starts = range(0, len(split), SHARD_SAMPLES)
    sizes = [min(SHARD_SAMPLES, len(split) - first) for first in starts]
    choices = {k: v for k, v in training_identity(settings).items() if k not in OPTIMISATION}
    if settings.clip_seed is not None:
        choices["seed"] = settings.clip_seed
    source = digest(purpose, choices, extractor.tokeniser.id, hash_of_inputs(settings, split))
    images = split.rows("image") if reads_images(settings, split.dataset) else iter(())

    def look_up(key: str) -> tuple[str, ExtractedShard | None]:
        return key, extractor.remembered(key)

    # Only the checksums are shared out. Threads that ask for files' sizes wait for one another.
    wanted = (
        digest(source, first, size, cache.stamp_of([path for (path,) in islice(images, size)]))
        for first, size in zip(starts, sizes, strict=True)
    )
    keys, shards = [], {}
    with progress(f"Checking the features of {split}", len(split)) as advance:
        for number, (key, shard) in enumerate(in_order(look_up, wanted, _CHECKERS)):
            keys.append(key)
            if shard is not None:
                shards[number] = shard
            advance(sizes[number])

    rank, processes = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    missing = [number for number in range(len(starts)) if number not in shards]
    own = [number for number in missing if number % processes == rank]
    finds_faces = settings.names != "off" and needs_detection(split.dataset)
    passes = extractor.slow_passes(purpose) + (1 if finds_faces else 0)
    total = sum(sizes[number] for number in missing)
    with progress(f"Preparing the features of {split}", total) as advance:
        # While this process does one of its shards, the others do one each.
        tally = _Tally(advance, total, passes, processes)

        def prepare(number: int) -> ExtractedShard:
            samples = list(split[starts[number] : starts[number] + SHARD_SAMPLES])
            if finds_faces:
                samples = with_detected_faces(samples, tally.count_pass)
            return extractor.prepare(samples, purpose, tally.count_pass)

        for number in dict.fromkeys([*own, *missing]):
            shards[number] = extractor.remember(keys[number], partial(prepare, number))
            tally.count_shard(sizes[number])
    return Examples([shards[number] for number in range(len(starts))], len(split))
