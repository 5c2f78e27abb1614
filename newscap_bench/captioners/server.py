"""Talking to a server of chat completions: retries, rate limits, and what its errors mean."""

import json
import os
import random
import re
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial
from ipaddress import ip_address
from itertools import islice
from typing import Any, TypeVar
from urllib.parse import urlsplit

import anyio
import openai
from anyio.from_thread import start_blocking_portal

from newscap_bench.captioners.labels import DECODING_SETTINGS
from newscap_bench.captioners.options import PredictOptions
from newscap_bench.errors import InputError, MissingRequirementError
from newscap_bench.system.progress import say

KEY_VARIABLE = "OPENAI_API_KEY"
# In seconds, while a rate limit lets no request through. Five minutes outlast any per-minute limit.
PAUSES = (1, 2, 4, 8, 16, 32, 60, 60, 60, 60)
LONGEST_WAIT = 15 * 60
# A stand-in such as "none", for a server that checks no key, could be a word of a caption.
_SHORTEST_SECRET = 7
_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}

Send = Callable[[dict[str, Any]], Awaitable[str]]
"""Gives the answer to a request. Raises RequestFailedError, or an error that stops the job."""
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class RequestFailedError(Exception):
    """One request failed, and the others may go on."""

    def __init__(self, reason: str, lasting: bool = False) -> None:
        super().__init__(reason)
        self.lasting = lasting


class Server:
    def __init__(self, model: str, options: PredictOptions) -> None:
        if not options.base_url:
            raise InputError(
                "api: needs --base-url, such as http://localhost:8000/v1. It has no default, "
                "because the server is sent every article and image."
            )
        self.address = _checked_address(options.base_url)
        self._model, self._options = model, options
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not re.fullmatch("[!-~]*", self._key):
            raise InputError(f"{KEY_VARIABLE} holds a space or a character that no key has.")
        # Some local servers know only `max_tokens`, and some hosted models only its successor.
        self._wants_newer_limit = False
        self._answers = 0
        self._paused_until = 0.0

    def each(
        self, ask: Callable[[Send, _Item], Awaitable[_Result]], items: Iterator[_Item]
    ) -> Iterator[_Result]:
        """Run `ask` on several items at once, and yield the results as they come.

        After an error no further request starts. Those under way are paid for, so their results
        are yielded before the error is raised.
        """
        client = openai.AsyncOpenAI(
            base_url=self.address,
            api_key=self._key or "none",  # The client insists on one; local servers do not.
            # The client's own limit is for each read, and its retries give up within seconds.
            timeout=openai.Timeout(None, connect=10),
            max_retries=0,
            # An article goes to the address that the user gave, and to no other.
            http_client=openai.DefaultAsyncHttpxClient(
                follow_redirects=False, mounts=_without_proxy(self.address)
            ),
        )
        send = partial(self._complete, client)
        running: set[Future[_Result]] = set()
        errors: list[BaseException] = []
        # The event loop has a thread of its own, so this works in a notebook too.
        with start_blocking_portal() as loop, loop.wrap_async_context_manager(client):
            try:
                while True:
                    room = 0 if errors else self._options.concurrency - len(running)
                    for item in islice(items, room):
                        running.add(loop.start_task_soon(ask, send, item))
                    if not running:
                        break
                    done, running = wait(running, return_when=FIRST_COMPLETED)
                    for future in done:
                        if error := future.exception():
                            errors.append(error)
                        else:
                            yield future.result()
            finally:
                for future in running:
                    future.cancel()
        if errors:
            raise errors[0]

    async def _complete(self, client: openai.AsyncOpenAI, body: dict[str, Any]) -> str:
        retries = pauses = 0
        answers_then = self._answers
        while True:
            while (left := self._paused_until - time.monotonic()) > 0:
                await anyio.sleep(left)
            if self._wants_newer_limit and "max_tokens" in body:
                body["max_completion_tokens"] = body.pop("max_tokens")
            asked_wait, is_last = None, retries == self._options.retries
            try:
                with anyio.fail_after(self._options.timeout):
                    answer = await client.post("/chat/completions", body=body, cast_to=str)
                self._answers += 1
                return answer
            except TimeoutError:
                reason = f"it timed out after {self._options.timeout:g} s (--timeout)"
            except openai.APIConnectionError as error:
                cause = self.brief(error.__cause__ or error)
                if is_last and "Connect" in type(error.__cause__).__name__:
                    raise MissingRequirementError(
                        f"Cannot reach {self.address}: {cause}. Start the server, or correct "
                        "--base-url."
                    ) from None
                reason = f"the connection broke: {cause}"
            except openai.APIStatusError as error:
                if "max_tokens" in body and _asks_for_the_newer_limit(error):
                    self._wants_newer_limit = True
                    continue
                reason, asked_wait = self._reason(error, body), _asked_wait(error)
                # No wait helps a request that alone exceeds the limit of tokens a minute.
                if error.status_code == 429 and "too large" not in reason.lower():
                    if self._answers > answers_then:  # The limit lets some through.
                        pauses, answers_then = 0, self._answers
                    self._pause(pauses, asked_wait or 0, reason)
                    pauses += 1
                    continue
                if error.status_code < 500 and error.status_code not in (408, 409):
                    raise RequestFailedError(reason, lasting=True) from None
            if is_last:
                raise RequestFailedError(reason)
            growing = min(0.5 * 2**retries, 8) * random.uniform(0.75, 1)
            await anyio.sleep(min(asked_wait or growing, LONGEST_WAIT))
            retries += 1

    def _pause(self, pauses_so_far: int, asked_wait: float, reason: str) -> None:
        """Hold back every request, since each would only be refused and keep the limit reached."""
        if asked_wait > LONGEST_WAIT:
            raise InputError(
                f"{self.address} answered {reason}. Run the same command again in "
                f"{asked_wait / 60:,.0f} minutes, as it asks."
            ) from None
        if pauses_so_far == len(PAUSES):
            # The fault is not this sample's, so --skip-failed must not give it an empty caption.
            raise InputError(
                f"{self.address} answered {reason}. The rate limit did not lift in "
                f"{sum(PAUSES) / 60:.0f} minutes. Run the same command again later."
            ) from None
        seconds, now = max(asked_wait, PAUSES[pauses_so_far]), time.monotonic()
        if seconds >= 5 and self._paused_until <= now:
            say(f"The server's rate limit is reached. Pausing for {seconds:.0f} s.")
        self._paused_until = max(self._paused_until, now + seconds)

    def _reason(self, error: openai.APIStatusError, body: Mapping[str, Any]) -> str:
        """Why this request failed. Raises if the next one would fail alike."""
        status, said = error.status_code, _message_in(error.body)
        answer = f"HTTP {status}: {self.brief(said)}"
        # Many servers give a plain 400 for any fault, so that only their words tell which it is.
        at_first = status in (400, 422) and not self._answers
        refused_fields = [
            name
            for name in ("temperature", *self._options.settings)
            if name in body and (error.param == name or (at_first and _names(said, name)))
        ]
        if status == 403 and re.search("moderation|flagged", said, re.IGNORECASE):
            return answer  # An objection to this article or image, and not to the key.
        if status in (401, 403) or (status == 400 and re.search("(?i)api[ -]key", said)):
            answer = f"HTTP {status}"  # The rest often quotes a part of the key.
            remedy = f"Set {KEY_VARIABLE} to a valid key for the model {self._model}."
        elif (
            status == 402
            or "insufficient_quota" in (error.code, error.type)
            or (status == 400 and re.search("(?i)credit balance|usage limit|billing", said))
        ):
            remedy = (
                "The account's credit or quota is used up. Renew it, and run the command again."
            )
        elif status < 400:
            remedy = "Redirects are not followed. Give the server's own address as --base-url."
        elif refused_fields:
            remedy = f"Change that field, or leave it out with --set {refused_fields[0]}=null."
        elif status in (404, 405) or error.code == "model_not_found" or error.param == "model":
            remedy = (
                f"Check the model's name, {self._model}, and --base-url, which often ends in /v1, "
                "and for Azure in /openai/v1."
            )
        else:
            return answer
        # Without its cause, which holds the request and so the key.
        raise InputError(f"{self.address} answered {answer}. {remedy}") from None

    def without_key(self, text: str) -> str:
        return text.replace(self._key, "[key]") if len(self._key) >= _SHORTEST_SECRET else text

    def brief(self, said: object) -> str:
        """The server's words, short, on one line, and without what a shared file must not hold."""
        text = self.without_key(str(said))
        for name, value in self._options.settings.items():
            if name not in DECODING_SETTINGS and isinstance(value, str) and len(value) > 2:
                text = text.replace(value, f"[{name}]")
        return " ".join(text.split())[:300].rstrip(".")


def _message_in(body: object) -> str:
    """Gemini wraps its error in a list, and FastAPI calls the message `detail`."""
    if isinstance(body, list) and body:
        return _message_in(body[0])
    if isinstance(body, dict):
        for name in ("error", "message", "detail"):
            if body.get(name):
                inner = body[name]
                return str(inner) if isinstance(inner, list) else _message_in(inner)
    return str(body)


def _names(message: str, field: str) -> bool:
    return bool(re.search(rf"(?i)\b{re.escape(field)}\b", message))


def _asks_for_the_newer_limit(error: openai.APIStatusError) -> bool:
    said = str(error.body)
    return error.status_code == 400 and "max_completion_tokens" in said and "support" in said


def _asked_wait(error: openai.APIStatusError) -> float | None:
    """In seconds, from a header or, as Gemini gives it, from the body."""
    headers = error.response.headers
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    found = re.search(
        r'(?i:retryDelay": "|retry in |try again in )((?:\d+(?:\.\d+)? ?(?:ms|[smh]))+)',
        json.dumps(error.body, default=str),
    )
    if found is None:
        return None
    parts = re.findall(r"([\d.]+) ?(ms|[smh])", found[1])
    return sum(float(number) * _SECONDS_IN[unit] for number, unit in parts)


def _checked_address(base_url: str) -> str:
    """Refuse an address that could hold a secret, since messages show it."""
    with suppress(ValueError):
        parts = urlsplit(base_url)
        is_plain = not re.search(r"[@?#\s]", base_url)
        if is_plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return base_url.rstrip("/").removesuffix("/chat/completions")
    raise InputError(
        "--base-url must be an address such as http://localhost:8000/v1, without a password or a "
        f"query. The key goes in {KEY_VARIABLE}."
    )


def _without_proxy(address: str) -> dict[str, Any]:
    """Mounts that keep HTTP_PROXY from sending a request for this machine to another."""
    host = urlsplit(address).hostname or ""
    is_local = host == "localhost"
    with suppress(ValueError):
        is_local = ip_address(host).is_loopback or ip_address(host).is_unspecified
    if not is_local:
        return {}
    return {f"all://[{host}]" if ":" in host else f"all://{host}": None}
