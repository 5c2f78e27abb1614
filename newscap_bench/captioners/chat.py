"""What local and served chat models share: the prompt, the decoding, and reading a reply."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from newscap_bench.captioners.captioner import (
    Caption,
    Captioner,
    CaptionFailure,
    CaptionInput,
    Outcome,
)
from newscap_bench.captioners.prompt import Prompt
from newscap_bench.errors import counted, quoted
from newscap_bench.system.progress import say
from newscap_bench.text.cleaning import clean_caption


@dataclass(frozen=True)
class ChatDecoding:
    max_new_tokens: int = 50
    """The limit in VACNIC's zero-shot scripts."""
    temperature: float = 0.0
    extra: Mapping[str, Any] = field(default_factory=dict)
    """Passed on as they are, to transformers' `generate` or in the request."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "max_new_tokens": self.max_new_tokens,
            "temperature": self.temperature,
            **self.extra,
        }


@dataclass(frozen=True)
class Reply:
    id: str
    asked: str
    text: str
    truncated: bool = False
    usage: Mapping[str, int] | None = None
    """`prompt_tokens` and `completion_tokens`, where they are known."""
    refusal: str | None = None
    """Why the text is no answer, if the server says that it is not."""


class ChatCaptioner(Captioner):
    """A subclass says what it would send, and gets the replies."""

    def __init__(self, model: str, prompt: Prompt, decoding: ChatDecoding) -> None:
        self.prompt, self.decoding = prompt, decoding
        self.labels: dict[str, Any] = {
            "face_policy": None,
            "model": model,
            **prompt.labels,
            "decoding": decoding.to_dict(),
        }

    def shown_request(self, sample: CaptionInput, text: str) -> Mapping[str, Any]:
        """For --dry-run."""
        raise NotImplementedError

    def replies(
        self, questions: Iterator[tuple[CaptionInput, str]]
    ) -> Iterator[Reply | CaptionFailure]:
        raise NotImplementedError

    def caption(self, samples: Iterator[CaptionInput]) -> Iterator[Outcome]:
        tokens = {"prompt_tokens": 0, "completion_tokens": 0}
        replies = metered = truncated = 0
        try:
            for reply in self.replies(self.prompt.texts(samples)):
                if isinstance(reply, CaptionFailure):
                    yield reply
                    continue
                outcome = self._outcome(reply)
                replies += 1
                truncated += reply.truncated and isinstance(outcome, Caption)
                if reply.usage:
                    metered += 1
                    tokens = {name: count + reply.usage[name] for name, count in tokens.items()}
                yield outcome
        finally:  # An interrupted job has cost tokens too.
            if metered:
                asked, written = tokens.values()
                say(f"Tokens used in this run: {asked:,} in prompts and {written:,} in replies.")
            if unmetered := replies - metered:
                say(f"note: the server gave no token counts for {unmetered:,} of its replies.")
            if truncated:
                say(
                    f"warning: {counted(truncated, 'caption')} reached the limit of "
                    f"{self.decoding.max_new_tokens} tokens (--max-new-tokens). Such a caption is "
                    'kept as it was cut, and its line has "truncated": true.'
                )

    def _outcome(self, reply: Reply) -> Outcome:
        if reply.refusal:
            return CaptionFailure(reply.id, reply.refusal)
        if caption := clean_caption(reply.text, prompt=reply.asked).strip():
            details = {"raw": reply.text, "truncated": reply.truncated, "usage": reply.usage}
            return Caption(reply.id, caption, details)
        if reply.truncated:
            return CaptionFailure(
                reply.id,
                f"the reply reached its length limit of {self.decoding.max_new_tokens} tokens "
                "before any caption (a reasoning model needs a higher --max-new-tokens)",
            )
        if reply.text.strip():
            return CaptionFailure(reply.id, f"the reply holds no caption: {quoted(reply.text)}")
        return CaptionFailure(reply.id, "the reply is empty")
