"""`newscap-bench data`."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from newscap_bench.cli import faces, prompt_options
from newscap_bench.cli.output import format_option, print_json, print_tables
from newscap_bench.cli.saving import Output, overwrite_option
from newscap_bench.entities import DEFAULT_RECOGNISER
from newscap_bench.errors import InputError, counted
from newscap_bench.system.outputs import check_output
from newscap_bench.system.progress import say

if TYPE_CHECKING:
    from newscap_bench.datasets.dataset import Dataset
    from newscap_bench.datasets.sample import DatasetSample

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.group("data")
def command() -> None:
    """Import, inspect and export datasets."""


command.add_command(faces.command)


def _parse_fields(_: object, __: object, pairs: tuple[str, ...]) -> dict[str, str]:
    fields: dict[str, str] = {}
    for pair in pairs:
        name, equals, column = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"--field takes NAME=COLUMN, as in article=content, not {pair!r}.")
        name = "reference" if name == "caption" else name
        if fields.setdefault(name, column) != column:
            raise InputError(f"--field names two columns for {name}. Keep one.")
    return fields


@command.command("import")
# Not a click.Choice, whose error would repeat a misplaced address, password and all.
@click.argument("kind")
@click.argument("source", default="")
@click.option("--name", help="Store it under this name.  [default: the corpus's, or the source's]")
@click.option(
    "--replace",
    is_flag=True,
    help="Replace other data of this name: all of it, or with --split only that split.",
)
@click.option(
    "--images",
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="Where the images are.  [default: where the corpus's makers put them]",
)
@click.option(
    "--split",
    metavar="train|val|test",
    help="The split of a source that names none. From one that does, import only this split.",
)
@click.option("--ids", type=_FILE, help="Keep only the ids listed in this file.")
@click.option("--require-images", is_flag=True, help="Leave out samples without an image file.")
@click.option(
    "--follow-links",
    is_flag=True,
    help="Read files to which the corpus links, even outside the folders that you name.",
)
@click.option(
    "--field",
    multiple=True,
    callback=_parse_fields,
    metavar="NAME=COLUMN",
    help="The column that holds a field, as in article=content. Repeat it for others.",
)
@click.option(
    "--language",
    metavar="CODE",
    help="For munichus, the languages to import (en, en,ja or all). Otherwise the data's language.",
)
@click.option("--config", metavar="NAME", help="The configuration of a dataset on the hub.")
@click.option("--revision", help="Its branch, tag or commit.  [default: the latest]")
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    metavar="N",
    help="From the hub, only the first N rows of each split and language.",
)
@click.option("--face-model", metavar="NAME", help="The model behind a table's face vectors.")
@click.option(
    "--vacnic",
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="Beside a dump: take the samples, retrieved text and names from VACNIC's processed files.",
)
@click.option("--split-file", type=_FILE, help="GoodNews' img_splits.json, if it lies elsewhere.")
@click.option("--train-ids", type=_FILE, help="Split VisualNews' data.json: the ids to train on.")
@click.option("--val-ids", type=_FILE, help="Likewise, the ids of the validation split.")
@click.option("--test-ids", type=_FILE, help="Likewise, the ids of the test split.")
@click.option(
    "--split-seed",
    type=int,
    metavar="N",
    help="Split VisualNews' data.json at random, 90/5/5. This is not the published split.",
)
@format_option
def import_(name: str | None, replace: bool, output_format: str, **request: Any) -> None:
    """Copy a corpus into the store.

    \b
    KIND                   SOURCE
    goodnews, nytimes800k  VACNIC's processed files, Transform and Tell's .gz archive or a
                           mongodb:// address, or the original GoodNews
    visualnews             the download's folder
    munichus               none: it comes from the Hugging Face hub
    hf                     OWNER/NAME on the hub, or a folder of Parquet files or of images
    jsonl                  your own table (JSON lines, CSV, Parquet), or an image folder

    Images are optional, and image files stay where they are. Under a name that is taken, new
    splits are added, and other data is refused.
    """
    from newscap_bench.datasets.importers import import_dataset
    from newscap_bench.datasets.importers.reading import ImportRequest

    dataset, warning = import_dataset(ImportRequest(**request), name, replace)
    _print_info(dataset, output_format, warning)


@command.command("list")
@format_option
def list_(output_format: str) -> None:
    """List the stored datasets."""
    from newscap_bench.datasets import open_dataset
    from newscap_bench.datasets.store import stored_names
    from newscap_bench.report.datasets import describe, list_table

    datasets = []
    for name in stored_names():
        try:
            datasets.append(open_dataset(name))
        except InputError as error:
            say(f"warning: {error}")
    if output_format == "json":
        print_json({"format_version": 1, "datasets": [describe(dataset) for dataset in datasets]})
    else:
        print_tables([list_table(datasets)], output_format)


@command.command()
@click.argument("name")
@format_option
def info(name: str, output_format: str) -> None:
    """Show a dataset's source, splits, hashes and skipped samples."""
    from newscap_bench.datasets import open_dataset

    _print_info(open_dataset(name), output_format)


def _print_info(dataset: "Dataset", output_format: str, no_images: str | None = None) -> None:
    from newscap_bench.report.datasets import describe, info_tables, notes_on

    if output_format == "json":
        print_json(describe(dataset))
    else:
        print_tables(info_tables(dataset), output_format)
    for note in notes_on(dataset, images=no_images is None):
        say(f"note: {note}")
    if no_images:
        say(f"warning: {no_images}")


@command.command()
@click.argument("name")
@click.option(
    "--ner",
    default=DEFAULT_RECOGNISER,
    show_default=True,
    metavar="MODEL",
    help="The spaCy model for captions that have no stored mentions.",
)
@format_option
def audit(name: str, ner: str, output_format: str) -> None:
    """Measure lengths, names, faces and what the splits share.

    The figures are those of VACNIC's Tables 5 and 6.
    """
    from newscap_bench.datasets import audit as auditing
    from newscap_bench.datasets import open_dataset
    from newscap_bench.report.datasets import audit_tables

    result = auditing.audit(open_dataset(name), ner)
    if output_format == "json":
        print_json(result.to_dict())
    else:
        print_tables(audit_tables(result), output_format)


@command.command()
@click.argument("name")
@click.option("--split", default="test", show_default=True, metavar="train|val|test|all")
@click.option(
    "-o",
    "--output",
    type=Output("newscap_bench.datasets.export:EXPORT"),
    help="Write here instead of to standard output.",
)
@click.option(
    "--copy-images",
    is_flag=True,
    help="Copy the images to a folder beside the file, which then has relative paths.",
)
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["jsonl", "chat"]),
    default="jsonl",
    show_default=True,
    help="The samples' fields, or the shared prompt as `messages` and `images` for fine-tuning.",
)
@click.option(
    "--sample",
    type=click.IntRange(min=1),
    metavar="N",
    help="Only N images of each split, the same for everyone.",
)
@click.option(
    "--no-references",
    is_flag=True,
    help="Leave out the captions, and every field that could give them away.",
)
@click.option("--no-faces", is_flag=True, help="Leave out the face vectors, and keep `has_face`.")
@prompt_options.options
@prompt_options.toolchain
@overwrite_option
def export(
    name: str,
    split: str,
    output: Path | None,
    copy_images: bool,
    overwrite: bool,
    output_format: str,
    sample: int | None,
    no_references: bool,
    no_faces: bool,
    toolchain: str | None,
    **prompt_flags: Any,
) -> None:
    """Write a split as JSON lines, for any model to run or train on.

    The prompt's options are for --format chat, whose test split never has the captions.
    """
    from newscap_bench.datasets import export as exporting
    from newscap_bench.datasets import open_dataset

    output = None if str(output) == "-" else output
    if output_format != "chat":
        prompt_options.refuse_given("--format chat")
    if copy_images and (output is None or output_format == "chat"):
        raise InputError("--copy-images needs -o FILE, and the format jsonl.")
    dataset = open_dataset(name)
    if output is not None:
        check_output(output, exporting.export_kind(dataset), overwrite=overwrite)
    splits = dataset.splits if split == "all" else [dataset.split(split)]
    if sample is not None:
        splits = [each.sample(sample) for each in splits]
    with ExitStack() as stack:
        # Closing it ends its progress bar before any error is printed.
        samples: Iterator[DatasetSample] = stack.enter_context(
            closing(exporting.samples_of(splits))
        )
        if copy_images and output is not None:
            copying = exporting.copying_images(samples, output, no_references, overwrite)
            samples = stack.enter_context(copying)
        if output_format == "chat":
            from newscap_bench.captioners.chat_export import chat_lines

            prompt = prompt_options.prompt_from(dataset, **prompt_flags)
            lines = chat_lines(samples, prompt, toolchain, answers=not no_references)
        else:
            lines = exporting.export_lines(samples, dataset, not no_faces, not no_references)
        if output is None:
            sys.stdout.writelines(lines)
        else:
            exporting.write_lines(output, lines)
    count = counted(sum(map(len, splits)), "synthetic sample" if dataset.synthetic else "sample")
    say(f"Exported {count} of {dataset.name} ({split}).")
