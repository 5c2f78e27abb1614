"""MUNIChus' scores by sacreBLEU, pycocoevalcap, jieba and MeCab, called directly.

    python benchmarks/multilingual_baseline.py FILE.jsonl

Each row has `caption`, `reference` and `language`. It prints each language's scores and their mean.
"""

import json
import sys
from functools import cache
from pathlib import Path
from statistics import fmean

from pycocoevalcap.cider.cider import Cider
from sacrebleu import BLEU, CHRF


@cache
def segmenter(language):
    if language == "ja":
        from MeCab import Tagger

        return Tagger("-Owakati").parse
    if language in ("zh", "yue"):
        from jieba import cut

        return lambda text: " ".join(cut(text))
    return str


def scores_of(language, predictions, references):
    cut_predictions = list(map(segmenter(language), predictions))
    cut_references = list(map(segmenter(language), references))
    cider, _ = Cider().compute_score(
        dict(enumerate([text] for text in cut_references)),
        dict(enumerate([text] for text in cut_predictions)),
    )
    return {
        "bleu4": BLEU(force=True).corpus_score(cut_predictions, [cut_references]).score,
        "chrf": CHRF().corpus_score(predictions, [references]).score,
        "cider": 100 * cider,
    }


def scores(rows):
    by_language = {}
    for language in sorted({row["language"] for row in rows}):
        pairs = [(row["caption"], row["reference"]) for row in rows if row["language"] == language]
        by_language[language] = scores_of(language, *zip(*pairs, strict=True))
    columns = ("bleu4", "chrf", "cider")
    mean = {column: fmean(own[column] for own in by_language.values()) for column in columns}
    return {"languages": by_language, "mean": mean}


if __name__ == "__main__":
    print(json.dumps(scores(list(map(json.loads, Path(sys.argv[1]).read_bytes().splitlines())))))
