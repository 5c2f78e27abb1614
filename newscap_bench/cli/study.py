"""`newscap-bench study`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from newscap_bench.cli.output import format_option, print_json, print_tables
from newscap_bench.cli.reading import check_images_may_be_shown, say_what_was_read
from newscap_bench.cli.saving import Output, overwrite_option
from newscap_bench.cli.scoring import scoring_options
from newscap_bench.errors import InputError, counted, quoted
from newscap_bench.scoring.options import MAX_RESAMPLES, MIN_RESAMPLES, Options
from newscap_bench.study import LABELS, MAX_RATERS, MAX_SAMPLES, PREFERRED
from newscap_bench.system.outputs import check_output
from newscap_bench.system.progress import printable, say
from newscap_bench.system.storage import write_text

if TYPE_CHECKING:
    from newscap_bench import Scorer
    from newscap_bench.study.ratings import Ratings

# Those of `eval` that say which captions are read, and how each single one is scored.
_scoring_options = partial(scoring_options, without=("by", "entity_types", "resamples", "seed"))
# Those that still apply where the captions come from a study's key, and not from files.
_OPTIONS_FOR_A_KEY = ("metrics", "protocol", "language", "ner", "ner_python", "engine", "device")


def _scorer(scoring: dict[str, Any]) -> "Scorer":
    from newscap_bench import Scorer

    return Scorer(prepare_rewards=False, text_metrics_only=True, **scoring)


@click.group("study", context_settings={"show_default": True})
def command() -> None:
    """Run a blind human study, as in VACNIC's Table 7."""


@command.command()
@click.argument("predictions", metavar="PREDS PREDS...", nargs=-1, required=True)
@click.option(
    "-o", "--output", type=Output(None, folder=True), required=True, help="The study's new folder."
)
@click.option("--name", "names", multiple=True, help="A system's name, once for each file.")
@click.option(
    "--criteria",
    metavar="FILE.toml",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Your own questions, in place of correctness and fluency.",
)
@click.option(
    "--samples", type=click.IntRange(1, MAX_SAMPLES), default=50, help="How many to draw."
)
@click.option("--raters", type=click.IntRange(1, MAX_RATERS), default=3, help="Each gets a page.")
@click.option("--seed", default=0, help="For drawing the samples.")
@click.option("--hide-reference", is_flag=True, help="Leave out the newspaper's caption.")
@_scoring_options
@overwrite_option(offered=False)
def create(
    predictions: tuple[str, ...],
    output: Path,
    names: tuple[str, ...],
    criteria: Path | None,
    samples: int,
    raters: int,
    seed: int,
    hide_reference: bool,
    **scoring: Any,
) -> None:
    """Write a page for each rater from two to five systems' predictions.

    The files are read and scored as by eval, though without entities unless --metrics names them.
    The report correlates those scores with the ratings.
    """
    from newscap_bench.scoring.comparison import checked_names
    from newscap_bench.study import create
    from newscap_bench.study.criteria import criteria_for_page
    from newscap_bench.study.key import KEY_FILE

    create.check_request(len(predictions), output)
    design = create.Design(criteria_for_page(criteria), samples, raters, seed, hide_reference)
    systems = checked_names(predictions, names)
    scorer = _scorer(scoring)
    gathered = scorer.gather(predictions)
    say_what_was_read(gathered)
    check_images_may_be_shown(gathered)
    study, notes = create.create(scorer, gathered, systems, design, output)
    for note in notes:
        say(f"note: {note}")
    for rater in range(1, len(study.pages) + 1):
        click.echo(printable(str(create.page_path(output, rater))))
    say(
        f"Drew {counted(len(study.samples), 'sample')} of {len(study.systems)} systems. Send each "
        f"rater one page. Keep {output / KEY_FILE} to yourself, and keep it safe: it tells who "
        "wrote what, and `study report` needs it."
    )
    if not study.synthetic:
        say(
            "The pages hold licensed content: the dataset's photos, articles and captions. Share "
            "them only as its licence allows, and do not publish this folder."
        )


def _columns_by_name(_context: object, _option: object, pairs: Sequence[str]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for pair in pairs:
        name, _, column = (part.strip() for part in pair.partition("="))
        if name.lower() in (*LABELS, PREFERRED, "correctness", "fluency"):
            name = name.lower()
        if not name or not column or name in columns:
            raise InputError(f"--field {quoted(pair)}: give each name once, as in rater=WorkerId.")
        columns[name] = column
    return columns


@command.command()
@click.argument(
    "paths",
    metavar="STUDY RATINGS.json... | RATINGS.csv...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, path_type=Path),
)
@click.option(
    "--field",
    "columns",
    metavar="NAME=COLUMN",
    multiple=True,
    callback=_columns_by_name,
    help="A table's own column for rater, id, system, preferred or a criterion.",
)
@click.option(
    "--criteria",
    metavar="FILE.toml|A,B",
    help="A table's criteria.  [default: its columns of whole numbers from 0 to 10]",
)
@click.option(
    "--per-rating", type=Output(None), help="Write every rating with its system's name as CSV."
)
@format_option
@click.option(
    "--resamples",
    type=click.IntRange(MIN_RESAMPLES, MAX_RESAMPLES),
    default=1000,
    help="For intervals and p-values.",
)
@click.option("--seed", type=click.IntRange(0), default=0, help="For intervals and p-values.")
@click.option(
    "--predictions",
    metavar="FILE",
    multiple=True,
    help="A system's file, once for each. It is scored under the options below.",
)
@click.option("--name", "names", multiple=True, help="The system's name, once for each file.")
@_scoring_options
@overwrite_option
def report(
    paths: tuple[Path, ...],
    columns: dict[str, str],
    criteria: str | None,
    per_rating: Path | None,
    output_format: str,
    resamples: int,
    seed: int,
    predictions: tuple[str, ...],
    names: tuple[str, ...],
    overwrite: bool,
    **scoring: Any,
) -> None:
    """Print the means, agreement, paired tests and correlations.

    Name the study's folder, then the files that the raters downloaded, or a folder of them. For a
    study that was run elsewhere, name a table with the columns rater, id and system, one for each
    criterion, and perhaps preferred (1 or 0).

    To correlate the ratings with further scores, give --metrics or --own-scores. They come from
    --predictions, or else from the study's captions and the table's columns.
    """
    from newscap_bench.report.render import render
    from newscap_bench.study import analysis, tables
    from newscap_bench.study.ratings import earlier_table

    ratings = _read_ratings(paths, columns, criteria, scoring, has_files=bool(predictions))
    say(ratings.summary)
    if per_rating:
        table = render([ratings.table], "csv")
        check_output(per_rating, earlier_table(table), inputs=paths, overwrite=overwrite)
    document = analysis.analyse(_scored(ratings, predictions, names, scoring), resamples, seed)
    if per_rating:
        write_text(per_rating, table)
    for note in document["notes"]:
        say(f"note: {note}")
    if output_format == "json":
        print_json(document)
    elif output_format == "csv":
        print_tables([tables.flat_table(document)], "csv")
    else:
        print_tables(tables.report_tables(document), output_format)


def _read_ratings(
    paths: Sequence[Path],
    columns: dict[str, str],
    criteria: str | None,
    scoring: dict[str, Any],
    has_files: bool,
) -> "Ratings":
    """Without the systems' files, --own-scores names columns of the table."""
    from newscap_bench.study.criteria import criteria_of_option
    from newscap_bench.study.ratings import read_study
    from newscap_bench.study.spreadsheets import read_tables

    if paths[0].is_dir():
        if columns or criteria:
            raise InputError("--field and --criteria are for tables. A study's key has its own.")
        return read_study(paths[0], paths[1:])
    return read_tables(
        paths,
        fields=columns,
        criteria=None if criteria is None else criteria_of_option(criteria),
        own_scores={} if has_files else Options(own_scores=scoring["own_scores"]).own_columns,
        encoding=scoring["encoding"],
    )


def _scored(
    ratings: "Ratings", predictions: Sequence[str], names: Sequence[str], scoring: dict[str, Any]
) -> "Ratings":
    """With the further scores that the options ask for."""
    from newscap_bench.scoring.comparison import checked_names
    from newscap_bench.study import automatic

    if predictions:
        systems, scorer = checked_names(predictions, names), _scorer(scoring)
        gathered = scorer.gather(predictions)
        say_what_was_read(gathered)
        return automatic.with_scores_of_files(ratings, scorer, gathered, systems)

    used = {"encoding"} if ratings.study else {"encoding", "own_scores"}
    if ratings.study and scoring["metrics"]:
        used.update(_OPTIONS_FOR_A_KEY)
    _refuse_given({"names", *scoring} - used)
    if ratings.study and scoring["metrics"]:
        # The key's captions are as the raters saw them, so they are scored as they stand.
        scorer = _scorer(scoring | {"clean": False})
        return automatic.with_scores_of_key(ratings, ratings.study, scorer)
    return ratings


def _refuse_given(unused: set[str]) -> None:
    context = click.get_current_context()
    for option in context.command.params:
        source = context.get_parameter_source(option.name or "")
        if option.name in unused and source is ParameterSource.COMMANDLINE:
            raise InputError(
                f"{option.opts[0]} needs the systems' files. Give --predictions once for each."
            )
