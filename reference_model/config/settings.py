"""Every switch and hyperparameter of a run. The defaults are VACNIC's full model on GoodNews."""

import dataclasses
import difflib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from newscap_bench.errors import InputError, quoted

FacePolicy = Literal["detected", "caption-gated"]
Name = Annotated[str, Field(min_length=1)]
Count = Annotated[int, Field(ge=1)]
CountOrZero = Annotated[int, Field(ge=0)]
TokenLimit = Annotated[int, Field(ge=3)]  # <s>, one token and </s>
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Beta = Annotated[float, Field(ge=0, le=0.999999)]


@dataclass(frozen=True, kw_only=True)
class Settings:
    # Backbones: a hub name or a local folder.
    bart: Name = "facebook/bart-base"
    image_encoder: Name = "ViT-B-16-quickgelu:openai"
    ner: Name = "en_core_web_lg"
    freeze_bart: bool = False

    # Section 3.2: the image.
    visual: Literal["cross-attention", "prefix", "off"] = "cross-attention"
    visual_length: Count = 20
    visual_width: Count | None = None
    """Width of the MLP's output vectors. None: the image encoder's."""
    visual_hidden: Count | None = None
    """Inner width of the MLP. None: half its output, visual_width * visual_length / 2."""
    image_ffn_width: Count | None = None
    """None: BART's inner width."""

    # Section 3.3: faces and names.
    names: Literal["face-naming", "concatenation", "off"] = "face-naming"
    faces: FacePolicy = "detected"
    max_faces: Count = 4
    face_ffn_width: Count = 3072
    chain_length: TokenLimit = 80
    name_length: Count = 20
    copy_name_embeddings: bool = False
    """Start the name embedding layer from BART's own, not from random weights."""

    # Section 3.4: the text.
    retrieval: bool = True
    retrieved_sentences: Count = 8
    lead_sentences: CountOrZero = 3
    max_article_tokens: TokenLimit = 512
    max_caption_tokens: TokenLimit = 100
    ascii_captions: bool = True
    analyse_paragraphs: bool = True
    """Find the sentences and names of an image's window paragraph by paragraph, not as one text."""

    # Section 3.5: the losses.
    face_naming_weight: Amount = 1.0
    colam: Literal["decoder", "encoder", "off"] = "decoder"
    colam_weight: Amount = 2.0
    colam_margin: Annotated[float, Field(ge=-1, le=1)] = 1.0

    # Section 4.1: optimisation.
    epochs: Count = 16
    max_steps: CountOrZero | None = None
    """When set, the length of training and of its schedule, in place of `epochs`."""
    batch_size: Count = 32
    """Samples in one optimiser step, over all processes and accumulated parts."""
    accumulation: Count = 1
    learning_rate: Amount = 1e-5
    warmup: Annotated[Amount, Field(le=1)] = 0.05
    weight_decay: Amount = 0.01
    adam_beta1: Beta = 0.9
    adam_beta2: Beta = 0.999
    adam_epsilon: Amount = 1e-8
    clip_norm: Annotated[float, Field(ge=1e-9, allow_inf_nan=False)] | None = 0.1
    dropout: Annotated[Amount, Field(le=0.99)] | None = None
    """Replaces all of BART's dropout rates. None: keep the checkpoint's."""
    precision: Literal["fp32", "bf16", "fp16"] = "fp32"
    seed: Annotated[int, Field(ge=0, le=2**32 - 1)] = 0
    limit: Count | None = None
    """Use only the first so many samples of each split, which makes the run a trial."""

    # What the authors' released code does otherwise than their paper. `--recipe authors` sets all.
    computation: Literal["paper", "authors"] = "paper"
    """`authors` is all that modeling/authors.py holds, with a dataset's stored lists of names."""
    reinitialise_clip: bool = False
    """Draw most of the image tower's weights anew, from `seed`. Retrieval keeps the intact CLIP."""
    flip_images: bool = False
    """Mirror each training image half of the time."""
    stored_retrieval: bool = False
    """Read the sentences that the authors retrieved, for the samples that have them."""

    # Decoding: these are no part of a run's identity, so changing them retrains nothing.
    beams: Count = 5
    max_length: Annotated[int, Field(ge=4)] = 50
    length_penalty: Annotated[float, Field(ge=-10, le=10)] = 2.0
    no_repeat_ngram: CountOrZero = 3

    # How the work is done: no part of the identity either.
    skip_unusable: bool = False
    """Go on past a broken image or an empty article, where the default is to stop."""
    same_samples: bool = False
    """Also leave out the samples that another row of a table could not use."""
    gradient_checkpointing: bool = False
    checkpoint_minutes: Amount = 1.0
    predict_batch_size: Count = 16

    def __post_init__(self) -> None:
        for name in _TYPES:
            object.__setattr__(self, name, _checked(name, getattr(self, name)))
        if self.names != "off" and self.visual == "prefix":
            raise InputError("visual=prefix adds no layer that could read names: set names=off.")
        if self.accumulation > self.batch_size:
            raise InputError(
                f"A batch of {self.batch_size} cannot be split into {self.accumulation} parts: "
                "lower accumulation."
            )
        if self.computation == "authors" and self.precision == "fp16":
            # The loss scaler allows one optimiser update a step, and the authors' code makes two.
            raise InputError("The authors' recipe cannot train in fp16: use --precision bf16.")
        if self.freeze_bart and self.visual == self.names == "off" and self.max_steps != 0:
            # Table 8's first row: there is nothing to train.
            object.__setattr__(self, "max_steps", 0)

    @property
    def uses_images(self) -> bool:
        return self.visual != "off" or self.retrieval

    @property
    def clip_seed(self) -> int | None:
        """The seed of the re-initialised image tower. None: the model reads the pretrained one."""
        return self.seed if self.reinitialise_clip and self.visual != "off" else None

    @property
    def face_policy(self) -> FacePolicy | None:
        """The policy that results are labelled with; None for a model that sees no faces."""
        return None if self.names == "off" else self.faces

    @property
    def contrastive_batch_size(self) -> int:
        """How many samples the face naming loss sets against each other."""
        return math.ceil(self.batch_size / self.accumulation)

    def replace(self, **changes: Any) -> "Settings":
        for name in changes:
            _require_known(name)
        return dataclasses.replace(self, **changes)

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def decoding(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in DECODING}

    def training(self) -> dict[str, Any]:
        """What a run's id is made from: the settings that can change the trained weights.

        Those of a part that is off do not count. One that was added after the first release counts
        only where it differs from its default, so that adding it orphans no stored run.
        """
        unused = {*DECODING, *EXECUTION}
        later = (field for field in dataclasses.fields(self) if field.name not in _ALWAYS_IN_ID)
        unused.update(field.name for field in later if getattr(self, field.name) == field.default)
        for is_off, names in [
            (self.visual == "off", "visual_length visual_width visual_hidden"),
            (self.visual == "off", "reinitialise_clip flip_images"),
            (self.visual != "cross-attention", "image_ffn_width"),
            (not self.uses_images, "image_encoder"),
            (self.names == "off", "faces max_faces chain_length copy_name_embeddings"),
            (self.names != "face-naming", "face_ffn_width name_length face_naming_weight"),
            (not self.retrieval, "retrieved_sentences lead_sentences stored_retrieval"),
            (self.names == "off" and not self.retrieval, "ner"),
            (self.colam == "off", "colam_weight colam_margin"),
            (self.max_steps is not None, "epochs"),
        ]:
            if is_off:
                unused.update(names.split())
        return {name: value for name, value in self.to_dict().items() if name not in unused}


DECODING = ("beams", "max_length", "length_penalty", "no_repeat_ngram")
EXECUTION = (
    "skip_unusable",
    "same_samples",
    "gradient_checkpointing",
    "checkpoint_minutes",
    "predict_batch_size",
)
# These change no feature.
OPTIMISATION = """
    epochs max_steps batch_size accumulation learning_rate warmup weight_decay adam_beta1 adam_beta2
    adam_epsilon clip_norm dropout precision seed face_naming_weight colam_weight colam_margin
""".split()  # noqa: SIM905
# The first release hashed these even at their defaults. Never add to them.
_ALWAYS_IN_ID = """
    bart image_encoder ner freeze_bart visual visual_length visual_width visual_hidden
    image_ffn_width names faces max_faces face_ffn_width chain_length name_length
    copy_name_embeddings retrieval retrieved_sentences lead_sentences max_article_tokens
    max_caption_tokens ascii_captions face_naming_weight colam colam_weight colam_margin epochs
    max_steps batch_size accumulation learning_rate warmup weight_decay adam_beta1 adam_beta2
    adam_epsilon clip_norm dropout precision seed
""".split()  # noqa: SIM905

_SCRIPT_HYPERPARAMETERS = {"learning_rate": 3e-5, "colam_weight": 0.5, "clip_norm": None}
RECIPES: Mapping[str, Mapping[str, Any]] = {
    "paper": {},
    "released": _SCRIPT_HYPERPARAMETERS,
    "authors": {
        **_SCRIPT_HYPERPARAMETERS,
        "computation": "authors",
        "reinitialise_clip": True,
        "flip_images": True,
        "stored_retrieval": True,
    },
}
REINITIALISED_CLIP = (
    "Most of CLIP's image tower is drawn anew from the run's seed, as it is when the authors' "
    "released code loads it. That leaves the features of OpenAI's CLIP nearly constant. "
    "--set reinitialise_clip=false keeps the pretrained weights."
)

_TYPES = {name: TypeAdapter[Any](kind) for name, kind in Settings.__annotations__.items()}


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Turn the command line's "learning_rate=3e-5" into {"learning_rate": 3e-5}."""
    overrides = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {quoted(assignment)}: write NAME=VALUE, as in epochs=3.")
        name = name.strip().replace("-", "_")
        _require_known(name)
        overrides[name] = _parsed(name, text.strip())
    return overrides


def _require_known(name: str) -> None:
    if name not in _TYPES:
        close = difflib.get_close_matches(name, _TYPES, n=1)
        remedy = f"Did you mean {close[0]}?" if close else f"The settings are {', '.join(_TYPES)}."
        raise InputError(f"There is no setting {quoted(name)}. {remedy}")


def _parsed(name: str, text: str) -> Any:
    if text.lower() in ("none", "off") and "anyOf" in _TYPES[name].json_schema():
        return None
    return _checked(name, text, strict=False)


def _checked(name: str, value: Any, strict: bool = True) -> Any:
    """The value in its setting's own type, so that 2 and 2.0 give one run id."""
    try:
        return _TYPES[name].validate_python(value, strict=strict)
    except ValidationError:
        expected = _described(_TYPES[name].json_schema())
        raise InputError(f"Setting {name} cannot be {quoted(value)}: give {expected}.") from None


def _described(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return f"{_described(schema['anyOf'][0])}, or none"
    if "enum" in schema:
        return f"one of {', '.join(schema['enum'])}"
    if "minimum" not in schema:
        return "true or false" if schema["type"] == "boolean" else "a name or a folder"
    number = "a whole number" if schema["type"] == "integer" else "a number"
    if "maximum" in schema:
        return f"{number} from {schema['minimum']:.10g} to {schema['maximum']:.10g}"
    return f"{number} of at least {schema['minimum']:.10g}"
