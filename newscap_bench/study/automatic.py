"""The automatic scores that the ratings are correlated with, the user's own among them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from newscap_bench import Result, Scorer
from newscap_bench.errors import InputError, counted, first_few, quoted
from newscap_bench.metrics import column_of
from newscap_bench.metrics.entities import MEASURES
from newscap_bench.records.record import Record
from newscap_bench.report.scores import merged_notes
from newscap_bench.scoring.alignment import aligned
from newscap_bench.scoring.measurement import OVERALL
from newscap_bench.scoring.samples import Samples
from newscap_bench.study.key import Study
from newscap_bench.study.ratings import AutomaticScore, Ratings
from newscap_bench.text.tidy import tidy


def sample_ids(records: Sequence[Record]) -> list[str]:
    return [f"row {n}" if record.id is None else record.id for n, record in enumerate(records, 1)]


def shown_caption(record: Record) -> str:
    """A system's stray spaces would not show on the page, but would in its source."""
    return tidy(record.prediction or "")


def scores_at(results: Sequence[Result], positions: Sequence[int]) -> dict[str, AutomaticScore]:
    """What `eval --per-sample` gives for the samples at these positions, by column."""
    document = results[0].to_dict()
    columns = [*document["scores"], *(MEASURES if document["entities"] else ())]
    by_system = []
    for result in results:
        overall = result.measurement.groups[OVERALL]
        by_system.append(overall.scores(overall.statistics))
    return {
        column: AutomaticScore(
            column_of(column, document).heading,
            np.stack([scores[column][positions] for scores in by_system], axis=1),
            results[0].signature,
        )
        for column in columns
    }


def with_scores_of_files(
    ratings: Ratings, scorer: Scorer, gathered: Sequence[Samples], names: Sequence[str]
) -> Ratings:
    """Score the systems' whole files. These scores replace the key's of the same name."""
    if sorted(names) != sorted(ratings.systems):
        raise InputError(
            f"The ratings are of {first_few(ratings.systems, 20)}, and --predictions are of "
            f"{first_few(names, 20)}. Give a file for each system, and a --name for each file."
        )
    systems = aligned([gathered[names.index(name)] for name in ratings.systems], ratings.systems)
    position_of: dict[str, int] = {}
    for position, key in enumerate(sample_ids(systems[0].records)):
        position_of.setdefault(tidy(key), position)
    if absent := [key for key in ratings.ids if tidy(key) not in position_of]:
        raise InputError(
            f"--predictions lack {counted(len(absent), 'rated id')}: {first_few(absent)}. Their "
            f"own ids are {first_few(position_of, 3)}. Give the files that were rated, or name "
            "their ids' field with --id-field."
        )
    positions = [position_of[tidy(key)] for key in ratings.ids]
    if ratings.study:
        _check_same_captions(ratings.study, systems, positions)
    results = scorer.score(systems, ratings.systems, ci=False)
    automatic = ratings.automatic | scores_at(results, positions)
    return replace(ratings, automatic=automatic, notes=[*ratings.notes, *merged_notes(results)])


def with_scores_of_key(ratings: Ratings, study: Study, scorer: Scorer) -> Ratings:
    """Score the captions in the key. Its own scores stay, since they are from the whole files."""
    systems = [
        [
            {
                "id": sample.id,
                "caption": sample.captions[system],
                "references": sample.references,
                "language": sample.language,
            }
            for sample in study.samples
        ]
        for system in range(len(study.systems))
    ]
    try:
        results = scorer.score(scorer.gather(systems), study.systems, ci=False)
    except InputError as error:
        raise InputError(
            f"{error}\nThe study's key holds only captions and references. For a score that needs "
            "more, give the systems' files with --predictions."
        ) from error
    scores = scores_at(results, range(len(study.samples)))
    further = {column: score for column, score in scores.items() if column not in ratings.automatic}
    notes = list(ratings.notes)
    if kept := [score.heading for column, score in scores.items() if column not in further]:
        notes.append(
            f"Kept the key's {first_few(kept)}, as scored when the study was created. To score "
            "anew, give the systems' files with --predictions."
        )
    return replace(ratings, automatic=ratings.automatic | further, notes=notes)


def _check_same_captions(study: Study, systems: Sequence[Samples], positions: list[int]) -> None:
    for sample, position in zip(study.samples, positions, strict=True):
        for name, system, rated in zip(study.systems, systems, sample.captions, strict=True):
            record = system.records[position]
            if shown_caption(record) != rated:
                raise InputError(
                    f"{record.place}: this caption is {quoted(shown_caption(record))}, but the "
                    f"raters saw {quoted(rated)} from {quoted(name)}. Give the files that `study "
                    "create` was given, with its --name and --clean."
                )
