"""A rater's page. It is given captions in the order shown, and never a system's name or number."""

import base64
import io
from collections.abc import Sequence
from importlib import resources
from typing import NamedTuple

from newscap_bench.report.html.assets import own_assets, static_text, templates
from newscap_bench.study.key import Study
from newscap_bench.study.ratings import FORMAT_VERSION
from newscap_bench.system.images import open_image

PHOTO_SIDE = 720


class Exhibit(NamedTuple):
    """What a sample shows beside its captions."""

    photo: str | None
    article: str | None


def embedded_photo(path: str | None) -> str:
    """Only decoded pixels reach the page. A file's metadata often holds the newspaper's caption."""
    output = io.BytesIO()
    open_image(path, PHOTO_SIDE).save(output, "JPEG", quality=80, optimize=True)
    return f"data:image/jpeg;base64,{base64.b64encode(output.getvalue()).decode()}"


def rater_page(study: Study, rater: int, exhibits: Sequence[Exhibit]) -> str:
    """Raters count from 1, and `exhibits` follow the study's samples."""
    screens = []
    for screen in study.pages[rater - 1]:
        sample = study.samples[screen.sample]
        screens.append(
            {
                **exhibits[screen.sample]._asdict(),
                "references": [] if study.hide_reference else sample.references,
                "language": sample.language,
                "captions": [sample.captions[system] for system in screen.systems],
            }
        )
    style = static_text("base.css") + _static("rater.css")
    script = static_text("text.js") + _static("rater.js")
    template = templates().from_string(_static("rater.html"))
    return template.render(
        **own_assets(style, script),
        header={"format_version": FORMAT_VERSION, "study": study.id, "rater": rater},
        screens=screens,
        letters="ABCDE"[: len(study.systems)],
        criteria=study.criteria,
        synthetic=study.synthetic,
        hide_reference=study.hide_reference,
    )


def _static(name: str) -> str:
    return (resources.files(__package__) / "static" / name).read_text(encoding="utf-8")
