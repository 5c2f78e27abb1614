"""`newscap-bench caption`."""

from dataclasses import asdict
from pathlib import Path

import click

from newscap_bench.cli import model_options
from newscap_bench.cli.output import print_json
from newscap_bench.errors import InputError
from newscap_bench.system.progress import printable, say

_MAX_ARTICLE_CHARACTERS = 200_000


@click.command("caption")
@click.argument("run")
@click.option("--image", type=click.Path(path_type=Path), required=True, help="The photo.")
@click.option("--article", metavar="FILE", required=True, help="Plain text; - is standard input.")
@click.option("--headline", help="The headline, if the file does not start with it.")
@click.option(
    "--face-vectors",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Ready vectors from the run's face model, as JSON or .npy.",
)
@click.option("--no-faces", is_flag=True, help="Do not look for faces.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json"]),
    default="text",
    show_default=True,
)
@model_options.checkpoint_option
@model_options.set_option
@model_options.device_option
def command(
    run: str,
    image: Path,
    article: str,
    headline: str | None,
    face_vectors: Path | None,
    no_faces: bool,
    output_format: str,
    checkpoint: str,
    assignments: tuple[str, ...],
    device: str,
) -> None:
    """Caption one photo with a trained run.

    RUN is a folder from `train`. The names and sentences that the model was given are shown too.
    The caption can name the wrong person: check it before use.
    """
    if face_vectors and no_faces:
        raise InputError("Give --face-vectors or --no-faces, not both.")
    from reference_model.training.processes import require_model_extra
    from reference_model.training.runs import find_run

    require_model_extra()
    found, text = find_run(run), _read_article(article)

    from reference_model.inference.caption import caption_photo

    result = caption_photo(
        found,
        image,
        text,
        headline=headline and headline.encode(errors="replace").decode(),
        face_vectors=face_vectors,
        no_faces=no_faces,
        overrides=model_options.overrides_from(assignments),
        checkpoint=checkpoint,
        device=device,
    )
    if output_format == "json":
        print_json({"format_version": 1, **asdict(result)})
    else:
        lines = [result.caption]
        if result.names is not None:
            lines += ["", f"Faces: {result.faces}", f"Names: {'; '.join(result.names) or 'none'}"]
        if result.sentences is not None:
            lines += ["", "Retrieved sentences:"]
            lines += [f"- {' '.join(sentence.split())}" for sentence in result.sentences]
        click.echo(printable("\n".join(lines)))
    say("note: a generated caption can name the wrong person. Check it before use.")


def _read_article(path: str) -> str:
    from newscap_bench.records.files import display_name, open_text

    with open_text(path) as file:
        text = file.read(_MAX_ARTICLE_CHARACTERS + 1)
    name = display_name(path)
    if len(text) > _MAX_ARTICLE_CHARACTERS:
        raise InputError(
            f"{name}: over {_MAX_ARTICLE_CHARACTERS:,} characters. Give the text of one article."
        )
    if not text.strip():
        raise InputError(f"{name}: the article is empty, and the model takes its names from it.")
    if "\x00" in text or text.startswith("%PDF-"):
        raise InputError(f"{name}: not plain text. Save the article as a UTF-8 text file.")
    # Line ends and odd spaces would reach BART as different tokens.
    return "\n".join(" ".join(line.split()) for line in text.splitlines()).strip()
