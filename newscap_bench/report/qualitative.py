"""A paper's figure of examples: photos with their references and the systems' captions."""

import base64
import hashlib
import html
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from newscap_bench.errors import InputError, first_few, quoted
from newscap_bench.metrics.mention_errors import RECOGNISERS_KINDS
from newscap_bench.records.record import Record
from newscap_bench.report.columns import TableColumn, table_column, usual_columns
from newscap_bench.report.escaping import escape_latex, is_beyond_latex, one_line
from newscap_bench.report.html.assets import content_security_policy
from newscap_bench.report.html.captions import Entity, marked_captions
from newscap_bench.report.latex import SMALL_PRINT, latex_paragraph
from newscap_bench.report.rows import Row, rows_of
from newscap_bench.report.table import figure_text
from newscap_bench.scoring.result import OVERALL, Result
from newscap_bench.system.images import UnreadableImageError, open_image
from newscap_bench.system.outputs import Kind, beginning

_LONGEST_SIDE = 800
_EXAMPLES_PER_FLOAT = 5
_MARK = "Written by newscap-bench examples"
_CHECKSUM = re.compile(rf"{_MARK} \(([0-9a-f]{{16}})\)")
_RIGHT, _WRONG = (0, 110, 60), (190, 30, 30)
_STYLE = f"""
body {{ font: 16px/1.45 system-ui, sans-serif; max-width: 56rem; margin: 2rem auto; padding: 0 1rem;
  color: #1a1a1a; background: #fff; }}
section {{ display: flex; flex-wrap: wrap; gap: 1rem; padding: 1rem 0; border-top: 1px solid; }}
img {{ width: 15rem; max-height: 13rem; object-fit: contain; object-position: top left; }}
dl {{ flex: 1 1 20rem; margin: 0; display: grid; grid-template-columns: fit-content(30%) 1fr;
  gap: .4rem 1rem; align-content: start; }}
dt {{ font-style: italic; }} dd {{ margin: 0; overflow-wrap: anywhere; }}
small {{ grid-column: 1 / -1; color: #555; }}
.right {{ color: rgb{_RIGHT}; }} .wrong {{ color: rgb{_WRONG}; font-style: italic; }}
"""


class Piece(NamedTuple):
    text: str
    kind: str = "plain"
    """Or "name" in a reference, and "right" or "wrong" in a prediction."""


@dataclass(frozen=True)
class Example:
    about: str
    """Its id and scores."""
    photo: bytes | None
    """A JPEG file with nothing of the original's but its pixels."""
    captions: Sequence[tuple[str, Sequence[Piece]]]
    """Each with whose it is."""


@dataclass(frozen=True)
class Figure:
    examples: Sequence[Example]
    caption: str
    judged_by: str
    """What a right name stands in: "the reference", "the article", or "" if none are marked."""
    notes: Sequence[str]


def positions_of(ids: Sequence[str], records: Sequence[Record]) -> list[int]:
    """A sample without an id goes by its line number, from 1."""
    known = {_id_of(record, index): index for index, record in enumerate(records)}
    if unknown := [name for name in ids if name not in known]:
        raise InputError(
            f"--id: no sample has {first_few(unknown)}. Some ids are {first_few(known)}."
        )
    return [known[name] for name in dict.fromkeys(ids)]


def figure_of(
    results: Sequence[Result],
    ids: Sequence[str],
    gains: int,
    losses: int,
    score: str | None,
    caption: str | None,
) -> Figure:
    """Of these ids, and then of the last system's largest gains and losses against the first."""
    rows, records = rows_of(results), results[0].measurement.samples.records
    key = score or ("cider" if "cider" in rows[0].scores else usual_columns(rows)[0])
    column = table_column(key, rows)
    overall = [result.measurement.groups[OVERALL] for result in results]
    scores = np.array([group.scores(group.statistics)[key] for group in overall])

    chosen = positions_of(ids, records)
    best, worst = _extremes(scores, column, chosen, gains, losses)
    shown = [*chosen, *best, *worst]
    if not shown:
        raise InputError(f"No sample has a gain or loss in {column.title}. Choose some with --id.")
    measurements = [result.measurement for result in results]
    marked = list(islice(marked_captions(measurements), max(shown) + 1))
    examples = []
    for index in shown:
        (references, _), predictions = marked[index]
        captions = [("Reference", _pieces(parts, is_reference=True)) for parts in references]
        for row, ([parts], _) in zip(rows, predictions, strict=True):
            captions.append((row.label, _pieces(parts, is_reference=False)))
        own = scores[:, index]
        figures = ", ".join("-" if np.isnan(s) else figure_text(s, column.decimals) for s in own)
        name = _id_of(records[index], index)
        about = f"{name}. {column.title}: {figures}"
        examples.append(Example(about, _photo(records[index], name), captions))

    notes = []
    if len(best) < gains or len(worst) < losses:
        notes.append(f"Only {len(best)} of the gains and {len(worst)} of the losses exist.")
    if lacking := sum(example.photo is None for example in examples):
        notes.append(f"{lacking} of the examples have no photo. Pass --images FOLDER or --dataset.")
    caption = caption or _how_chosen(rows, column, len(chosen), len(best), len(worst))
    if rows[0].synthetic:
        caption += " (synthetic data)"
    judged_by = "the reference" if any(record.references for record in records) else "the article"
    return Figure(examples, caption, judged_by if measurements[0].entities else "", notes)


def _how_chosen(rows: Sequence[Row], column: TableColumn, ids: int, best: int, worst: int) -> str:
    """A reader must know that the examples were picked, and how."""
    ways = [f"{ids} chosen by hand"] if ids else []
    words = ("largest gains", "largest losses") if rows[1:] else ("best", "worst")
    extremes = [f"the {n} {word}" for n, word in zip((best, worst), words, strict=True) if n]
    if extremes:
        against = f" against {rows[0].label}" if rows[1:] else ""
        ways.append(f"{' and '.join(extremes)} of {rows[-1].label}{against} in {column.title}")
    return f"Examples: {', then '.join(ways)}"


def _id_of(record: Record, index: int) -> str:
    return record.id if record.id is not None else str(index + 1)


def _extremes(
    scores: np.ndarray, column: TableColumn, taken: Sequence[int], gains: int, losses: int
) -> tuple[list[int], list[int]]:
    """`scores` is (systems, samples). One system has its best and worst captions instead."""
    is_comparison = len(scores) > 1
    merits = scores[-1] - scores[0] if is_comparison else scores[0]
    merits = np.round(-merits if column.better == "lower" else merits, column.decimals)
    free = [int(n) for n in np.flatnonzero(~np.isnan(merits)) if n not in taken]
    best = sorted((n for n in free if merits[n] > 0 or not is_comparison), key=lambda n: -merits[n])
    best = best[:gains]
    worst = [n for n in free if n not in best and (merits[n] < 0 or not is_comparison)]
    return best, sorted(worst, key=lambda n: merits[n])[:losses]


def _pieces(parts: Sequence[str | Entity], is_reference: bool) -> list[Piece]:
    pieces = []
    for part in parts:
        if isinstance(part, str):
            pieces.append(Piece(part))
            continue
        text, _, wrong_in, *kinds = part
        # The system is right where the recogniser only overlooked the name in the reference.
        is_wrong = wrong_in and not (kinds and kinds[0][0] in RECOGNISERS_KINDS)
        pieces.append(Piece(text, "name" if is_reference else "wrong" if is_wrong else "right"))
    return pieces


def _photo(record: Record, name: str) -> bytes | None:
    if record.image is None:
        return None
    try:
        picture = open_image(record.image, _LONGEST_SIDE)
    except UnreadableImageError as error:
        raise InputError(f"The photo of {quoted(name)} cannot be shown: {error}.") from error
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=88, comment=_MARK)
    return file.getvalue()


def photo_folder(output: Path) -> Path:
    """Its name has only characters that LaTeX takes as they are."""
    return output.with_name(re.sub(r"[^A-Za-z0-9-]", "-", output.stem) + "-photos")


def as_latex(figure: Figure, folder: str, label: str) -> str:
    """The photo of the first example is `folder`/1.jpg, and so on."""
    has_photos = any(example.photo for example in figure.examples)
    blocks = []
    for number, example in enumerate(figure.examples, 1):
        lines = [
            rf"\hangindent=1em\textit{{{escape_latex(whose)}}}: {_latex_pieces(own)}\par\smallskip"
            for whose, own in example.captions
        ]
        lines.append(rf"{{{SMALL_PRINT}\color{{darkgray}}{escape_latex(example.about)}\par}}")
        text = _minipage(0.76 if has_photos else 1, "\\raggedright\n" + "\n".join(lines))
        size = r"width=\linewidth,height=28mm,keepaspectratio"
        photo = (
            rf"\centering\includegraphics[{size}]{{{folder}/{number}.jpg}}" if example.photo else ""
        )
        blocks.append(f"{_minipage(0.22, photo)}\\hfill\n{text}" if has_photos else text)

    legend = _latex_pieces(_legend(figure))
    floats = []
    for start in range(0, len(blocks), _EXAMPLES_PER_FLOAT):
        caption = latex_paragraph([f"{figure.caption} (continued)" if start else figure.caption])
        lines = [
            r"\begin{figure*}[tp] % needs \usepackage{graphicx,xcolor}",
            r"\providecommand{\CurrentFilePath}{.}\graphicspath{{\CurrentFilePath/}}",
            r"{\fontsize{9}{11}\selectfont\setlength{\parindent}{0pt}",
            "\n\\par\\smallskip\\hrule\\smallskip\n".join(blocks[start:][:_EXAMPLES_PER_FLOAT]),
            r"\par}",
            rf"\caption{{{caption}{legend}}}",
            *([] if start else [rf"\label{{{label}}}"]),
            r"\end{figure*}",
        ]
        floats.append("\n".join(lines) + "\n")
    return _signed("\n".join(floats), "% {}")


def changes_in_latex(figure: Figure) -> bool:
    pieces = (piece for one in figure.examples for _, own in one.captions for piece in own)
    return any(is_beyond_latex(piece.text) for piece in pieces)


def _minipage(share: float, content: str) -> str:
    return (
        f"\\begin{{minipage}}[t]{{{share}\\linewidth}}\\vspace{{0pt}}{content}\n\\end{{minipage}}"
    )


def _latex_pieces(pieces: Sequence[Piece]) -> str:
    def colour(rgb: tuple[int, int, int]) -> str:
        return rf"\protect\textcolor[RGB]{{{','.join(map(str, rgb))}}}"

    templates = {
        "plain": "%s",
        "name": r"\textbf{%s}",
        "right": colour(_RIGHT) + r"{\textbf{%s}}",
        "wrong": colour(_WRONG) + r"{\textit{%s}}",
    }
    parts = []
    for text, kind in pieces:  # Escaping drops the spaces at a text's ends.
        before, after = (" " if end.isspace() else "" for end in (text[:1], text[-1:]))
        parts.append(before + templates[kind] % escape_latex(text) + after)
    return "".join(parts)


def _legend(figure: Figure) -> list[Piece]:
    if not figure.judged_by:
        return []
    return [
        Piece(f" Entities that {figure.judged_by} has are in "),
        Piece("green", "right"),
        Piece(", and others in "),
        Piece("red italics", "wrong"),
        Piece("."),
    ]


def _html_pieces(pieces: Sequence[Piece]) -> str:
    templates = {
        "plain": "%s",
        "name": "<b>%s</b>",
        "right": '<b class="right">%s</b>',
        "wrong": '<span class="wrong">%s</span>',
    }
    return "".join(templates[kind] % html.escape(text) for text, kind in pieces)


def as_html(figure: Figure) -> str:
    def text(plain: str) -> str:
        return html.escape(one_line(plain))

    sections = []
    for example in figure.examples:
        photo = ""
        if example.photo:
            source = f"data:image/jpeg;base64,{base64.b64encode(example.photo).decode()}"
            photo = f'<img alt="The photo of this example" src="{source}">'
        captions = "".join(
            f'<dt><bdi>{text(whose)}</bdi></dt><dd dir="auto">{_html_pieces(pieces)}</dd>'
            for whose, pieces in example.captions
        )
        about = f"<dd><small>{text(example.about)}</small></dd>"
        sections.append(f"<section>{photo}<dl>{captions}<dt></dt>{about}</dl></section>")
    policy = content_security_policy(_STYLE, script="")
    lines = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>Examples</title>\n<style>{_STYLE}</style>",
        f"<p><strong>{text(figure.caption)}</strong></p>",
        f"<p>{_html_pieces(_legend(figure))}</p>",
        *sections,
        "</html>\n",
    ]
    return _signed("\n".join(lines), "<!-- {} -->")


def _signed(text: str, comment: str) -> str:
    """With a checksum on its first line, which shows whether someone has edited it since."""
    return comment.format(f"{_MARK} ({_checksum(text)})") + "\n" + text


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _is_unedited_figure(path: Path) -> bool:
    found = _CHECKSUM.search(beginning(path, 100))
    return bool(found and found[1] == _checksum(path.read_text("utf-8").partition("\n")[2]))


def _holds_only_our_photos(folder: Path) -> bool:
    return all(_MARK in beginning(photo, 1000) for photo in folder.glob(PHOTO_FILES))


PHOTO_FILES = "[0-9]*.jpg"
FIGURE = Kind("a figure as `examples` wrote it, without edits", _is_unedited_figure)
PHOTOS = Kind("a folder of a figure's photos", _holds_only_our_photos, files=(PHOTO_FILES,))
