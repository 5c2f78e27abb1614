"""What local and served chat models share: the question, a trial, and judging each reply."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from newscap_bench.captioners.captioner import (
    TRIAL_SAMPLES,
    Caption,
    Captioner,
    CaptionFailure,
    CaptionInput,
    Outcome,
)
from newscap_bench.captioners.options import PredictOptions, flag_of
from newscap_bench.captioners.prompt import SHORT_WORDING, Prompt, Question, prompt_for
from newscap_bench.captioners.shots import Shots
from newscap_bench.datasets.dataset import Split
from newscap_bench.errors import InputError, counted, quoted
from newscap_bench.system.progress import say
from newscap_bench.text.cleaning import THINK_CLOSES, THINK_OPENS, clean_caption

CHAT_OPTIONS = (
    *("prompt", "context", "context_words", "no_image", "image_size", "clip_model"),
    *("shots", "shots_by", "shot_images", "seed", "max_new_tokens", "temperature", "settings"),
)
# A model that plans its answer, early in a reply and before any quotation.
_DELIBERATION = re.compile(
    r"""[^"“]{0,150}?(?:
        \b[Tt]he\ user\ (?:wants|asks|asked|needs|provided|is\ asking|has\ (?:asked|provided))
      | (?:^|[.,!:]\s+)(?:I|[Ww]e)\ (?:need\ to|should|must|have\ to)
        \ (?:write|generate|create|produce|craft|come\ up|figure|look|understand|analy[sz]e)
      | (?:^|[.,!:]\s+)[Ll]et(?:['’]s|\ me)
        \ (?:see|think|look|analy[sz]e|tackle|break|start|try|figure|work|craft)
    )\b | \s*(?:Hmm+,|Thinking\ Process:)""",
    re.VERBOSE,
)
_FOR_A_THINKER = "Raise --max-new-tokens to a few thousand, or turn the model's reasoning off"


@dataclass(frozen=True)
class Reply:
    question: Question
    text: str
    truncated: bool = False
    usage: Mapping[str, int] | None = None
    """`prompt_tokens` and `completion_tokens`, where they are known."""
    reasoned_apart: bool = False
    """The server says that the model reasoned, and has kept that out of the text."""
    starts_in_thought: bool = False
    """The prompt ended in an open think block."""
    failure: CaptionFailure | None = None
    """Why the text is no answer, if the server says that it is not."""

    @property
    def answer(self) -> str:
        return THINK_CLOSES.split(self.text)[-1].strip()


class ChatCaptioner(Captioner):
    """A subclass says what it would send, and gets the replies."""

    details = ("raw", "truncated", "usage", "examples")

    def __init__(self, model: str, prompt: Prompt, options: PredictOptions) -> None:
        self.prompt, self.image_size = prompt, options.image_size
        self.decoding = decoding_for(options)
        self.reads_images = prompt.image or prompt.context == "retrieved"
        self.labels: dict[str, Any] = {
            "face_policy": None,
            "model": model,
            **prompt.labels,
            "decoding": self.decoding,
        }
        if self.image_size:
            self.labels["image_size"] = self.image_size
        self._tally = Counter[str]()
        self._opens_thoughts_unseen = False
        """Its template opens the think block, so a thought that is cut off has no tag."""
        self._hides_tokens = False
        """It spends tokens on reasoning that the server does not return."""

    def shown_request(self, question: Question) -> Mapping[str, Any]:
        """What would be sent, for --dry-run to print."""
        raise NotImplementedError

    def replies(self, questions: Iterator[Question]) -> Iterator[Reply | CaptionFailure]:
        raise NotImplementedError

    def caption(self, samples: Iterator[CaptionInput]) -> Iterator[Outcome]:
        questions = self.prompt.questions(samples)
        self._tally.clear()
        try:
            # No further request starts until the runner has seen how the first few went.
            yield from self._trial(islice(questions, TRIAL_SAMPLES))
            yield from map(self._outcome, self.replies(questions))
        finally:  # An interrupted job has cost tokens too.
            self._report()

    def meter(self, reply: Reply) -> None:
        self._tally.update(reply.usage or {"unmetered": 1})

    def _trial(self, questions: Iterator[Question]) -> Iterator[Outcome]:
        """Caption the first few samples, and learn from them whether the model reasons unseen.

        A reply that was cut off is judged last, since only the others show what it is.
        """
        replies, cut = [], []
        for reply in self.replies(questions):
            if isinstance(reply, Reply):
                replies.append(reply)
            if isinstance(reply, Reply) and reply.truncated:
                cut.append(reply)
            else:
                yield self._outcome(reply)
        if 2 * sum(map(self._is_thought, cut)) > len(replies):
            self._opens_thoughts_unseen = True
        if replies and all(map(self._is_fragment, replies)):
            self._hides_tokens = True
        yield from map(self._outcome, cut)

    def _outcome(self, reply: Reply | CaptionFailure) -> Outcome:
        if isinstance(reply, CaptionFailure):
            return reply
        self.meter(reply)
        if reply.failure:
            return reply.failure
        if THINK_CLOSES.search(reply.text) and not THINK_OPENS.search(reply.text):
            self._opens_thoughts_unseen = True
        caption = _cleaned(reply)
        if fault := self._fault(reply, caption):
            return CaptionFailure(reply.question.id, fault, lasting=True)
        details: dict[str, Any] = {"raw": reply.text, "truncated": reply.truncated}
        details["usage"] = reply.usage
        if reply.question.examples:
            details["examples"] = reply.question.examples
        if reply.truncated:
            self._tally["truncated"] += 1
        return Caption(reply.question.id, caption, details)

    def _fault(self, reply: Reply, caption: str) -> str | None:
        if self._is_thought(reply):
            return f"the reply is reasoning, not a caption: {quoted(reply.text)}. {_FOR_A_THINKER}"
        if reply.truncated and not caption:
            return f"the reply reached the token limit before any caption. {_FOR_A_THINKER}"
        reasoned = self._hides_tokens or reply.reasoned_apart or THINK_CLOSES.search(reply.text)
        if reasoned and self._is_fragment(reply):
            return (
                f"the reply was cut off at {quoted(caption)}, so reasoning must have used up the "
                f"token limit. {_FOR_A_THINKER}"
            )
        if not reply.text.strip():
            return "the reply is empty"
        return None if caption else f"the reply holds no caption: {quoted(reply.text)}"

    def _is_thought(self, reply: Reply) -> bool:
        """Whether the whole reply is reasoning that has no tags around it."""
        if THINK_CLOSES.search(reply.text) or reply.reasoned_apart:
            return False
        if reply.starts_in_thought or (reply.truncated and self._opens_thoughts_unseen):
            return True
        text = reply.text if reply.truncated else _cleaned(reply)
        return bool(_DELIBERATION.match(text))

    def _is_fragment(self, reply: Reply) -> bool:
        """Whether it reached the token limit with fewer bytes than tokens.

        A token is at least a byte, so the other tokens must have gone into something else.
        """
        limit = self.decoding["max_new_tokens"] or PredictOptions.max_new_tokens
        return reply.truncated and len(reply.answer.encode(errors="replace")) < limit

    def _report(self) -> None:
        tally = self._tally
        if "prompt_tokens" in tally:
            say(
                f"Tokens used in this run: {tally['prompt_tokens']:,} in prompts and "
                f"{tally['completion_tokens']:,} in replies."
            )
        if tally["unmetered"]:
            say(f"note: the server gave no token counts for {tally['unmetered']:,} of its replies.")
        if tally["truncated"]:
            limit = self.decoding["max_new_tokens"]
            remedy = "raise --max-new-tokens"
            if self.prompt.name != SHORT_WORDING:
                remedy = f"ask for one sentence with --prompt {SHORT_WORDING}, or {remedy}"
            say(
                f"warning: {counted(tally['truncated'], 'caption')} reached the limit "
                f"{f'of {limit} tokens' if limit else 'of the server'}. Such a caption is kept as "
                f'it was cut, and its line has "truncated": true. For whole ones, {remedy}.'
            )


def _cleaned(reply: Reply) -> str:
    return clean_caption(reply.text, prompt=reply.question.turns[-1].text).strip()


def decoding_for(options: PredictOptions) -> dict[str, Any]:
    """The limit, the temperature and the further settings. None leaves one out."""
    decoding: dict[str, Any] = {
        "max_new_tokens": options.max_new_tokens,
        "temperature": float(options.temperature),
    }
    for name, value in options.settings.items():
        if name in ("max_tokens", "max_completion_tokens"):
            name = "max_new_tokens"
        if name in ("max_new_tokens", "temperature"):
            if value is not None:
                raise InputError(f"Use {flag_of(name)} in place of --set.")
            if options.given(name):
                raise InputError(f"{flag_of(name)} gives a value to what --set leaves out.")
        decoding[name] = value
    return decoding


def prompt_with_shots(split: Split, options: PredictOptions) -> Prompt:
    if not options.shots and (stray := options.given("shots_by", "shot_images", "seed")):
        hint = " For a server's own seed, write --set seed=N." if stray == ["--seed"] else ""
        raise InputError(f"{stray[0]} needs --shots.{hint}")
    if options.shots_by == "image" and options.given("seed"):
        raise InputError("--shots-by image draws nothing at random. Leave out --seed.")
    if options.no_image and (stray := options.given("image_size", "shots_by", "shot_images")):
        raise InputError(f"{stray[0]} uses images. Leave out either it or --no-image.")
    prompt = prompt_for(split.dataset, options)
    return replace(prompt, shots=Shots(split, options, prompt.reader)) if options.shots else prompt
