"""Section 3.4: the article's sentences that CLIP finds nearest the image."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from newscap_bench.neural.clip import Clip

Vector = NDArray[np.float32]


def similarities(
    clip: Clip, images: Sequence[Vector], articles: Sequence[Sequence[str]]
) -> list[Vector]:
    """For each image's unit vector, its cosine with every sentence of its article."""
    # Images of one article share its sentences, which are encoded once.
    distinct = list(dict.fromkeys(sentence for article in articles for sentence in article))
    if not distinct:
        return [np.zeros(0, np.float32) for _ in images]
    vectors = clip.embed_texts(distinct)
    row = {sentence: index for index, sentence in enumerate(distinct)}
    return [
        vectors[[row[sentence] for sentence in article]] @ image
        for image, article in zip(images, articles, strict=True)
    ]


def retrieve(similarity: Vector, count: int, lead: int) -> list[int]:
    """The positions of the `count` nearest sentences and the first `lead`, in article order."""
    nearest = np.argsort(-similarity, kind="stable")[:count]
    return sorted({*nearest.tolist(), *range(min(lead, len(similarity)))})
