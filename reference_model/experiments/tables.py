"""Each experiment is a list of presets and of columns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from newscap_bench.errors import InputError, quoted
from newscap_bench.published import published_tables
from newscap_bench.report.columns import PAPER_COLUMNS
from reference_model.config.settings import Settings

CAPTION_COLUMNS = PAPER_COLUMNS[:4]
TYPE_COLUMNS = tuple(
    f"{label}_{measure}"
    for label in ("PERSON", "GPE", "ORG")
    for measure in ("precision", "recall")
)

# Columns that tell the rows apart. They read the settings, so they stay true at the demo's size.
DESCRIPTORS: Mapping[str, Callable[[Settings], str | int | bool]] = {
    "VF": lambda s: s.visual != "off",
    "NF": lambda s: s.names != "off",
    "RS": lambda s: s.retrieval,
    "CoLaM": lambda s: s.colam != "off",
    "Sentences": lambda s: s.retrieved_sentences,
    "Lead": lambda s: s.lead_sentences > 0,
    "Length": lambda s: s.visual_length,
    "Names": lambda s: s.names,
    "Margin": lambda s: s.colam != "off" and str(s.colam_margin),
    "Weight": lambda s: s.colam != "off" and str(s.colam_weight),
    "States": lambda s: s.colam,
}
_MODULES = ("VF", "NF", "RS", "CoLaM")


@dataclass(frozen=True)
class Variant:
    """One row of an experiment."""

    preset: str
    detail: str = ""
    """What tells it from another row of the same preset."""
    changes: Mapping[str, Any] = field(default_factory=dict)
    """The settings that the experiment varies, beyond those of the preset."""
    shuffled_faces: bool = False

    @property
    def label(self) -> str:
        return f"{self.preset}, {self.detail}" if self.detail else self.preset


@dataclass(frozen=True)
class Experiment:
    name: str
    title: str
    variants: Sequence[Variant] = ()
    descriptors: Sequence[str] = ()
    blocks: Sequence[Sequence[str]] = (PAPER_COLUMNS,)
    """The score columns. Each block is printed as a table of its own."""
    subsets: Sequence[str] = ("all",)
    published: Sequence[int] = ()
    """VACNIC's tables that hold figures for these rows."""
    contrasts: bool = False
    """Whether each row is also set against the first."""

    @property
    def columns(self) -> list[str]:
        return [column for block in self.blocks for column in block]


def _table(
    number: int,
    presets: str = "",
    descriptors: Sequence[str] = (),
    columns: Sequence[str] = PAPER_COLUMNS,
) -> Experiment:
    title = f"Table {number}: {published_tables()[number].title}"
    variants = [Variant(preset) for preset in presets.split()]
    return Experiment(f"table{number}", title, variants, descriptors, [columns], published=[number])


def _subsets_table(number: int) -> Experiment:
    """Tables 4 and 11 are one experiment, on NYTimes800k and on GoodNews."""
    return Experiment(
        f"table{number}",
        _table(number).title,
        [Variant("model2"), Variant("model3")],
        blocks=[TYPE_COLUMNS, PAPER_COLUMNS],
        subsets=["noface_noname", "face_noname", "noface_name", "face_name"],
        published=[4, 11],
    )


def _audit_table(number: int) -> Experiment:
    return _table(number, columns=list(published_tables()[number].rows[0].scores))


_MODELS = "model1 model2 model3 model4 model5"
_FACE_COLUMNS = (*PAPER_COLUMNS, *TYPE_COLUMNS[:2])

AUDIT_TABLES = ("table5", "table6")
# VACNIC does not say which model its raters saw as the baseline. Table 2's is model1.
HUMAN_STUDY = Experiment(
    "table7", "Table 7: Human evaluation", [Variant("model1"), Variant("model5")], published=[7]
)

PAPER_TABLES = (
    _table(1, "base large"),
    _table(2, _MODELS, _MODULES),
    _table(3, _MODELS, _MODULES, TYPE_COLUMNS),
    _subsets_table(4),
    _audit_table(5),
    _audit_table(6),
    _table(8, "frozen-text frozen-model5", _MODULES, CAPTION_COLUMNS),
    _table(9, "model1 text-retrieval", ["RS"], CAPTION_COLUMNS),
    _table(10, "sentences7 sentences8 sentences9 sentences10", ["Sentences"]),
    _subsets_table(11),
    _table(12, "no-lead model4 length16 length20 length24", ["Lead", "Length"], CAPTION_COLUMNS),
    _table(13, "concatenation model4", ["Names"], CAPTION_COLUMNS),
    _table(14, "no-colam margin0.4 margin0.6 margin0.8 margin1.0", ["Margin", "Weight"]),
    _table(15, "no-colam weight0.5 weight1.0 weight2.0", ["Weight", "Margin"]),
    _table(16, "colam-encoder colam-decoder", ["States", "Weight", "Margin"]),
    _table(17, "newsmep newsmep-colam", ["CoLaM"]),
)
_OURS = (
    Experiment(
        "face-gate",
        "What the face gate is worth",
        [Variant("model3", policy, {"faces": policy}) for policy in ("detected", "caption-gated")],
        blocks=[_FACE_COLUMNS],
        subsets=["all", "face_name", "face_noname"],
        contrasts=True,
    ),
    Experiment(
        "face-shuffle",
        "Face naming with the test images' faces shuffled",
        [
            Variant("model2"),
            Variant("model3"),
            Variant("model3", "faces shuffled", shuffled_faces=True),
        ],
        blocks=[_FACE_COLUMNS],
        subsets=["all", "face_name"],
        contrasts=True,
    ),
    Experiment(
        "clip-reinit",
        "What re-initialising CLIP costs",
        [
            Variant("model2", "pretrained CLIP", {"reinitialise_clip": False}),
            Variant("model2", "re-initialised CLIP", {"reinitialise_clip": True}),
        ],
        contrasts=True,
    ),
)
EXPERIMENTS = {experiment.name: experiment for experiment in (*PAPER_TABLES, HUMAN_STUDY, *_OURS)}


def find_experiments(name: str) -> Sequence[Experiment]:
    if name.lower() == "all":
        return PAPER_TABLES
    if name.lower() not in EXPERIMENTS:
        raise InputError(
            f"There is no experiment {quoted(name)}. Choose from table1 to table17, all, "
            "face-gate, face-shuffle and clip-reinit."
        )
    return [EXPERIMENTS[name.lower()]]
