"""An article as VACNIC reads it: its window, its sentences, and their likeness to the image."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from newscap_bench import neural
from newscap_bench.captioners.captioner import CaptionInput
from newscap_bench.captioners.languages import foreign_language
from newscap_bench.datasets.sample import CountTokens, DatasetSample, context_of
from newscap_bench.entities import DEFAULT_RECOGNISER
from newscap_bench.entities.recogniser import Recogniser
from newscap_bench.system.images import UnreadableImageError

if TYPE_CHECKING:
    from newscap_bench.neural.clip import Clip

RETRIEVAL_CLIP = "ViT-B-16-quickgelu:openai"
# After the full stop of a script that has its own, after a Latin one and a space, or at a new line.
_SENTENCE_END = re.compile(
    r"(?:(?<=[。！？।۔؟])|(?<=[。！？][」』”）]))(?![」』”）])|(?<=[.!?])\s+|\n"
)


@dataclass
class ArticleReader:
    """Each model is loaded when it is first needed."""

    ner: str = DEFAULT_RECOGNISER
    clip: str = RETRIEVAL_CLIP
    bart: str = "facebook/bart-base"
    """Its tokeniser measures the window."""
    device: str = "auto"

    def window(self, sample: CaptionInput, count_tokens: CountTokens | None = None) -> str:
        """The paragraphs around the image where its place is known, and otherwise the body."""
        texts = DatasetSample(
            *(sample.id, "", "", sample.article, sample.headline),
            sections=sample.sections,
            image_position=sample.image_position,
        )
        text = context_of(texts, count_tokens or self._count_tokens).text
        return text.removeprefix(sample.headline or "").strip()

    def sentences(self, samples: Sequence[CaptionInput], bodies: Sequence[str]) -> list[list[str]]:
        """The headline, whole, is the first."""
        # The default pipeline knows English alone, and would take a Chinese paragraph as one.
        by_marks = [self.ner == DEFAULT_RECOGNISER and foreign_language(s) for s in samples]
        to_parse = [body for body, marks in zip(bodies, by_marks, strict=True) if not marks]
        parsed = iter(self._recogniser.sentences(to_parse) if to_parse else [])
        articles = []
        for sample, body, marks in zip(samples, bodies, by_marks, strict=True):
            found = map(str.strip, _SENTENCE_END.split(body)) if marks else next(parsed)
            articles.append([text for text in (headline_of(sample), *found) if text.strip()])
        return articles

    def cosines(self, sample: CaptionInput, sentences: Sequence[str]) -> NDArray[np.float32]:
        """CLIP's, of the image with each sentence. Raises UnreadableImageError."""
        image = self.embed_image(sample)
        if not sentences:
            return np.zeros(0, np.float32)
        return self.clip_model.embed_texts(sentences) @ image

    def embed_image(self, sample: CaptionInput) -> NDArray[np.float32]:
        if sample.image is None:
            raise UnreadableImageError("its image file is missing")
        vector: NDArray[np.float32] = self.clip_model.embed_images([sample.image])[0]
        return vector

    @cached_property
    def _recogniser(self) -> Recogniser:
        return Recogniser(self.ner)

    @cached_property
    def clip_model(self) -> "Clip":
        neural.require("clip")
        from newscap_bench.neural.clip import Clip

        return Clip(self.clip, self.device)

    @cached_property
    def _tokeniser(self) -> Any:
        return neural.load_tokeniser(self.bart)

    def _count_tokens(self, text: str) -> int:
        return len(self._tokeniser.encode(text, add_special_tokens=False))


def headline_of(sample: CaptionInput) -> str:
    return (sample.headline or "").strip()
