"""Which samples of a split a run reads, and why it leaves out the others. Free of torch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal, TypeVar, get_args

from newscap_bench.datasets.changes import check_images
from newscap_bench.datasets.dataset import Split
from newscap_bench.datasets.hashes import file_stamp
from newscap_bench.datasets.sample import Sections
from newscap_bench.system.cache import cached_json
from newscap_bench.system.images import UnreadableImageError, open_image
from newscap_bench.system.progress import progress
from newscap_bench.system.storage import digest
from newscap_bench.system.threads import cores, in_order
from reference_model.config.identity import needs_detection
from reference_model.config.settings import Settings

Part = Literal["image", "article", "faces"]
Reasons = Mapping[str, str]
"""By sample id, in the split's order."""

_BLOCK_IMAGES = 1024
_MAX_DECODERS = 4
# A smaller split is looked through in about a second, which is not worth a file in the cache.
_CACHED_FROM_SAMPLES = 5000

_found: ContextVar[dict[object, Any]] = ContextVar("found")
T = TypeVar("T")


@dataclass(frozen=True)
class Selection:
    samples: Split
    left_out: Reasons


def select(split: Split, settings: Settings) -> Selection:
    """The first `settings.limit` samples, without those that the model cannot read.

    With `settings.same_samples`, also without those that another model could not read, so that
    the rows of a table are comparable. A part that no sample has is then nobody's concern: a
    text-only model needs no corpus of images.
    """
    needed = parts_read(split, settings)

    def choose() -> Selection:
        first, left_out = limited(split, settings), dict[str, str]()
        for part in get_args(Part):
            if part in needed or settings.same_samples:
                reasons = lacking(first, part)
                if part in needed or len(reasons) < len(first):
                    left_out = {**reasons, **left_out}
        return Selection(first.without(left_out), left_out)

    return _once(split, (settings.limit, settings.same_samples, *sorted(needed)), choose)


def limited(split: Split, settings: Settings) -> Split:
    return split if settings.limit is None else split[: settings.limit]


def parts_read(split: Split, settings: Settings) -> set[Part]:
    parts: set[Part] = {"article"}
    if settings.names != "off":
        parts.add("image" if needs_detection(split.dataset) else "faces")
    if settings.uses_images:
        parts.add("image")
    return parts


@contextmanager
def looking_once() -> Iterator[None]:
    """Within this, each split is looked through once, and all who ask get the same answer."""
    token = _found.set(_found.get({}))
    try:
        yield
    finally:
        _found.reset(token)


def _once(split: Split, question: object, answer: Callable[[], T]) -> T:
    found: dict[object, T] = _found.get({})
    key = (
        split.dataset.root,
        split.dataset.manifest.folder,
        split.name,
        split.fingerprint,
        question,
    )
    if key not in found:
        found[key] = answer()
    return found[key]


def require_unchanged_images(split: Split) -> None:
    """A run's id covers the images as they were imported, so it must not read edited ones."""
    _once(split, "unchanged", lambda: check_images(split))


def lacking(split: Split, part: Part) -> Reasons:
    """The samples whose image, article or faces cannot be used."""
    finders = {"image": _bad_images, "article": _empty_articles, "faces": _unknown_faces}
    return _once(split, part, lambda: finders[part](split))


def has_text(
    headline: str | None, body: str, sections: Sections | None = None, position: int | None = None
) -> bool:
    """Where the image's position is known, the model reads the paragraphs and not the body."""
    texts = [body]
    if sections is not None and position is not None:
        texts = [section.text for section in sections if section is not None]
    return any(text.strip() for text in (headline or "", *texts))


def _empty_articles(split: Split) -> Reasons:
    columns = ["id", "headline", "article"]
    # Paragraphs are slow to read, and only in a user's own file can they differ from the body.
    if split.dataset.manifest.origin.kind == "jsonl":
        columns += ["sections", "image_position"]

    def find() -> list[str]:
        return [key for key, *texts in split.rows(*columns) if not has_text(*texts)]

    ids = _remembered(split, ["article", split.hash_of(*columns)], find)
    return dict.fromkeys(ids, "its article is empty")


def _unknown_faces(split: Split) -> Reasons:
    def find() -> list[str]:
        return [key for key, faces in split.rows("id", "faces") if faces is None]

    if needs_detection(split.dataset):
        return {}  # They will be found in the images.
    ids = _remembered(split, ["faces", split.hash_of("id", "faces")], find)
    return dict.fromkeys(ids, "its faces are not known")


def _bad_images(split: Split) -> Reasons:
    """Files can change after an import, so each is decoded again when its size or time has."""

    def check(block: Sequence[tuple[str, str | None, object]]) -> tuple[int, Reasons]:
        paths = {key: path for key, path, _ in block}
        suspects = _remembered(split, block, lambda: [key for key in paths if _fault(paths[key])])
        # A failure may have been the file system's, so it is never taken from the cache.
        return len(block), {key: fault for key in suspects if (fault := _fault(paths[key]))}

    # Only decoding is shared out. Threads that ask for files' sizes mostly wait for one another.
    rows = ((key, path, file_stamp(path or "")) for key, path in split.rows("id", "image"))
    blocks = iter(lambda: list(islice(rows, _BLOCK_IMAGES)), [])
    reasons: dict[str, str] = {}
    with progress(f"Checking the images of {split}", len(split)) as advance:
        for count, faults in in_order(check, blocks, threads=min(cores(), _MAX_DECODERS)):
            reasons |= faults
            advance(count)
    return reasons


def _fault(path: str | None) -> str | None:
    try:
        open_image(path, longest_side=8)
    except UnreadableImageError as error:
        return str(error)
    return None


def _remembered(split: Split, key: object, find: Callable[[], list[str]]) -> list[str]:
    """The ids that `find` gives, from the cache if `key` has been seen."""
    if len(split) < _CACHED_FROM_SAMPLES:
        return find()
    return cached_json(f"unusable-2/{digest(key)}.json", find)
