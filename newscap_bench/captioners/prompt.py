"""The one prompt that local models, servers and the chat export share."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from newscap_bench import neural
from newscap_bench.captioners.articles import RETRIEVAL_CLIP, ArticleReader, headline_of
from newscap_bench.captioners.captioner import CaptionInput, batches
from newscap_bench.captioners.languages import foreign_language
from newscap_bench.captioners.options import PredictOptions
from newscap_bench.captioners.shots import Shots
from newscap_bench.datasets.dataset import Dataset
from newscap_bench.datasets.sample import full_text
from newscap_bench.errors import InputError, quoted
from newscap_bench.records.files import display_name, open_text
from newscap_bench.system.images import UnreadableImageError
from newscap_bench.system.progress import say
from newscap_bench.system.storage import digest

DEFAULT_WORDING = "vacnic-1"
SHORT_WORDING = "short-1"
# Each is what precedes the instruction, and the instruction, with a place for a language other than
# English. A name is part of the prompt's hash, so raise its number with any change to its words, or
# to how a context is made.
WORDINGS = {
    # VACNIC's zero-shot scripts join the parts without spaces.
    DEFAULT_WORDING: ("News article:{article}", "Generate news image caption{}:"),
    SHORT_WORDING: (
        "News article:\n{article}\n\n",
        "Write one short sentence{} as the news caption for the image. "
        "Reply with the caption and nothing else.",
    ),
}

LEAD_SENTENCES = 3
_MAX_TEMPLATE_CHARACTERS = 100_000
# So that a text without spaces is cut too.
_MAX_CHARACTERS_PER_WORD = 20
_PLACEHOLDER = re.compile(r"\{\{(\w+)\}\}|\{(\w+)\}")
_BATCH_SAMPLES = 128


class Turn(NamedTuple):
    role: str
    text: str
    shows_image: bool = False


class Question(NamedTuple):
    """A conversation: each example as a question and its answer, and then the sample."""

    id: str
    turns: list[Turn]
    images: list[str | None]
    """The files of the turns that show one."""
    examples: list[str]
    """Their ids."""

    @property
    def text(self) -> str:
        return "\n".join(turn.text for turn in self.turns)


@dataclass(frozen=True)
class Prompt:
    template: str | None = None
    """The user's own wording, in place of the named one."""
    context: str = "article"
    words: int = 500
    image: bool = True
    retrieved_sentences: int = 8
    reader: ArticleReader = field(default_factory=ArticleReader)
    name: str = DEFAULT_WORDING
    shots: Shots | None = None

    def wording(self, in_english: bool = True) -> str:
        if self.template is not None:
            return self.template
        opening, instruction = WORDINGS[self.name]
        instruction = instruction.format("" if in_english else " in {language}")
        return instruction if self.context == "none" else opening + instruction

    @property
    def labels(self) -> dict[str, Any]:
        settings: dict[str, Any] = {"context": self.context, "image": self.image}
        if self.context != "none":
            settings["words"] = self.words
        if self.context == "retrieved":
            settings["sentences"] = self.retrieved_sentences
            settings["clip_model"] = neural.model_id(self.reader.clip)
        if self.shots:
            settings |= self.shots.labels
        name = self.name if self.template is None else "custom"
        return {
            "prompt_hash": digest(self.name, self.wording(), settings),
            "prompt_settings": {"name": name, **settings},
        }

    def texts(self, samples: Iterable[CaptionInput]) -> Iterator[tuple[CaptionInput, str]]:
        """Each sample with the text that a model is asked."""
        for batch in batches(samples, _BATCH_SAMPLES):
            for sample, context in zip(batch, self._contexts(batch), strict=True):
                yield sample, self._filled(sample, context)

    def questions(self, samples: Iterable[CaptionInput]) -> Iterator[Question]:
        with_images = bool(self.shots and self.shots.with_images)
        asked: dict[str, str] = {}  # Of the last sample's examples, which are often the next one's.
        for sample, text in self.texts(samples):
            examples = self.shots.choose(sample) if self.shots else []
            if any(example.id not in asked for example in examples):
                asked = {shown.id: its for shown, its in self.texts(map(CaptionInput.of, examples))}
            turns = []
            for example in examples:
                turns.append(Turn("user", asked[example.id], with_images))
                turns.append(Turn("assistant", example.reference or ""))
            turns.append(Turn("user", text, self.image))
            images = [example.image for example in examples] if with_images else []
            if self.image:
                images.append(sample.image)
            yield Question(sample.id, turns, images, [example.id for example in examples])

    def _filled(self, sample: CaptionInput, context: str) -> str:
        language = foreign_language(sample)
        wording = self.wording(in_english=language is None)
        headline = headline_of(sample)
        if "headline" in placeholders(wording):
            context = context.removeprefix(headline).lstrip()
        values = {
            "headline": cut(headline, self.words),
            "article": cut(context, self.words),
            "language": language or "English",
        }
        # One pass over the template alone, so that braces in an article stay text.
        return _PLACEHOLDER.sub(
            lambda found: values[found[2]] if found[2] else f"{{{found[1]}}}", wording
        )

    def _contexts(self, samples: Sequence[CaptionInput]) -> list[str]:
        if self.context == "none":
            return [""] * len(samples)
        if self.context in ("article", "lead"):
            bodies = [cut(sample.article, self.words) for sample in samples]
        else:
            bodies = [self.reader.window(sample) for sample in samples]
        if self.context in ("lead", "retrieved"):
            bodies = list(map(self._chosen, samples, self.reader.sentences(samples, bodies)))
        return [
            full_text(headline_of(sample), body)
            for sample, body in zip(samples, bodies, strict=True)
        ]

    def _chosen(self, sample: CaptionInput, sentences: list[str]) -> str:
        """The body's share of the chosen sentences, in the article's order."""
        headlines = 1 if headline_of(sample) else 0
        if self.context == "lead":
            return " ".join(sentences[headlines : headlines + LEAD_SENTENCES])
        try:
            cosines = self.reader.cosines(sample, sentences)
        except UnreadableImageError as error:
            say(f"warning: id {quoted(sample.id)}: {error}, so its first sentences are retrieved.")
            cosines = np.zeros(len(sentences), np.float32)
        nearest = np.argsort(-cosines, kind="stable")[: self.retrieved_sentences].tolist()
        # As in VACNIC's retrieval, the headline counts among the lead sentences.
        chosen = {*nearest, *range(LEAD_SENTENCES)}
        return " ".join(
            text for at, text in enumerate(sentences) if at in chosen and at >= headlines
        )


def prompt_for(dataset: Dataset, options: PredictOptions) -> Prompt:
    """The prompt that the options describe, without its examples."""
    given, context = options.prompt or DEFAULT_WORDING, options.context
    name, template = (given, None) if given in WORDINGS else (DEFAULT_WORDING, read_template(given))
    if template is not None and "article" not in placeholders(template) and context != "none":
        if context is not None:
            raise InputError(f"{given} has no {{article}}, so --context {context} has no place.")
        say(f"note: {given} has no {{article}}, so the model is not shown the article.")
        context = "none"
    if options.clip_model and context != "retrieved" and options.shots_by != "image":
        raise InputError("--clip-model needs --context retrieved or --shots-by image.")
    if options.no_image and context == "none" and "headline" not in placeholders(template or ""):
        raise InputError("With no context and --no-image, the model would see nothing of a sample.")
    if context == "retrieved":
        neural.require("clip")
    return Prompt(
        template,
        context or "article",
        options.context_words,
        image=not options.no_image,
        retrieved_sentences=10 if dataset.corpus == "nytimes800k" else 8,  # As in VACNIC.
        reader=ArticleReader(clip=options.clip_model or RETRIEVAL_CLIP, device=options.device),
        name=name,
    )


def cut(text: str, words: int) -> str:
    """The first words of a text, with the spacing that they had."""
    text = text.strip()[: words * _MAX_CHARACTERS_PER_WORD]
    first_left_out = next(islice(re.finditer(r"\S+", text), words, None), None)
    return text[: first_left_out.start()].rstrip() if first_left_out else text


def placeholders(template: str) -> set[str]:
    return {name for _, name in _PLACEHOLDER.findall(template) if name}


def read_template(path: str) -> str:
    """The same text, and so the same hash, whatever the file's encoding and line ends."""
    if re.fullmatch(r"[a-z]+-?\d*", path) and not Path(path).exists():
        raise InputError(f"--prompt {path} is neither a file nor one of {', '.join(WORDINGS)}.")
    with open_text(path) as file:
        text = file.read(_MAX_TEMPLATE_CHARACTERS + 1)
    name = display_name(path)
    if len(text) > _MAX_TEMPLATE_CHARACTERS:
        raise InputError(f"{name}: a prompt has at most {_MAX_TEMPLATE_CHARACTERS:,} characters.")
    template = re.sub(r"\r\n?", "\n", text).strip()
    if not template or "\x00" in template:
        raise InputError(f"{name}: the prompt is empty, or is not plain text.")
    if unknown := sorted(placeholders(template) - {"article", "headline", "language"}):
        raise InputError(
            f"{name}: {{{unknown[0]}}} is not a placeholder. Use {{article}}, {{headline}} or "
            f"{{language}}, or write {{{{{unknown[0]}}}}} to keep it as text."
        )
    return template
