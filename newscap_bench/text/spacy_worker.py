"""Running spaCy. This executes in worker processes, which alone import it."""

import json
import sys
from functools import lru_cache
from typing import TYPE_CHECKING

from newscap_bench.errors import MissingRequirementError

if TYPE_CHECKING:
    from spacy.language import Language

# In the default model these feed nothing to the recogniser. The parser does: no entity crosses
# one of its sentence boundaries.
_UNUSED_COMPONENTS = ["tagger", "attribute_ruler", "lemmatizer", "senter"]
LONGEST_TEXT = 1_000_000


def analyse(texts: list[str], folder: str, is_default: bool, device: str) -> list[str]:
    """For each text, as JSON: its mentions as [text, label], and its sentences as [start, end]."""
    pipeline = _load(folder, is_default, device)
    analyses = []
    for doc in pipeline.pipe(texts, batch_size=len(texts)):
        sentences = doc.sents if doc.has_annotation("SENT_START") else [doc[:]]
        mentions = [(entity.text, entity.label_) for entity in doc.ents]
        spans = [(span.start_char, span.end_char) for span in sentences if len(span)]
        analyses.append(json.dumps([mentions, spans], separators=(",", ":")))
    return analyses


@lru_cache(maxsize=1)
def _load(folder: str, is_default: bool, device: str) -> "Language":
    if is_default and device == "cpu":
        # spaCy imports torch wherever it is installed, which takes seconds and is of no use here.
        sys.modules.setdefault("torch", None)  # type: ignore[arg-type]
    import spacy
    from thinc.api import NumpyOps, prefer_gpu, set_current_ops

    if device == "cpu":
        set_current_ops(NumpyOps(use_blis=False))  # NumPy's BLAS is faster than the bundled Blis.
    elif not prefer_gpu():
        raise MissingRequirementError(
            "--device cuda: spaCy finds no GPU. It needs one, and CuPy for your CUDA version "
            "(for example pip install cupy-cuda12x). Or use --device cpu."
        )
    try:
        pipeline = spacy.load(folder, exclude=_UNUSED_COMPONENTS if is_default else [])
    except Exception as error:  # Its loaders raise whatever a damaged file makes them.
        raise MissingRequirementError(
            f"{folder}: spaCy cannot load this pipeline ({error}). If it is damaged, delete it and "
            "run `newscap-bench setup`."
        ) from None
    if not any("doc.ents" in pipeline.get_pipe_meta(name).assigns for name in pipeline.pipe_names):
        raise MissingRequirementError(f"{folder}: this spaCy pipeline does not recognise entities.")
    return pipeline
