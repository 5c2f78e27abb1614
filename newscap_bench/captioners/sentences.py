"""Three baselines that need no training. Each answers with one sentence of the article."""

from collections.abc import Iterator
from typing import Any

from newscap_bench import neural
from newscap_bench.captioners.articles import RETRIEVAL_CLIP, ArticleReader, headline_of
from newscap_bench.captioners.captioner import (
    Caption,
    Captioner,
    CaptionFailure,
    CaptionInput,
    Outcome,
    batches,
)
from newscap_bench.captioners.options import PredictOptions
from newscap_bench.datasets.dataset import Split
from newscap_bench.errors import check_choice
from newscap_bench.system.images import UnreadableImageError
from newscap_bench.system.progress import say

# Enough articles at once to keep the sentence splitter's workers busy.
_BATCH_SAMPLES = 512


class SentenceBaseline(Captioner):
    options: tuple[str, ...] = ("settings",)
    reads_images = False

    def __init__(self, name: str, split: Split, options: PredictOptions) -> None:
        """The settings name other models: `ner` splits sentences, and `bart` measures a window."""
        for setting in options.settings:
            check_choice(f"setting of {name}", setting, ("ner", "bart"))
        models = {setting: str(value) for setting, value in options.settings.items()}
        clip = options.clip_model or RETRIEVAL_CLIP
        self.reader = ArticleReader(clip=clip, device=options.device, **models)
        self.labels: dict[str, Any] = {
            "face_policy": None,
            "baseline": name,
            "model": name,
            "training": "zero-shot",
            **models,
        }

    def choose(self, sample: CaptionInput, sentences: list[str]) -> int:
        raise NotImplementedError

    def body(self, sample: CaptionInput) -> str:
        return self.reader.window(sample)

    def caption(self, samples: Iterator[CaptionInput]) -> Iterator[Outcome]:
        for batch in batches(samples, _BATCH_SAMPLES):
            articles = self.reader.sentences(batch, [self.body(sample) for sample in batch])
            yield from map(self._outcome, batch, articles)

    def _outcome(self, sample: CaptionInput, sentences: list[str]) -> Outcome:
        if not sentences:
            return CaptionFailure(sample.id, "its article is empty", unusable=True)
        try:
            chosen = sentences[self.choose(sample, sentences)]
        except UnreadableImageError as error:
            return CaptionFailure(sample.id, str(error), unusable=True)
        return Caption(sample.id, " ".join(chosen.split()))


class LeadSentence(SentenceBaseline):
    """The body's first sentence, which follows the headline."""

    def body(self, sample: CaptionInput) -> str:
        # Every window starts with the first paragraph, so its exact size needs no tokeniser.
        return self.reader.window(sample, lambda text: len(text) // 4)

    def choose(self, sample: CaptionInput, sentences: list[str]) -> int:
        return 1 if headline_of(sample) and len(sentences) > 1 else 0


class NearestSentence(SentenceBaseline):
    """The sentence that CLIP finds nearest the image."""

    options = ("settings", "clip_model")
    reads_images = True

    def __init__(self, name: str, split: Split, options: PredictOptions) -> None:
        neural.require("clip")
        super().__init__(name, split, options)
        self.labels["clip_model"] = neural.model_id(self.reader.clip)

    def choose(self, sample: CaptionInput, sentences: list[str]) -> int:
        return int(self.reader.cosines(sample, sentences).argmax())


class OracleSentence(SentenceBaseline):
    """The sentence with the highest ROUGE-L against the reference, under the default protocol."""

    def __init__(self, name: str, split: Split, options: PredictOptions) -> None:
        from newscap_bench.scoring.scorer import Scorer

        split.require_references(name)
        super().__init__(name, split, options)
        self.labels["upper_bound"] = True
        self._scorer = Scorer(split, metrics=["rouge_l"])
        say(
            "note: oracle-sentence reads the references. It is an upper bound on the ROUGE-L of "
            "choosing one sentence, not a system."
        )

    def choose(self, sample: CaptionInput, sentences: list[str]) -> int:
        rewards = self._scorer.rewards(sentences, [sample.id] * len(sentences))
        return int(rewards["rouge_l"].argmax())
