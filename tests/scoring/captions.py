"""Invented captions that several tests share."""

from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"
FAST = "bleu,rouge_l,cider"
TEXT = "bleu,meteor,rouge_l,cider"

IDS = ["1", "2", "3"]
PREDICTIONS = [
    "Zoë Martin, the mayor, at a café in Lyon; it rained.",
    '"We won," said the coach in Madrid on Sunday.',
    "A ferry leaves the harbor in the morning.",
]
REFERENCES = [
    "Mayor Zoë Martin at a café in Lyon on Monday.",
    '"We deserved it," said the coach in Madrid.',
    "The first ferry leaves the harbor, in the morning fog.",
]


def rows(prediction="caption", reference="reference", key="id"):
    """The captions as records with these field names. None leaves a field out."""
    names = (key, prediction, reference)
    return [
        {name: value for name, value in zip(names, values, strict=True) if name}
        for values in zip(IDS, PREDICTIONS, REFERENCES, strict=True)
    ]
