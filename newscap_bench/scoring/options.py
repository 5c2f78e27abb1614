"""The choices that scoring offers. Light enough for `--help` to import.

Each is declared once, here, and is both a keyword in Python and a flag on the command line.
"""

# ruff: noqa: RUF009 (it cannot tell that `_option` returns a `field`)

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from os import PathLike
from typing import Any, TypeVar

from newscap_bench.entities import DEFAULT_RECOGNISER, DEVICES, STORED
from newscap_bench.errors import InputError, check_choice, quoted
from newscap_bench.metrics import (
    DEFAULT_METRICS,
    ENGINES,
    ENTITY_TYPES,
    METRICS,
    Column,
    with_column,
)
from newscap_bench.scoring.groups import BUILT_IN, Grouping
from newscap_bench.text.protocols import PROTOCOLS

T = TypeVar("T")
MIN_RESAMPLES, MAX_RESAMPLES = 100, 100_000

Names = str | Iterable[str]
"""A list, or one text with commas."""
Path = str | PathLike[str]
MetricChoice = str | Callable[..., Any]
"""One of ours by name, or the user's own: `module:name`, a function or a subclass of Metric."""


def _option(default: T, text: str, metavar: str | None = None, **flag: Any) -> T:
    """`text` is the help. `flag` may hold `choices`, and what click needs besides."""
    return field(default=default, metadata={"help": text, "metavar": metavar, **flag})


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of one scoring. They are checked before any file is read."""

    dataset: str | None = _option(None, "Take references from an imported dataset.", "NAME")
    split: str | None = _option(None, "The dataset's split.  [default: test]", "NAME")
    sample: int | None = _option(None, "Score only N images, the same for everyone.", "N", type=int)
    ids: Path | Iterable[str | int] | None = _option(
        None, "Score only the samples whose ids this file lists.", "FILE"
    )
    shared_ids: bool = _option(False, "Score only the samples that every system has.")
    allow_missing: bool = _option(False, "Score missing predictions as empty.")
    images: Path | None = _option(
        None, "Find each sample's image in this folder, by its id or its name.", "FOLDER"
    )

    prediction_field: Names | None = _option(
        None,
        "The field that holds the prediction: a name, or a path such as choices.0.text. Give it "
        "once for all files, or once for each.",
        "FIELD",
        multiple=True,
    )
    reference_field: str | None = _option(None, "The field that holds the references.", "FIELD")
    id_field: str | None = _option(None, "The field that identifies a sample.", "FIELD")
    pair_by: str | None = _option(
        None, "Pair predictions with references by their order, not by ids.", choices=("order",)
    )
    encoding: str | None = _option(
        None, "The encoding of files that are not in Unicode, such as cp1252 for Excel's.", "NAME"
    )
    clean: bool | None = _option(
        None,
        "Remove special tokens, think blocks, echoed prompts, preambles and wrapping quotes, or "
        "score them as written.",
        negatable=True,
    )

    protocol: str | None = _option(
        None,
        "Whose way of preparing captions and matching entities to follow. Only munichus is for "
        "other languages than English.  [default: the dataset's, or vacnic]",
        choices=tuple(PROTOCOLS),
    )
    language: str | None = _option(
        None, "The captions' language, such as ja, where the data does not say.", "CODE"
    )
    metrics: MetricChoice | Iterable[MetricChoice] | None = _option(
        None,
        f"Any of {', '.join(METRICS)}, and your own as MODULE:NAME[=HEADING][:lower].  "
        f"[default: {', '.join(DEFAULT_METRICS)}; under munichus bleu, chrf, cider]",
        "A,B",
    )
    own_scores: Names | None = _option(
        None,
        "Fields with per-sample scores of your own, to average and test as self-reported. Each is "
        "FIELD[=HEADING][:higher|:lower], where the ending says which is better.",
        "A,B",
    )
    by: Names | None = _option(
        None,
        f"Also score each group of samples alone: by a field, or by {', '.join(BUILT_IN)}. Numbers "
        "fall into quartiles, unless you give bins (year:2010,2020) or ask for each (year:each).",
        "FIELD",
        multiple=True,
    )
    entity_types: Names | None = _option(
        None, f"Types to report besides {', '.join(ENTITY_TYPES)}.", "A,B"
    )
    ner: str = _option(
        DEFAULT_RECOGNISER,
        "A spaCy pipeline, or 'stored' for the mentions in the file.",
        "MODEL|stored",
    )
    ner_python: Path | None = _option(
        None,
        "Run the --ner model under this Python interpreter, such as one with spaCy 2.1.",
        "PATH",
    )
    reference_entities: str | None = _option(
        None,
        "Match the predictions' mentions against the lists that came with the references, as "
        "VACNIC's script does.",
        choices=(STORED,),
    )
    clip_model: Path | None = _option(
        None, "The CLIP for clipscore, by name or folder.  [default: OpenAI's ViT-B/32]", "MODEL"
    )
    engine: str = _option(
        "native", "Both give the same scores; pycocoevalcap needs Java.", choices=ENGINES
    )
    verbatim: bool = _option(False, "Score spaces and accents as written.")
    device: str = _option(
        "auto",
        "Where CLIP runs; auto takes a GPU if there is one. spaCy runs on a GPU only under cuda, "
        "and if clipscore is not chosen.",
        choices=("auto", *DEVICES),
    )
    resamples: int = _option(1000, "How many to draw for intervals and p-values.")
    seed: int = _option(0, "For those draws.")

    def __post_init__(self) -> None:
        if isinstance(self.own_scores, Mapping):
            raise InputError("Give own_scores as a list, such as ['bert=BERTScore', 'ter:lower'].")
        # An iterator could be read only once, so each list is kept in a form that lasts.
        lasting = {
            "ids": _ids(self.ids),
            "prediction_field": _each(self.prediction_field),
            "metrics": None if self.metrics is None else _metrics(self.metrics),
            "own_scores": listed(self.own_scores),
            "by": tuple(dict.fromkeys(_each(self.by))),
            "entity_types": listed(self.entity_types),
        }
        for name, value in lasting.items():
            object.__setattr__(self, name, value)
        for name, declared in self.__dataclass_fields__.items():
            choices, value = declared.metadata.get("choices"), getattr(self, name)
            if choices and value != declared.default:
                check_choice(name, value, choices)
        self._check_numbers()
        self._check_combinations()

    @property
    def named_metrics(self) -> tuple[MetricChoice, ...]:
        """The metrics that the user named. Without any, the protocol's default ones apply."""
        return _each(self.metrics)

    @property
    def own_columns(self) -> dict[str, Column]:
        """By field, the columns of `own_scores`."""
        return {
            name: Column(name, name, better=None)._replace(**described)
            for name, described in map(with_column, listed(self.own_scores))
        }

    @property
    def groupings(self) -> list[Grouping]:
        return [Grouping.parse(given) for given in _each(self.by)]

    @property
    def by_fields(self) -> tuple[str, ...]:
        """The fields whose values `by` needs to have read."""
        return tuple(by.field for by in self.groupings if by.field not in BUILT_IN)

    @property
    def sorts_errors(self) -> bool:
        """Whether a metric is chosen, or may be by default, that tells which names are wrong."""
        chosen = self.named_metrics or DEFAULT_METRICS
        return "entities" in chosen or "invented" in chosen

    def _check_numbers(self) -> None:
        if not all(isinstance(value, Integral) for value in (self.resamples, self.seed)):
            raise InputError("resamples and seed must be whole numbers.")
        if not MIN_RESAMPLES <= self.resamples <= MAX_RESAMPLES:
            raise InputError(f"resamples must be from {MIN_RESAMPLES} to {MAX_RESAMPLES:,}.")
        if self.sample is not None and not (isinstance(self.sample, Integral) and self.sample > 0):
            raise InputError("--sample must be a whole number of images, at least 1.")
        if self.seed < 0:
            raise InputError("The seed must not be negative.")

    def _check_combinations(self) -> None:
        if self.clip_model and "clipscore" not in self.named_metrics:
            raise InputError("--clip-model is for CLIPScore. Add clipscore to --metrics.")
        if self.reference_entities and self.ner == STORED:
            raise InputError(
                "--ner stored takes the mentions of both sides from the file, and "
                "--reference-entities stored only the references'. Give one of them."
            )
        fields = [grouping.field for grouping in self.groupings]
        for name in fields:
            if fields.count(name) > 1:
                raise InputError(f"--by gives {quoted(name)} two sets of bins. Keep one.")


def listed(names: Names | None) -> tuple[str, ...]:
    parts = names.split(",") if isinstance(names, str) else () if names is None else names
    return tuple(part.strip() for part in parts if part.strip())


def _each(values: Any) -> tuple[Any, ...]:
    """One value, several or none, as a tuple."""
    if values is None:
        return ()
    is_one = isinstance(values, str) or not isinstance(values, Iterable)
    return (values,) if is_one else tuple(values)


def _ids(given: Any) -> Any:
    if given is None or isinstance(given, str | PathLike):
        return given
    return tuple(map(str, _each(given)))


def _metrics(given: Any) -> tuple[MetricChoice, ...]:
    """The chosen metrics: built-in ones in their usual order, and then the user's own."""
    ours, own = [], []
    for choice in (listed(given) if isinstance(given, str) else _each(given)) or ("",):
        if callable(choice) or (isinstance(choice, str) and ":" in choice):
            own.append(choice)
        else:
            ours.append(str(choice).strip().lower().replace("-", "_"))
            check_choice("metric", ours[-1], METRICS)
    return (*(name for name in METRICS if name in ours), *dict.fromkeys(own))
