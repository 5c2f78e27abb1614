"""Running a spaCy pipeline, in this process or as a script for the process that started it.

    python spacy_worker.py MODEL DEVICE

It imports nothing of this package, and must keep working on Python 3.7 with spaCy 2.1. Each line in
either direction is JSON. The first line out describes the pipeline. After that, a line of
[texts, whether tags are wanted] is answered with {"analyses": ...}. A failure is {"error": ...}.
The script ends when its input does.
"""

from __future__ import annotations

import json
import os
import re
import signal
import sys
from pathlib import Path
from typing import Any

_LONGEST_SUFFIX = 30


class Pipeline:
    def __init__(self, model: str, device: str) -> None:
        import spacy

        if device == "cuda" and not spacy.prefer_gpu():  # type: ignore[attr-defined]
            raise RuntimeError(
                "spaCy finds no GPU. --device cuda needs one, and CuPy for your CUDA version (for "
                "example pip install cupy-cuda12x). Or use --device cpu."
            )
        self._nlp = spacy.load(model)
        _bound_suffix_search(self._nlp.tokenizer)
        self.description = _description(self._nlp)

    def analyse(self, texts: list[str], with_tags: bool) -> list[list[Any]]:
        return [_analysis(doc, with_tags) for doc in self._nlp.pipe(texts)]


def main(model: str, device: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C is the parent's to report.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever a pipeline prints must not be taken for an answer.

    def answer(**fields: Any) -> None:
        answers.write(json.dumps(fields) + "\n")
        answers.flush()

    try:
        pipeline = Pipeline(model, device)
        answer(**pipeline.description)
        for line in sys.stdin.buffer:
            answer(analyses=pipeline.analyse(*json.loads(line)))
    except BrokenPipeError:
        os._exit(0)
    except Exception as error:  # spaCy's loaders raise whatever a damaged file makes them.
        answer(error=str(error) or repr(error))


def _bound_suffix_search(tokenizer: Any) -> None:
    """spaCy searches a whole word again for each mark that it splits off: 5,000 take seconds."""
    pattern = getattr(getattr(tokenizer, "suffix_search", None), "__self__", None)
    if not isinstance(pattern, re.Pattern) or not pattern.pattern.endswith("$"):
        return
    # Only where no rule repeats anything, but for the usual one for a run of full stops.
    if not re.search(r"(?<!\\)[+*{]", pattern.pattern.replace(r"\.\.+$", "")):
        tokenizer.suffix_search = lambda word: pattern.search(
            word, len(word.rstrip(".")) - _LONGEST_SUFFIX
        )


def _description(pipeline: Any) -> dict[str, Any]:
    from spacy import about
    from spacy import pipeline as components

    if hasattr(pipeline, "get_pipe_meta"):
        parts = [
            p for name, p in pipeline.pipeline if "doc.ents" in pipeline.get_pipe_meta(name).assigns
        ]
    else:  # spaCy 2
        kinds = (components.EntityRecognizer, components.EntityRuler)
        parts = [part for _, part in pipeline.pipeline if isinstance(part, kinds)]
    if not parts:
        raise RuntimeError("This spaCy pipeline does not recognise entities.")
    return {
        "spacy": about.__version__,
        "folder": str(Path(pipeline.path).absolute()),
        "labels": sorted({label for part in parts for label in getattr(part, "labels", ())}),
        "has_tags": any(token.pos_ for token in pipeline("The mayor of Paris is speaking.")),
    }


def _analysis(doc: Any, with_tags: bool) -> list[Any]:
    is_split = (
        doc.has_annotation("SENT_START") if hasattr(doc, "has_annotation") else doc.is_sentenced
    )
    sentences = doc.sents if is_split else [doc[:]]
    return [
        [(entity.text, entity.label_, entity.start_char) for entity in doc.ents],
        [(span.start_char, span.end_char) for span in sentences if len(span)] if len(doc) else [],
        [(token.text, token.pos_) for token in doc] if with_tags else None,
    ]


if __name__ == "__main__":
    # This folder's modules must not stand in for any that spaCy imports.
    sys.path[:] = [entry for entry in sys.path if Path(entry) != Path(__file__).resolve().parent]
    main(sys.argv[1], sys.argv[2])
