"""What the frozen models find in samples: image vectors, sentences, names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Literal, TypeVar

import pyarrow as pa
import torch

from newscap_bench.datasets.sample import Context, DatasetSample, context_of
from newscap_bench.entities.recogniser import LONGEST_TEXT, Recogniser
from newscap_bench.errors import InputError, quoted
from newscap_bench.neural.clip import Advance, Clip
from newscap_bench.records.record import Mentions
from newscap_bench.system.images import UnreadableImageError, open_image
from newscap_bench.system.storage import digest
from newscap_bench.system.threads import in_order
from reference_model.config.identity import backbone_id
from reference_model.config.settings import Settings
from reference_model.config.usable import has_text
from reference_model.features import names, retrieval
from reference_model.features.cache import cached_in_batches, images_key, rows_of, vector_column
from reference_model.modeling import authors
from reference_model.modeling.backbones import Tokeniser
from reference_model.modeling.batch import Vectors

T = TypeVar("T")
Side = Literal["article", "caption"]
_BATCH_IMAGES = 64


@dataclass(frozen=True)
class Shard:
    """Samples whose features are computed and stored together."""

    samples: Sequence[DatasetSample]
    contexts: Callable[[], list[Context]]
    """Worked out once, and only if asked for: a window's paragraphs have to be tokenised."""
    text_key: str
    vectors_key: str
    """A hash of the image encoder and the images. Empty for a model that reads no image."""
    advance: Advance
    """Is told how many samples each slow pass over the shard has just dealt with."""

    @property
    def images_key(self) -> str:
        """How the keys of stored runs name the images."""
        return self.vectors_key and digest(self.vectors_key, list(range(len(self.samples))))


class Reader:
    def __init__(
        self, settings: Settings, device: torch.device, tokeniser: Tokeniser | None = None
    ) -> None:
        self.settings, self.device = settings, device
        self._tokeniser = tokeniser

    @cached_property
    def recogniser(self) -> Recogniser:
        return Recogniser(self.settings.ner)

    @cached_property
    def _encoder(self) -> Clip:
        return load_image_encoder(self.settings, self.device)

    @cached_property
    def _reinitialised_encoder(self) -> Clip:
        encoder = load_image_encoder(self.settings, self.device)
        authors.reinitialise(encoder.image_tower, self.settings.seed)
        return encoder

    def open(self, samples: Sequence[DatasetSample], advance: Advance = lambda _: None) -> Shard:
        settings = self.settings
        for sample in samples:
            if not has_text(
                sample.headline, sample.article, sample.sections, sample.image_position
            ):
                raise _unusable(sample, "its article is empty")
            if settings.names != "off" and sample.faces is None:
                raise _unusable(sample, "its faces are not known")
        vectors_key = ""
        if settings.uses_images:
            paths = [sample.image for sample in samples]
            vectors_key = digest(backbone_id(settings.image_encoder), images_key(paths))
        texts = [
            (s.headline, s.article, s.article_mentions, s.sections, s.image_position)
            for s in samples
        ]
        count_tokens = cache(self._count_tokens)
        contexts = cache(lambda: [context_of(sample, count_tokens) for sample in samples])
        return Shard(samples, contexts, digest(texts), vectors_key, advance)

    def image_vectors(self, shard: Shard, *, intact: bool = False, flipped: bool = False) -> Path:
        """The file of the encoder's class tokens, and of their projections for retrieval.

        `intact` asks for the pretrained encoder, also where the model's own is re-initialised.
        """
        seed = None if intact else self.settings.clip_seed
        key = shard.vectors_key
        if seed is not None or flipped:
            key = digest(key, seed, flipped)

        def compute(rows: list[int]) -> pa.Table:
            encoder = self._encoder if seed is None else self._reinitialised_encoder
            return self._encode_images(encoder, [shard.samples[row] for row in rows], flipped)

        order = range(len(shard.samples))
        return cached_in_batches("images", key, order, _BATCH_IMAGES, compute, shard.advance)

    def texts(self, shard: Shard) -> list[str]:
        """What BART reads, before it is cut to length."""
        if not self.settings.retrieval:
            return [context.text for context in shard.contexts()]
        stored = [self.authors_text(sample) for sample in shard.samples]
        retrieved = self.retrieved(shard) if None in stored else []
        return [
            _as_one_text(shard.samples[row], retrieved[row]) if text is None else text
            for row, text in enumerate(stored)
        ]

    def authors_text(self, sample: DatasetSample) -> str | None:
        """The sentences that VACNIC's authors retrieved, if they are there and asked for."""
        if self.settings.stored_retrieval and sample.prepared:
            return sample.prepared.retrieved
        return None

    def authors_names(self, sample: DatasetSample, side: Side) -> Sequence[str] | None:
        """Likewise their list of the people in the article or the caption."""
        if self.settings.computation != "authors" or not sample.prepared:
            return None
        return sample.prepared.article_names if side == "article" else sample.prepared.caption_names

    def retrieved(self, shard: Shard) -> list[list[str]]:
        count, lead = self.settings.retrieved_sentences, self.settings.lead_sentences
        articles = self.sentences(shard)
        return [
            [sentences[index] for index in retrieval.retrieve(similarity, count, lead)]
            for sentences, similarity in zip(
                articles, self.similarities(shard, articles), strict=True
            )
        ]

    def sentences(self, shard: Shard) -> list[list[str]]:
        """The headline, whole, is the first."""
        found = _joined(self.recogniser.sentences, self._bodies(shard))
        return [
            [headline, *sentences] if (headline := (sample.headline or "").strip()) else sentences
            for sample, sentences in zip(shard.samples, found, strict=True)
        ]

    def similarities(self, shard: Shard, articles: list[list[str]]) -> list[Vectors]:
        embeddings = rows_of(self.image_vectors(shard, intact=True), "embedding")

        def compute(rows: list[int]) -> pa.Table:
            images, sentences = [embeddings[row] for row in rows], [articles[row] for row in rows]
            cosines = retrieval.similarities(self._encoder, images, sentences)
            return pa.table({"cosines": vector_column(cosines, self.settings.image_encoder)})

        # An article's images go into one batch, in which each sentence is encoded once.
        order = sorted(range(len(articles)), key=lambda row: articles[row][:2])
        key = digest(shard.images_key, articles)
        path = cached_in_batches("similarities", key, order, _BATCH_IMAGES, compute, shard.advance)
        return rows_of(path, "cosines")

    def article_people(self, shard: Shard) -> list[list[str]]:
        """From the whole context, whichever sentences are retrieved."""
        texts = [
            [(sample.headline or "").strip(), *body]
            for sample, body in zip(shard.samples, self._bodies(shard), strict=True)
        ]
        mentions = [context.mentions for context in shard.contexts()]
        listed = [self.authors_names(sample, "article") for sample in shard.samples]
        people = self._people(texts, mentions, listed)
        if self.settings.computation != "authors":
            return [names.without_parts(found) for found in people]
        # The authors drop parts of names by a rule of their own, and sort NYTimes800k's lists.
        return [
            sorted(found) if theirs is None and _has_window(sample) else found
            for sample, found, theirs in zip(shard.samples, people, listed, strict=True)
        ]

    def caption_people(self, samples: Sequence[DatasetSample]) -> list[list[str]]:
        return self._people(
            [[reference_of(sample)] for sample in samples],
            [sample.reference_mentions for sample in samples],
            [self.authors_names(sample, "caption") for sample in samples],
        )

    def analyses_articles(self, shard: Shard) -> bool:
        """False when what is stored suffices, so that no recogniser has to be installed."""
        settings, samples = self.settings, shard.samples
        if settings.retrieval and None in map(self.authors_text, samples):
            return True
        return settings.names != "off" and any(
            s.article_mentions is None and self.authors_names(s, "article") is None for s in samples
        )

    def analyses_captions(self, samples: Sequence[DatasetSample]) -> bool:
        """Whether `caption_people` needs the recogniser."""
        return any(
            s.reference_mentions is None and self.authors_names(s, "caption") is None
            for s in samples
        )

    def by_paragraph(self, sample: DatasetSample) -> bool:
        """Each image of an article has another window, but the windows share their paragraphs."""
        return self.settings.analyse_paragraphs and _has_window(sample)

    def _people(
        self,
        texts: list[list[str]],
        mentions: list[Mentions | None],
        listed: list[Sequence[str] | None],
    ) -> list[list[str]]:
        """For each text: the listed names, else those among its mentions, else the recogniser's."""
        rows = range(len(texts))
        unknown = [row for row in rows if listed[row] is None and mentions[row] is None]
        found = (
            _joined(self.recogniser.mentions, [texts[row] for row in unknown]) if unknown else []
        )
        recognised = dict(zip(unknown, found, strict=True))
        return [
            names.people(mentions[row] or recognised.get(row, ()))
            if theirs is None
            else list(theirs)
            for row, theirs in enumerate(listed)
        ]

    def _bodies(self, shard: Shard) -> list[list[str]]:
        """Each context without its headline, in the pieces that the recogniser reads and caches."""
        bodies = []
        for sample, context in zip(shard.samples, shard.contexts(), strict=True):
            body = context.text.removeprefix(sample.headline or "")
            pieces = body.split("\n") if self.by_paragraph(sample) else [body]
            # spaCy refuses a longer text, which would stop a table days after its start.
            bodies.append([piece.strip()[:LONGEST_TEXT] for piece in pieces if piece.strip()])
        return bodies

    def _count_tokens(self, text: str) -> int:
        self._tokeniser = self._tokeniser or Tokeniser.load(self.settings)
        return len(self._tokeniser.encode([text])[0])

    def _encode_images(
        self, encoder: Clip, samples: list[DatasetSample], flipped: bool
    ) -> pa.Table:
        def pixels_of(sample: DatasetSample) -> torch.Tensor:
            try:
                return encoder.pixels(open_image(sample.image))
            except UnreadableImageError as error:
                raise _unusable(sample, str(error)) from error

        pixels = torch.stack(list(in_order(pixels_of, samples)))
        encoded = encoder.encode_images(pixels.flip(-1) if flipped else pixels)
        tokens, projected = (
            vector_column(list(part), self.settings.image_encoder) for part in encoded
        )
        if flipped:
            return pa.table({"flipped_image": tokens})
        return pa.table({"image": tokens, "embedding": projected})


def load_image_encoder(settings: Settings, device: torch.device) -> Clip:
    """Refuses an encoder that cannot do what the settings ask of it."""
    option = "--set image_encoder=NAME"
    encoder = Clip(settings.image_encoder, device, needs_text=False, option=option)
    if settings.retrieval and not encoder.reads_text:
        raise InputError(
            f"{settings.image_encoder} cannot compare an image with text, which retrieval needs. "
            f"Name a CLIP with {option}, or use --set retrieval=false."
        )
    return encoder


def reference_of(sample: DatasetSample) -> str:
    if sample.reference is None:
        raise InputError(
            f"The sample {quoted(sample.id)} has no reference caption, which training and the face "
            "gate need. Import the dataset with its captions."
        )
    return sample.reference


def _as_one_text(sample: DatasetSample, sentences: list[str]) -> str:
    # A headline has no full stop to part it from the next sentence.
    gap = "\n\n" if sentences[0] == (sample.headline or "").strip() else " "
    return f"{sentences[0]}{gap}{' '.join(sentences[1:])}".rstrip()


def _joined(
    analyse: Callable[[list[str]], Sequence[Sequence[T]]], texts: list[list[str]]
) -> list[list[T]]:
    """What `analyse` finds in the pieces of each text, as one list for the text."""
    found = iter(analyse(list(chain.from_iterable(texts))))
    return [list(chain.from_iterable(islice(found, len(pieces)))) for pieces in texts]


def _has_window(sample: DatasetSample) -> bool:
    return sample.sections is not None and sample.image_position is not None


def _unusable(sample: DatasetSample, why: str) -> InputError:
    return InputError(
        f"The sample {quoted(sample.id)} cannot be used: {why}. Repair it, or go on without it: "
        "--skip-unusable"
    )
