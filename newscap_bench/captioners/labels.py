"""What of a system's labels may stand in a file that is shared: its lines, or a submission."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

OTHER_FIELDS = "other_fields"
# Those of transformers, of our runs, and of the usual servers. A setting that is missing here is
# still used and named; only its value stays out of the file.
DECODING_SETTINGS = frozenset(
    """
    max_new_tokens min_new_tokens max_tokens min_tokens max_completion_tokens max_length min_length
    temperature do_sample seed top_k top_p min_p typical_p epsilon_cutoff eta_cutoff penalty_alpha
    beams beam_size num_beams num_beam_groups use_beam_search best_of early_stopping
    length_penalty diversity_penalty repetition_penalty repeat_penalty frequency_penalty
    presence_penalty encoder_repetition_penalty exponential_decay_length_penalty guidance_scale
    no_repeat_ngram no_repeat_ngram_size encoder_no_repeat_ngram_size renormalize_logits
    stop stop_strings stop_token_ids eos_token_id forced_bos_token_id forced_eos_token_id
    bad_words_ids suppress_tokens begin_suppress_tokens use_cache verbosity
    reasoning_effort reasoning effort think thinking enable_thinking enabled type budget_tokens
    thinking_budget chat_template_kwargs
    """.split()  # noqa: SIM905
)
_HUB_NAME = re.compile(r"([\w-]+:)?\w[\w.-]*/[^/\\]+")


def shareable(labels: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the values of decoding settings, the names of other fields, and a path's last part.

    A request's other fields can hold a key or a customer's name, and so can a model's path.
    """
    shared: dict[str, Any] = {}
    for name, value in labels.items():
        if name == "decoding" and isinstance(value, Mapping):
            shared[name] = _decoding(value)
        elif isinstance(value, Mapping):
            shared[name] = shareable(value)
        elif isinstance(value, str):
            shared[name] = _last_part(value)
        else:
            shared[name] = value
    return shared


def _decoding(fields: Mapping[str, Any]) -> dict[str, Any]:
    shared: dict[str, Any] = {}
    others: list[str] = []
    for name, value in fields.items():
        if name == OTHER_FIELDS and isinstance(value, list):  # These labels were shareable already.
            others += map(str, value)
        elif name not in DECODING_SETTINGS and value is not None:
            others.append(name)
        elif isinstance(value, Mapping):
            shared[name] = _decoding(value)
        else:
            shared[name] = value
    if others:
        shared[OTHER_FIELDS] = sorted(others)
    return shared


def _last_part(name: str) -> str:
    """A hub's OWNER/NAME stays whole, unless it is a folder here."""
    if len(name) < 256 and _HUB_NAME.fullmatch(name) and not Path(name).is_dir():
        return name
    return re.split(r"[/\\]", name.rstrip("/\\"))[-1]
