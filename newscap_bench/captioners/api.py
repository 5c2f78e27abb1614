"""`api:MODEL`: any server that speaks OpenAI's chat completions."""

import base64
import io
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from PIL import Image

from newscap_bench.captioners.captioner import CaptionFailure, Reuse
from newscap_bench.captioners.chat import CHAT_OPTIONS, ChatCaptioner, Reply, prompt_with_shots
from newscap_bench.captioners.options import PredictOptions
from newscap_bench.captioners.prompt import Question, Turn
from newscap_bench.datasets.dataset import Split
from newscap_bench.errors import InputError, MissingRequirementError
from newscap_bench.system.images import UnreadableImageError, open_image
from newscap_bench.system.progress import say

if TYPE_CHECKING:
    from newscap_bench.captioners.server import Send

# OpenAI shrinks a larger image to this size itself.
_LONGEST_IMAGE_SIDE = 2048
_JPEG_QUALITY = 95
_REASONING_FIELDS = ("reasoning_content", "reasoning")
# Prompts that differ by this many characters seldom have the same number of tokens.
_CLEARLY_LONGER = 40
# An image of this size takes dozens of tokens or more, and the mark that a server leaves in place
# of an image that it drops takes a handful. These words lie between the two.
_PROBE_IMAGE_SIZE = (448, 448)
_PROBE_WORDS = " Thank you very much." * 4


class ApiCaptioner(ChatCaptioner):
    options = (*CHAT_OPTIONS, "base_url", "concurrency", "timeout", "retries", "no_image_check")
    reuse = Reuse(finished="ask")  # A server does not reveal its weights.

    def __init__(self, name: str, split: Split, options: PredictOptions) -> None:
        if find_spec("openai") is None:
            raise MissingRequirementError(
                'api: needs openai. In a clone of newscap-bench, run: pip install ".[api]"'
            )
        from newscap_bench.captioners.server import Server

        for field, value in options.settings.items():
            if field == "messages" or (field in ("model", "stream", "n") and value is not None):
                raise InputError(f"--set cannot change {field}, which predict sets itself.")
        self._model, self._server = name, Server(name, options)
        self.address = self._server.address
        super().__init__(name, prompt_with_shots(split, options), options)
        self._must_check_image = self.prompt.image and not options.no_image_check
        self._cut_prompts = _CutPrompts()

    def shown_request(self, question: Question) -> Mapping[str, Any]:
        urls = [f"data:image/jpeg;base64,... (from {path})" for path in question.images]
        return {"url": f"{self.address}/chat/completions", "body": self._body(question, urls)}

    def replies(self, questions: Iterator[Question]) -> Iterator[Reply | CaptionFailure]:
        for reply in self._server.each(self._ask, questions):
            if isinstance(reply, Reply) and reply.usage:
                tokens = reply.usage["prompt_tokens"]
                self._cut_prompts.watch(len(reply.question.text), tokens)
                is_true_count = tokens >= len(reply.question.text.split())
                if self._must_check_image and is_true_count:
                    self._must_check_image = False
                    self._refuse_if_images_are_dropped()
            yield reply

    def _refuse_if_images_are_dropped(self) -> None:
        """Send two short requests: one with a blank image, and one with words in its place."""
        probes = [
            Question("image", [Turn("user", "Say OK.", shows_image=True)], [], []),
            Question("words", [Turn("user", f"Say OK.{_PROBE_WORDS}")], [], []),
        ]
        blank = _data_url(Image.new("RGB", _PROBE_IMAGE_SIZE, "grey"))
        tokens = {}
        for reply in self._server.each(partial(self._send, image_urls=[blank]), iter(probes)):
            if isinstance(reply, Reply) and reply.usage:
                self.meter(reply)
                tokens[reply.question.id] = reply.usage["prompt_tokens"]
        if len(tokens) == len(probes) and tokens["image"] < tokens["words"]:
            raise InputError(
                f"{self.address} counts next to no tokens for an image, so it seems to drop it. "
                "Serve a model that reads images, or pass --no-image. If it does read the image, "
                "and only leaves it out of its count, pass --no-image-check."
            )

    async def _ask(self, send: "Send", question: Question) -> Reply | CaptionFailure:
        from anyio import to_thread

        try:
            urls = [await to_thread.run_sync(self._url_of, path) for path in question.images]
        except UnreadableImageError as error:
            return CaptionFailure(question.id, str(error), unusable=True)
        return await self._send(send, question, urls)

    async def _send(
        self, send: "Send", question: Question, image_urls: Sequence[str]
    ) -> Reply | CaptionFailure:
        from newscap_bench.captioners.server import RequestFailedError

        try:
            response = await send(self._body(question, image_urls))
        except RequestFailedError as error:
            return CaptionFailure(question.id, str(error), lasting=error.lasting)
        return self._reply(question, response)

    def _body(self, question: Question, image_urls: Sequence[str]) -> dict[str, Any]:
        messages, urls = [], iter(image_urls)
        for turn in question.turns:
            content: Any = turn.text  # A plain string, since some servers take nothing else.
            if turn.shows_image:
                image = {"type": "image_url", "image_url": {"url": next(urls)}}
                content = [image, {"type": "text", "text": turn.text}]
            messages.append({"role": turn.role, "content": content})
        body = {"model": self._model, "messages": messages, **self.decoding}
        body["max_tokens"] = body.pop("max_new_tokens")
        return {field: value for field, value in body.items() if value is not None}

    def _url_of(self, path: str | None) -> str:
        return _data_url(open_image(path, self.image_size or _LONGEST_IMAGE_SIDE))

    def _reply(self, question: Question, response: str) -> Reply | CaptionFailure:
        try:
            completion = json.loads(response)
            choice = completion["choices"][0]
            message, finish = choice.get("message") or {}, choice.get("finish_reason")
            content = message.get("content") or ""
            if isinstance(content, list):  # Some servers answer in parts.
                content = "".join(part["text"] for part in content if part["type"] == "text")
            if not isinstance(content, str):
                raise TypeError
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            said = self._server.brief(response)
            return CaptionFailure(question.id, f"the reply is no chat completion: {said}")
        usage, has_hidden_tokens = _usage(completion)
        thought_in = [field for field in _REASONING_FIELDS if message.get(field)]
        fault = None
        if message.get("refusal"):
            fault = f"the model refused: {self._server.brief(message['refusal'])}"
        elif finish == "content_filter":
            fault = "the server's content filter stopped the reply"
        elif finish in ("error", "abort"):
            fault = "the server broke off the reply"
        elif thought_in and not content.strip() and finish != "length":
            fault = (
                f"the whole reply is in `{thought_in[0]}`. Start the server with the model's own "
                "--reasoning-parser, or with none"
            )
        lasting = finish not in ("error", "abort")
        return Reply(
            question,
            self._server.without_key(content),
            truncated=finish == "length",
            usage=usage,
            reasoned_apart=bool(thought_in) or has_hidden_tokens,
            failure=CaptionFailure(question.id, fault, lasting=lasting) if fault else None,
        )


def _data_url(image: Image.Image) -> str:
    """Encode the image afresh, in a format that every server reads and without its metadata."""
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=_JPEG_QUALITY)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _usage(completion: Mapping[str, Any]) -> tuple[dict[str, int] | None, bool]:
    """The token counts, and whether some were spent on reasoning."""
    with suppress(LookupError, TypeError, ValueError, OverflowError, AttributeError):
        counts = completion["usage"]
        asked, shown = int(counts["prompt_tokens"]), int(counts.get("completion_tokens") or 0)
        # Gemini counts reasoning in the total alone.
        written = max(shown, int(counts.get("total_tokens") or 0) - asked)
        reasoned = (counts.get("completion_tokens_details") or {}).get("reasoning_tokens")
        usage = {"prompt_tokens": asked, "completion_tokens": written}
        return usage, written > shown or bool(reasoned)
    return None, False


class _CutPrompts:
    """Notices a server that cuts prompts: those of any greater length get the same count."""

    def __init__(self) -> None:
        self._most_tokens = 0
        self._lengths: set[int] = set()
        self._has_warned = False

    def watch(self, characters: int, tokens: int) -> None:
        if tokens > self._most_tokens:
            self._most_tokens, self._lengths = tokens, set()
        if self._has_warned or not tokens or tokens < self._most_tokens:
            return
        self._lengths.add(characters)
        shortest, longest = min(self._lengths), max(self._lengths)
        if len(self._lengths) >= 3 and longest - shortest >= _CLEARLY_LONGER:
            self._has_warned = True
            say(
                f"warning: the server counts {tokens:,} tokens for prompts of {shortest:,} to "
                f"{longest:,} characters alike, so it seems to cut them. Raise its context length "
                "(OLLAMA_CONTEXT_LENGTH for Ollama), or lower --context-words."
            )
