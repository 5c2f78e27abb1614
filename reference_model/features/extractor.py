"""One shard of samples as examples. A backbone is loaded only if the cache lacks its output."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import torch
from transformers import BartForConditionalGeneration

from newscap_bench.datasets.sample import DatasetSample
from newscap_bench.neural.clip import Advance
from newscap_bench.neural.loading import full_precision
from newscap_bench.system.cache import locked
from newscap_bench.system.storage import digest
from newscap_bench.text.tidy import transliterate
from reference_model.config.identity import backbone_id
from reference_model.config.settings import Settings
from reference_model.features import cache, names
from reference_model.features.cache import cached, rows_of, token_column, vector_column
from reference_model.features.reader import Reader, Shard, reference_of
from reference_model.modeling import authors
from reference_model.modeling.backbones import Tokeniser, load_bart
from reference_model.modeling.batch import Example, collate
from reference_model.modeling.colam import frozen_targets

Purpose = Literal["train", "validate", "predict"]
_COLAM_BATCH_TOKENS = 8192


@dataclass(frozen=True)
class ExtractedShard:
    """Where a shard's examples lie. Their fields are in separate files, which presets share."""

    files: dict[str, str]
    """For each field of Example, the file that has a column of that name, as KIND/KEY."""
    key: str
    """A hash of everything that the examples were made from, but the faces."""
    recogniser: str | None
    face_width: int
    has_faces: bool

    @cached_property
    def paths(self) -> dict[str, Path]:
        return {field: cache.path_of(*name.split("/")) for field, name in self.files.items()}

    def example(self, row: int, read: Callable[[Path], pa.Table] = cache.read) -> Example:
        """Copied out of the mapped files, so that whoever asks for it also waits for the disk."""
        fields: dict[str, Any] = {}
        for field, path in self.paths.items():
            cell = read(path)[field][row]
            is_array = field not in ("id", "caption_names")
            fields[field] = cell.values.to_numpy().copy() if is_array else cell.as_py()
        if "faces" in fields:
            fields["faces"] = fields["faces"].reshape(-1, self.face_width)
        return Example(**fields)


class Extractor:
    def __init__(
        self, settings: Settings, tokeniser: Tokeniser, device: torch.device, face_width: int
    ) -> None:
        self.settings, self.tokeniser, self.device = settings, tokeniser, device
        self.face_width = face_width
        self.reader = Reader(settings, device, tokeniser)

    def extract(self, samples: Sequence[DatasetSample], purpose: Purpose) -> list[Example]:
        shard = self.prepare(samples, purpose)
        return [shard.example(row) for row in range(len(samples))]

    def slow_passes(self, purpose: Purpose) -> int:
        """How many times `prepare` may take a shard's samples through a network."""
        settings, trains = self.settings, purpose == "train"
        passes = [
            settings.visual != "off",
            settings.visual != "off" and settings.flip_images and trains,
            settings.retrieval,  # The sentences.
            settings.retrieval and (settings.visual == "off" or settings.reinitialise_clip),
            settings.colam != "off" and trains,
        ]
        return passes.count(True)

    def prepare(
        self, samples: Sequence[DatasetSample], purpose: Purpose, advance: Advance = lambda _: None
    ) -> ExtractedShard:
        """To predict under the `detected` face policy, nothing here looks at a reference."""
        settings, shard = self.settings, self.reader.open(samples, advance)
        files = {"article": cached("inputs", self._inputs_key(shard), lambda: self._inputs(shard))}
        keys = [files["article"].stem, shard.images_key]
        labels: dict[str, Any] = {"id": [sample.id for sample in samples]}
        faces = []
        if settings.visual != "off":
            files["image"] = self.reader.image_vectors(shard)
            if settings.flip_images and purpose == "train":
                files["flipped_image"] = self.reader.image_vectors(shard, flipped=True)
        if settings.names != "off":
            faces = self._faces(samples)
            key = digest([hashlib.sha256(found.tobytes()).hexdigest() for found in faces])
            column = vector_column(faces, "The dataset's face model")
            files["faces"] = cached("face-inputs", key, lambda: pa.table({"faces": column}))
            files["chain"] = files["article"]
        if purpose != "predict":
            files["caption"] = self._captions(samples)
            keys.append(files["caption"].stem)
        if purpose == "train" and settings.colam != "off":
            files["colam_target"] = self._colam_targets(files["article"], files["caption"], advance)
        if purpose == "train" and settings.names == "face-naming":
            labels["caption_names"] = self._caption_names(samples)
        files |= dict.fromkeys(labels, cached("labels", digest(labels), lambda: pa.table(labels)))

        reads_caption_people = settings.face_policy == "caption-gated" or "caption_names" in labels
        analyses_captions = reads_caption_people and self.reader.analyses_captions(samples)
        uses_recogniser = analyses_captions or self.reader.analyses_articles(shard)
        return ExtractedShard(
            {field: f"{path.parent.name}/{path.stem}" for field, path in files.items()},
            digest(keys),
            self.reader.recogniser.name if uses_recogniser else None,
            self.face_width,
            any(map(len, faces)),
        )

    def remembered(self, key: str) -> ExtractedShard | None:
        """The shard that was prepared under `key`, if all its files are sound and up to date."""
        path = cache.path_of("shards", key)
        if not cache.is_sound(path):
            return None
        shard = ExtractedShard(**cache.read(path).to_pylist()[0])
        is_current = shard.recogniser is None or shard.recogniser == self.reader.recogniser.name
        return shard if is_current and all(map(cache.is_sound, {*shard.paths.values()})) else None

    def remember(self, key: str, prepare: Callable[[], ExtractedShard]) -> ExtractedShard:
        """Of several processes, one prepares the shard while the others wait."""
        path = cache.path_of("shards", key)
        shard = self.remembered(key)
        if shard is None:
            with locked(path):
                if (shard := self.remembered(key)) is None:
                    shard = prepare()
                    cache.write(path, pa.Table.from_pylist([asdict(shard)]))
        return shard

    def _faces(self, samples: Sequence[DatasetSample]) -> list[Any]:
        """The most confident faces; under the gate, none where the reference names nobody."""
        shown = [True] * len(samples)
        if self.settings.faces == "caption-gated":
            shown = self._pass_the_gate(samples)
        counts = [self.settings.max_faces if is_shown else 0 for is_shown in shown]
        return [
            np.asarray(sample.faces, np.float32)[:count].ravel()
            for sample, count in zip(samples, counts, strict=True)
        ]

    def _pass_the_gate(self, samples: Sequence[DatasetSample]) -> list[bool]:
        """The authors' code goes by a stored flag, where their files give one."""
        takes_flags = self.settings.computation == "authors"
        return [
            sample.prepared.has_face if takes_flags and sample.prepared else bool(named)
            for sample, named in zip(samples, self.reader.caption_people(samples), strict=True)
        ]

    def _inputs_key(self, shard: Shard) -> str:
        """A stored run resumes only on the same key, so the parts that it had must not change."""
        settings, analyses = self.settings, self.reader.analyses_articles(shard)
        parts: list[object] = [shard.text_key, self.tokeniser.id, settings.max_article_tokens]
        if settings.retrieval:
            parts += [shard.images_key, settings.retrieved_sentences, settings.lead_sentences]
        if settings.names != "off":
            parts += ["chain", settings.chain_length]
        if settings.retrieval or settings.names != "off":
            parts.append(self.reader.recogniser.name if analyses else None)
        if analyses and any(map(self.reader.by_paragraph, shard.samples)):
            parts.append("by paragraph")
        if settings.retrieval and settings.stored_retrieval:
            parts.append([self.reader.authors_text(sample) for sample in shard.samples])
        if settings.names != "off" and settings.computation == "authors":
            listed = [self.reader.authors_names(sample, "article") for sample in shard.samples]
            parts += ["authors", listed]
        return digest(parts)

    def _inputs(self, shard: Shard) -> pa.Table:
        settings, tokeniser = self.settings, self.tokeniser
        texts, limit = self.reader.texts(shard), settings.max_article_tokens
        distinct = list(dict.fromkeys(texts))
        ids = dict(zip(distinct, tokeniser.encode(distinct), strict=True))
        columns = {"article": token_column([tokeniser.enclose(ids[text], limit) for text in texts])}
        if settings.names != "off":
            columns["chain"] = token_column(self._chains(shard, texts))
        return pa.table(columns)

    def _chains(self, shard: Shard, texts: list[str]) -> list[list[int]]:
        people, limit = self.reader.article_people(shard), self.settings.chain_length
        if self.settings.computation == "authors":
            pairs = zip(people, texts, strict=True)
            return [authors.chain(found, text, self.tokeniser, limit) for found, text in pairs]
        return [names.chain(found, self.tokeniser, limit) for found in people]

    def _caption_texts(self, samples: Sequence[DatasetSample]) -> list[str]:
        captions = [reference_of(sample) for sample in samples]
        return list(map(transliterate, captions)) if self.settings.ascii_captions else captions

    def _captions(self, samples: Sequence[DatasetSample]) -> Path:
        tokeniser, limit = self.tokeniser, self.settings.max_caption_tokens
        captions = self._caption_texts(samples)

        def compute() -> pa.Table:
            rows = [tokeniser.enclose(ids, limit) for ids in tokeniser.encode(captions)]
            return pa.table({"caption": token_column(rows)})

        return cached("captions", digest(captions, tokeniser.id, limit), compute)

    def _caption_names(self, samples: Sequence[DatasetSample]) -> list[list[list[int]]]:
        people, limit = self.reader.caption_people(samples), self.settings.chain_length
        if self.settings.computation == "authors":
            pairs = zip(people, self._caption_texts(samples), strict=True)
            return [authors.caption_names(found, text, self.tokeniser) for found, text in pairs]
        distinct = list({name for found in people for name in found})
        tokens = dict(zip(distinct, names.name_tokens(distinct, self.tokeniser), strict=True))
        return [[*(tokens[n][:limit] for n in found), [self.tokeniser.noname]] for found in people]

    @cached_property
    def _frozen_bart(self) -> BartForConditionalGeneration:
        bart = load_bart(self.settings)
        torch.nn.Module.to(bart, self.device).eval()
        return bart

    def _colam_targets(self, inputs: Path, captions_file: Path, advance: Advance) -> Path:
        bart, side = self.settings.bart, self.settings.colam
        assert side != "off"
        articles, captions = rows_of(inputs, "article"), rows_of(captions_file, "caption")

        def compute(rows: list[int]) -> pa.Table:
            text_only = [Example("", articles[row], caption=captions[row]) for row in rows]
            batch = collate(text_only, 0, self.tokeniser.pad).to(self.device)
            assert batch.caption is not None and batch.caption_mask is not None
            text, caption = (batch.article, batch.article_mask), (batch.caption, batch.caption_mask)
            with full_precision(self.device):
                pooled = frozen_targets(self._frozen_bart, *text, *caption, side)
            return pa.table({"colam_target": vector_column(list(pooled.cpu().numpy()), bart)})

        order = sorted(range(len(articles)), key=lambda row: -len(articles[row]))
        size = max(_COLAM_BATCH_TOKENS // len(articles[order[0]]), 1)
        key = digest(inputs.stem, captions_file.stem, backbone_id(bart), side)
        return cache.cached_in_batches("colam", key, order, size, compute, advance)
