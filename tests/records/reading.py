"""Reading and joining as `eval` does, without the scoring."""

from pathlib import Path

from newscap_bench.scoring.options import Options
from newscap_bench.scoring.samples import References
from tests.scoring.captions import PREDICTIONS, REFERENCES

KEYS = ["101", "102", "103"]
SAMPLES = list(zip(KEYS, PREDICTIONS, REFERENCES, strict=True))
REFS = [{"id": key, "reference": reference} for key, _, reference in SAMPLES]
CLEAN = sorted((prediction, (reference,)) for _, prediction, reference in SAMPLES)


def system(predictions, *references, needs=("references",), stored=False, **options):
    """Several references must be files."""
    given = [Path(path) for path in references] if references[1:] else next(iter(references), None)
    return References(given, Options(**options), stored, needs).gather([predictions])[0]


def gathered(predictions, *references, **options):
    """The samples, and all that is said of them as one text."""
    read = system(predictions, *references, **options)
    return read.records, " ".join([*read.notes, str(read.input)])


def texts(samples):
    return sorted((sample.prediction, sample.references) for sample in samples)
