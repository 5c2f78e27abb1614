"""The shapes that every input format is read into."""

from dataclasses import dataclass

from newscap_bench.mention import Mentions


@dataclass(slots=True)
class Record:
    """One row of predictions or references. `None` always means "not given"."""

    place: str
    """Where the row came from, for messages: "preds.jsonl, line 7"."""
    id: str | None = None
    prediction: str | None = None
    references: tuple[str, ...] = ()
    has_face: bool | None = None
    article_id: str | None = None
    article: str | None = None
    image: str | None = None
    predicted_mentions: Mentions | None = None
    reference_mentions: Mentions | None = None
    synthetic: bool = False
    """`data export` marks the demo's samples so."""
