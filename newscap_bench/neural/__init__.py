"""The benchmark's only torch code: CLIP and local chat models. This file itself needs no torch."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from newscap_bench.errors import MissingRequirementError
from newscap_bench.system.storage import digest, file_hash

DEFAULT_CLIP = "ViT-B-32-quickgelu:openai"

# For each use: its name in a message, the extra that installs it, and the packages.
_REQUIREMENTS = {
    "clip": ("CLIP", "model", ("torch", "torchvision", "transformers", "open_clip")),
    "hf": ("hf:", "hf", ("torch", "transformers", "accelerate")),
    "adapter": ("A LoRA adapter", "hf", ("peft",)),
    "window": ("The window around an image", "hf", ("tokenizers",)),
}
# What a trainer saves beside the model, in files that can be larger than the weights.
_TRAINER_STATE = ("optimizer", "scheduler", "rng_state", "trainer_state", "training_args", "README")


def require(use: str) -> None:
    title, extra, packages = _REQUIREMENTS[use]
    if missing := [package for package in packages if find_spec(package) is None]:
        raise MissingRequirementError(
            f"{title} needs {', '.join(missing)}. In a clone of newscap-bench, run: "
            f'pip install ".[{extra}]"'
        )


def model_id(name: str) -> str:
    """A hub name as it is. A folder by the contents of its files, which can change or move."""
    if not Path(name).is_dir():
        return name
    files = [
        (path.name, file_hash(path).hex())
        for path in sorted(Path(name).iterdir())
        if path.is_file() and _is_part_of_a_model(path)
    ]
    return f"folder-{digest(files)}"


def _is_part_of_a_model(file: Path) -> bool:
    if file.name.startswith((".", *_TRAINER_STATE)) or file.suffix == ".progress":
        return False
    with file.open("rb") as content:  # Predictions are often kept beside their checkpoint.
        return not content.read(8).startswith(b'{"id": "')


def load_tokeniser(name: str) -> Any:
    """From a hub name or a folder. A special token in someone's text stays text."""
    require("window")
    from tokenizers import Tokenizer

    file = Path(name) / "tokenizer.json"
    try:
        tokeniser = (
            Tokenizer.from_file(str(file)) if file.is_file() else Tokenizer.from_pretrained(name)
        )
    except Exception as error:
        raise MissingRequirementError(
            f"Cannot load the tokeniser of {name}, which measures the window around an image: "
            f"{str(error).strip()[:300]}"
        ) from error
    tokeniser.no_padding()
    tokeniser.no_truncation()
    tokeniser.encode_special_tokens = True
    return tokeniser
