"""`newscap-bench examples`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from newscap_bench.cli.output import label_option
from newscap_bench.cli.reading import check_images_may_be_shown, say_what_was_read
from newscap_bench.cli.saving import Output, overwrite_option
from newscap_bench.cli.scoring import scoring_options, tuned_for_scoring
from newscap_bench.errors import InputError, counted, quoted
from newscap_bench.system.outputs import check_output
from newscap_bench.system.progress import say
from newscap_bench.system.storage import write_text, writing

_MOST = 50
_COUNT = click.IntRange(0, _MOST)


@click.command("examples")
@click.argument("files", metavar="PREDS...", nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    required=True,
    type=Output("newscap_bench.report.qualitative:FIGURE"),
    help="A .tex file, which gets a folder of photos beside it, or an .html file.",
)
@overwrite_option
@click.option("--name", "names", multiple=True, help="Once per system.  [default: the files']")
@click.option("--id", "chosen", multiple=True, help="A sample to show. Give it once for each.")
@click.option("--gains", type=_COUNT, help="How many of the largest gains.  [default: 2]")
@click.option("--losses", type=_COUNT, help="How many of the largest losses.  [default: 2]")
@click.option("--score", metavar="COLUMN", help="What measures them.  [default: cider]")
@click.option("--caption", help="The figure's caption.  [default: how the examples were chosen]")
@label_option("fig:examples")
@partial(scoring_options, without=("by", "resamples", "seed"))
@tuned_for_scoring()
def command(
    files: tuple[str, ...],
    output: Path,
    overwrite: bool,
    names: tuple[str, ...],
    chosen: tuple[str, ...],
    gains: int | None,
    losses: int | None,
    score: str | None,
    caption: str | None,
    label: str,
    **options: Any,
) -> None:
    """Write a figure of photos with their captions.

    It shows the samples that --id names, or else those on which the last system gains and loses
    most against the first. One system has its best and worst captions. Right and wrong names are
    coloured.

    \b
    newscap-bench examples baseline.jsonl ours.jsonl --dataset goodnews -o examples.tex
    """
    from newscap_bench.report import qualitative
    from newscap_bench.report.columns import column_called, known_columns, metrics_behind
    from newscap_bench.report.scores import merged_notes
    from newscap_bench.scoring.comparison import checked_names
    from newscap_bench.scoring.scorer import Scorer

    is_latex, folder = output.suffix.lower() == ".tex", qualitative.photo_folder(output)
    if not is_latex and output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{output}: the name must end in .tex or .html, which chooses the format.")
    if is_latex:
        inputs = [*files, *filter(None, [options["images"]])]
        check_output(folder, qualitative.PHOTOS, inputs=inputs, overwrite=overwrite)
    if not chosen and gains is None and losses is None:
        gains = losses = 2

    systems = checked_names(files, names)
    ours = known_columns() if score else []
    metrics = metrics_behind([score or ""], ours)
    scorer = Scorer(prepare_rewards=False, also_metrics=metrics, **options)
    offered = [*scorer.own_columns(), *ours]
    key = column_called(score, offered) if score else None
    if score and key is None:
        raise InputError(f"--score: there is no {quoted(score)}. Choose from {', '.join(offered)}.")
    gathered = scorer.gather(files)
    say_what_was_read(gathered)
    check_images_may_be_shown(gathered)
    qualitative.positions_of(chosen, gathered[0].records)  # A wrong id is refused before scoring.
    results = scorer.score(gathered, systems, ci=False)
    figure = qualitative.figure_of(results, chosen, gains or 0, losses or 0, key, caption)

    notes = [*merged_notes(results), *figure.notes]
    if is_latex:
        for earlier in folder.glob(qualitative.PHOTO_FILES):
            earlier.unlink()
        for number, example in enumerate(figure.examples, 1):
            if example.photo:
                with writing(folder / f"{number}.jpg") as file:
                    file.write(example.photo)
        write_text(output, qualitative.as_latex(figure, folder.name, label))
        if qualitative.changes_in_latex(figure):
            notes.append(
                "pdfLaTeX cannot set some of these letters, so they are transliterated. An .html "
                "figure keeps them."
            )
    else:
        write_text(output, qualitative.as_html(figure))
    for note in notes:
        say(f"note: {note}")
    say(f"Wrote {counted(len(figure.examples), 'example')} to {output}.")
