"""The text that a model reads for one image."""

from collections.abc import Callable
from typing import NamedTuple

from newscap_bench.datasets.sample import DatasetSample, Paragraph, Sections
from newscap_bench.mention import Mentions

# 512, less the start and end tokens.
WINDOW_TOKENS = 510

CountTokens = Callable[[str], int]
"""The length of a text in BPE tokens, without the start and end tokens."""


class Context(NamedTuple):
    text: str
    mentions: Mentions | None
    """The source's mentions within this text, where it has them."""


def full_text(headline: str | None, article: str) -> str:
    return f"{headline}\n\n{article}" if headline else article


def context_of(sample: DatasetSample, count_tokens: CountTokens) -> Context:
    """The window around the image where its position is known, and otherwise the whole article."""
    if sample.sections is None or sample.image_position is None:
        return Context(full_text(sample.headline, sample.article), sample.article_mentions)
    paragraphs = window(sample.headline, sample.sections, sample.image_position, count_tokens)
    lines = [sample.headline] if sample.headline else []
    text = "\n".join(lines + [paragraph.text for paragraph in paragraphs])
    return Context(text, mentions_of(paragraphs))


def window(
    headline: str | None, sections: Sections, position: int, count_tokens: CountTokens
) -> list[Paragraph]:
    """NYTimes800k's rule: the first paragraph, and those around the image, in reading order."""
    paragraphs = {index: section for index, section in enumerate(sections) if section is not None}
    if not paragraphs:
        return []
    # The headline counts towards the limit, and the first paragraph does not.
    chosen = {min(paragraphs)}
    tokens = count_tokens(headline) if headline else 0
    for distance in range(1, len(sections)):
        for index in (position - distance, position + distance):
            if index in paragraphs and index not in chosen:
                chosen.add(index)
                tokens += count_tokens(paragraphs[index].text)
        if tokens >= WINDOW_TOKENS:
            break
    return [paragraphs[index] for index in sorted(chosen)]


def mentions_of(paragraphs: list[Paragraph]) -> Mentions | None:
    """None when no paragraph was annotated, which is not the same as having no mention."""
    if all(paragraph.mentions is None for paragraph in paragraphs):
        return None
    return tuple(mention for paragraph in paragraphs for mention in paragraph.mentions or ())
