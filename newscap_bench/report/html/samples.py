"""The data behind the sample browser, images and articles included. static/samples.js reads it.

Any file can be named as an image, so only decoded pixels reach the page: never a file's own bytes,
its metadata or its path.
"""

import base64
import io
import os
import unicodedata
import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from newscap_bench.metrics.mention_errors import RECOGNISERS_KINDS, WORDING
from newscap_bench.metrics.metric import Array, number
from newscap_bench.records.record import Record
from newscap_bench.report.columns import TableColumn
from newscap_bench.report.html.captions import marked_captions
from newscap_bench.report.html.charts import System, columns_of, leading_columns
from newscap_bench.scoring.measurement import OVERALL, SUBSET_TITLES, Group, Measurement
from newscap_bench.system.images import UnreadableImageError, open_image
from newscap_bench.system.progress import printable, progress
from newscap_bench.text.tidy import transliterate

BUDGET_BYTES = 20_000_000
"""For all the thumbnails, and again for all the articles."""
MAX_ARTICLE_CHARACTERS = 50_000
LONGEST_SIDE = 200
MAX_SAMPLES = 100_000
"""Browsers cannot open a page of any size."""
_BATCH = 64
_MAX_THREADS = 4  # Each may hold a whole decoded picture.

_PHRASES = {
    "spurious": {
        None: "not in the reference",
        "invented": "invented",
        "in_article": "wrong pick",
        "other_form": "other form",
        "in_reference": "recogniser's error",
    },
    "missed": {
        None: "missed{by}",
        "in_article": "left out{by}",
        "not_in_article": "missed{by} (not in the article)",
        "other_form": "named{by} in another form",
        "in_prediction": "named{by}: recogniser's error",
    },
}
"""What a card's tag says of each kind of error. Without an article, the kind may be None."""
_TYPES_IN_WORDS = {
    "GPE": "a country, state or city",
    "LOC": "any other place",
    "FAC": "a building, road or bridge",
    "ORG": "an organisation",
    "NORP": "a nationality, religion or party",
}


@dataclass
class Thumbnails:
    """Every path is in exactly one of these."""

    embedded: dict[str, str] = field(default_factory=dict)
    """By path: a JPEG in base 64."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """By path: why."""
    left_out: set[str] = field(default_factory=set)


def make_thumbnails(paths: Sequence[str]) -> Thumbnails:
    """`paths` are distinct, and the most wanted come first. Work stops at the budget."""
    thumbnails, spent = Thumbnails(left_out=set(paths)), 0
    with warnings.catch_warnings(), progress("Making thumbnails") as advance:
        warnings.simplefilter("ignore")  # Pillow's, about odd metadata.
        for path, picture in _in_batches(paths):
            spent += len(picture) if isinstance(picture, str) else 0
            if spent > BUDGET_BYTES:
                break
            thumbnails.left_out.remove(path)
            if isinstance(picture, str):
                thumbnails.embedded[path] = picture
            else:
                thumbnails.unreadable[path] = str(picture)
            advance(1)
    return thumbnails


def _in_batches(paths: Sequence[str]) -> Iterator[tuple[str, str | UnreadableImageError]]:
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
        for start in range(0, len(paths), _BATCH):
            batch = paths[start : start + _BATCH]
            yield from zip(batch, list(pool.map(_thumbnail, batch)), strict=True)


def _thumbnail(path: str) -> str | UnreadableImageError:
    try:
        small = open_image(path, LONGEST_SIDE)
    except UnreadableImageError as error:
        return error
    output = io.BytesIO()
    # The page enlarges a tiny picture, and the traces of compression with it.
    quality = 95 if max(small.size) <= LONGEST_SIDE / 2 else 65
    small.save(output, "JPEG", quality=quality, optimize=True)
    return base64.b64encode(output.getvalue()).decode()


class Tag(NamedTuple):
    """A kind of error, as the legend and the filter offer it."""

    kind: str | None
    phrase: str
    meaning: str
    is_recognisers: bool


@dataclass(frozen=True)
class Browser:
    data: dict[str, Any]
    omissions: list[str]
    """What the page leaves out, in words."""
    types: dict[str, str | None]
    """The labels of all entities, and what the cryptic ones mean."""
    tags: Mapping[str, Sequence[Tag]]
    """Of "spurious" and "missed". There are none without entities."""


def sample_browser(systems: Sequence[System], notes: list[str]) -> Browser:
    """The omissions are added to `notes` too, and only there do they name a file."""
    first = systems[0].result.measurement
    everything = first.samples.records
    records = everything[:MAX_SAMPLES]
    runs_by_system = [[run.measurement for run in s.result.runs or [s.result]] for s in systems]
    runs = [run for own in runs_by_system for run in own]
    columns = columns_of(systems)
    scores = [np.array([_scores(run, columns) for run in own]) for own in runs_by_system]
    means = np.array([own.mean(axis=0) for own in scores])
    by_priority = [records[index] for index in _first_seen_first(means)]
    thumbnails = make_thumbnails(list(dict.fromkeys(r.image for r in by_priority if r.image)))
    images: dict[str | None, int | str] = {
        **{path: position for position, path in enumerate(thumbnails.embedded)},
        **dict.fromkeys(thumbnails.unreadable, "unreadable"),
        **dict.fromkeys(thumbnails.left_out, "left out"),
    }
    articles, article_places = _articles(by_priority)
    ids = [printable(r.id) if r.id else f"#{n}" for n, r in enumerate(records, 1)]

    data = {
        "systems": [
            {"key": system.key, "series": system.series, "runs": len(own)}
            for system, own in zip(systems, runs_by_system, strict=True)
        ],
        "columns": [
            {"key": c.key, "title": printable(c.title), "better": c.better, "decimals": c.decimals}
            for c in columns
        ],
        "leading": [column.key for column in leading_columns(systems)],
        "phrases": {
            side: {kind or "unknown": phrase for kind, phrase in phrases.items()}
            for side, phrases in _PHRASES.items()
        },
        "recognisersKinds": RECOGNISERS_KINDS,
        "plain": _plain_characters(),
        "groupings": _groupings(first),
        "thumbnails": list(thumbnails.embedded.values()),
        "articles": articles,
        # The rest is by sample. Scores are by run, then by column, then by sample.
        "ids": ids,
        "images": [images.get(record.image) for record in records],
        "articleOf": [article_places.get(record.article) for record in records],
        "languages": [record.language for record in records],
        "captions": list(islice(marked_captions(runs), MAX_SAMPLES)),
        "scores": [
            [list(map(number, values)) for values in run] for own in scores for run in own.tolist()
        ],
    }

    omissions = []
    if len(everything) > MAX_SAMPLES:
        omissions.append(
            f"The report lists the first {MAX_SAMPLES:,} of {len(everything):,} samples. Its "
            "scores and charts are of all of them."
        )
    omissions += _over_budget("images", len(thumbnails.left_out), len(images))
    omissions += _over_budget("articles", len(article_places) - len(articles), len(article_places))
    notes += omissions
    if thumbnails.unreadable:
        # A sample's own place would be the wrong file to name, if --refs gave its image.
        index = next(n for n, record in enumerate(records) if record.image in thumbnails.unreadable)
        omissions.append(
            f"The report could not read {len(thumbnails.unreadable):,} of {len(images):,} images. "
            f"The first is that of sample {ids[index]}."
        )
        notes.append(f"{omissions[-1][:-1]}: {thumbnails.unreadable[records[index].image or '']}.")

    pairs = (pair for run in runs for pair in run.mentions or ())
    labels = sorted({printable(m.label) for pair in pairs for side in pair for m in side})
    types = {label: _TYPES_IN_WORDS.get(label) for label in labels}
    return Browser(data, omissions, types, _tags(records) if first.entities else {})


def _groupings(measurement: Measurement) -> list[dict[str, Any]]:
    """What the samples can be filtered by: the subsets, and each field of --by."""

    def listed(groups: Mapping[str, Group]) -> list[tuple[str, list[int]]]:
        return [
            (printable(name), [member for member in group.members if member < MAX_SAMPLES])
            for name, group in groups.items()
        ]

    subsets = {SUBSET_TITLES[n]: group for n, group in measurement.groups.items() if n != OVERALL}
    groupings = [{"id": "subset", "title": "Subset", "groups": listed(subsets)}] if subsets else []
    for count, (name, groups) in enumerate(measurement.breakdowns.items(), 1):
        if name != "subset":
            groupings.append(
                {"id": f"group-{count}", "title": printable(name), "groups": listed(groups)}
            )
    return groupings


def _tags(records: Sequence[Record]) -> dict[str, list[Tag]]:
    """The kinds of error that these samples can have."""
    tags: dict[str, list[Tag]] = {}
    has_article = {bool(record.article) for record in records}
    for side, phrases in _PHRASES.items():
        for kind, phrase in phrases.items():
            if not any(record.references for record in records):
                is_possible = kind == "invented"
            elif kind in ("other_form", *RECOGNISERS_KINDS):
                is_possible = True
            else:
                is_possible = (kind is not None) in has_article
            meaning = WORDING[side][kind].meaning if kind else "the other caption lacks it"
            if is_possible:
                tag = Tag(kind, phrase.format(by=""), meaning, kind in RECOGNISERS_KINDS)
                tags.setdefault(side, []).append(tag)
    return tags


def _articles(records: Sequence[Record]) -> tuple[list[str], dict[str | None, int | str]]:
    """Each article once, as far as the budget goes; and by its text, its place in that list."""
    wanted = dict.fromkeys(record.article for record in records if record.article)
    places: dict[str | None, int | str] = dict.fromkeys(wanted, "left out")
    embedded: list[str] = []
    spent = 0
    for article in wanted:
        shown = printable("\n".join(article[:MAX_ARTICLE_CHARACTERS].splitlines()))
        if len(article) > MAX_ARTICLE_CHARACTERS:
            shown += " [The rest is left out.]"
        spent += len(shown.encode())
        if spent > BUDGET_BYTES:
            break
        places[article] = len(embedded)
        embedded.append(shown)
    return embedded, places


def _plain_characters() -> dict[str, str]:
    """For the search: the Latin letters and punctuation that removing accents leaves, such as ł."""
    codes = (*range(0xA0, 0x2C0), *range(0x1E00, 0x1F00), *range(0x2010, 0x2020))
    whole = (c for c in map(chr, codes) if not unicodedata.decomposition(c) and not c.isupper())
    spellings = {c: transliterate(c).lower().replace("--", "-") for c in whole}
    return {character: plain for character, plain in spellings.items() if plain}


def _over_budget(things: str, left_out: int, total: int) -> list[str]:
    if not left_out:
        return []
    return [
        f"The report leaves out {left_out:,} of {total:,} {things}, to keep them within "
        f"{BUDGET_BYTES / 1e6:g} MB. It keeps those that come first in some sort order."
    ]


def _scores(run: Measurement, columns: Sequence[TableColumn]) -> Array:
    """(columns, samples), rounded as the page shows them."""
    overall = run.groups[OVERALL]
    by_column = overall.scores(overall.statistics[:MAX_SAMPLES])
    return np.array([np.round(by_column[column.key], column.decimals) for column in columns])


def _first_seen_first(scores: Array) -> list[int]:
    """Samples by their best rank in any order that the page offers.

    When not all images fit, the first pages of every order still have theirs.
    """
    count = scores.shape[-1]
    keys = np.concatenate([scores, np.round(scores[1:] - scores[0], 4)]).reshape(-1, count)
    best = np.arange(count)
    for key in (*keys, *-keys):
        order = np.argsort(key, kind="stable")
        best[order] = np.minimum(best[order], np.arange(count))
    return [int(index) for index in np.argsort(best, kind="stable")]
