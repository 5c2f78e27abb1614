"""How the score columns are titled and ordered."""

from collections.abc import Collection

TITLES = {
    "bleu4": "B-4",
    "meteor": "M",
    "rouge_l": "R",
    "cider": "C",
    "precision": "P",
    "recall": "R",
    "f1": "F1",
    "bleu1": "B-1",
    "bleu2": "B-2",
    "bleu3": "B-3",
}
"""As papers abbreviate them, in the papers' order."""
PAPER_COLUMNS = ("bleu4", "meteor", "rouge_l", "cider", "precision", "recall")
LEGEND = "B: BLEU, M: METEOR, R: ROUGE-L, C: CIDEr; then P, R: entity precision and recall."

_LONG_TITLES = {
    **{f"bleu{order}": f"BLEU-{order}" for order in range(1, 5)},
    "meteor": "METEOR",
    "rouge_l": "ROUGE-L",
    "cider": "CIDEr",
    "precision": "Entity precision",
    "recall": "Entity recall",
    "f1": "Entity F1",
}


def main_columns(available: Collection[str]) -> list[str]:
    return [column for column in TITLES if column in available]


def short_title(column: str) -> str:
    """B-4 for bleu4, and PERSON R for PERSON_recall."""
    label, _, measure = column.rpartition("_")
    return TITLES.get(column) or f"{label} {TITLES[measure]}"


def long_title(column: str) -> str:
    label, _, measure = column.rpartition("_")
    return _LONG_TITLES.get(column) or f"{label} {'F1' if measure == 'f1' else measure}"
