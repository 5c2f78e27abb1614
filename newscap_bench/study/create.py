"""Drawing a study's samples from the systems' predictions, and writing its folder."""

import hashlib
import json
import re
import secrets
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from newscap_bench import Scorer
from newscap_bench.errors import InputError, counted, quoted
from newscap_bench.metrics.metric import number
from newscap_bench.records.record import Record
from newscap_bench.report.scores import merged_notes
from newscap_bench.scoring.alignment import aligned
from newscap_bench.scoring.samples import Samples
from newscap_bench.study import MAX_SYSTEMS
from newscap_bench.study.automatic import sample_ids, scores_at, shown_caption
from newscap_bench.study.criteria import Criteria
from newscap_bench.study.key import Study, StudySample, arrange, drawing_order
from newscap_bench.study.page import Exhibit, embedded_photo, rater_page
from newscap_bench.system.images import UnreadableImageError
from newscap_bench.system.storage import atomic_path, write_text
from newscap_bench.text.tidy import tidy

# Mail services take about 25 MB, and encoding adds a third.
_MAILABLE_BYTES = 18_000_000
_SOURCES = {
    "photo": "--dataset, --images or an 'image' field",
    "article": "--dataset or an 'article' field",
}

_HABITS = {
    "are empty": r"^$",
    "start with a small letter": r"^[a-z]",
    "end without punctuation": r"\w$",
    "have a space before punctuation": r"\w [,.;:!?](\s|$)",
    "have straight quotes or apostrophes": r"['\"]",
    "have curly quotes or apostrophes": r"[‘’“”]",
    "hold markup or a label": r"<[^ >]+>|\*\*|@@|^#|^\w+:",
    "hold invisible characters": r"[\x00-\x1f\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]",
}
"""By these a rater can tell one system's captions from another's without judging them."""
_COPIES = "equal the newspaper's"
# A habit shows if a system has it in this share of captions, and this much more often than another.
_OFTEN, _TIMES_AS_OFTEN = 0.3, 5


@dataclass(frozen=True)
class Design:
    """What `study create` is asked for, beside the systems."""

    criteria: Criteria
    samples: int
    raters: int
    seed: int
    hide_reference: bool


def check_request(systems: int, folder: Path) -> None:
    """What can be refused before any file is read."""
    if not 2 <= systems <= MAX_SYSTEMS:
        raise InputError(f"A study takes 2 to {MAX_SYSTEMS} systems, not {systems}.")
    _refuse_existing(folder)


def create(
    scorer: Scorer, gathered: Sequence[Samples], names: list[str], design: Design, folder: Path
) -> tuple[Study, list[str]]:
    """Write the folder, and return the study with notes."""
    systems = aligned(gathered, names)
    records = systems[0].records
    notes: list[str] = []
    ids = sample_ids(records)
    exhibits = _draw(records, ids, design.samples, design.seed, notes)
    if design.hide_reference and not all(e.photo or e.article for e in exhibits.values()):
        raise InputError(
            "Some samples have no photo and no article, so --hide-reference would leave the raters "
            "nothing to judge by. Take them from --dataset, or add 'image' and 'article' fields."
        )
    # All samples are scored, since a caption's CIDEr depends on all the references.
    results = scorer.score(systems, names, ci=False)
    scores = scores_at(results, list(exhibits))
    samples = [
        StudySample(
            id=ids[position],
            references=[tidy(text) for text in records[position].references],
            captions=[shown_caption(system.records[position]) for system in systems],
            scores={
                column: list(map(number, score.values[drawn].tolist()))
                for column, score in scores.items()
            },
            language=records[position].language,
        )
        for drawn, position in enumerate(exhibits)
    ]
    secret = _secret(systems, names, ids, design.seed)
    study = Study(
        id=secrets.token_hex(8),
        seed=design.seed,
        hide_reference=design.hide_reference,
        synthetic=results[0].synthetic,
        signature=results[0].signature,
        headings={column: score.heading for column, score in scores.items()},
        criteria=design.criteria,
        systems=names,
        upper_bounds=[result.name for result in results if result.upper_bound],
        samples=samples,
        pages=arrange(len(samples), len(names), design.raters, secret),
    )
    largest = _write(study, [*exhibits.values()], folder)
    if largest > _MAILABLE_BYTES:
        notes.append(
            f"A page has {largest / 1e6:,.0f} MB, which is too much for most mail services."
        )
    return study, [*merged_notes(results), *notes, *_caption_notes(study)]


def page_path(folder: Path, rater: int) -> Path:
    return folder / f"rater-{rater}.html"


def _refuse_existing(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(
            f"{folder} already exists. A study is never overwritten, since its ratings cannot be "
            "read without its key. Choose another folder."
        )


def _draw(
    records: Sequence[Record], ids: list[str], wanted: int, seed: int, notes: list[str]
) -> dict[int, Exhibit]:
    """By position, in ascending order. Where there are photos, each sample must have one."""
    illustrated = any(record.image for record in records)
    drawn: dict[int, Exhibit] = {}
    seen, faults = set(), []
    for n in drawing_order(ids, seed):
        if len(drawn) == wanted:
            break
        if ids[n] in seen:
            continue
        seen.add(ids[n])
        try:
            photo = embedded_photo(records[n].image) if illustrated else None
        except UnreadableImageError as error:
            faults.append(f"{quoted(ids[n])}: {error}")
            continue
        drawn[n] = Exhibit(photo, records[n].article)

    if not drawn:
        raise InputError(
            f"No sample has a readable photo (first: {faults[0]}). Name their folder with "
            "--images, or take the samples from a --dataset that has them."
        )
    if faults:
        passed_over = counted(len(faults), "sample")
        notes.append(f"Passed over {passed_over} without a readable photo (first: {faults[0]}).")
    if len(drawn) < wanted:
        notes.append(f"The study has all {len(drawn):,} usable samples, and not {wanted:,}.")
    for part, sources in _SOURCES.items():
        if lacking := sum(not getattr(exhibit, part) for exhibit in drawn.values()):
            notes.append(
                f"The raters will see no {part} for {counted(lacking, 'sample')}. It comes from "
                f"{sources}."
            )
    return dict(sorted(drawn.items()))


def _secret(systems: Sequence[Samples], names: list[str], ids: list[str], seed: int) -> bytes:
    """Seeds the orders. A rater could repeat a shuffle that the seed alone decides."""
    captions = [[record.prediction for record in system.records] for system in systems]
    return hashlib.sha256(json.dumps([seed, names, ids, captions]).encode()).digest()


def _write(study: Study, exhibits: Sequence[Exhibit], folder: Path) -> int:
    """Returns the size of the largest page."""
    _refuse_existing(folder)  # Scoring may have taken a while.
    raters = range(1, len(study.pages) + 1)
    with nullcontext(folder) if folder.exists() else atomic_path(folder) as draft:
        study.save(draft)
        # The pages hold licensed photos and articles, which `git add .` must not publish.
        write_text(draft / ".gitignore", "rater-*.html\n")
        for rater in raters:
            write_text(page_path(draft, rater), rater_page(study, rater, exhibits))
    return max(page_path(folder, rater).stat().st_size for rater in raters)


def _habits(sample: StudySample, system: int) -> list[str]:
    caption = sample.captions[system]
    found = [habit for habit, pattern in _HABITS.items() if re.search(pattern, caption)]
    return [*found, _COPIES] if caption in sample.references else found


def _caption_notes(study: Study) -> Iterator[str]:
    total = len(study.samples)
    if same := sum(len(set(sample.captions)) == 1 for sample in study.samples):
        yield f"In {same:,} of {total:,} samples all systems wrote the same caption."
    by_system = {
        name: Counter(habit for sample in study.samples for habit in _habits(sample, system))
        for system, name in enumerate(study.systems)
    }
    for habit in (_COPIES, *_HABITS):
        counts = {name: habits[habit] for name, habits in by_system.items()}
        most, least = max(counts, key=counts.__getitem__), min(counts, key=counts.__getitem__)
        if counts[most] >= max(3, _OFTEN * total, _TIMES_AS_OFTEN * counts[least]):
            yield (
                f"Raters may tell the systems apart: {counts[most]:,} of the {total:,} captions of "
                f"{quoted(most)} {habit}, and {counts[least]:,} of {quoted(least)}. If that is "
                "only formatting, put the files in one style and create the study again."
            )
