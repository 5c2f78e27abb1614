"""A transformers model that answers a text, with or without an image, in its chat template."""

import json
import re
import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from huggingface_hub import try_to_load_from_cache
from PIL import Image
from transformers.utils.hub import cached_file
from transformers.utils.peft_utils import find_adapter_config_file

from newscap_bench import neural
from newscap_bench.errors import InputError, MissingRequirementError, first_few, quoted
from newscap_bench.neural.loading import choose_device, first_line, loading, quiet
from newscap_bench.text.cleaning import THINK_CLOSES, THINK_OPENS

_OPTION = "hf:NAME."
_NO_CODE: dict[str, Any] = {"trust_remote_code": False}
# Version 4.57 gives nearly every patch of these models' images its neighbour's position.
_MISREAD_BY_VERSION_4 = ("idefics2", "idefics3", "smolvlm")
_NEED_AN_IMAGE = ("blip", "blip-2", "instructblip", "paligemma")
_THOUGHT_MARK = re.compile("(?i)think|thought|channel|message")

Chat = Sequence[tuple[str, str, bool]]
"""For each turn: the role, the text, and whether an image comes with it."""
Images = Sequence[Image.Image]


class Generated(NamedTuple):
    text: str
    truncated: bool
    usage: dict[str, int]
    starts_in_thought: bool


class ChatModel:
    """The weights are loaded for the first reply; all that can be checked sooner is."""

    def __init__(
        self,
        name: str,
        device: str,
        with_image: bool,
        processor_options: Mapping[str, Any],
        decoding: Mapping[str, Any],
    ) -> None:
        self._name, self._device = name, choose_device(device, or_apple=True)
        self._decoding = _generate_options(decoding)
        with loading(name, _OPTION):
            self._base = _base_of(name)
        with loading(self._base, _OPTION):
            self._config = _read_config(self._base)
            self._sees = type(self._config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
            self._refuse_what_it_cannot_do(with_image)
            self._load_processor(processor_options)
        self._tokeniser = getattr(self._processor, "tokenizer", self._processor)
        # A decoder writes on from the end of its prompt, so the padding must come first.
        self._tokeniser.padding_side = "right" if self._config.is_encoder_decoder else "left"
        self._tokeniser.pad_token = self._tokeniser.pad_token or self._tokeniser.eos_token
        added = self._tokeniser.added_tokens_decoder
        marks = [t.content for t in added.values() if t.special or t.content[:1] == "<"]
        self._marks = re.compile("|".join(map(re.escape, marks)) or "(?!)")
        # The marks of a thought stay in a reply, or it could not be told from the answer.
        self._unspoken = {
            at for at, t in added.items() if t.special and not _THOUGHT_MARK.search(t.content)
        }
        self.has_turns = bool(self._processor.chat_template)
        self.continues_text = self._config.model_type == "blip"
        """The first BLIP takes a text only as the beginning of its caption."""

    @property
    def labels(self) -> dict[str, Any]:
        """What identifies the weights, and the library that runs them."""
        labels = {"revision": _revision(self._name), "transformers": transformers.__version__}
        if self._base != self._name:
            labels["base_model"] = (
                Path(self._base).name if Path(self._base).is_dir() else self._base
            )
            labels["base_revision"] = _revision(self._base)
        return labels

    def _refuse_what_it_cannot_do(self, with_image: bool) -> None:
        kind, version = self._config.model_type, transformers.__version__
        if with_image and not self._sees:
            raise InputError(
                f"{self._name} is a {kind} model, which reads no images. Pass --no-image, or name "
                "an image-text-to-text model."
            )
        if not with_image and kind in _NEED_AN_IMAGE:
            raise InputError(
                f"{self._name} is a {kind} model, which needs an image. Leave out --no-image."
            )
        if with_image and kind in _MISREAD_BY_VERSION_4 and version.startswith("4."):
            raise MissingRequirementError(
                f"transformers {version} scrambles the image for {self._name}. Run: "
                'pip install "transformers>=5"'
            )

    def _load_processor(self, options: Mapping[str, Any]) -> None:
        loader: Any = transformers.AutoProcessor if self._sees else transformers.AutoTokenizer
        # Training may have changed it, and then saves it beside the adapter.
        files = ["processor_config.json", "preprocessor_config.json"]
        has_own = self._base == self._name or any(
            cached_file(self._name, file, _raise_exceptions_for_missing_entries=False)
            for file in (files if self._sees else ["tokenizer_config.json"])
        )
        source = self._name if has_own else self._base
        self._processor = loader.from_pretrained(source, **_NO_CODE)
        images = getattr(self._processor, "image_processor", None)
        declared = getattr(getattr(images, "valid_kwargs", None), "__annotations__", {})
        known = sorted({*declared, *(images.to_dict() if images else ())})
        self._template_options, own = {}, {}
        # transformers ignores an option that it does not know.
        for key, value in options.items():
            if key in known or hasattr(images, key) or hasattr(self._processor, key):
                own[key] = value
            elif re.search(rf"\b{re.escape(key)}\b", str(self._processor.chat_template)):
                self._template_options[key] = value
            else:
                raise InputError(
                    f"Neither the processor of {self._name} nor its chat template has an option "
                    f"{quoted(key)}." + (f" Choose from {', '.join(known)}." if known else "")
                )
        if own:
            self._processor = loader.from_pretrained(source, **own | _NO_CODE)

    @cached_property
    def _model(self) -> Any:
        loader: Any = transformers.AutoModelForCausalLM
        if self._sees:
            loader = transformers.AutoModelForImageTextToText
        elif self._config.is_encoder_decoder:
            loader = transformers.AutoModelForSeq2SeqLM
        places: dict[str, dict[str, Any]] = {
            "cpu": {"dtype": torch.float32},  # Most CPUs run half precision many times slower.
            "cuda": {"dtype": "auto", "device_map": "auto"},
            "mps": {"dtype": "auto", "device_map": "mps"},
        }
        with loading(self._base, _OPTION):
            model, report = loader.from_pretrained(
                self._base, output_loading_info=True, **places[self._device.type], **_NO_CODE
            )
        if missing := report["missing_keys"]:
            raise InputError(f"{self._base} lacks weights: {first_few(sorted(missing), 3)}.")
        if self._base != self._name:
            import peft

            with loading(self._name, _OPTION), warnings.catch_warnings():
                # Otherwise the base model's captions would pass for the adapter's.
                warnings.filterwarnings("error", ".*adapter keys")
                model = peft.PeftModel.from_pretrained(model, self._name)
        return model.eval()

    def templated(self, chat: Chat) -> str:
        messages = []
        for role, text, shows_image in chat:
            # An article that spells one of the model's control tokens must not act as that token.
            content: Any = self._marks.sub(lambda found: f"{found[0][0]} {found[0][1:]}", text)
            if not self.has_turns:
                return str(content)
            if self._sees:
                content = [{"type": "text", "text": content}]
            if shows_image:
                content.insert(0, {"type": "image"})
            messages.append({"role": role, "content": content})
        with loading(self._name, _OPTION):
            templated: str = self._processor.apply_chat_template(
                messages, add_generation_prompt=True, tokenize=False, **self._template_options
            )
        return templated

    def generate(self, chats: Sequence[Chat], images: Sequence[Images]) -> list[Generated | str]:
        """For each chat and its images the reply, or why there is none."""
        if not chats:
            return []
        model, prompts = self._model, [self.templated(chat) for chat in chats]
        try:
            with quiet(), torch.inference_mode():
                inputs = self._inputs(prompts, images)
                fault = self._too_long(inputs["input_ids"].shape[1])
                if fault is None:
                    return [*self._generate(model, inputs, self._opens_thought(prompts[0]))]
        except torch.OutOfMemoryError as error:
            raise MissingRequirementError(
                f"{self._name} ran out of GPU memory. Lower --batch-size. If 1 is too much, lower "
                "--context-words or --image-size: a large photo can take thousands of tokens."
            ) from error
        except (ValueError, TypeError, RuntimeError, IndexError) as error:
            fault = f"the model failed: {first_line(error).rstrip('.')}"
        if len(chats) == 1:
            return [fault]
        # One at a time, so that only the sample at fault fails.
        return [self.generate([chat], [its])[0] for chat, its in zip(chats, images, strict=True)]

    def _opens_thought(self, prompt: str) -> bool:
        ending = THINK_CLOSES.split(prompt)[-1].rstrip()
        return self.has_turns and any(x.end() == len(ending) for x in THINK_OPENS.finditer(ending))

    def _inputs(self, prompts: list[str], images: Sequence[Images]) -> Any:
        options: dict[str, Any] = {"padding": True, "return_tensors": "pt"}
        # As apply_chat_template would tokenise: a template's start token must not be doubled.
        start = self._tokeniser.bos_token
        if self.has_turns and (not self._sees or (start and prompts[0].startswith(start))):
            options["add_special_tokens"] = False
        if any(images):
            options["images"] = [list(its) if self.has_turns else its[0] for its in images]
        inputs = self._processor(text=prompts, **options)
        if not self._sees:
            inputs.pop("token_type_ids", None)
        if "qformer_input_ids" in inputs:
            # InstructBLIP's Q-Former reads the prompt too, and has far fewer positions.
            limit = self._config.qformer_config.max_position_embeddings
            shorter = self._processor.qformer_tokenizer(
                prompts, padding=True, truncation=True, max_length=limit, return_tensors="pt"
            )
            inputs["qformer_input_ids"] = shorter["input_ids"]
            inputs["qformer_attention_mask"] = shorter["attention_mask"]
        return inputs

    def _too_long(self, length: int) -> str | None:
        limit = getattr(self._config.get_text_config(), "max_position_embeddings", None)
        reply = 0 if self._config.is_encoder_decoder else self._decoding["max_new_tokens"]
        if not limit or length + reply <= limit:
            return None
        return (
            f"its prompt has {length:,} tokens, which with the reply exceeds the model's "
            f"{limit:,} (lower --context-words or --image-size)"
        )

    def _generate(self, model: Any, inputs: Any, in_thought: bool) -> list[Generated]:
        inputs = {
            name: value.to(model.device, model.dtype if value.is_floating_point() else None)
            if torch.is_tensor(value)
            else value
            for name, value in inputs.items()
        }
        prompts, pad = inputs["input_ids"], self._tokeniser.pad_token_id
        if self.continues_text:  # It names the special tokens itself, and drops the prompt's last.
            rows = model.generate(**inputs, **self._decoding)[:, prompts.shape[1] - 1 :]
            ends = self._config.text_config.sep_token_id
        else:
            rows = model.generate(**inputs, pad_token_id=pad, **self._decoding)
            repeats_prompt = torch.equal(rows[:, : prompts.shape[1]], prompts)
            # An encoder-decoder's output starts with a token of its own instead.
            rows = rows[:, prompts.shape[1] :] if repeats_prompt else rows[:, 1:]
            ends = self._decoding.get("eos_token_id", model.generation_config.eos_token_id)
        ends = {*(ends if isinstance(ends, list) else [ends]), pad}
        replies = []
        for row, asked in zip(rows.tolist(), inputs["attention_mask"].sum(1).tolist(), strict=True):
            end = next((at for at, token in enumerate(row) if token in ends), None)
            length = len(row) if end is None else end + 1
            text = self._tokeniser.decode([t for t in row[:length] if t not in self._unspoken])
            usage = {"prompt_tokens": asked, "completion_tokens": length}
            replies.append(Generated(text, end is None, usage, in_thought))
        return replies


def _base_of(name: str) -> str:
    """The model that an adapter was trained on. A whole model is its own base."""
    file = find_adapter_config_file(name)
    if file is None:
        return name
    neural.require("adapter")
    config = json.loads(Path(file).read_bytes())
    base, revision = config.get("base_model_name_or_path"), config.get("revision")
    if not base or (base.startswith((".", "/")) and not Path(base).is_dir()):
        raise InputError(
            f"{file} names {quoted(base, 200)} as the adapter's base model, which is not here. "
            "Correct its base_model_name_or_path."
        )
    if revision not in (None, "main") and not Path(base).is_dir():
        raise InputError(
            f"{file} asks for revision {quoted(revision)} of {base}, and hf: loads the newest. "
            "Download that revision, and give its folder as base_model_name_or_path."
        )
    return str(base)


def _revision(name: str) -> str | None:
    """The hub's commit, or a hash of the folder's files."""
    if Path(name).is_dir():
        return neural.model_id(name)
    for file in ("adapter_config.json", "config.json"):
        if isinstance(cached := try_to_load_from_cache(name, file), str):
            return Path(cached).parent.name
    return None


def _read_config(name: str) -> Any:
    try:
        return transformers.AutoConfig.from_pretrained(name, **_NO_CODE)
    except ValueError as error:
        if "trust_remote_code" not in str(error):
            raise
        raise InputError(
            f"{name} needs custom code from its repository, which hf: never runs. Serve the model "
            "and use api:, or load it yourself and use newscap_bench.predict."
        ) from error


def _generate_options(decoding: Mapping[str, Any]) -> dict[str, Any]:
    known = transformers.GenerationConfig().to_dict()
    # These would change the shape of what `generate` returns.
    fixed = ("num_return_sequences", "return_dict_in_generate", "pad_token_id", "do_sample")
    if unknown := [name for name in decoding if name not in known or name in fixed]:
        raise InputError(
            f"--set cannot pass {quoted(unknown[0])} to the model. It takes the decoding settings "
            "of transformers' GenerationConfig, such as num_beams or top_p; --temperature turns "
            "sampling on."
        )
    if decoding["max_new_tokens"] is None:
        raise InputError("hf: needs a limit on the reply. Give it with --max-new-tokens.")
    if decoding["temperature"] is None:  # The model's own generation config then decides.
        return {name: value for name, value in decoding.items() if name != "temperature"}
    if decoding["temperature"]:
        return {**decoding, "do_sample": True}
    return {**decoding, "do_sample": False, "temperature": None}
