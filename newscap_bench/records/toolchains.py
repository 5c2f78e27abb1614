"""The layouts that other tools write. To read one more, add a row here and to docs/input.md."""

from collections.abc import Collection
from typing import NamedTuple


class Toolchain(NamedTuple):
    """Each attribute lists fields or dotted paths, with spaces between them and the best first."""

    name: str
    fields: str
    """A row that has all of these is this tool's. `a|b` stands for either."""
    prediction: str = ""
    reference: str = ""
    ids: str = ""
    row_number: str = ""
    no_keys: str = ""
    """Fields that look like a sample's id, and are something else's."""
    prompt: str = ""
    image: str = ""
    split: str = ""
    shuffled: bool = False
    """Its rows come in any order."""
    may_fail: bool = False
    """A row without a text is a failed request."""
    thought: str = ""
    """If this is true, the text is the model's reasoning, and it gave no answer."""
    copies_images: bool = False
    """It reads resized copies from a folder of its own, so a dataset's images meet them by name."""


NO_TOOLCHAIN = Toolchain("", "")
FAILED = "Failed to obtain answer"
"""How the text begins that VLMEvalKit saves for a failed request."""

_BODY = "response.body"
_GEMINI_PART = "response.candidates.0.content.parts.-1"
_BATCH = Toolchain("", "", ids="custom_id", no_keys="id", shuffled=True, may_fail=True)

TOOLCHAINS = (
    Toolchain("LLaMA-Factory's predictions", "predict label|prompt", "predict", "label"),
    Toolchain(
        "ms-swift's results",
        "response labels|messages|query",
        "response",
        "labels label",
        prompt="messages query",
        image="images.0 images",
    ),
    Toolchain("LLaVA's answers", "question_id text answer_id|model_id|prompt|metadata", "text"),
    Toolchain(
        "lmms-eval's samples",
        "doc_id filtered_resps|resps",
        "filtered_resps resps",
        "target",
        ids="doc.image_id doc.id",
        row_number="doc_id",
        prompt="input",
        shuffled=True,
    ),
    Toolchain(
        "VLMEvalKit's results",
        "index prediction answer|question",
        "prediction",
        "answer",
        row_number="index",
        prompt="question",
    ),
    _BATCH._replace(
        name="OpenAI batch output",
        fields="custom_id response|error",
        prediction=f"{_BODY}.choices.0.message.content {_BODY}.choices.0.text "
        f"{_BODY}.output.-1.content.0.text",
    ),
    _BATCH._replace(
        name="Anthropic batch results",
        fields="custom_id result",
        prediction="result.message.content.-1.text",
    ),
    _BATCH._replace(
        name="Gemini batch output",
        fields="key response|error",
        prediction=f"{_GEMINI_PART}.text",
        thought=f"{_GEMINI_PART}.thought",
        ids="key",
    ),
    Toolchain(
        "a transformers pipeline's output", "generated_text", "generated_text", prompt="input_text"
    ),
    Toolchain("TRL's completions", "prompt completion", "completion", image="images.0"),
    # GoodNews' files are Karpathy's, with templates in `sentences` and the captions beside them.
    Toolchain(
        "a Karpathy split",
        "sentences|sentences_full cocoid|imgid|filename",
        reference="sentences_full sentences",
        ids="cocoid imgid",
        split="split",
    ),
    Toolchain("GoodNews' predictions", "image_id image_path caption", copies_images=True),
    Toolchain("Transform and Tell's generations", "generation image_path", copies_images=True),
)
TOOLS_FIELDS = {
    path.split(".")[0]
    for tool in TOOLCHAINS
    for paths in tool[1:]
    if isinstance(paths, str)
    for path in paths.replace("|", " ").split()
}


def find_toolchain(names: Collection[object]) -> Toolchain | None:
    for toolchain in TOOLCHAINS:
        if all(any(n in names for n in field.split("|")) for field in toolchain.fields.split()):
            return toolchain
    return None
